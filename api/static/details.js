// The chosen pod or CPU, at the moment on screen.

import { choose } from "./actions.js";
import { get } from "./api.js";
import { badge } from "./badges.js";
import { button, byId, fill, h } from "./dom.js";
import { actualOf } from "./enforcement.js";
import { filterHistory } from "./history.js";
import {
  eventRow, facts, list, panelHeading, part, planButton, podLink, sentences, timeLink,
} from "./parts.js";
import { keepLoaded, state, update, watch } from "./state.js";
import { pastSeq } from "./timeline.js";
import { describe, usesOf } from "./uses.js";
import { briefly, count, cpusIn, inBytes, nameOf, when } from "./words.js";

const MOST_ROWS = 30;
const NEARNESS = { cpu: "Same CPUs", core: "Same core", l3: "Same L3", numa: "Same NUMA node" };

export function showDetails() {
  keepLoaded("details", ["chosen", "shown"], 200, load);
  watch(["chosen", "details", "shown"], draw);
}

const holding = (pod, shown) =>
  shown.assignment.allocations.find((held) => held.pod.uid === pod.uid);

async function load({ chosen, shown }) {
  if (!chosen) return;
  const details = await (chosen.pod ? askOfPod(chosen.pod, shown) : askOfCpu(chosen.cpu, shown));
  if (chosen === state.chosen) update({ details });
}

async function askOfPod(pod, shown) {
  const query = holding(pod, shown) && { pod: pod.uid, at: shown.assignment.seq };
  const [story, why, neighbours] = await Promise.all([
    get("story", { pod: nameOf(pod) }),
    query && get("why", query),
    query && get("neighbours", query),
  ]);
  const last = story.lives.find((life) => life.pod.uid === pod.uid)?.events.at(-1);
  const refused = !query && last?.kind === "refuse";
  return { story, neighbours, why: refused ? await get("why", { seq: last.seq }) : why };
}

const askOfCpu = (cpu, { at, assignment }) =>
  get("holders", { cpu, until: at === null ? null : assignment.time });

function draw({ chosen, details, shown }) {
  byId("details").hidden = !chosen;
  const view = chosen?.pod ? podView : cpuView;
  fill(byId("details"), chosen && view(chosen, shown, details ?? {}));
}

function podView({ pod, cpu }, shown, { story, why, neighbours }) {
  const held = holding(pod, shown);
  const refused = why?.event.kind === "refuse";
  return [
    panelHeading([badge(pod), nameOf(pod)], "chosen"),
    held ? allocation(held, cpu) : h("p.quiet", "Not running at this moment."),
    part("Neighbours", neighbours && neighbourList(neighbours)),
    part(`Why it ${refused ? "was refused" : "is there"}`, sentences(why?.explanation)),
    part("Story", story && storyList(story, pod)),
  ];
}

function allocation(held, cpu) {
  const { pod, request } = held;
  const pairs = (record, say) => Object.entries(record ?? {}).map(say).join(", ");
  return [
    sentences(held.degraded.map((cause) => `Degraded: ${cause}`), "bad"),
    sentences(held.warnings, "warn"),
    facts([
      ["Class", `${held.qos}, ${count(request.cpus, "CPU")}`],
      ["CPUs", held.cpus],
      ["In the kernel", actualOf(held)],
      ["NUMA nodes", held.numa_nodes.join(", ")],
      ["Memory", pairs(held.memory, ([node, bytes]) => `${inBytes(bytes)} on node ${node}`)],
      ["Lent", held.lent],
      ["Withheld", held.withheld],
      ["Held for init", held.held_for_init],
      ["Movable", request.movable === false && "no"],
      ["Since", `${when(held.since)} UTC`],
      ["Labels", pairs(pod.labels, (label) => label.join("="))],
      ["UID", pod.uid],
    ]),
    h(
      "div.actions",
      held.degraded.length && planButton("Repair", { goal: "evacuate" }),
      held.qos === "dedicated" && [
        planButton("Isolate", { goal: "isolate", pod: pod.uid }),
        planButton("Consolidate", { goal: "consolidate", pod: pod.uid }),
      ],
      cpu !== undefined && button(`Who held CPU ${cpu}`, () => choose({ cpu })),
    ),
    part("Containers", facts(Object.entries(held.containers))),
  ];
}

function neighbourList(neighbours) {
  const row = ({ pod, cpus, since }) =>
    h(
      "li.holding",
      podLink(pod),
      h("span.cpus", { title: cpus }, cpus),
      h("span.quiet", { title: "When it arrived" }, briefly(since)),
    );
  const rows = Object.entries(NEARNESS).flatMap(([level, title]) =>
    neighbours[level].length ? [h("li.group", title), ...firstOf(neighbours[level], row)] : [],
  );
  return list("Neighbours", rows) || h("p.quiet", "None on its NUMA nodes.");
}

function storyList({ lives, complete }, pod) {
  const events = new Map(lives.flatMap((life) => life.events).map((event) => [event.seq, event]));
  const newestFirst = [...events.values()].sort((one, other) => other.seq - one.seq);
  const row = (event) => eventRow(event, { seq: pastSeq(state), named: false });
  return [
    lives.length > 1 && h("p.quiet", `${lives.length} pods have had this name.`),
    list("Story", newestFirst.slice(0, MOST_ROWS).map(row)),
    (!complete || events.size > MOST_ROWS) &&
      button("See the rest in the history", () => filterHistory({ pod: nameOf(pod) })),
  ];
}

function cpuView({ cpu }, shown, { spells, complete }) {
  const use = usesOf(shown).get(cpu);
  const runsHere = (held) =>
    [held.cpus, ...Object.values(held.containers)].some((set) => cpusIn(set).includes(cpu));
  const running = shown.assignment.allocations.filter(runsHere);
  const tenant = ({ pod, qos }) => h("li.holding", podLink(pod), h("span.quiet", qos));
  const spell = ({ seq, since, use, pods }) =>
    h("li.spell", timeLink({ seq, time: since }), h("span", use), pods.map(podLink));
  return [
    panelHeading(`CPU ${cpu}`, "chosen"),
    h("p", use ? describe(use) : "offline"),
    h("div.actions", planButton("Evacuate", { goal: "evacuate", cpus: String(cpu) })),
    part("May run here", list("Pods", firstOf(running, tenant))),
    part(
      "The day before",
      spells && [
        !complete && h("p.warn", "It changed too often to tell in full; the latest are missing."),
        list("Uses", firstOf(spells.toReversed(), spell)),
      ],
    ),
  ];
}

function firstOf(items, row) {
  const rest = items.length - MOST_ROWS;
  const rows = items.slice(0, MOST_ROWS).map(row);
  return rest > 0 ? [...rows, h("li.quiet", `and ${rest} more`)] : rows;
}
