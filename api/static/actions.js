// What a person can do from more than one part of the page.

import { post } from "./api.js";
import { byId } from "./dom.js";
import { state, update } from "./state.js";
import { nameOf } from "./words.js";

let opener = null;

export const matches = (pod, text) =>
  nameOf(pod).toLowerCase().includes(text.toLowerCase()) || pod.uid === text;

/** Show a seq, a time, or with null the present. A plan is about the present, so it goes. */
export const travel = (at) => update({ at, notice: null, ...(at !== null && { plan: null }) });

export const choose = (chosen) => open("details", { chosen, details: null });

/** `reason` is what had been typed for an earlier plan with this goal. */
export async function makePlan(goal, reason) {
  const plan = { goal };
  open("plan", { plan, at: null });
  const outcome = await post("rebalance/plan", goal).then(
    (answer) => ({ answer }),
    (error) => ({ fault: error.message }),
  );
  if (state.plan === plan) update({ plan: { goal, reason, ...outcome } });
}

/** Close the `plan` or what is `chosen`, and go back to where it was opened from. */
export function close(key) {
  update({ [key]: null });
  if (state.chosen) byId("details").focus();
  else (opener?.isConnected ? opener : byId("find").elements[0]).focus();
}

function open(panel, changes) {
  if (!document.activeElement.closest("#plan, #details")) opener = document.activeElement;
  update({ ...changes, notice: null });
  byId("side").scrollTop = 0;
  byId(panel).focus();
}
