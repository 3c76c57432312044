// Calls to the server, with the token of the link that opened the page.

let token = new URLSearchParams(location.search).get("token") ?? "";
let start = null; // what the server said first: its `key`, and the `listing` of its photos
const SILENT = "The app does not answer. Start `lightning app` again: your edits are kept.";

export const link = (path) => `/api/${path}${path.includes("?") ? "&" : "?"}token=${token}`;

const request = (path, options, bearer = token) =>
  fetch(`/api/${path}`, { ...options, headers: { Authorization: `Bearer ${bearer}`, ...options.headers } }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(SILENT);
  });

// After a restart on the same folder and port, the new token follows from the key and a salt.
async function renew(salt) {
  const bytes = (text) => new TextEncoder().encode(text);
  const key = await crypto.subtle.importKey("raw", bytes(start.key), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const signed = new Uint8Array(await crypto.subtle.sign("HMAC", key, bytes(salt)));
  const renewed = Array.from(signed, (byte) => byte.toString(16).padStart(2, "0")).join("").slice(0, 40);
  const response = await request("state", {}, renewed);
  if (!response.ok) return;
  history.replaceState(null, "", `?token=${renewed}${location.hash}`);
  // Other photos have other numbers. Unsent edits go by their photos' keys, and outlive the page.
  if ((await response.json()).listing !== start.listing) await new Promise(() => location.reload());
  token = renewed;
}

async function call(path, options = {}, mayRenew = true) {
  const response = await request(path, options);
  if (response.ok) return response;
  const { error, salt } = await response.json().catch(() => ({ error: response.statusText }));
  if (response.status === 401 && start && mayRenew) return renew(salt).then(() => call(path, options, false));
  throw Object.assign(new Error(error), { status: response.status });
}

export const get = async (path, signal) => (await call(path, { signal })).json();
export const begin = async () => (start = await get("start"));
export const bitmap = async (path) => createImageBitmap(await (await call(path)).blob());
export const upload = async (body) => (await call("uploads", { method: "POST", body })).json();

export async function post(path, content = {}, signal = null) {
  const headers = { "Content-Type": "application/json" };
  return (await call(path, { method: "POST", headers, body: JSON.stringify(content), signal })).json();
}

// The last few answers to `fetch`, so that the photos around the open one are at hand.
export function remembered(fetch, most = 6) {
  const known = new Map();
  return (key) => {
    const answer = known.get(key) ?? fetch(key);
    known.delete(key);
    known.set(key, answer);
    answer.catch(() => known.delete(key));
    if (known.size > most) known.delete(known.keys().next().value);
    return answer;
  };
}
