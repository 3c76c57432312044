// The canvas: the photo at any zoom, with shapes over it.

import { clamp, handles } from "./shapes.js";

const CAPTIONED = 60; // more captions would hide the objects

export class View {
  // `scene` gives what to draw; `detail` fetches a window of the photo at its full resolution.
  constructor(canvas, scene, detail) {
    Object.assign(this, { canvas, scene, detail, zoom: 1, left: 0, top: 0, size: null });
    new ResizeObserver(() => this.fit()).observe(canvas);
  }

  show(picture, size) {
    Object.assign(this, { picture, size, sharp: null, overlay: null });
    this.fit();
  }

  fit() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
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
    this.resting = setTimeout(() => this.#sharpen().catch(() => {}), 150);
  }

  async #sharpen() {
    const { picture, size, zoom, canvas } = this;
    if (picture.width >= Math.min(size[0], size[0] * zoom * devicePixelRatio)) return;
    const edges = [-this.left, -this.top, canvas.clientWidth - this.left, canvas.clientHeight - this.top];
    const box = edges.map((edge, i) => clamp(Math.round(edge / zoom), 0, size[i % 2]));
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

  #onScreen([x, y]) {
    return [this.left + x * this.zoom, this.top + y * this.zoom];
  }

  #rectangle([x1, y1, x2, y2]) {
    return [...this.#onScreen([x1, y1]), (x2 - x1) * this.zoom, (y2 - y1) * this.zoom];
  }

  #trace(path, shape) {
    if (!shape.outlines.length) path.rect(...this.#rectangle(shape.box));
    for (const outline of shape.outlines) {
      outline.forEach((point, i) => path[i ? "lineTo" : "moveTo"](...this.#onScreen(point)));
      path.lineTo(...this.#onScreen(outline[0]));
    }
    return path;
  }

  #paint(pen) {
    pen.reset();
    if (!this.size) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.drawImage(this.overlay ?? this.picture, ...this.#rectangle([0, 0, ...this.size]));
    if (this.sharp && !this.overlay) pen.drawImage(this.sharp.image, ...this.#rectangle(this.sharp.box));

    const { solid, dashed, selected, colourOf, crosshair } = this.scene();
    const isCrowded = solid.length + dashed.length > CAPTIONED;
    pen.font = "12px system-ui, sans-serif";
    for (const [shapes, dashes] of [[dashed, [6, 4]], [solid, []]]) {
      pen.setLineDash(dashes);
      for (const shape of shapes) {
        const isChosen = shape === selected;
        pen.strokeStyle = pen.fillStyle = colourOf(shape.name);
        pen.lineWidth = isChosen ? 3 : 2;
        pen.beginPath();
        this.#trace(pen, shape);
        pen.stroke();
        if (isChosen || (shape.outlines.length && !dashes.length)) {
          pen.globalAlpha = 0.25;
          pen.fill();
          pen.globalAlpha = 1;
        }
        if (isChosen || !isCrowded) this.#caption(pen, shape, dashes.length);
      }
    }
    Object.assign(pen, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 1 });
    for (const { at } of solid.includes(selected) && selected.score == null ? handles(selected) : []) {
      const [x, y] = this.#onScreen(at);
      pen.fillRect(x - 3.5, y - 3.5, 7, 7);
      pen.strokeRect(x - 3.5, y - 3.5, 7, 7);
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
    const y = top < 0 ? top : Math.max(top, 16);
    const colour = pen.fillStyle;
    pen.fillStyle = isProposal ? "#000000b0" : colour;
    pen.fillRect(x - 1, y - 16, pen.measureText(text).width + 6, 15);
    pen.fillStyle = isProposal ? colour : "#000";
    pen.fillText(text, x + 2, y - 4);
  }
}
