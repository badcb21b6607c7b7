// A plan: its `goal`, then its `answer` or a `fault`, and applying it.

import { close, makePlan } from "./actions.js";
import { post } from "./api.js";
import { badge } from "./badges.js";
import { button, byId, fill, h, submitted } from "./dom.js";
import { facts, panelHeading, part, sentences } from "./parts.js";
import { state, update, watch } from "./state.js";
import { capital } from "./words.js";

const HARMLESS = ["refuse", "observe"];

export function showPlan() {
  watch(["plan", "shown"], draw);
  watch(["plan", "latest"], noticeStaleness);
}

/** The plan to draw on the machine, if there is one that still holds. */
export const previewed = ({ plan, shown }) =>
  plan?.answer && !plan.stale && shown.at === null && hasWork(plan.answer) ? plan.answer : null;

const hasWork = ({ moves, cordoned }) => moves.length > 0 || cordoned != null;

function noticeStaleness({ plan, latest }) {
  if (!plan?.answer || plan.stale || plan.applying) return;
  const outdates = ({ seq, kind }) => seq > plan.answer.expect_seq && !HARMLESS.includes(kind);
  if (latest.some(outdates)) update({ plan: { ...plan, stale: true } });
}

async function apply(reason) {
  const { goal, answer, applying } = state.plan;
  if (applying) return;
  const plan = { goal, answer, applying: true };
  update({ plan });
  try {
    const { seq } = await post("rebalance", { ...answer, reason });
    if (state.plan === plan) close("plan");
    update({ notice: { text: `The plan was applied, ending at event ${seq}.`, good: true } });
  } catch ({ code, message, status }) {
    const fault = status ? message : `${message}; the history will show whether it was applied`;
    const outcome = code === "stale" ? { stale: true } : { fault };
    if (state.plan === plan) update({ plan: { goal, answer, ...outcome } });
    else update({ notice: { text: fault } });
  }
}

function draw({ plan }) {
  const panel = byId("plan");
  const focused = panel.contains(document.activeElement);
  panel.hidden = !plan;
  fill(panel, plan && view(plan));
  if (plan && focused && !panel.contains(document.activeElement)) panel.focus();
}

function view({ goal, reason, answer, fault, stale, applying }) {
  const again = () => makePlan(goal, byId("plan").querySelector("input")?.value);
  const trouble = stale ? "This plan is stale: the node has changed since it was made." : fault;
  return [
    panelHeading(`Plan: ${goal.goal}`, "plan"),
    h(
      "div",
      { role: "status" },
      answer ? h("p.summary", answer.summary) : !fault && h("p.quiet", "Planning…"),
      trouble && h("p.trouble", capital(trouble), button("Plan again", again)),
    ),
    answer && [
      !answer.exhaustive && h("p.warn", "The search was cut short, so a better plan may exist."),
      part("Moves", answer.moves.length && h("ul", answer.moves.map(moveRow))),
      part("Cordoned", answer.cordoned != null && h("p", answer.cordoned || "none")),
      part("Before and after", facts(changedFigures(answer))),
      part("Warnings", sentences(answer.warnings, "warn")),
      part("Blockers", sentences(answer.blockers, "bad")),
      part("Cpusets that change", sentences(answer.touched, "quiet")),
      hasWork(answer) && applyForm(reason, stale || applying),
    ],
  ];
}

/** The nodes that a move binds a pod on a pool to. */
export const nodesOf = (move) => move.numa_nodes ?? [move.numa_node ?? []].flat();

function moveRow(move) {
  const { pod, name, previous, cpus, cores } = move;
  const there = cpus || (nodesOf(move).length ? `node ${nodesOf(move)}` : "any node");
  const route = there === previous ? `stays on ${there}` : `${previous} → ${there}`;
  return h(
    "li.move",
    h("span.pod", badge({ uid: pod }), h("span", name)),
    h("span", cores ? `${route}, cores: ${cores}` : route),
  );
}

function changedFigures({ before, after }) {
  return Object.keys(before).map((name) => [
    capital(name.replaceAll("_", " ").replace("numa", "NUMA")),
    before[name] !== after[name] && `${before[name]} → ${after[name]}`,
  ]);
}

function applyForm(value, barred) {
  const { actor, role } = state.identity;
  if (role !== "operator") {
    return h("p.quiet", `Only an operator can apply a plan, and ${actor} has the ${role} role.`);
  }
  const field = h("input", { value, required: true, pattern: ".*\\S.*", maxlength: 2000 });
  return h(
    "form.apply",
    { "data-key": "apply", onsubmit: submitted(apply) },
    h("label", "Reason", field),
    h("button.primary", { disabled: barred }, "Apply"),
  );
}
