// Starting the page, and what each button and key does.

import * as api from "./api.js";
import { $, csv, download, say } from "./dom.js";
import { Page } from "./page.js";

const KEYS = {
  w: "box", p: "polygon", a: "previous", d: "next", e: "empty", f: "fit",
  delete: "delete", backspace: "delete", " ": "accept", enter: "accept-all", escape: "cancel",
};
const CONTROL_KEYS = { z: "undo", y: "redo", s: "save" };

function actionsOf(page) {
  const { pointer, folder } = page;
  const editing = (act) => () => page.isEditable && act(page.editor);
  const drawing = (act) => editing((editor) => folder.objects && act(editor));
  const tool = (name) =>
    drawing(() => {
      if (page.className) return pointer.use(pointer.tool === name ? null : name);
      say("Add a class first.");
      $("new-name").focus();
    });
  const mode = (isAnnotating) => async () => {
    page.isAnnotating = isAnnotating;
    pointer.use(null);
    if (isAnnotating && page.photo?.number < 0) await page.open(page.list.current ?? 0);
  };
  const settle = (are_empty) => async () => page.update(await api.send("POST", "unlabelled", { are_empty }));
  const stem = () => page.photo.name.split("/").at(-1).replace(/\.\w+$/, "");
  return {
    annotate: mode(true),
    recognise: mode(false),
    previous: () => page.list && page.step(-1),
    next: () => page.list && page.step(1),
    fit: () => page.view.fit(),
    box: tool("box"),
    polygon: () => folder.outlines && tool("polygon")(),
    cancel: () => pointer.use((page.editor.selected = null)),
    delete: drawing((editor) => editor.remove(editor.selected)),
    empty: drawing((editor) => {
      editor.change({ objects: [] });
      return page.save(true);
    }),
    undo: editing((editor) => editor.undo()),
    redo: editing((editor) => editor.redo()),
    save: () => page.save(),
    accept: drawing((editor) => editor.accept(editor.proposals.filter((own) => own === editor.selected))),
    "accept-all": editing((editor) => {
      if (pointer.tool === "polygon") pointer.endPolygon();
      else if (folder.objects) editor.accept(editor.proposals);
      else if (page.model?.names_class && page.photo.classes) editor.change({ label: page.photo.classes[0][0] });
    }),
    "are-empty": settle(true),
    "are-to-do": settle(false),
    "download-picture": async () => download(await api.blob(page.overlayPath("drawing")), `${stem()}_result.jpg`),
    "download-table": () => {
      const { name, classes, unknown } = page.photo;
      const ranked = unknown ? [["unknown", ""], ...classes] : classes;
      const rows = classes.length ? ranked : page.found.map((own) => [own.name, own.score, ...own.box]);
      const titles = ["image", "class", page.model.unit, ...(classes.length ? [] : ["x1", "y1", "x2", "y2"])];
      download(csv([titles, ...rows.map((row) => [name, ...row])]), `${stem()}_result.csv`);
    },
  };
}

function wire(page) {
  const run = (act) => async (event) => {
    try {
      const going = act(event);
      page.refresh();
      await going;
    } catch (error) {
      say(error.message);
    }
  };
  const actions = actionsOf(page);
  for (const [id, act] of Object.entries(actions)) $(id)?.addEventListener("click", run(act));
  // A clicked button would otherwise keep Space and Enter for itself.
  addEventListener("click", ({ target, detail }) => detail && target.closest("button")?.blur());

  addEventListener("keydown", (event) => {
    const { target, altKey, ctrlKey, metaKey, shiftKey } = event;
    const key = event.key.toLowerCase();
    const isPressing = [" ", "enter"].includes(key) && target.matches("button, summary, input");
    if (target === $("new-name") || $("conflict").open || altKey || isPressing) return;
    const name = ctrlKey || metaKey ? CONTROL_KEYS[shiftKey && key === "z" ? "y" : key] : KEYS[key];
    const chosen = page.isEditable && !ctrlKey && !metaKey && /^[1-9]$/.test(key) && page.names[key - 1];
    if (!name && !chosen) return;
    event.preventDefault();
    run(actions[name] ?? (() => page.choose(chosen)))();
  });

  $("new-class").onsubmit = run((event) => {
    event.preventDefault();
    const name = $("new-name").value.normalize().trim().replace(/\s+/g, " ");
    // Classes that differ only in case would be refused in training.
    if (name) page.choose(page.names.find((own) => own.toLowerCase() === name.toLowerCase()) ?? name);
    $("new-name").value = "";
    $("new-name").blur();
    say(null);
  });
  $("format").onchange = run(async ({ target }) => {
    target.blur();
    const state = await api.send("POST", "format", { format: target.value });
    Object.assign(page, { names: [], className: null, editor: new page.editor.constructor({}) });
    page.update(state);
    page.learn(page.model?.class_names ?? []);
    await page.open(page.list.current ?? 0);
  });
  $("threshold").oninput = run(({ target }) => (page.editor.threshold = Number(target.value)));
  $("threshold").onchange = $("explain").onchange = run(({ target }) => {
    target.blur();
    return page.overlay();
  });

  const recognise = async (file) => {
    if (!file || !page.folder.has_model) return;
    if (file.size > page.folder.upload_mb * 1e6) return say(`The limit for a photo is ${page.folder.upload_mb} MB.`);
    const { number, size } = await api.upload(file);
    page.isAnnotating = false;
    await page.open(number, { size, name: file.name });
  };
  $("upload").onchange = run(({ target }) => recognise(target.files[0]));
  addEventListener("paste", run(({ clipboardData }) => recognise(clipboardData.files[0])));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", run((event) => (event.preventDefault(), recognise(event.dataTransfer.files[0]))));
  addEventListener("beforeunload", (event) => page.editor.isDirty && event.preventDefault());
}

async function start() {
  const page = (window.page = new Page(await api.get("state?photos=true")));
  const { folder } = page;
  wire(page);
  page.update(folder);
  if (folder.photos) {
    const asked = location.hash ? Number(location.hash.slice(1)) : folder.statuses.indexOf("t");
    await page.open(asked in folder.photos ? asked : 0);
    if (!(folder.objects || folder.classes || folder.may_choose)) say(`The app does not edit ${folder.format} labels.`);
    // By then the server has gone through the label files for their classes.
    setTimeout(() => api.get("state").then((state) => page.update(state), () => {}), 4000);
  }
  if (!folder.has_model) return;
  const model = (page.model = await api.get("model"));
  Object.assign($("threshold"), { min: Math.floor(model.lowest * 100) / 100, value: model.threshold });
  page.editor.threshold = model.threshold;
  page.learn(model.class_names);
  for (const option of $("order").options) option.hidden &&= !(model.finds_objects || model.names_class);
  page.refresh();
  await page.propose();
}

start().catch((error) => say(error.message));
