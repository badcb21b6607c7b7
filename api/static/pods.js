// The list of pods, and finding one by name.

import { choose, matches } from "./actions.js";
import { get } from "./api.js";
import { byId, fill, h, submitted } from "./dom.js";
import { list, podLink } from "./parts.js";
import { complain, state, update, watch } from "./state.js";
import { count, nameOf, podOf } from "./words.js";

const ORDER = ["dedicated", "shared", "reclaimed", "system"];
const POOLS = { shared: "shared pool", reclaimed: "reclaim pool", system: "reserved" };

export function showPods() {
  watch(["shown", "search", "chosen"], draw);
  byId("find").oninput = ({ target }) => update({ search: target.value.trim(), notice: null });
  byId("find").onsubmit = submitted((text) => text && find(text).catch(complain));
}

function listed({ shown, search }) {
  const rank = (held) => (held.degraded.length ? -1 : ORDER.indexOf(held.qos));
  const byName = (one, other) => nameOf(one).localeCompare(nameOf(other), "en", { numeric: true });
  return shown.assignment.allocations
    .filter((held) => matches(held.pod, search))
    .sort((one, other) => rank(one) - rank(other) || byName(one.pod, other.pod));
}

/** A running pod of just that name, else one that has gone or was refused, else the first match. */
async function find(text) {
  const running = listed(state).map((held) => held.pod);
  const pod =
    running.find((one) => [one.uid, one.name, nameOf(one)].includes(text)) ??
    (await lastSeen({ name: text })) ??
    (await lastSeen({ pod: text })) ??
    running[0];
  if (!pod) throw new Error(`no pod on this node is or was called ${text}`);
  byId("find").reset();
  update({ search: "" });
  choose({ pod });
}

async function lastSeen(filter) {
  const { events } = await get("events", { ...filter, order: "desc", limit: 1 });
  return events.map(podOf)[0];
}

function draw({ shown, search, chosen }) {
  if (!shown) return;
  const rows = listed(state).map((held) => row(held, held.pod.uid === chosen?.pod?.uid));
  const all = count(shown.assignment.allocations.length, "pod");
  const none = search ? "No running pod matches. Enter looks among past ones." : "No pods.";
  fill(
    byId("pods"),
    h("div.heading", h("h2", "Pods"), h("span.quiet", search ? `${rows.length} of ${all}` : all)),
    list("Pods", rows) || h("p.quiet", none),
  );
}

const flag = (tone, sign, label) => h(`b.${tone}`, { role: "img", title: label }, sign);

function row(held, current) {
  const { pod, qos, cpus, numa_nodes: nodes, degraded, warnings } = held;
  return h(
    "li.holding",
    { "data-key": pod.uid, "aria-current": current && "true" },
    podLink(pod),
    degraded.length && flag("bad", "▲", "degraded"),
    warnings.length && flag("warn", "!", "has warnings"),
    h("span.cpus", { title: cpus }, POOLS[qos] ?? cpus),
    h("span.nodes", { title: `NUMA ${nodes}` }, `node ${nodes}`),
  );
}
