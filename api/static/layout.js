// A topology as nested boxes. Real machines nest in any order, so the coarsest level goes outside.

import { cpusIn } from "./words.js";

/** Boxes with a `level`, `id` and `width` in cores, which hold `boxes` or else `cores`. */
export function boxesOf(topology) {
  const numbered = (sets) => sets.map((cpus, id) => ({ id, cpus }));
  const levels = [
    levelOf("socket", numbered(topology.sockets)),
    levelOf("node", topology.numa_nodes.filter((node) => node.cpus)),
    levelOf("l3", numbered(topology.l3)),
  ].filter((level) => level.sizes.size);
  const online = cpusIn(topology.online);
  const pieces = ({ idOf }) => new Set(online.map((cpu) => idOf.get(cpu))).size;
  levels.sort((one, other) => pieces(one) - pieces(other));
  return split(online, levels, levelOf("core", numbered(topology.cores))).boxes;
}

function levelOf(name, groups) {
  const members = groups.map(({ id, cpus }) => [id, cpusIn(cpus)]);
  return {
    name,
    idOf: new Map(members.flatMap(([id, cpus]) => cpus.map((cpu) => [cpu, id]))),
    sizes: new Map(members.map(([id, cpus]) => [id, cpus.length])),
  };
}

function split(cpus, [level, ...inner], core) {
  const groups = [...Map.groupBy(cpus, (cpu) => (level ?? core).idOf.get(cpu))];
  if (!level) return { cores: groups.map(([, threads]) => threads), width: groups.length };
  const boxes = groups
    .sort(([one = Infinity], [other = Infinity]) => one - other)
    .map(([id, members]) => ({
      level: level.name,
      id, // Undefined for CPUs that have no L3.
      partial: members.length < level.sizes.get(id),
      ...split(members, inner, core),
    }));
  return { boxes, width: boxes.reduce((sum, box) => sum + box.width, 0) };
}
