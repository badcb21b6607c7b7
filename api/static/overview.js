// The side panel at rest: what needs attention, and the plans that concern the whole node.

import { makePlan } from "./actions.js";
import { byId, fill, h, submitted } from "./dom.js";
import { actualOf, hasDrifted } from "./enforcement.js";
import { eventRow, facts, list, part, planButton, podLink } from "./parts.js";
import { watch } from "./state.js";
import { nameOf, podOf } from "./words.js";

const MOST_REFUSALS = 5;
const KEYS = [
  ["/", "find a pod"],
  ["Arrows", "move among CPUs or rows"],
  ["Enter, Esc", "open, close"],
];

export const showOverview = () => watch(["shown", "chosen", "plan"], draw);

function draw({ shown, latest, chosen, plan }) {
  byId("overview").hidden = Boolean(chosen || plan);
  if (!shown) return;
  const { allocations, seq } = shown.assignment;
  const rows = [
    ...allocations.filter((held) => held.degraded.length).map(degradedRow),
    ...allocations.filter(hasDrifted).map(driftedRow),
    ...standingRefusals(latest.filter((event) => event.seq <= seq)).map((one) => eventRow(one)),
  ];
  fill(
    byId("overview"),
    h("div.heading", h("h2", "Needs attention")),
    list("Needs attention", rows) || h("p.quiet", "No pod is degraded or was lately refused."),
    part("Plan a rebalance", goals(shown.topology)),
    part("Keys", facts(KEYS)),
  );
}

const degradedRow = ({ pod, degraded }) =>
  h(
    "li.event",
    { "data-key": pod.uid },
    h("span.bad", "▲ degraded"),
    h("span.subject", podLink(pod)),
    planButton("Repair", { goal: "evacuate" }),
    h("span.reason", degraded.join("; ")),
  );

const driftedRow = (held) =>
  h(
    "li.event",
    { "data-key": `drifted ${held.pod.uid}` },
    h("span.bad", "≠ drifted"),
    h("span.subject", podLink(held.pod)),
    h("span.reason", actualOf(held)),
  );

/** The refusals that are the last word on their pods. */
function standingRefusals(events) {
  const byPod = Map.groupBy(events.filter(podOf), (event) => nameOf(podOf(event)));
  const lastWords = [...byPod.values()].map(([newest]) => newest);
  return lastWords.filter((event) => event.kind === "refuse").slice(0, MOST_REFUSALS);
}

function goals(topology) {
  const nodes = topology.numa_nodes.filter((node) => node.cpus);
  const form = (label, field, goalOf) =>
    h(
      "form.goal",
      { onsubmit: submitted((text) => makePlan({ goal: "evacuate", ...goalOf(text) })) },
      field,
      h("button", label),
    );
  const line = (label, goal, about) => h("div.goal", h("span", about), planButton(label, goal));
  return [
    h("p.quiet", "A plan is drawn first. Nothing moves until it is applied."),
    line("Consolidate", { goal: "consolidate" }, "Bring split pods together"),
    line("Undo last", { goal: "undo" }, "Reverse a rebalance"),
    form(
      "Evacuate node",
      h(
        "select",
        { "aria-label": "NUMA node to evacuate" },
        nodes.map(({ id }) => h("option", { value: id }, `NUMA node ${id}`)),
      ),
      (id) => ({ numa_node: Number(id) }),
    ),
    form(
      "Evacuate CPUs",
      h("input", { "aria-label": "CPUs to evacuate", placeholder: "4-7,20", required: true }),
      (cpus) => ({ cpus }),
    ),
  ];
}
