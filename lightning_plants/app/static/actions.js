// What each button and key does, by the button's id.

import { $, ask, csv, download, plural, say } from "./dom.js";
import { tabulate, train } from "./jobs.js";
import { measurePhoto, stemOf } from "./measuring.js";
import { centre } from "./shapes.js";

// Those that may open another photo, or replace its labels.
export const MOVING = ["previous", "next", "accept-next", "undo", "redo", "annotate", "upload-previous", "upload-next"];

// Makes a class the one for the next object, and that of the selected one or of the image.
export function choose(page, name) {
  const { editor, pointer } = page;
  if (!page.isEditable || name === undefined) return;
  page.className = name;
  if (page.state.holds.classes) return editor.setClass(name);
  if (editor.proposals.includes(editor.selected)) return page.proposer.accept([editor.selected], name);
  if (editor.selected && !pointer.corners.length) editor.replace(editor.selected, { ...editor.selected, name });
}

function resultTable({ photo, proposer }) {
  const { classes, unknown } = photo.answer;
  const places = proposer.model.finds_points ? ["x", "y"] : ["x1", "y1", "x2", "y2"];
  const objects = proposer.found.map(({ name, score, box, point }) => [name, score, ...(point ? centre(box) : box)]);
  const rows = classes.length ? [...(unknown ? [["unknown", ""]] : []), ...classes] : objects;
  return [["image", "class", proposer.model.unit, ...(classes.length ? [] : places)], ...rows.map((row) => [photo.name, ...row])];
}

export function actionsOf(page) {
  const { pointer, state, proposer, uploads } = page;
  const editing = (act) => () => page.isEditable && act(page.editor);
  const drawing = (act) => editing((editor) => state.holds.objects && act(editor));
  const tool = (name, needs = "objects") =>
    drawing((editor) => {
      if (!state.holds[needs]) throw new Error(`The ${state.format} format holds no ${needs}.`);
      if (!page.className && name !== "scale") return say("Add a class first."), $("new-name").focus();
      if (!["more", "less"].includes(name)) editor.selected = null;
      if (name !== pointer.tool) pointer.use(name);
    });
  const mode = (isAnnotating) => async () => {
    await page.leave();
    page.isAnnotating = isAnnotating;
    pointer.use(null);
    proposer.isAsked = true;
    proposer.follow();
    if (isAnnotating && page.photo?.number < 0) await page.open(page.list.current ?? 0);
  };
  const step = (by) => () => (page.photo?.number < 0 ? uploads.show(uploads.place + by) : page.list && page.open(page.list.neighbour(by)));
  const settle = (are_empty) => () => page.post("unlabelled", { are_empty });
  const acceptAll = editing((editor) => {
    if (state.holds.objects) return proposer.accept(editor.proposals);
    const { classes, unknown } = page.photo.answer ?? {};
    if (proposer.model?.names_class && classes?.length && !unknown && !editor.labels.label) return proposer.acceptClass(classes[0][0]);
  });
  const markEmpty = (editor) => (editor.change({ objects: [], is_done: true }, [...editor.objects, ...editor.proposals]), page.save());
  return {
    annotate: mode(true),
    recognise: mode(false),
    previous: step(-1),
    next: step(1),
    "upload-previous": step(-1),
    "upload-next": step(1),
    fit: () => page.view.fit(),
    select: () => (pointer.use(null), (page.editor.selected = null)),
    box: tool("box"),
    polygon: tool("polygon", "outlines"),
    point: tool("point", "points"),
    outline: tool("outline"),
    more: tool("more"),
    less: tool("less"),
    scale: tool("scale"),
    "outline-boxes": drawing(() => state.holds.outlines && page.outlining.outlineBoxes()),
    cancel: () => (pointer.corners.length ? pointer.reset() : (pointer.use(null), (page.editor.selected = null))),
    delete: drawing((editor) => (pointer.corners.length ? pointer.dropCorner() : editor.remove(editor.selected))),
    clear: editing((editor) => editor.setClass(null)),
    empty: drawing((editor) => {
      pointer.endPolygon();
      if (!editor.objects.length) return markEmpty(editor);
      const question = `This photo has ${plural(editor.objects.length, "object")}. Mark it as having none?`;
      return ask(question, { ok: "Delete them" }).then((answer) => answer && markEmpty(editor));
    }),
    undo: () => page.isAnnotating && (pointer.corners.length ? pointer.dropCorner() : page.step(true)),
    redo: () => page.isAnnotating && !pointer.corners.length && page.step(false),
    save: () => page.save(),
    "save-all": () => page.post("save"),
    accept: drawing((editor) => proposer.accept(editor.proposals.filter((own) => own === editor.selected))),
    "accept-all": () => (pointer.corners.length ? pointer.endPolygon() : acceptAll()),
    "accept-next": async () => (await acceptAll(), step(1)()),
    "reject-all": drawing((editor) => editor.reject(editor.proposals)),
    "are-empty": settle(true),
    "are-to-do": settle(false),
    "download-picture": async () => download(await page.view.snapshot(), `${stemOf(page.photo)}_result.jpg`),
    "download-table": () => download(csv(resultTable(page)), `${stemOf(page.photo)}_result.csv`),
    "measure-photo": editing(() => measurePhoto(page)),
    train: () => train(page),
    "stop-training": () => page.post("jobs/training/stop"),
    "stop-table": () => page.post("jobs/table/stop"),
    ...Object.fromEntries(["results", "traits", "labels"].map((what) => [`tabulate-${what}`, () => tabulate(page, what)])),
  };
}
