// The moment on screen: choosing it with the slider, and loading the node as it then was.

import { travel } from "./actions.js";
import { get } from "./api.js";
import { handOutBadges } from "./badges.js";
import { byId, fill, h, submitted } from "./dom.js";
import { complain, keepLoaded, state, update, watch } from "./state.js";
import { when } from "./words.js";

const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
const STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };
const SCALE = [0, 0.25, 0.5, 0.75, 1];

export function showTimeline() {
  keepLoaded("machine", ["at", "latest", "agentChanged"], 50, load);
  watch(["shown", "latest"], draw);
  setInterval(() => draw(state), 30_000); // The slider's right end is now, which moves.
  byId("slider").oninput = ({ target }) => slide(target.value / target.max);
  byId("slider").onkeydown = (event) => {
    if (!STEPS[event.key]) return;
    event.preventDefault();
    step(STEPS[event.key]);
  };
  byId("earlier").onclick = () => step(-1);
  byId("later").onclick = () => step(1);
  byId("now").onclick = () => travel(null);
  byId("span").onchange = () => draw(state);
  byId("go-to").onsubmit = submitted((text) => goTo(text).catch(complain));
}

/** The seq on screen if it is in the past. */
export const pastSeq = ({ shown }) => (shown?.at == null ? undefined : shown.assignment.seq);

async function load({ at, shown }) {
  if (at !== null && at === shown?.at) return; // The past does not change.
  const assignment = await get("assignment", { at });
  const topology = await get("topology", { at: assignment.seq });
  handOutBadges(assignment.allocations);
  update({ shown: { at, assignment, topology } });
}

function period() {
  const end = Math.max(Date.now(), Date.parse(state.latest[0].time));
  const begin = Date.parse(state.first.time) + 1; // The log's times are finer than a millisecond.
  const start = Math.max(begin, end - byId("span").value * HOUR_MS);
  return { start, length: Math.max(1, end - start) };
}

function slide(share) {
  const { start, length } = period();
  travel(share === 1 ? null : new Date(start + share * length).toISOString());
}

function step(by) {
  const head = state.latest[0].seq;
  const from = typeof state.at === "string" ? state.shown.assignment.seq : (state.at ?? head);
  travel(from + by >= head ? null : Math.max(state.first.seq, from + by));
}

/** The server reads all but a bare time of day, which here is the last such time in UTC. */
async function goTo(text) {
  const [, hour, minute, second = 0] = text.match(/^([01]?\d|2[0-3]):([0-5]\d)(?::(\d\d))?$/) ?? [];
  const today = new Date().setUTCHours(hour, minute, second, 0);
  const time = hour && new Date(today > Date.now() ? today - DAY_MS : today).toISOString();
  const { seq } = await get("assignment", { at: time ?? text.replace(/^#/, "") });
  travel(time ?? seq);
}

function draw({ at, shown, latest }) {
  if (!shown) return;
  const { start, length } = period();
  const shareOf = (time) => (Date.parse(time) - start) / length;
  const past = shown.at !== null;
  const time = typeof shown.at === "string" ? shown.at : shown.assignment.time;
  const moment = [past ? `${when(time)} UTC` : "Now", `after event ${shown.assignment.seq}`];
  const slider = byId("slider");
  if (at === shown.at) slider.value = slider.max * (past ? shareOf(time) : 1);
  slider.ariaValueText = moment.join(", ");
  document.body.classList.toggle("past", past);
  byId("now").classList.toggle("primary", past);
  fill(byId("moment"), h("b", moment[0]), h("span.quiet", moment[1]));
  const tick = (event) => h(`i.${event.kind}`, { style: `left: ${100 * shareOf(event.time)}%` });
  fill(byId("ticks"), latest.filter((event) => shareOf(event.time) >= 0).map(tick));
  const [from, to] = length > 2 * DAY_MS ? [5, 16] : [11, length < HOUR_MS / 4 ? 19 : 16];
  const label = (share) => h("span", when(start + share * length).slice(from, to));
  fill(byId("scale"), SCALE.map(label));
}
