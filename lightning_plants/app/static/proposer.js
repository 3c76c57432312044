// What a model finds in the open photo. Once shown, proposals stay as they are until it is left.

import * as api from "./api.js";
import { $, ask, make, warn } from "./dom.js";

export class Proposer {
  #asking = new AbortController();
  #chosenThreshold = null;
  #identity = null;

  constructor(page) {
    this.page = page;
  }

  get source() {
    return this.page.isAnnotating ? this.page.state.source : "model";
  }

  // The description of whichever model proposes, once it is ready.
  get model() {
    return this.page.state[this.source] ?? null;
  }

  get found() {
    const { proposed, threshold } = this.page.editor;
    return proposed.filter(({ score }) => score >= threshold);
  }

  set threshold(value) {
    this.page.editor.threshold = this.#chosenThreshold = value;
  }

  // Asks anew if another model has taken over, or the first has become ready.
  follow() {
    const identity = JSON.stringify([this.source, Boolean(this.model), this.model?.path]);
    if (identity === this.#identity) return;
    const wasLearning = this.#identity?.startsWith('["learner",true');
    this.#identity = identity;
    this.#chosenThreshold = null;
    this.answers = api.remembered((number) => this.page.uploads.retrying(() => api.get(`photos/${number}/found`)));
    if (!(wasLearning && this.page.photo?.answer && this.source !== "none" && !this.isAsked)) this.refetch();
    this.isAsked = false;
  }

  // `before` has the photo and the editor that showed the same picture.
  opened(before) {
    const { photo, editor } = this.page;
    if (!before?.photo?.answer) return this.refetch();
    Object.assign(editor, { proposed: before.editor.proposed, threshold: before.editor.threshold });
    photo.answer = before.photo.answer;
  }

  refetch() {
    const { page } = this;
    this.#asking.abort();
    if (page.photo) page.photo.answer = page.view.overlay = null;
    page.editor.proposed = [];
    if (this.model && page.view.size) page.during("The model is at work", this.#fetch()).catch(warn);
  }

  async #fetch() {
    const { page, source } = this;
    const { photo } = page;
    const { signal } = (this.#asking = new AbortController());
    const ahead = photo.number < 0 ? [] : page.list.ahead();
    let answer = null;
    if (source === "model") answer = await this.answers(photo.number);
    while (!answer && this.model && !signal.aborted) {
      answer = await api.post(`photos/${photo.number}/learnt`, { ahead }, signal);
      if (!answer) await new Promise((rested) => setTimeout(rested, 300));
    }
    if (signal.aborted || !answer || !this.model) return;
    Object.assign(page.editor, { proposed: answer.objects, threshold: this.#chosenThreshold ?? this.model.threshold });
    photo.answer = answer;
    page.refresh();
    if (source === "model") ahead.forEach((number) => this.answers(number).catch(() => {}));
    await this.overlay();
  }

  async overlay() {
    const { photo, view, editor, uploads } = this.page;
    const explains = () => $("explain").checked && this.model?.explains;
    const wanted = () => (explains() ? "explanation" : this.model?.unit === "share" ? "drawing" : null);
    const kind = wanted();
    const path = `photos/${photo?.number}/overlays/${kind}?threshold=${editor.threshold}`;
    const picture = kind && view.size ? await uploads.retrying(() => api.bitmap(path)) : null;
    if (photo?.number === this.page.photo?.number && kind === wanted()) view.overlay = picture;
    view.draw();
  }

  // Asks which of the folder's classes a model's class is.
  async match(name) {
    const { page } = this;
    const isKnown = page.slots.has(name);
    const options = page.names.map((own) => make("option", { value: own }, own));
    const choice = make("select", { id: "match", ariaLabel: "Class" }, ...options);
    if (!isKnown) choice.append(make("option", { value: name }, `A new class, “${name}”`));
    choice.value = page.matches.get(name) ?? page.className ?? name;
    if (!(await ask(`Which of this folder's classes is the model's “${name}”?`, { ok: "OK" }, choice))) {
      throw new Error(`Proposals of “${name}” need a class before they are accepted.`);
    }
    await page.post("match", { model_name: name, name: choice.value });
  }

  // Calls `act` with what gives the folder's name for each of these of the model's.
  withNames(names, act) {
    const { page } = this;
    const nameOf = (name) => page.matches.get(name) ?? (page.slots.has(name) ? name : null);
    const unknown = names.find((name) => !nameOf(name));
    return unknown === undefined ? act(nameOf) : this.match(unknown).then(() => this.withNames(names, act));
  }

  // Makes labels of these proposals; of the class `name`, if one is given.
  accept(proposals, name = null) {
    const { editor, state } = this.page;
    if (!state.holds.points && proposals.some(({ point }) => point)) {
      throw new Error(`The ${state.format} format holds no points. LabelMe does.`);
    }
    if (name) return editor.accept(proposals, () => name, state.holds);
    return this.withNames(proposals.map((own) => own.name), (nameOf) => editor.accept(proposals, nameOf, state.holds));
  }

  acceptClass(name) {
    return this.withNames([name], (nameOf) => this.page.editor.setClass(nameOf(name), true));
  }
}
