// The open photo's labels and proposals. Each change goes to `onChange`; the history is the server's.

import { centre, covers, iou, isThin, outlined, pointBox, snapped } from "./shapes.js";

export class Editor {
  selected = null;
  inHand = null; // the object that was outlined last, which further clicks refine
  proposed = [];
  threshold = 1;

  // `isBegun` tells whether the photo has saved labels, and so is empty once it loses its objects.
  constructor({ labels, size, is_begun: isBegun } = {}, onChange = () => {}) {
    Object.assign(this, { size, isBegun, onChange });
    this.labels = labels ?? { objects: [], label: null, settled: [] };
  }

  get objects() {
    return this.labels.objects;
  }

  // Those that reach the threshold, are not settled, and show no object that is labelled.
  get proposals() {
    const key = [this.labels, this.proposed, this.threshold];
    if (!this.shown?.key.every((part, i) => part === key[i])) {
      const taken = [...this.labels.settled, ...this.objects.map(({ box }) => box)];
      const isOpen = (shape) => shape.score >= this.threshold && !taken.some((box) => covers(box, shape.box));
      this.shown = { key, shapes: this.proposed.filter(isOpen) };
    }
    return this.shown.shapes;
  }

  change(parts, settles = [], selected = null) {
    const settled = [...this.labels.settled, ...settles.map(({ box }) => box)];
    const done = parts.objects && { is_done: parts.objects.length > 0 || this.isBegun };
    this.labels = { ...this.labels, settled, ...done, ...parts };
    this.selected = selected;
    this.onChange(this.labels);
  }

  // A new object takes the place of a proposal that fits it roughly. It is not selected, so that a
  // class that is chosen next is for the next object.
  add(shape) {
    if (isThin(shape.box)) return;
    const fit = ({ box }) => iou(box, shape.box);
    const replaced = this.proposals.filter((own) => fit(own) > 0.3).sort((a, b) => fit(b) - fit(a));
    this.change({ objects: [...this.objects, shape] }, replaced.slice(0, 1));
  }

  replace(old, shape, selected = shape) {
    if (!this.objects.includes(old) || isThin(shape.box) || JSON.stringify(old) === JSON.stringify(shape)) return;
    this.change({ objects: this.objects.map((own) => (own === old ? shape : own)) }, [], selected);
  }

  remove(shape) {
    if (this.objects.includes(shape)) this.change({ objects: this.objects.filter((own) => own !== shape) }, [shape]);
    else if (shape) this.reject([shape]);
  }

  reject(proposals) {
    if (proposals.length) this.change({}, proposals);
  }

  // The proposals become labels, under the names that `nameOf` gives, as far as the format `holds` them.
  accept(proposals, nameOf, holds) {
    const labels = proposals.map((proposal) => {
      const box = proposal.point ? pointBox(centre(proposal.box), this.size) : snapped(proposal.box, this.size);
      const shape = { name: nameOf(proposal.name), box, outlines: [], assisted: true };
      return holds.outlines && proposal.outlines.length ? outlined(shape, proposal.outlines) : shape;
    });
    if (labels.length) this.change({ objects: [...this.objects, ...labels.filter(({ box }) => !isThin(box))] }, proposals);
  }

  setClass(label, assisted = false) {
    if (label !== this.labels.label) this.change({ label, assisted });
  }
}
