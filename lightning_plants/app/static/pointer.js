// What the mouse and fingers do on the canvas: panning, zooming, drawing and dragging.

import { setScale } from "./measuring.js";
import { OUTLINE_TOOLS } from "./outlining.js";
import * as shapes from "./shapes.js";

const REACH = 7; // screen pixels, within which a handle is caught

export class Pointer {
  tool = null; // box, polygon, point, scale or one of OUTLINE_TOOLS. It stays until another is chosen.
  draft = null; // {old, shape} or {line}: what a drag would change, until it ends
  corners = [];
  #fingers = new Map();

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
    listen("pointercancel", () => (this.#fingers.clear(), (this.drag = this.draft = null)));
    listen("dblclick", this.#double);
    listen("contextmenu", () => {});
  }

  reset() {
    Object.assign(this, { draft: null, corners: [], drag: null });
  }

  use(tool) {
    this.endPolygon();
    this.reset();
    this.tool = tool;
    this.page.outlining.prepare();
  }

  // An unfinished polygon becomes an object, if it can, whenever the user goes on to something else.
  endPolygon() {
    const { corners, page } = this;
    if (!corners.length) return;
    this.reset();
    if (corners.length > 2) page.editor.add(shapes.outlined({ name: page.className }, [corners]));
  }

  dropCorner() {
    this.corners.pop();
    this.#showCorners(this.at);
  }

  #showCorners(point) {
    const outlines = [point ? [...this.corners, point] : this.corners];
    this.draft = this.corners.length ? { shape: shapes.outlined({ name: this.page.className }, outlines) } : null;
  }

  get #reach() {
    return REACH / this.view.zoom;
  }

  #handleAt(point) {
    const { selected, objects } = this.page.editor;
    const own = this.page.isEditable && objects.includes(selected) ? shapes.handles(selected) : [];
    const away = ({ at }) => shapes.distance(at, point);
    return own.filter((handle) => away(handle) < this.#reach).sort((a, b) => away(a) - away(b))[0];
  }

  #shapeAt(point) {
    const { objects, proposals, selected } = this.page.editor;
    return shapes.shapeAt([...objects, ...proposals], point, this.#reach, selected);
  }

  // Acts in its turn, unless the photo has changed by then.
  #do(act) {
    const { page } = this;
    const { photo } = page;
    page.command(() => page.photo.number === photo.number && act(page.editor));
  }

  #down(event, point) {
    document.activeElement.blur();
    this.view.canvas.setPointerCapture(event.pointerId);
    if (event.pointerType === "touch") this.#fingers.set(event.pointerId, [event.clientX, event.clientY]);
    const { page } = this;
    const edits = page.isEditable && page.state.holds.objects && !page.isMoving && this.#fingers.size < 2;
    this.drag = { from: point };
    if (this.#fingers.size > 1) this.draft = null;
    if (edits && event.button === 2) this.drag.click = () => this.#remove(point);
    else if (edits && event.button === 0) Object.assign(this.drag, this.#gesture(event, point));
    page.refresh();
  }

  // What a press begins: `make` gives the draft while it is dragged, `end` takes that, and `click`
  // acts if it was not dragged.
  #gesture({ shiftKey, altKey }, point) {
    const { page, tool } = this;
    const { editor, outlining } = page;
    const snap = (at) => shapes.snapped(at, editor.size);
    const refines = OUTLINE_TOOLS.includes(tool) && (shiftKey || altKey || tool !== "outline");
    if (refines) return { click: () => this.#do(() => outlining.refine(point, !altKey && (shiftKey || tool === "more"))) };
    if (tool === "polygon") return { click: () => this.#do(() => this.#addCorner(point)), isSteady: true };
    if (tool === "scale") {
      return { make: (to) => ({ line: [...point, ...to] }), end: ({ line }) => this.#do(() => setScale(page, line)) };
    }
    const [handle, under] = [this.#handleAt(point), this.#shapeAt(point)];
    const old = handle ? editor.selected : under;
    const select = () => this.#do((own) => (own.selected = this.#shapeAt(point)));
    const isMoved = editor.objects.includes(old) && !old.fixed && (!tool || old === editor.selected || shapes.isPoint(old));
    if (isMoved && !page.isBusy) {
      editor.selected = old;
      const shifted = (to) => shapes.moved(old, [to[0] - point[0], to[1] - point[1]], editor.size);
      const make = (to) => ({ old, shape: handle ? shapes.dragged(old, handle, snap(to)) : shifted(to) });
      return { make, end: ({ shape }) => this.#do((own) => own.replace(old, shape)) };
    }
    if (!tool) return { click: select };
    if (tool === "point") {
      const add = (own) => own.add({ name: page.className, box: shapes.pointBox(point, own.size), outlines: [] });
      return { click: under && shapes.isPoint(under) ? select : () => this.#do(add) };
    }
    const make = (to) => ({ shape: { name: page.className, box: shapes.boxAround([snap(point), snap(to)]), outlines: [] } });
    if (tool === "box") return { make, click: select, end: ({ shape }) => this.#do((own) => own.add({ ...shape, name: page.className })) };
    const click = under ? select : () => this.#do(() => outlining.add(null, point));
    return { make, click, end: ({ shape }) => shapes.isThin(shape.box) || this.#do(() => outlining.add(shape.box)) };
  }

  #addCorner(point) {
    const isNear = (corner) => shapes.distance(corner, point) < this.#reach;
    const { corners } = this;
    if (corners.length > 2 && isNear(corners[0])) return this.endPolygon();
    if (!(corners.length && isNear(corners.at(-1)))) corners.push(shapes.snapped(point, this.page.editor.size));
    this.#showCorners();
  }

  // A right click removes a corner of the selected polygon, or else the object or the proposal.
  #remove(point) {
    this.#do((editor) => {
      if (this.corners.length) return this.dropCorner();
      const handle = this.#handleAt(point);
      if (handle && !handle.sides) editor.replace(editor.selected, shapes.withoutCorner(editor.selected, handle));
      else editor.remove(this.#shapeAt(point));
    });
  }

  #move(event, point) {
    const { drag, view } = this;
    this.at = point;
    if (this.#fingers.size === 2) return this.#pinch(event, point);
    // A click that slips by a pixel must not move a label.
    if (drag) drag.isMeant ||= shapes.distance(point, drag.from) * view.zoom > (drag.isSteady ? 12 : 3);
    if (drag?.isMeant && drag.make) this.draft = drag.make(point);
    else if (drag?.isMeant) view.pan((point[0] - drag.from[0]) * view.zoom, (point[1] - drag.from[1]) * view.zoom);
    else if (this.corners.length) this.#showCorners(point);
    view.canvas.style.cursor = this.#handleAt(point) ? "pointer" : this.tool ? "crosshair" : "";
    if (this.tool || this.draft) view.draw();
  }

  #pinch({ pointerId, clientX, clientY }) {
    const [before, now] = [this.#fingers.get(pointerId), [clientX, clientY]];
    const [, other] = [...this.#fingers].find(([id]) => id !== pointerId);
    this.#fingers.set(pointerId, now);
    const middle = this.view.pointOf({ clientX: (now[0] + other[0]) / 2, clientY: (now[1] + other[1]) / 2 });
    this.view.zoomAt(middle, shapes.distance(now, other) / (shapes.distance(before, other) || 1));
    this.view.pan((now[0] - before[0]) / 2, (now[1] - before[1]) / 2);
  }

  #up({ pointerId }) {
    const { draft, drag } = this;
    this.#fingers.delete(pointerId);
    this.drag = null;
    if (drag?.make) this.draft = null;
    if (drag && !drag.isMeant) drag.click?.();
    else if (drag?.end && draft) drag.end(draft);
    this.page.refresh();
  }

  #double(event, point) {
    const { page } = this;
    if (!page.isEditable || page.isMoving) return;
    this.#do((editor) => {
      const { selected } = editor;
      if (this.tool === "polygon") return this.endPolygon();
      if (editor.proposals.includes(selected)) return page.proposer.accept([selected]);
      if (!selected || selected.fixed || this.#handleAt(point)) return;
      if (shapes.nearestEdge(selected, point).distance > 3 * this.#reach) return;
      editor.replace(selected, shapes.withCorner(selected, shapes.snapped(point, editor.size)));
    });
  }
}
