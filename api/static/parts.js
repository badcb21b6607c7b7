// Pieces that several panels are made of.

import { choose, close, makePlan, travel } from "./actions.js";
import { badge } from "./badges.js";
import { button, h } from "./dom.js";
import { briefly, nameOf, podOf, when } from "./words.js";

export const podLink = (pod) =>
  button([badge(pod), h("span", nameOf(pod))], () => choose({ pod }), {
    class: "link pod",
    title: nameOf(pod),
  });

export const timeLink = ({ seq, time }) =>
  button(briefly(time), () => travel(seq), {
    class: "link time",
    title: `Show the machine after event ${seq}, at ${when(time)} UTC`,
  });

export const planButton = (label, goal) => button(label, () => makePlan(goal));

export const panelHeading = (title, key) =>
  h("div.heading", h("h2", title), button("Close", () => close(key), { title: "Esc" }));

/** A titled part of a panel, or nothing if it has no content. */
export const part = (title, content) =>
  content && h("section", { "data-key": title, "aria-label": title }, h("h3", title), content);

export const sentences = (list, kind = "plain") =>
  list?.length && h(`ul.sentences.${kind}`, list.map((sentence) => h("li", sentence)));

/** Pairs of a name and a value, less those with no value. */
export function facts(pairs) {
  const rows = pairs.filter(([, value]) => value).map(([name, it]) => [h("dt", name), h("dd", it)]);
  return rows.length && h("dl", rows);
}

/** Rows whose buttons are reached with the arrow keys. */
export const list = (label, rows) =>
  rows.length && h("div.list", { role: "toolbar", "aria-label": label }, h("ul", rows));

/** `seq` is the moment shown if that is in the past, and `named` false in a pod's own story. */
export function eventRow(event, { seq = Infinity, named = true } = {}) {
  const pod = podOf(event);
  return h(
    `li.event.${event.kind}`,
    {
      "data-key": event.seq,
      class: event.seq > seq && "future",
      "aria-current": event.seq === seq && "time",
    },
    timeLink(event),
    h("span.kind", event.kind),
    h("span.subject", named && pod && podLink(pod), h("span.change", change(event))),
    remedy(event),
    h("span.reason", `${event.actor}: ${event.reason ?? ""}`),
  );
}

function change(event) {
  const { kind, cpus, previous } = event;
  const shift = `${previous || "none"} → ${cpus || "none"}`;
  if (kind === "refuse") return event.code;
  if (kind === "reclaim") return `node ${event.numa_node}: ${shift}`;
  if (kind === "observe") {
    const { code, container, wanted } = event;
    return [code, container, cpus && `on ${cpus}`, wanted && `wanted ${wanted}`]
      .filter(Boolean)
      .join(", ");
  }
  if (kind === "configure") {
    const { topology, reserved, cordoned, mode } = event;
    const sets = Object.entries({ CPUs: topology.online, reserved, cordoned, mode });
    return sets.filter(([, set]) => set).map((pair) => pair.join(" ")).join(", ");
  }
  if (previous) return shift;
  if (kind === "move") return event.numa_nodes ? `to node ${event.numa_nodes}` : "to any node";
  return cpus || event.request?.qos;
}

function remedy(event) {
  if (event.kind === "refuse") return planButton("Fit", { goal: "fit", pod: podOf(event).uid });
  const rebalanced = event.kind === "move" || (event.cordoned && event.seq > 1);
  return rebalanced && !event.fact && planButton("Undo", { goal: "undo", seq: event.seq });
}
