// The machine: sockets, NUMA nodes, L3 groups and cores, with a button for each CPU.

import { choose, matches } from "./actions.js";
import { styleOf, tagOf } from "./badges.js";
import { byId, fill, h } from "./dom.js";
import { boxesOf } from "./layout.js";
import { nodesOf, previewed } from "./plan.js";
import { watch } from "./state.js";
import { MARKS, describe, usesAfter, usesOf } from "./uses.js";
import { count, cpusIn, inBytes, sizeOf } from "./words.js";

const TITLES = { socket: "Socket", node: "NUMA node", l3: "L3" };

export function showMachine() {
  watch(["shown", "chosen", "search", "plan"], draw);
  const cpus = byId("cpus");
  const readOut = ({ target }) => fill(byId("readout"), target.closest(".cpu")?.ariaLabel);
  for (const type of ["pointerover", "pointerleave", "focusin"]) {
    cpus.addEventListener(type, readOut);
  }
}

function draw(state) {
  if (!state.shown) return;
  const { topology, assignment } = state.shown;
  const plan = previewed(state);
  const uses = plan ? usesAfter(state.shown, plan) : usesOf(state.shown);
  const lit = spotlight(state, plan);
  const view = {
    ...state.shown,
    plan,
    cell: (cpu) => cell(cpu, uses.get(cpu), lit(cpu, uses.get(cpu)), cpu === state.chosen?.cpu),
  };
  const offline = [...uses.keys()].filter((cpu) => uses.get(cpu).marks.includes("offline"));
  const small = topology.cores.length <= 24 && uses.size <= 48;
  byId("cpus").className = small ? "roomy" : uses.size <= 160 ? "snug" : "dense";
  fill(
    byId("cpus"),
    boxesOf(topology).map((one) => box(one, view)),
    offline.length && offlineBox(offline, view),
    cpuless(topology.numa_nodes.filter((node) => !node.cpus)),
  );
  fill(byId("machine-title"), plan ? "Machine after the plan" : "Machine");
  fill(byId("figures"), !plan && figures(topology, assignment));
  fill(byId("legend"), legend(uses));
}

/** Which CPUs stand out: a plan's, a search's, or the chosen pod's. */
function spotlight({ shown, search, chosen }, plan) {
  if (plan) return (cpu, use) => use.changed;
  const wanted = ({ pod }) => (search ? matches(pod, search) : pod.uid === chosen?.pod?.uid);
  const found = shown.assignment.allocations.filter(wanted);
  const cpus = new Set(found.flatMap((held) => [...cpusIn(held.cpus), ...cpusIn(held.withheld)]));
  return (cpu) => cpus.has(cpu);
}

function box({ level, id, partial, width, boxes, cores }, view) {
  const title = id === undefined ? "No L3" : `${TITLES[level]} ${id}${partial ? " (part)" : ""}`;
  return h(
    `div.box.${level}`,
    { role: "group", "aria-label": title, style: `--cores: ${width}` },
    h("div.title", h("b", title), level === "node" && aboutNode(id, view)),
    boxes
      ? h("div.boxes", boxes.map((inner) => box(inner, view)))
      : h("div.cores", cores.map((threads) => h("div.core", threads.map(view.cell)))),
  );
}

function aboutNode(id, { topology, assignment, plan }) {
  if (plan) {
    const bound = plan.moves.filter((move) => nodesOf(move).includes(id));
    return bound.map((move) => h("span.incoming", `+ ${move.name}`));
  }
  const { cpus, memory } = topology.numa_nodes.find((node) => node.id === id);
  const { free, memory_free: room } = assignment.numa_nodes.find((node) => node.id === id);
  return [
    h("span", `${sizeOf(free)} of ${sizeOf(cpus)} free`),
    memory && h("span", `${inBytes(Math.max(0, room))} to bind`),
  ];
}

function cell(cpu, use, lit, current) {
  const [pod] = use.pods;
  const wearer = pod ?? use.former;
  const label = `CPU ${cpu}: ${describe(use)}`;
  return h(
    ["button.cpu", ...use.marks, ...(lit ? ["lit"] : [])].join("."),
    {
      "data-cpu": cpu,
      "aria-label": label,
      "aria-current": current && "true",
      title: label,
      style: wearer ? styleOf(wearer) : "",
      onclick: () => choose({ pod, cpu }),
    },
    h("span.number", String(cpu)),
    h("span.sign", use.marks.map((name) => MARKS[name].sign).join("")),
    h("span.tag", wearer && tagOf(wearer)),
    h("span.name", wearer?.name),
  );
}

const offlineBox = (cpus, view) =>
  h(
    "div.box.apart",
    { role: "group", "aria-label": "Offline" },
    h("div.title", h("b", "Offline"), h("span", "still held by pods")),
    h("div.cores", cpus.map(view.cell)),
  );

function cpuless(nodes) {
  const about = ({ id, memory }) => h("span", `node ${id}${memory ? `, ${inBytes(memory)}` : ""}`);
  return nodes.length && h("div.box.apart", h("div.title", h("b", "No CPUs"), nodes.map(about)));
}

function figures(topology, { free, reclaim, allocations }) {
  const dedicated = allocations.filter(({ qos }) => qos === "dedicated");
  return [
    count(sizeOf(topology.online), "CPU"),
    `${new Set(dedicated.flatMap((held) => cpusIn(held.cpus))).size} dedicated`,
    `${sizeOf(free)} free`,
    `${sizeOf(reclaim)} in the reclaim pool`,
  ].join(" · ");
}

function legend(uses) {
  const used = new Set([...uses.values()].flatMap((use) => use.marks));
  return Object.entries(MARKS)
    .filter(([name]) => used.has(name))
    .map(([name, { sign, label }]) =>
      h("li", h(`span.swatch.${name}`, name === "dedicated" ? "Ab" : sign), label),
    );
}
