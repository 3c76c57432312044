// Outlines from clicks and rough boxes, which the server makes with SAM.

import * as api from "./api.js";
import { isPoint, outlined, snapped } from "./shapes.js";

export const OUTLINE_TOOLS = ["outline", "more", "less"];

export class Outlining {
  #prompts = new WeakMap(); // by shape: the box and the clicks that made it
  #asking = new AbortController();
  #isUsed = false;

  constructor(page) {
    this.page = page;
  }

  // Lets the server encode what is in view, and the next photos.
  prepare() {
    const { photo, view, list, pointer, isEditable, state } = this.page;
    this.#isUsed ||= OUTLINE_TOOLS.includes(pointer.tool);
    if (!this.#isUsed || !isEditable || state.outline_error) return;
    api.post(`photos/${photo.number}/encode`, { view: view.window, ahead: list.ahead().slice(0, 2) }).catch(() => {});
  }

  cancel() {
    this.#asking.abort();
  }

  #ask(path, content) {
    const { page } = this;
    this.#isUsed = true;
    this.#asking = new AbortController();
    return page.during("Outlining (Esc cancels)", api.post(`photos/${page.photo.number}/${path}`, content, this.#asking.signal));
  }

  // A format that holds no outlines gets the outline's box.
  #shaped(shape, outlines) {
    const { state, editor } = this.page;
    const own = outlined({ ...shape, assisted: true }, outlines);
    return state.holds.outlines ? own : { ...own, box: snapped(own.box, editor.size), outlines: [] };
  }

  async #outline(shape, prompt) {
    const outlines = await this.#ask("outline", { ...prompt, view: this.page.view.window });
    if (!outlines.length) throw new Error("No object is found there. Drag a box around it.");
    const made = (this.page.editor.inHand = this.#shaped(shape, outlines));
    this.#prompts.set(made, prompt);
    return made;
  }

  async add(box, point) {
    const { editor, className: name } = this.page;
    editor.add(await this.#outline({ name }, { box, clicks: point ? [[...point, true]] : [] }));
  }

  // A further click on the selected object, or else on the last one: on it, or beside it.
  async refine(point, isOn) {
    const { editor } = this.page;
    const old = [editor.selected, editor.inHand].find((own) => editor.objects.includes(own) && !own.fixed);
    if (!old) throw new Error("Outline or select an object first.");
    const { box, clicks } = this.#prompts.get(old) ?? { box: old.box, clicks: [] };
    const made = await this.#outline(old, { box, clicks: [...clicks, [...point, isOn]] });
    editor.replace(old, made, editor.selected && made);
  }

  async outlineBoxes() {
    const { editor } = this.page;
    const boxes = editor.objects.filter((own) => !(own.outlines.length || own.fixed || isPoint(own)));
    if (!boxes.length) return;
    const outlines = await this.#ask("outlines", { boxes: boxes.map(({ box }) => box) });
    const objects = editor.objects.map((own) => {
      const found = outlines[boxes.indexOf(own)];
      if (!found?.length) return own;
      const made = (editor.inHand = this.#shaped(own, found));
      this.#prompts.set(made, { box: own.box, clicks: [] });
      return made;
    });
    editor.change({ objects });
    this.prepare();
  }
}
