// Following the log. The server has few streams to give, so a hidden tab holds none.

import { call, get } from "./api.js";
import { pause, state, update } from "./state.js";

export const KEPT_EVENTS = 100;
const SILENCE_MS = 5000; // The server sends a heartbeat every second.
const RETRY_MS = 1500;
const GATHER_MS = 200;

export async function follow() {
  let connection;
  let heard;
  document.addEventListener("visibilitychange", () => document.hidden && connection?.abort());
  for (;;) {
    if (document.hidden) {
      update({ link: { status: "paused" } });
      await new Promise((wake) => (document.onvisibilitychange = wake));
    }
    connection = new AbortController();
    let watchdog;
    const alive = () => {
      heard = Date.now();
      clearTimeout(watchdog);
      watchdog = setTimeout(() => connection.abort(), SILENCE_MS);
    };
    const cause = await listen(connection.signal, alive).catch((error) =>
      error.status ? error.message : "the server does not answer",
    );
    clearTimeout(watchdog);
    connection.abort();
    if (document.hidden) continue;
    update({ link: { status: "lost", cause, heard } });
    await pause(RETRY_MS);
  }
}

/** Take the newest page, however much was missed, and go on from it. Returns why it ended. */
async function listen(signal, alive) {
  const { events } = await get("events", { order: "desc", limit: KEPT_EVENTS });
  const [first] = (await get("events", { limit: 1 })).events;
  alive();
  update({ first, latest: events });
  const { body } = await call("events/stream", {
    signal,
    headers: { "Last-Event-ID": events[0].seq },
  });
  update({ link: { status: "live" } });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return "the server closed the stream";
    alive();
    const messages = (unfinished + value).split("\n\n");
    unfinished = messages.pop();
    const arrived = messages.filter((message) => message.startsWith("id:"));
    if (arrived.length) {
      const newest = arrived.slice(-KEPT_EVENTS).map(dataOf).reverse();
      update({ latest: [...newest, ...state.latest].slice(0, KEPT_EVENTS) });
      await pause(GATHER_MS); // A burst piles up meanwhile, and is drawn once.
    }
    const failure = messages.find((message) => message.startsWith("event: error"));
    if (failure) return dataOf(failure).detail;
  }
}

const dataOf = (message) => JSON.parse(message.slice(message.indexOf("\ndata:") + 6));
