// All that the page knows, and who is told when part of it changes.

export const state = {
  identity: null,
  link: { status: "connecting" }, // Or live, paused, or lost with its `cause`.
  first: null, // The log's first event.
  latest: [], // The newest events, newest first.
  at: null, // The seq or time asked for, or null for now.
  agentChanged: null, // When the agent last had news that no event carries.
  shown: null, // The `topology` and `assignment` on screen, and the `at` that they answer.
  search: "",
  chosen: null, // A `pod`, a `cpu`, or both.
  details: null, // What the server says of the chosen one.
  filter: {}, // The history's query.
  page: null, // The answer to it.
  plan: null,
  notice: null, // The outcome of the last thing tried: `text`, and whether it was `good`.
  faults: {}, // Why parts of the page could not be loaded, by part.
};

const watchers = [];

export function watch(keys, react) {
  watchers.push({ keys, react });
}

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const { keys, react } of watchers) {
    if (keys.some((key) => changed.includes(key))) react(state);
  }
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Run `load` when these keys change: one at a time, with a rest between, and until it works. */
export function keepLoaded(part, keys, restMs, load) {
  let wanted = false;
  let running = false;
  watch(keys, async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      const fault = await load(state).then(() => undefined, (error) => error.message);
      if (fault !== state.faults[part]) update({ faults: { ...state.faults, [part]: fault } });
      wanted ||= Boolean(fault);
      await pause(fault ? 2000 : restMs);
    }
    running = false;
  });
}

export const complain = (error) => update({ notice: { text: error.message } });
