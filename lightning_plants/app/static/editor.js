// One photo's labels, proposals and history. It knows nothing of the page.

import { iou, isThin, outlined, snapped } from "./shapes.js";

export class Editor {
  constructor({ objects = [], label = null, size }, keepsOutlines = true) {
    Object.assign(this, { size, keepsOutlines, selected: null, proposed: [], threshold: 1 });
    this.now = this.saved = { objects, label, rejected: [] };
    this.past = [];
    this.future = [];
  }

  get objects() {
    return this.now.objects;
  }

  get isDirty() {
    const [a, b] = [this.now, this.saved];
    const same = a.objects.length === b.objects.length && a.objects.every((own, i) => own === b.objects[i]);
    return !same || a.label !== b.label;
  }

  // Those that reach the threshold, are not rejected, and show no object that is labelled.
  get proposals() {
    const key = [this.now, this.proposed, this.threshold];
    if (!this.shown?.key.every((part, i) => part === key[i])) {
      const isOpen = (shape) =>
        shape.score >= this.threshold &&
        !this.now.rejected.includes(shape) &&
        !this.objects.some(({ box }) => box[0] < shape.box[2] && box[2] > shape.box[0] && iou(box, shape.box) > 0.5);
      this.shown = { key, shapes: this.proposed.filter(isOpen) };
    }
    return this.shown.shapes;
  }

  change(parts, selected = null) {
    this.past.push(this.now);
    this.future = [];
    this.now = { ...this.now, ...parts };
    this.selected = selected;
  }

  add(shape) {
    if (!isThin(shape.box)) this.change({ objects: [...this.objects, shape] }, shape);
  }

  replace(old, shape) {
    if (!this.objects.includes(old) || isThin(shape.box) || JSON.stringify(old) === JSON.stringify(shape)) return;
    this.change({ objects: this.objects.map((own) => (own === old ? shape : own)) }, shape);
  }

  remove(shape) {
    if (this.objects.includes(shape)) this.change({ objects: this.objects.filter((own) => own !== shape) });
    else if (shape) this.change({ rejected: [...this.now.rejected, shape] });
  }

  // The proposals become labels, in whole pixels; under another class, if a name is given.
  accept(proposals, name = null) {
    const labels = proposals.map((proposal) => {
      const shape = { name: name ?? proposal.name, box: snapped(proposal.box, this.size), outlines: [] };
      return this.keepsOutlines && proposal.outlines.length ? outlined(shape, proposal.outlines) : shape;
    });
    const objects = [...this.objects, ...labels.filter(({ box }) => !isThin(box))];
    const rejected = [...this.now.rejected, ...proposals];
    if (proposals.length) this.change({ objects, rejected }, labels.length === 1 ? labels[0] : null);
  }

  undo() {
    this.#step(this.past, this.future);
  }

  redo() {
    this.#step(this.future, this.past);
  }

  #step(from, to) {
    if (!from.length) return;
    to.push(this.now);
    this.now = from.pop();
    this.selected = null;
  }
}
