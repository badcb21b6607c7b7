// Calls to the REST API, with this tab's token.

const PATIENCE_MS = 30_000;

export const token = () => sessionStorage.getItem("token");

export const keepToken = (text) => sessionStorage.setItem("token", text);

/** Loading the page again is the surest way to forget all that the token showed. */
export function signOut(why = "") {
  sessionStorage.removeItem("token");
  sessionStorage.setItem("signed out", why);
  location.reload();
}

export async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return (await call(`${path}?${new URLSearchParams(given)}`)).json();
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await call(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** The response, or an error with the problem's `status` and `code` if the server gave one. */
export async function call(path, options = {}) {
  const response = await fetch(`v1/${path}`, {
    signal: AbortSignal.timeout(PATIENCE_MS),
    ...options,
    headers: { Authorization: `Bearer ${token()}`, ...options.headers },
  }).catch(() => {
    throw new Error("the server does not answer");
  });
  if (response.ok) return response;
  const { status } = response;
  if (status === 401) signOut("The server does not accept that token.");
  const { code, detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `the server answered ${status}`), { status, code });
}
