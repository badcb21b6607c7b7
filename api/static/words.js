// The API's values as people read them. Times are UTC, as in the log.

export const nameOf = (pod) => `${pod.namespace}/${pod.name}`;

export const podOf = (event) => event.pod ?? event.request?.pod;

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** With a capital letter, unless it starts with something like a pod's name. */
export const capital = (text) => text.replace(/^[a-z](?=\w*( |$))/, (one) => one.toUpperCase());

export const when = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");

export const clock = (time) => when(time).slice(11);

/** The time of day, after its month and day unless those are today's. */
export const briefly = (time) =>
  when(time).slice(when(time).startsWith(when(Date.now()).slice(0, 10)) ? 11 : 5);

export function inBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${unit}`;
}

/** `"0-2,8"` as `[0, 1, 2, 8]`. */
export function cpusIn(set) {
  return (set ? set.split(",") : []).flatMap((run) => {
    const [first, last = first] = run.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, step) => first + step);
  });
}

export const sizeOf = (set) => cpusIn(set).length;
