// Signing in, and starting each part of the page.

import { get, keepToken, token } from "./api.js";
import { showDetails } from "./details.js";
import { byId, fill, submitted } from "./dom.js";
import { watchAgent } from "./enforcement.js";
import { showHeader, wearTheme } from "./header.js";
import { showHistory } from "./history.js";
import { listenToKeys } from "./keyboard.js";
import { showMachine } from "./machine.js";
import { showOverview } from "./overview.js";
import { showPlan } from "./plan.js";
import { showPods } from "./pods.js";
import { update } from "./state.js";
import { follow } from "./stream.js";
import { showTimeline } from "./timeline.js";
import { capital } from "./words.js";

const PARTS = [
  showHeader, showTimeline, showMachine, showOverview, showDetails, showPlan, showPods, showHistory,
];

/** The token of a `#token=` link leaves the address bar, and the tab's history with it. */
function takeLinkedToken() {
  const linked = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (!linked) return false;
  keepToken(linked);
  history.replaceState(null, "", location.pathname);
  return true;
}

function askForToken(why) {
  byId("sign-in").hidden = false;
  byId("sign-in").onsubmit = submitted((text) => {
    keepToken(text);
    location.reload();
  });
  fill(byId("sign-in-fault"), why && capital(why));
  byId("token").focus();
}

function start(identity) {
  byId("app").hidden = false;
  PARTS.forEach((show) => show());
  listenToKeys();
  update({ identity });
  follow();
  watchAgent();
}

wearTheme();
takeLinkedToken();
addEventListener("hashchange", () => takeLinkedToken() && location.reload());
if (token()) get("whoami").then(start, (error) => askForToken(error.message));
else askForToken(sessionStorage.getItem("signed out"));
