// Each dedicated pod's colour and two-letter tag, which it keeps as others come and go.

import { h } from "./dom.js";
import { nameOf } from "./words.js";

const HUES = [250, 65, 150, 320, 200, 100, 20, 285];
const COLOURS = HUES.length * 2; // Each hue in a soft and a strong tone.
const SYMBOLS = "abcdefghijklmnopqrstuvwxyz0123456789";
const REMEMBERED = 5000;

const badges = new Map(JSON.parse(sessionStorage.getItem("badges")));
addEventListener("pagehide", () => sessionStorage.setItem("badges", JSON.stringify([...badges])));

/** A pod starts from its name's colour, and passes it over if pods beside it wear it more. */
export function handOutBadges(allocations) {
  const pods = allocations.filter((held) => held.qos === "dedicated").map((held) => held.pod);
  const known = pods.filter((pod) => badges.has(pod.uid));
  const wearers = Array(COLOURS).fill(0);
  const tags = new Set();
  for (const pod of new Set([...known, ...pods])) {
    const had = badges.get(pod.uid);
    const colour = had?.colour ?? rarestColour(hash(nameOf(pod)), wearers);
    const tag = had && !tags.has(had.tag) ? had.tag : freeTag(pod.name, tags);
    wearers[colour] += 1;
    tags.add(tag);
    badges.delete(pod.uid); // The map's order is that of last use.
    badges.set(pod.uid, { colour, tag });
  }
  for (const uid of [...badges.keys()].slice(0, -REMEMBERED)) badges.delete(uid);
}

export const tagOf = (pod) => badges.get(pod.uid)?.tag;

export function styleOf(pod) {
  const { colour } = badges.get(pod.uid);
  return `--hue: ${HUES[colour % HUES.length]}; --strong: ${Math.floor(colour / HUES.length)}`;
}

export const badge = (pod) =>
  badges.has(pod.uid) &&
  h("span.swatch.dedicated", { style: styleOf(pod), "aria-hidden": "true" }, tagOf(pod));

const hash = (text) => [...text].reduce((sum, char) => (sum * 31 + char.codePointAt(0)) % 65521, 0);

function rarestColour(start, wearers) {
  const crowding = (colour) => wearers[colour] * 2 + wearers[(colour + HUES.length) % COLOURS];
  return wearers
    .map((_, step) => (start + step) % COLOURS)
    .reduce((best, colour) => (crowding(colour) < crowding(best) ? colour : best));
}

function freeTag(name, taken) {
  const letters = name.toLowerCase().replace(/[^a-z0-9]/g, "");
  const lastWord = name.toLowerCase().match(/-([a-z0-9])[^-]*$/)?.[1] ?? "";
  for (const first of letters.slice(0, 1) + SYMBOLS) {
    for (const second of lastWord + letters.slice(1) + SYMBOLS) {
      if (!taken.has(first.toUpperCase() + second)) return first.toUpperCase() + second;
    }
  }
  return "??";
}
