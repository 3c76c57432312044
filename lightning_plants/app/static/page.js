// The page's state: which photo is open, and opening and saving one.

import * as api from "./api.js";
import { $, say } from "./dom.js";
import { Editor } from "./editor.js";
import { refreshPanel } from "./panel.js";
import { PhotoList } from "./photo_list.js";
import { Pointer } from "./pointer.js";
import { View } from "./view.js";

const COLOURS = ["#ffd400", "#ff5ecb", "#35d0ff", "#ff7a1a", "#ffffff", "#b18cff", "#ff4040", "#5cffb0"];

export class Page {
  model = null;
  photo = null;
  editor = new Editor({});
  names = [];
  pictures = api.remembered((number) => api.bitmap(`photos/${number}/picture`));
  proposals = api.remembered((number) => api.get(`photos/${number}/proposals`));
  #work = Promise.resolve();

  constructor(folder) {
    this.folder = folder;
    this.isAnnotating = Boolean(folder.photos);
    const detail = (box, side) =>
      api.bitmap(`photos/${this.photo.number}/picture?side=${side}&window=${box.join("&window=")}`);
    this.view = new View($("canvas"), () => this.#scene(), detail);
    this.pointer = new Pointer(this.view, this);
    this.list = folder.photos && new PhotoList(this);
  }

  get isEditable() {
    const { folder, photo } = this;
    return Boolean(this.isAnnotating && photo?.number >= 0 && !photo.fault && (folder.objects || folder.classes));
  }

  get found() {
    return this.editor.proposed.filter(({ score }) => score >= this.editor.threshold);
  }

  colourOf = (name) => COLOURS[Math.max(0, this.names.indexOf(name)) % COLOURS.length];

  learn(names) {
    this.names = [...new Set([...this.names, ...names])];
    this.className ??= this.names[0];
  }

  #scene() {
    const { editor, colourOf } = this;
    const { draft, tool, at } = this.pointer;
    if (!this.isAnnotating) return { solid: this.found, dashed: [], colourOf };
    const solid = draft ? [...editor.objects.filter((own) => own !== draft.old), draft.shape] : editor.objects;
    return { solid, dashed: editor.proposals, selected: draft?.shape ?? editor.selected, colourOf, crosshair: tool && at };
  }

  refresh() {
    refreshPanel(this);
    this.view.draw();
  }

  update(state) {
    Object.assign(this.folder, state);
    this.learn(state.names ?? []);
    this.list?.refresh();
    this.refresh();
  }

  // Opening and saving take turns, so that no edit is lost between them.
  #inTurn(job) {
    return (this.#work = this.#work.then(job).catch((error) => say(error.message)));
  }

  choose(name) {
    const { editor } = this;
    this.learn([(this.className = name)]);
    if (this.folder.classes) editor.change({ label: editor.now.label === name ? null : name });
    else if (editor.proposals.includes(editor.selected)) editor.accept([editor.selected], name);
    else if (editor.selected) editor.replace(editor.selected, { ...editor.selected, name });
    this.refresh();
  }

  save(evenIfUnchanged = false) {
    return this.#inTurn(() => this.#save(evenIfUnchanged));
  }

  // Whether the photo can be left.
  async #save(evenIfUnchanged = false, overwrite = false) {
    const { photo, editor } = this;
    if (!(editor.isDirty || evenIfUnchanged)) return true;
    const { now } = editor;
    const edited = { objects: now.objects, label: now.label, base: photo.base, version: photo.version, overwrite };
    try {
      photo.version = (await api.send("PUT", `photos/${photo.number}/labels`, edited)).version;
    } catch (error) {
      if (!error.isConflict) throw error;
      const answer = await this.#ask(error.message);
      if (answer === "theirs") await this.#load(photo.number);
      return answer === "mine" ? this.#save(true, true) : answer === "theirs";
    }
    editor.saved = now;
    say(null);
    this.update(await api.get("state"));
    return this.#save(); // what was edited meanwhile
  }

  #ask(question) {
    const dialog = Object.assign($("conflict"), { returnValue: "" });
    $("conflict-text").textContent = question;
    dialog.showModal();
    return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue)));
  }

  step(by) {
    return this.#inTurn(() => this.#open(this.list.neighbour(by)));
  }

  open(number, upload = null) {
    return this.#inTurn(() => this.#open(number, upload));
  }

  async #open(number, upload = null) {
    try {
      if ((await this.#save()) && number !== undefined) await this.#load(number, upload);
    } finally {
      this.list?.refresh();
    }
  }

  async #load(number, upload = null) {
    const labels = upload ?? api.get(`photos/${number}/labels`);
    const [about, picture] = await Promise.all([labels, this.pictures(number)]).catch((error) => [
      { size: [1, 1], fault: error.message },
      new OffscreenCanvas(1, 1).getContext("2d").canvas,
    ]);
    if (this.editor.isDirty && number !== this.photo.number && !(await this.#save())) return;
    this.photo = { name: this.folder.photos?.[number], ...about, number };
    this.editor = new Editor(about, this.folder.outlines);
    this.editor.threshold = Number($("threshold").value);
    this.learn(this.editor.objects.map(({ name }) => name));
    if (!upload) {
      this.list.current = number;
      history.replaceState(null, "", `#${number}`);
    }
    say(about.fault);
    this.view.show(picture, about.size);
    this.pointer.use(null);
    this.propose().catch((error) => say(error.message));
  }

  // Fetch the open photo's proposals, and then what its neighbours will need.
  async propose() {
    const { photo, editor } = this;
    const ahead = [1, -1].map((by) => this.list?.neighbour(by)).filter((number) => number >= 0);
    ahead.forEach((number) => this.pictures(number).catch(() => {}));
    if (!this.model || !photo || photo.size[0] === 1) return;
    const { objects, classes, unknown } = await this.proposals(photo.number);
    editor.proposed = objects;
    Object.assign(photo, { classes, unknown });
    this.refresh();
    ahead.forEach((number) => this.proposals(number).catch(() => {}));
    await this.overlay();
  }

  overlayPath(kind) {
    return `photos/${this.photo.number}/${kind}?threshold=${this.editor.threshold}`;
  }

  async overlay() {
    const { photo, view } = this;
    const wanted = () => ($("explain").checked ? "explanation" : this.model.unit === "share" ? "drawing" : null);
    const kind = wanted();
    const picture = kind && photo ? await api.bitmap(this.overlayPath(kind)) : null;
    if (photo === this.photo && kind === wanted()) view.overlay = picture;
    view.draw();
  }
}
