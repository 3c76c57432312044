// Calls to the server, with the token of the link that opened the page.

const token = new URLSearchParams(location.search).get("token") ?? "";

async function call(path, options = {}) {
  const headers = { Authorization: `Bearer ${token}`, ...options.headers };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The app does not answer. Is `lightning app` still running?");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(error), { isConflict: response.status === 409 });
}

export const get = async (path) => (await call(path)).json();
export const blob = async (path) => (await call(path)).blob();
export const bitmap = async (path) => createImageBitmap(await blob(path));
export const upload = async (body) => (await call("uploads", { method: "POST", body })).json();

export async function send(method, path, content) {
  const headers = { "Content-Type": "application/json" };
  return (await call(path, { method, headers, body: JSON.stringify(content) })).json();
}

// The last few answers to `fetch`, so that the photos around the open one are at hand.
export function remembered(fetch, most = 6) {
  const known = new Map();
  const recall = (key) => {
    const answer = known.get(key) ?? fetch(key);
    known.delete(key);
    known.set(key, answer);
    answer.catch(() => known.delete(key));
    if (known.size > most) known.delete(known.keys().next().value);
    return answer;
  };
  return recall;
}
