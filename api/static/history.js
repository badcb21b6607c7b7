// The history, a page at a time, so that the length of the log does not matter.

import { get } from "./api.js";
import { button, byId, fill, h } from "./dom.js";
import { eventRow, list } from "./parts.js";
import { keepLoaded, state, update, watch } from "./state.js";
import { KEPT_EVENTS } from "./stream.js";
import { pastSeq } from "./timeline.js";

const KINDS = "allocate release refuse move resize reclaim observe configure".split(" ");
const LOOK_AHEAD = 10;

export function showHistory() {
  keepLoaded("history", ["filter", "latest"], 300, load);
  watch(["filter", "page", "latest", "shown"], draw);
  watch(["shown"], keepUp);
}

/** `changes` are parameters of `GET /v1/events`. Unless `after` is one, the newest page shows. */
export function filterHistory(changes) {
  update({ filter: { ...state.filter, after: null, ...changes } });
  byId("history").querySelector(".list")?.scrollTo(0, 0);
}

const isFiltered = (filter) => Object.values(filter).some(Boolean);

async function load({ filter, page }) {
  if (!isFiltered(filter) || (filter.after && page?.filter === filter)) return;
  const answer = await get("events", { ...filter, order: "desc", limit: KEPT_EVENTS });
  update({ page: { ...answer, filter } });
}

function pageOf({ filter, page, latest, first }) {
  if (isFiltered(filter)) return page ?? { events: [] };
  const oldest = latest.at(-1)?.seq;
  return { events: latest, next: oldest > first?.seq ? oldest : null };
}

let followed = null;

/** When the machine goes to another moment, turn to the page that has it. */
function keepUp({ shown, filter, latest }) {
  if (shown.at === followed) return;
  followed = shown.at;
  if (byId("history").contains(document.activeElement)) return; // It was chosen here.
  const { seq } = shown.assignment;
  const { events } = pageOf(state);
  if (followed === null || seq >= latest.at(-1).seq) filterHistory({});
  else if (!(seq < filter.after && seq >= events.at(-1)?.seq)) {
    filterHistory({ after: seq + LOOK_AHEAD });
  }
  const row = byId("history").querySelector("[aria-current]");
  row?.closest(".list").scrollTo(0, row.offsetTop - 2 * row.offsetHeight);
}

function draw({ filter }) {
  const { events, next } = pageOf(state);
  const seq = pastSeq(state);
  const turn = (label, after, possible) =>
    button(label, () => possible && filterHistory({ after }), { "aria-disabled": `${!possible}` });
  fill(
    byId("history"),
    h(
      "div.heading",
      h("h2", "History", h("small.quiet", "UTC")),
      h(
        "select",
        { "aria-label": "Kind", onchange: ({ target }) => filterHistory({ kind: target.value }) },
        h("option", { value: "" }, "all kinds"),
        KINDS.map((kind) => h("option", kind)),
      ),
      turn("Newest", null, filter.after),
      turn("Older", next, next),
    ),
    list("Events", events.map((event) => eventRow(event, { seq }))) || h("p.quiet", "No events."),
    filter.pod &&
      h("p", `Only ${filter.pod}. `, button("Show all pods", () => filterHistory({ pod: null }))),
  );
}
