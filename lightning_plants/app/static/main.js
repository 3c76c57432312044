// Starting the page, and tying its buttons, keys and fields to commands.

import { MOVING, actionsOf, choose } from "./actions.js";
import * as api from "./api.js";
import { $, say, warn } from "./dom.js";
import { Page } from "./page.js";

const KEYS = {
  v: "select", w: "box", p: "polygon", c: "point", s: "outline", o: "outline-boxes", r: "scale",
  a: "previous", d: "next", g: "accept-next", x: "reject-all", e: "empty", f: "fit", 0: "clear",
  delete: "delete", backspace: "delete", " ": "accept", enter: "accept-all", escape: "cancel",
};
const CONTROL_KEYS = { z: "undo", y: "redo", s: "save" };

// A key's Latin letter or digit. On a layout that has none there, that of a US keyboard.
function keyOf({ key, code }) {
  const [, kind, place] = /^(Key|Digit)(\w)$/.exec(code) ?? [];
  return (kind === "Digit" || (kind && !/^[ -~]+$/.test(key)) ? place : key).toLowerCase();
}

function wireKeys(page, run) {
  addEventListener("keydown", (event) => {
    const { target, altKey, ctrlKey, metaKey, shiftKey } = event;
    const key = keyOf(event);
    const isPressing = [" ", "enter"].includes(key) && target.matches("button, summary, a, [type=checkbox], [type=file]");
    if (target.matches("[type=text], [type=search]")) return key === "escape" && target.blur();
    if (document.querySelector("dialog[open]") || altKey || isPressing) return;
    const name = ctrlKey || metaKey ? CONTROL_KEYS[shiftKey && key === "z" ? "y" : key] : KEYS[key];
    const isClass = !ctrlKey && !metaKey && /^[1-9]$/.test(key);
    if (!name && !isClass) return;
    event.preventDefault();
    if (event.repeat && page.isBusy) return; // or a held key would go on after its release
    if (name === "cancel") page.outlining.cancel();
    if (name) run(name);
    else page.command(() => page.choose(page.state.classes.find(([, slot]) => slot === key - 1)?.[0]));
  });
}

function wireFields(page) {
  const { proposer } = page;
  $("new-class").onsubmit = (event) => {
    event.preventDefault();
    const typed = $("new-name").value;
    Object.assign($("new-name"), { value: "" }).blur();
    if (!typed.trim()) return;
    page.command(async () => {
      page.pointer.endPolygon();
      page.editor.selected = null;
      page.className = (await page.post("classes", { name: typed })).name;
      say(null);
    });
  };
  const onChoice = (id, act) => ($(id).onchange = ({ target }) => page.command(act.bind(null, target.value, target.blur()), true));
  onChoice("format", async (format) => {
    page.pointer.use(null);
    await page.post("format", { format });
  });
  onChoice("source", (source) => ((proposer.isAsked = true), page.post("source", { source })));
  $("threshold").oninput = ({ target }) => ((proposer.threshold = Number(target.value)), page.refresh());
  $("threshold").onchange = () => page.during("The model is at work", proposer.overlay()).catch(warn);
  $("explain").onchange = ({ target }) => (target.blur(), $("threshold").onchange());

  const recognise = (files) => page.command(page.uploads.take.bind(page.uploads, [...files]), true);
  $("upload").onchange = ({ target }) => (recognise(target.files), (target.value = ""));
  addEventListener("paste", ({ clipboardData }) => recognise(clipboardData.files));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => (event.preventDefault(), recognise(event.dataTransfer.files)));
}

async function start() {
  const page = (window.page = new Page(await api.begin()));
  const { state } = page;
  const actions = actionsOf(page);
  const run = (name) => page.command(actions[name], MOVING.includes(name));
  page.choose = (name) => choose(page, name);
  for (const id of Object.keys(actions)) $(id)?.addEventListener("click", () => run(id));
  // A clicked button would otherwise keep Space and Enter for itself.
  addEventListener("click", ({ target, detail }) => detail && target.closest("button, summary")?.blur());
  addEventListener("pagehide", () => page.pointer.endPolygon());
  addEventListener("beforeunload", (event) => (page.outbox.isAtRisk || page.isBusy) && event.preventDefault());
  wireKeys(page, run);
  wireFields(page);
  page.update(state);
  if (state.photos) {
    await page.command(async () => (await page.outbox.flush().catch(warn), page.open(page.list.first)), true);
    if (!(state.holds.objects || state.holds.classes || state.may_choose)) say(`The app does not edit ${state.format} labels.`);
  }
  page.poll();
}

start().catch(warn);
