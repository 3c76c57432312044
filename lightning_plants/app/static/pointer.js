// What the mouse does on the canvas: panning, zooming, drawing and dragging.

import * as shapes from "./shapes.js";

const REACH = 7; // screen pixels, within which a handle is caught

export class Pointer {
  tool = null; // "box" or "polygon" while one is being drawn
  draft = null; // {old, shape}: what a drag would change, until it ends
  corners = [];

  // `page` has the `editor`, whether it `isEditable`, the `className` in use, and `refresh`.
  constructor(view, page) {
    Object.assign(this, { view, page });
    const listen = (kind, act) =>
      view.canvas.addEventListener(kind, (event) => {
        event.preventDefault();
        if (view.size) act.call(this, event, view.pointOf(event));
      });
    listen("wheel", (event, point) => view.zoomAt(point, Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002))));
    listen("pointerdown", this.#down);
    listen("pointermove", this.#move);
    listen("pointerup", this.#up);
    listen("pointercancel", () => this.use(null));
    listen("dblclick", this.#double);
    listen("contextmenu", this.#removeCorner);
  }

  use(tool) {
    Object.assign(this, { tool, draft: null, corners: [], drag: null, at: null });
    this.page.refresh();
  }

  endPolygon() {
    const { editor, className: name } = this.page;
    if (this.corners.length > 2) editor.add(shapes.outlined({ name }, [this.corners]));
    this.use(null);
  }

  #isNear(a, b) {
    return Math.hypot(a[0] - b[0], a[1] - b[1]) * this.view.zoom < REACH;
  }

  #handleAt(point) {
    const { selected, objects } = this.page.editor;
    const own = this.page.isEditable && objects.includes(selected) ? shapes.handles(selected) : [];
    return own.find(({ at }) => this.#isNear(at, point));
  }

  #down(event, point) {
    if (event.button === 2) return;
    document.activeElement.blur();
    this.view.canvas.setPointerCapture(event.pointerId);
    const { editor, isEditable, className: name } = this.page;
    const snap = (at) => shapes.snapped(at, editor.size);
    const handle = this.#handleAt(point);
    const edits = isEditable && event.button === 0;
    this.drag = { from: point };
    if (edits && this.tool === "polygon") {
      if (this.corners.length > 2 && this.#isNear(this.corners[0], point)) return this.endPolygon();
      if (!this.corners.some((corner) => this.#isNear(corner, point))) this.corners.push(snap(point));
      this.drag = null;
    } else if (edits && this.tool === "box") {
      this.drag.make = (to) => ({ name, box: shapes.boxAround([snap(point), snap(to)]), outlines: [] });
    } else if (edits && handle) {
      const old = (this.drag.old = editor.selected);
      this.drag.make = (to) => shapes.dragged(old, handle, snap(to));
    } else if (edits) {
      const old = shapes.shapeAt([...editor.objects, ...editor.proposals], point, 2 / this.view.zoom);
      editor.selected = old;
      if (editor.objects.includes(old) && !old.fixed) {
        this.drag.old = old;
        this.drag.make = (to) => shapes.moved(old, [to[0] - point[0], to[1] - point[1]], editor.size);
      }
    }
    this.page.refresh();
  }

  #move(event, point) {
    const { drag, view } = this;
    this.at = point;
    if (drag?.make) {
      // A click that slips by a pixel must not move a label.
      drag.isMeant ||= Math.hypot(point[0] - drag.from[0], point[1] - drag.from[1]) * view.zoom > 2;
      if (drag.isMeant) this.draft = { old: drag.old, shape: drag.make(point) };
    } else if (drag) {
      view.pan((point[0] - drag.from[0]) * view.zoom, (point[1] - drag.from[1]) * view.zoom);
    } else if (this.corners.length) {
      this.draft = { shape: shapes.outlined({ name: this.page.className }, [[...this.corners, point]]) };
    }
    view.canvas.style.cursor = this.tool ? "crosshair" : this.#handleAt(point) ? "pointer" : "";
    if (this.tool || this.draft) view.draw();
  }

  #up() {
    const { draft, drag } = this;
    this.drag = null;
    if (!drag?.make) return;
    if (draft?.old) this.page.editor.replace(draft.old, draft.shape);
    else if (draft) this.page.editor.add(draft.shape);
    this.use(null);
  }

  #double(event, point) {
    const { editor, isEditable } = this.page;
    const { selected } = editor;
    if (!isEditable) return;
    if (this.tool === "polygon") return this.endPolygon();
    if (editor.proposals.includes(selected)) editor.accept([selected]);
    else if (selected?.outlines.length && !selected.fixed && !this.#handleAt(point)) {
      editor.replace(selected, shapes.withCorner(selected, shapes.snapped(point, editor.size)));
    }
    this.page.refresh();
  }

  #removeCorner(event, point) {
    const { editor } = this.page;
    const handle = this.#handleAt(point);
    if (handle) editor.replace(editor.selected, shapes.withoutCorner(editor.selected, handle));
    this.page.refresh();
  }
}
