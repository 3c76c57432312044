// Small helpers. Users' names only ever reach the page as text.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function show(shown) {
  for (const [id, isShown] of Object.entries(shown)) $(id).hidden = !isShown;
}

export function say(text) {
  Object.assign($("message"), { textContent: text ?? "", hidden: !text });
}

export function download(content, name) {
  const href = URL.createObjectURL(content);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// A spreadsheet would run a name such as =1+1 as a formula, unless a quote leads it.
export function csv(rows) {
  const quoted = (text) => `"${text.replace(/^(?=[\s']*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const lines = rows.map((row) => row.map((cell) => (typeof cell === "string" ? quoted(cell) : cell)));
  return new Blob([lines.join("\r\n"), "\r\n"], { type: "text/csv" });
}
