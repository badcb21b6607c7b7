// The keyboard. Each toolbar (the machine, a list) is one tab stop, and arrows move within it.

import { close } from "./actions.js";
import { byId } from "./dom.js";
import { state } from "./state.js";

const TOOLBAR = "[role=toolbar]";
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function listenToKeys() {
  const redrawn = new MutationObserver(() => document.querySelectorAll(TOOLBAR).forEach(settle));
  redrawn.observe(document.body, { childList: true, subtree: true });
  document.addEventListener("focusin", ({ target }) => {
    if (target.closest(TOOLBAR)) settle(target.closest(TOOLBAR));
  });
  document.addEventListener("keydown", (event) => {
    if (!(event.altKey || event.ctrlKey || event.metaKey) && act(event)) event.preventDefault();
  });
}

function act({ key, target }) {
  const clearing = target.type === "search" && target.value;
  if (key === "Escape" && !clearing && (state.plan || state.chosen)) {
    close(state.plan ? "plan" : "chosen");
    return true;
  }
  const toolbar = target.closest(TOOLBAR);
  const finding = key === "/" && !target.matches("input:not([type=range])");
  const next = finding ? byId("find").elements[0] : toolbar && towards(key, target, toolbar);
  next?.focus();
  return next;
}

const buttonsOf = (toolbar) => [...toolbar.querySelectorAll("button")];

/** The tab stop is the button that has focus, or else the one that last had it. */
function settle(toolbar) {
  const buttons = buttonsOf(toolbar);
  const stop =
    buttons.find((one) => one === document.activeElement) ??
    toolbar.querySelector("[tabindex='0']") ??
    buttons[0];
  for (const one of buttons) one.tabIndex = one === stop ? 0 : -1;
}

/** Arrows go by where buttons are on the screen, so they suit any machine at any width. */
function towards(key, from, toolbar) {
  const buttons = buttonsOf(toolbar);
  if (key === "Home" || key === "End") return buttons.at(key === "Home" ? 0 : -1);
  if (!ARROWS[key]) return null;
  const [across, down] = ARROWS[key];
  const here = from.getBoundingClientRect();
  let [best, least] = [from, Infinity];
  for (const one of buttons) {
    const there = one.getBoundingClientRect();
    const [dx, dy] = [there.left - here.left, there.top - here.top];
    const sameRow = Math.abs(dy) < here.height / 2;
    const ahead = down ? !sameRow && dy * down > 0 : sameRow && dx * across > 0;
    const distance = Math.abs(dx) + 10 * Math.abs(dy);
    if (ahead && distance < least) [best, least] = [one, distance];
  }
  return best;
}
