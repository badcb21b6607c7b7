// Decided is not applied: whether an agent pins this node, and what each pod really has.

import { get } from "./api.js";
import { state, update } from "./state.js";

const RECHECK_MS = 3000;
const MODES = { "": "No agent", record: "Recorded, not enforced", enforce: "Enforced" };

/** The header's words for a node, and whether they are bad news. */
export function enforcementOf({ enforcement: { mode, watched, alive, problems } }) {
  const down = Boolean(mode) && !(alive ?? watched);
  const words = down ? ["Not enforced or watched: the agent is down"] : [MODES[mode], ...problems];
  return { text: words.join(" · "), bad: down || problems.length > 0 };
}

/** What a pod was found on, in words. Nothing, on a node with no agent. */
export function actualOf({ actual }) {
  if (!actual || actual.status === "applied") return actual?.status;
  const found = Object.entries(actual.containers).map(([name, cpus]) => `${name} on ${cpus ?? "?"}`);
  return [actual.status, found.join(", "), actual.error].filter(Boolean).join(": ");
}

export const hasDrifted = ({ actual }) => actual?.status === "drifted";

/** An agent that dies or catches up writes no event, so its news must be asked for. */
export function watchAgent() {
  const news = (one) => JSON.stringify([enforcementOf(one), one.allocations.map(actualOf)]);
  setInterval(async () => {
    const { shown } = state;
    if (document.hidden || shown?.at !== null || !shown.assignment.enforcement.mode) return;
    const now = await get("assignment").catch(() => shown.assignment); // The header tells of that.
    if (news(now) !== news(shown.assignment)) update({ agentChanged: Date.now() });
  }, RECHECK_MS);
}
