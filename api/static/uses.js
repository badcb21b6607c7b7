// What each CPU is used for, now or after a plan.

import { cpusIn, nameOf } from "./words.js";

/** A sign as well as a pattern for each, so that none is told by colour alone. */
export const MARKS = {
  dedicated: { sign: "", label: "dedicated" },
  shared: { sign: "", label: "shared pool" },
  reclaim: { sign: "~", label: "reclaim pool" },
  lent: { sign: "~", label: "lent" },
  withheld: { sign: "–", label: "withheld" },
  reserved: { sign: "#", label: "reserved" },
  cordoned: { sign: "/", label: "cordoned" },
  isolated: { sign: "◇", label: "isolated" },
  offline: { sign: "×", label: "offline" },
  degraded: { sign: "▲", label: "degraded" },
  arriving: { sign: "+", label: "arriving" },
  vacated: { sign: "←", label: "vacated" },
};

/** By CPU, its `marks` and the `pods` that own it. Only a fact can make those more than one. */
export function usesOf({ topology, assignment }) {
  const uses = new Map(cpusIn(topology.online).map((cpu) => [cpu, { marks: [], pods: [] }]));
  const mark = (name, cpus, pod) => {
    for (const cpu of cpusIn(cpus)) {
      if (!uses.has(cpu)) uses.set(cpu, { marks: ["offline"], pods: [] });
      const { marks, pods } = uses.get(cpu);
      if (!marks.includes(name)) marks.push(name);
      if (pod) pods.push(pod);
    }
  };
  for (const held of assignment.allocations.filter(({ qos }) => qos === "dedicated")) {
    mark("dedicated", held.cpus, held.pod);
    mark("withheld", held.withheld, held.pod);
    mark("lent", held.lent);
    if (held.degraded.length) mark("degraded", held.cpus);
  }
  const online = (set) => cpusIn(set).filter((cpu) => uses.has(cpu));
  const unowned = (set) => online(set).filter((cpu) => !uses.get(cpu).pods.length);
  mark("reclaim", unowned(assignment.reclaim).join());
  mark("reserved", online(assignment.reserved).join());
  mark("cordoned", online(assignment.cordoned).join());
  mark("isolated", topology.isolated);
  for (const { marks } of uses.values()) if (!marks.length) marks.push("shared");
  return uses;
}

/** As `usesOf`, with `changed` on the CPUs that a plan touches, and the `former` owner of each. */
export function usesAfter(shown, plan) {
  const { topology, assignment } = shown;
  const moves = new Map(plan.moves.filter((move) => move.cpus).map((move) => [move.pod, move]));
  const allocations = assignment.allocations.map((held) =>
    moves.has(held.pod.uid) ? moved(held, moves.get(held.pod.uid), topology) : held,
  );
  const cordoned = plan.cordoned ?? assignment.cordoned;
  const reclaim = without(cpusIn(assignment.reclaim), cordoned);
  const before = usesOf(shown);
  const after = usesOf({ topology, assignment: { ...assignment, allocations, cordoned, reclaim } });
  for (const [cpu, was] of before) {
    if (!after.has(cpu)) after.set(cpu, { marks: ["offline"], pods: [] });
    const use = after.get(cpu);
    const [owner, former] = [use.pods[0], was.pods[0]];
    use.changed = moves.has(owner?.uid) || describe(use) !== describe(was);
    if (owner === former) continue;
    use.former = former;
    use.marks = [...use.marks.filter((name) => name !== "shared"), owner ? "arriving" : "vacated"];
  }
  return after;
}

export function describe({ marks, pods, former }) {
  const words = [...pods.map(nameOf), ...marks.map((name) => MARKS[name].label)];
  return words.join(", ") + (former ? ` (was ${nameOf(former)})` : "");
}

const without = (cpus, set) => [...new Set(cpus).difference(new Set(cpusIn(set)))].join();

function moved(held, { cpus, cores = null }, topology) {
  const own = new Set(cpusIn(cpus));
  const threads = topology.cores.map(cpusIn).filter((core) => core.some((cpu) => own.has(cpu)));
  const isolates = (cores ?? held.request.cores) === "isolate" && held.request.numa !== "exclusive";
  const withheld = isolates ? without(threads.flat(), cpus) : "";
  return { ...held, cpus, withheld, lent: "", degraded: [] };
}
