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

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Builds an element's children anew only if `content` has changed, so that no click or focus is lost.
export function fill(id, content, build) {
  const text = JSON.stringify(content);
  if ($(id).filledWith !== text) Object.assign($(id), { filledWith: text }).replaceChildren(...build(content));
}

export function table([titles, ...rows]) {
  const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, String(cell))));
  return make("table", {}, row("th", titles), ...rows.map((cells) => row("td", cells)));
}

let asked = Promise.resolve();

// Resolves to the value of the chosen one of `answers`, of which Enter takes the first; else to "".
// Questions take turns, as a save in the background may have one too.
export const ask = (...parts) => (asked = asked.then(() => askNow(...parts)));

function askNow(question, answers, ...fields) {
  const dialog = Object.assign($("question"), { returnValue: "" });
  const buttons = Object.entries({ ...answers, "": "Cancel" }).map(([value, text]) => make("button", { value }, text));
  $("question-text").textContent = question;
  $("question-fields").replaceChildren(...fields);
  $("question-answers").replaceChildren(...buttons);
  dialog.showModal();
  // A key that was meant for the photo must not answer.
  (fields.length ? fields[0] : $("question-text")).focus();
  return new Promise((answer) => (dialog.onclose = () => (document.activeElement.blur(), answer(dialog.returnValue))));
}

export const warn = (error) => error.name === "AbortError" || say(error.message);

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
