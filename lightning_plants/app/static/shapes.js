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

export const outlined = (shape, outlines) => ({ ...shape, outlines, box: boxAround(outlines.flat()) });

// The points that can be dragged: an outline's corners, or a box's corners and edges.
export function handles(shape) {
  if (shape.fixed) return [];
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

// With a corner on the edge that is nearest to the point.
export function withCorner(shape, point) {
  let best = { distance: Infinity };
  shape.outlines.forEach((outline, part) =>
    outline.forEach(([x, y], corner) => {
      const [dx, dy] = outline[(corner + 1) % outline.length].map((end, i) => end - [x, y][i]);
      const along = clamp(((point[0] - x) * dx + (point[1] - y) * dy) / (dx * dx + dy * dy || 1), 0, 1);
      const distance = Math.hypot(x + along * dx - point[0], y + along * dy - point[1]);
      if (distance < best.distance) best = { distance, part, corner };
    }),
  );
  const outline = shape.outlines[best.part].toSpliced(best.corner + 1, 0, point);
  return outlined(shape, shape.outlines.with(best.part, outline));
}

// The smallest of the shapes whose boxes hold the point.
export function shapeAt(shapes, [x, y], slack) {
  const holds = ({ box }) => x > box[0] - slack && x < box[2] + slack && y > box[1] - slack && y < box[3] + slack;
  return shapes.filter(holds).sort((a, b) => area(a.box) - area(b.box))[0] ?? null;
}
