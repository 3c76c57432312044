// The page's state: the folder as the server last told it, the open photo, and the order of the
// user's commands.

import * as api from "./api.js";
import { $, say, warn } from "./dom.js";
import { Editor } from "./editor.js";
import { Outbox } from "./outbox.js";
import { Outlining } from "./outlining.js";
import { refreshPanel } from "./panel.js";
import { PhotoList } from "./photo_list.js";
import { Pointer } from "./pointer.js";
import { Proposer } from "./proposer.js";
import { Uploads } from "./uploads.js";
import { View } from "./view.js";

export class Page {
  photo = null; // {number, name, size, key, revision, file, fault, scale, ...}
  editor = new Editor();
  className = null; // for the next object
  pictures = api.remembered((number) => api.bitmap(`photos/${number}/picture`));
  #commands = []; // {act, moves, done}; the first is under way
  #working = new Map(); // what takes time, by its text

  constructor(state) {
    this.state = { holds: {}, classes: [], matches: [], drafts: [], statuses: "", ...state };
    this.isAnnotating = Boolean(state.photos);
    const detail = (box, side) =>
      api.bitmap(`photos/${this.photo.number}/picture?side=${side}&window=${box.join("&window=")}`);
    this.view = new View($("canvas"), () => this.#scene(), detail, () => this.outlining.prepare());
    this.outbox = new Outbox(this);
    this.pointer = new Pointer(this.view, this);
    this.outlining = new Outlining(this);
    this.proposer = new Proposer(this);
    this.uploads = new Uploads(this);
    this.list = state.photos && new PhotoList(this);
  }

  get isEditable() {
    const { holds } = this.state;
    return Boolean(this.isAnnotating && this.photo?.number >= 0 && !this.photo.fault && (holds.objects || holds.classes));
  }

  get isDraft() {
    return Boolean(this.photo?.key && (this.outbox.keys.includes(this.photo.key) || this.state.drafts.includes(this.photo.number)));
  }

  // Whether a command waits or is under way; and whether one of them will change the photo.
  get isBusy() {
    return this.#commands.length > 0;
  }

  get isMoving() {
    return this.#commands.some(({ moves }) => moves);
  }

  get working() {
    return [...this.#working.values()].at(-1) ?? "";
  }

  get names() {
    return this.state.classes.map(([name]) => name);
  }

  colourOf = (name) => {
    const { colours } = this.state;
    const own = this.isAnnotating ? this.slots.get(this.matches.get(name) ?? name) : undefined;
    return colours[(own ?? Math.max(0, this.proposer.model?.class_names.indexOf(name) ?? 0)) % colours.length];
  };

  #scene() {
    const { editor, colourOf, photo } = this;
    const { draft, tool, at } = this.pointer;
    if (!this.isAnnotating) return { solid: this.proposer.found, dashed: [], colourOf };
    const solid = draft?.shape ? [...editor.objects.filter((own) => own !== draft.old), draft.shape] : editor.objects;
    const selected = draft?.shape ?? editor.selected;
    const marks = { crosshair: tool && at, disputes: photo?.disputes?.boxes, ruler: draft?.line ? draft : photo?.scale };
    return { solid, dashed: editor.proposals, selected, colourOf, ...marks };
  }

  refresh() {
    refreshPanel(this);
    this.list?.refresh();
    this.view.draw();
  }

  update(state) {
    if (state.tick < this.state.tick) return this.refresh();
    const isOtherFormat = state.format !== this.state.format;
    Object.assign(this.state, state);
    this.slots = new Map(this.state.classes);
    this.matches = new Map(this.state.matches);
    if (!this.slots.has(this.className)) this.className = this.names[0] ?? null;
    if (isOtherFormat) this.command(() => this.reopen(), true);
    this.proposer.follow();
    this.refresh();
  }

  // Asks the server for a change, once it has all edits. Returns its answer.
  async post(path, content) {
    await this.outbox.flush();
    const answer = await api.post(path, content);
    this.update(answer.state);
    return answer;
  }

  // Shows `text` until the promise is settled.
  async during(text, promise) {
    this.#working.set(promise, text);
    this.refresh();
    try {
      return await promise;
    } finally {
      this.#working.delete(promise);
      this.refresh();
    }
  }

  // The user's commands take turns, so that each acts on the photo that it was meant for. One that
  // `moves` may open another. After a failure those that wait are dropped.
  command(act, moves = false) {
    const { promise, resolve: done } = Promise.withResolvers();
    if (this.#commands.push({ act, moves, done }) === 1) this.#obey();
    return promise;
  }

  async #obey() {
    while (this.#commands.length) {
      let count = 1;
      try {
        const going = this.#commands[0].act();
        if (going instanceof Promise) await (this.refresh(), going);
      } catch (error) {
        warn(error);
        count = Infinity;
      }
      for (const { done } of this.#commands.splice(0, count)) done();
    }
    this.refresh();
  }

  #send(path, body) {
    this.outbox.add(path, body);
    this.outbox.flush().catch(warn);
  }

  save() {
    this.pointer.endPolygon();
    if (!this.isDraft) return;
    this.editor.isBegun = this.editor.labels.is_done;
    this.#send("save", { key: this.photo.key });
  }

  async leave() {
    this.save();
    await this.outbox.flush();
  }

  // The next photo does not wait for the last one's save, unless it has edits on the way itself.
  async open(number, upload = null) {
    this.pointer.endPolygon();
    say(null);
    const unsent = [this.photo?.key, ...this.outbox.keys];
    const asked = number >= 0 && api.get(`photos/${number}/labels`).catch(() => null);
    this.save();
    const about = await asked;
    const isCurrent = about && !unsent.includes(about.key);
    if (!isCurrent) await this.outbox.flush();
    if (number !== undefined) await this.#load(number, isCurrent ? about : upload);
  }

  // Shows the open photo's labels as the server has them; with a `key`, only if it is that photo's.
  async reopen(key = this.photo?.key) {
    if (key && key === this.photo?.key) await this.#load(this.photo.number);
  }

  // `known` is what the server has told of the photo already.
  async #load(number, known = null) {
    const asked = [known ?? api.get(`photos/${number}/labels`), number < 0 && known.fault ? null : this.pictures(number)];
    const [about, picture] = await Promise.all(asked).catch((error) => {
      if (error.status !== 400) throw error;
      return [{ name: known?.name, fault: error.message }, null];
    });
    const before = { photo: this.photo, editor: this.editor };
    const isSame = number === before.photo?.number && picture === this.view.picture;
    const photo = (this.photo = { ...about, name: about.name ?? this.state.photos[number], number });
    this.editor = new Editor(about, (labels) => {
      const [parent, id] = [photo.revision, crypto.randomUUID()];
      Object.assign(photo, { revision: id, disputes: null });
      this.#send("edit", { key: photo.key, id, parent, labels });
    });
    if (number >= 0) this.list.visit(number);
    if (about.fault) say(about.fault);
    if (!isSame) this.view.show(picture, picture && about.size);
    this.pointer.reset();
    this.list?.ahead().forEach((other) => this.pictures(other).catch(() => {}));
    this.proposer.opened(isSame && before);
    this.outlining.prepare();
  }

  // Undoes or redoes, and shows the photo that this changed.
  async step(backwards) {
    const { number, count } = await this.post("history", { backwards });
    if (number === undefined || number === this.photo.number) await this.reopen();
    else await this.open(number);
    if (count !== undefined) this.proposer.refetch();
  }

  // Follows the server, and other tabs. It also delivers what a stopped server did not take.
  async poll() {
    try {
      const state = await api.get("state");
      if (this.isCutOff || this.outbox.isStuck) say(null);
      if (this.outbox.isStuck) await this.outbox.flush();
      this.isCutOff = false;
      this.update(state);
      await this.list?.poll();
    } catch (error) {
      this.isCutOff = !error.status || error.status === 401;
      warn(error);
    }
    setTimeout(() => this.poll(), 1000);
  }
}
