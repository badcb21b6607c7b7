// The header: which node this is, whether the page is live, and anything that went wrong.

import { signOut } from "./api.js";
import { button, byId, fill, h } from "./dom.js";
import { enforcementOf } from "./enforcement.js";
import { update, watch } from "./state.js";
import { capital, clock } from "./words.js";

const LINKS = { connecting: "Connecting", live: "Live", paused: "Paused", lost: "Not live" };

export function showHeader() {
  watch(["identity", "shown", "link", "faults", "notice"], draw);
  byId("sign-out").onclick = () => signOut();
  byId("theme").onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
    if (other === system) localStorage.removeItem("theme");
    else localStorage.setItem("theme", other);
    wearTheme();
  };
}

export function wearTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

function draw({ identity: { actor, role }, shown, link, faults, notice }) {
  const node = shown?.assignment.node;
  document.title = node ? `${node} · numaledger` : "numaledger";
  byId("link").className = link.status;
  fill(byId("link"), LINKS[link.status]);
  fill(byId("node"), node);
  const enforcement = shown && enforcementOf(shown.assignment);
  byId("enforcement").className = enforcement?.bad ? "bad" : "quiet";
  fill(byId("enforcement"), enforcement?.text);
  fill(byId("identity"), actor === role ? actor : `${actor} (${role})`);
  const troubles = link.status === "lost" ? [lost(link)] : unloaded(faults);
  fill(
    byId("notices"),
    troubles.map((text) => h("p.trouble", text)),
    notice &&
      h(
        notice.good ? "p.success" : "p.trouble",
        capital(notice.text),
        button("Dismiss", () => update({ notice: null })),
      ),
  );
}

const lost = ({ cause, heard }) =>
  `Not live: ${cause}. ${heard ? `This is as of ${clock(heard)} UTC. ` : ""}Reconnecting…`;

const unloaded = (faults) =>
  Object.entries(faults)
    .filter(([, fault]) => fault)
    .map(([part, fault]) => `The ${part} could not be updated: ${fault}. Trying again…`);
