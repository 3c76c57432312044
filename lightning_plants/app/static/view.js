// The canvas: the photo at any zoom, with shapes over it.

import { centre, clamp, handles, isPoint } from "./shapes.js";

const CAPTIONED = 60; // more captions would hide the objects
const CAPTIONED_WIDTH = 60; // screen pixels; so would those of narrower shapes

export class View {
  // `scene` gives what to draw; `detail` fetches a window of the photo at its full resolution; and
  // `onRest` is called when the view has stopped moving.
  constructor(canvas, scene, detail, onRest) {
    Object.assign(this, { canvas, scene, detail, onRest, zoom: 1, left: 0, top: 0, size: null });
    new ResizeObserver(() => this.#resize()).observe(canvas);
  }

  show(picture, size) {
    Object.assign(this, { picture, size, sharp: null, overlay: null });
    this.fit();
  }

  #resize() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    if (this.size && this.zoom !== this.fitting) this.draw();
    else this.fit();
  }

  fit() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (this.size) {
      this.zoom = this.fitting = Math.min((width - 16) / this.size[0], (height - 16) / this.size[1]);
      this.left = (width - this.size[0] * this.zoom) / 2;
      this.top = (height - this.size[1] * this.zoom) / 2;
    }
    this.draw();
  }

  // In the photo's pixels.
  pointOf({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [(clientX - left - this.left) / this.zoom, (clientY - top - this.top) / this.zoom];
  }

  zoomAt([x, y], factor) {
    const zoom = clamp(this.zoom * factor, this.fitting / 2, Math.max(40, this.fitting));
    const growth = zoom - this.zoom;
    this.zoom = zoom;
    this.pan(-x * growth, -y * growth);
  }

  pan(right, down) {
    this.left += right;
    this.top += down;
    this.draw();
    clearTimeout(this.resting);
    this.resting = setTimeout(() => (this.onRest(), this.#sharpen().catch(() => {})), 150);
  }

  // The part of the photo that is in view.
  get window() {
    const edges = [-this.left, -this.top, this.canvas.clientWidth - this.left, this.canvas.clientHeight - this.top];
    return edges.map((edge, i) => clamp(Math.round(edge / this.zoom), 0, this.size[i % 2]));
  }

  async #sharpen() {
    const { picture, size, zoom, canvas, window: box } = this;
    if (picture.width >= Math.min(size[0], size[0] * zoom * devicePixelRatio)) return;
    const image = await this.detail(box, clamp(Math.max(canvas.width, canvas.height), 16, 4096));
    if (picture === this.picture) this.sharp = { image, box };
    this.draw();
  }

  draw() {
    this.due ??= requestAnimationFrame(() => {
      this.due = null;
      this.#paint(this.canvas.getContext("2d"));
    });
  }

  // The whole photo as the page draws it, at the picture's own size.
  snapshot() {
    const { left, top, zoom, sharp, picture } = this;
    const canvas = new OffscreenCanvas(picture.width, picture.height);
    Object.assign(this, { left: 0, top: 0, zoom: picture.width / this.size[0], sharp: null });
    this.#paint(canvas.getContext("2d"), 1);
    Object.assign(this, { left, top, zoom, sharp });
    return canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
  }

  #onScreen([x, y]) {
    return [this.left + x * this.zoom, this.top + y * this.zoom];
  }

  #rectangle([x1, y1, x2, y2]) {
    return [...this.#onScreen([x1, y1]), (x2 - x1) * this.zoom, (y2 - y1) * this.zoom];
  }

  #trace(path, shape) {
    if (isPoint(shape)) path.arc(...this.#onScreen(centre(shape.box)), 5, 0, 2 * Math.PI);
    else if (!shape.outlines.length) path.rect(...this.#rectangle(shape.box));
    for (const outline of shape.outlines) {
      outline.forEach((point, i) => path[i ? "lineTo" : "moveTo"](...this.#onScreen(point)));
      path.lineTo(...this.#onScreen(outline[0]));
    }
    return path;
  }

  #paint(pen, density = devicePixelRatio) {
    pen.reset();
    if (!this.size) return;
    pen.scale(density, density);
    pen.drawImage(this.overlay ?? this.picture, ...this.#rectangle([0, 0, ...this.size]));
    if (this.sharp && !this.overlay) pen.drawImage(this.sharp.image, ...this.#rectangle(this.sharp.box));

    const { solid, dashed, selected, colourOf, crosshair, disputes = [], ruler } = this.scene();
    Object.assign(pen, { strokeStyle: "#ff2020", lineWidth: 3 });
    for (const box of disputes) {
      const [x, y, width, height] = this.#rectangle(box);
      pen.strokeRect(x - 7, y - 7, width + 14, height + 14);
    }
    const isCrowded = solid.length + dashed.length > CAPTIONED;
    pen.font = "12px system-ui, sans-serif";
    for (const [shapes, dashes] of [[dashed, [5, 3]], [solid, []]]) {
      pen.setLineDash(dashes);
      for (const shape of shapes) {
        const isChosen = shape === selected;
        pen.strokeStyle = pen.fillStyle = colourOf(shape.name);
        pen.lineWidth = isChosen ? 3 : 2;
        pen.beginPath();
        this.#trace(pen, shape);
        pen.stroke();
        if (isChosen || ((shape.outlines.length || isPoint(shape)) && !dashes.length)) {
          pen.globalAlpha = isPoint(shape) ? 0.8 : 0.25;
          pen.fill();
          pen.globalAlpha = 1;
        }
        const hasRoom = (shape.box[2] - shape.box[0]) * this.zoom > CAPTIONED_WIDTH && !isPoint(shape);
        if (isChosen || (hasRoom && !isCrowded)) this.#caption(pen, shape, dashes.length);
      }
    }
    Object.assign(pen, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 1 });
    for (const { at } of solid.includes(selected) && selected.score == null ? handles(selected) : []) {
      const [x, y] = this.#onScreen(at);
      pen.fillRect(x - 3.5, y - 3.5, 7, 7);
      pen.strokeRect(x - 3.5, y - 3.5, 7, 7);
    }
    if (ruler) {
      const ends = [ruler.line.slice(0, 2), ruler.line.slice(2)];
      pen.beginPath();
      for (const end of ends) pen.lineTo(...this.#onScreen(end));
      for (const [strokeStyle, lineWidth] of [["#000", 5], ["#fff", 3]]) Object.assign(pen, { strokeStyle, lineWidth }).stroke();
      if (ruler.length) this.#caption(pen, { name: ruler.length, box: centre(ruler.line) });
    }
    if (crosshair) {
      const [x, y] = this.#onScreen(crosshair);
      pen.fillStyle = "#ffffff90";
      pen.fillRect(x, 0, 1, this.canvas.clientHeight);
      pen.fillRect(0, y, this.canvas.clientWidth, 1);
    }
  }

  #caption(pen, { name, score, box }, isProposal) {
    const text = score == null ? name : `${name}${isProposal ? "?" : ""} ${score.toFixed(2)}`;
    const [x, top] = this.#onScreen(box);
    const y = top < 0 ? top : Math.max(top - 1, 16);
    const colour = pen.fillStyle;
    pen.fillStyle = isProposal ? "#000000b0" : colour;
    pen.fillRect(x - 1, y - 16, pen.measureText(text).width + 6, 15);
    pen.fillStyle = isProposal ? colour : "#000";
    pen.fillText(text, x + 2, y - 4);
  }
}
