// The geometry of shapes: {name, box: [x1, y1, x2, y2], outlines: [[[x, y], ...], ...]}.
// No function changes its arguments.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const area = ([x1, y1, x2, y2]) => Math.max(0, x2 - x1) * Math.max(0, y2 - y1);
export const isThin = ([x1, y1, x2, y2]) => Math.min(x2 - x1, y2 - y1) < 1;
export const snapped = (point, size) => point.map((value, i) => clamp(Math.round(value), 0, size[i % 2]));

export function boxAround(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

export function iou(a, b) {
  const shared = area([0, 1, 2, 3].map((i) => (i < 2 ? Math.max : Math.min)(a[i], b[i])));
  return shared / (area(a) + area(b) - shared || 1);
}

// A labelled point is a box of one pixel. A proposed one has the box within which it counts.
const isDot = (box) => Math.max(box[2] - box[0], box[3] - box[1]) < 1.02;
export const isPoint = (shape) => shape.point || (!shape.outlines.length && isDot(shape.box));
export const centre = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const holds = (box, [x, y], slack = 0) => x > box[0] - slack && x < box[2] + slack && y > box[1] - slack && y < box[3] + slack;

export function pointBox(point, size) {
  const [x, y] = point.map((value, axis) => clamp(Math.floor(value), 0, size[axis] - 1));
  return [x, y, x + 1, y + 1];
}

// Whether a box shows the object that a proposal does.
export function covers(box, proposed) {
  return box[0] < proposed[2] && box[2] > proposed[0] && (isDot(box) ? holds(proposed, centre(box)) : iou(box, proposed) > 0.5);
}

export const outlined = (shape, outlines) => ({ ...shape, outlines, box: boxAround(outlines.flat()) });

// The points that can be dragged: an outline's corners, or a box's corners and edges.
export function handles(shape) {
  if (shape.fixed || isPoint(shape)) return [];
  if (shape.outlines.length) {
    return shape.outlines.flatMap((outline, part) => outline.map((at, corner) => ({ at, part, corner })));
  }
  const place = (axis, side) => shape.box[side] ?? (shape.box[axis] + shape.box[axis + 2]) / 2;
  const pairs = [0, null, 2].flatMap((x) => [1, null, 3].map((y) => [x, y]));
  return pairs
    .filter(([x, y]) => x !== null || y !== null)
    .map((sides) => ({ at: sides.map((side, axis) => place(axis, side)), sides }));
}

export function dragged(shape, handle, point) {
  if (!handle.sides) {
    const outline = shape.outlines[handle.part].with(handle.corner, point);
    return outlined(shape, shape.outlines.with(handle.part, outline));
  }
  const box = shape.box.map((edge, side) => (handle.sides.includes(side) ? point[side % 2] : edge));
  return { ...shape, box: boxAround([box.slice(0, 2), box.slice(2)]) };
}

export function moved(shape, by, size) {
  const step = by.map((far, axis) => {
    const [low, high] = [-shape.box[axis], size[axis] - shape.box[axis + 2]];
    return clamp(Math.round(far), Math.min(0, Math.ceil(low)), Math.max(0, Math.floor(high)));
  });
  const shift = (values) => values.map((value, i) => value + step[i % 2]);
  return { ...shape, box: shift(shape.box), outlines: shape.outlines.map((own) => own.map(shift)) };
}

export function withoutCorner(shape, { part, corner }) {
  if (!(shape.outlines[part]?.length > 3)) return shape;
  return outlined(shape, shape.outlines.with(part, shape.outlines[part].toSpliced(corner, 1)));
}

// The edge of a shape's outlines that is nearest to a point.
export function nearestEdge(shape, point) {
  let best = { distance: Infinity };
  shape.outlines.forEach((outline, part) =>
    outline.forEach(([x, y], corner) => {
      const [dx, dy] = outline[(corner + 1) % outline.length].map((end, i) => end - [x, y][i]);
      const along = clamp(((point[0] - x) * dx + (point[1] - y) * dy) / (dx * dx + dy * dy || 1), 0, 1);
      const away = distance([x + along * dx, y + along * dy], point);
      if (away < best.distance) best = { distance: away, part, corner };
    }),
  );
  return best;
}

export function withCorner(shape, point) {
  const { part, corner } = nearestEdge(shape, point);
  return outlined(shape, shape.outlines.with(part, shape.outlines[part].toSpliced(corner + 1, 0, point)));
}

function isInside(outline, [x, y]) {
  const crosses = ([x1, y1], corner) => {
    const [x2, y2] = outline.at(corner - 1);
    return y1 > y !== y2 > y && x < x1 + ((y - y1) * (x2 - x1)) / (y2 - y1);
  };
  return outline.filter(crosses).length % 2 === 1;
}

function isAt(shape, point, reach) {
  if (isPoint(shape)) return distance(centre(shape.box), point) < reach;
  if (!holds(shape.box, point, reach / 3)) return false;
  const { outlines } = shape;
  return !outlines.length || outlines.some((own) => isInside(own, point)) || nearestEdge(shape, point).distance < reach / 3;
}

// The selected shape, if the point is on its outline; or else the smallest that holds the point.
export function shapeAt(shapes, point, reach, selected) {
  if (selected && nearestEdge(selected, point).distance < reach) return selected;
  const size = (shape) => (isPoint(shape) ? distance(centre(shape.box), point) - reach : area(shape.box));
  return shapes.filter((shape) => isAt(shape, point, reach)).sort((a, b) => size(a) - size(b))[0] ?? null;
}
