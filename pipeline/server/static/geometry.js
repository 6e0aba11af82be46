// Geometry of ink. An ink is one stroke's data: an `id`, `points` as [xs, ys, seconds], and a pen's `channels`.

// Returns [left, top, right, bottom].
export function getBoundingBox(inks) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const { points } of inks) {
    for (const axis of [0, 1]) {
      for (const value of points[axis]) {
        box[axis] = Math.min(box[axis], value);
        box[axis + 2] = Math.max(box[axis + 2], value);
      }
    }
  }
  return box;
}

// Returns the longer side of the bounding box.
export function getExtent(inks) {
  const [left, top, right, bottom] = getBoundingBox(inks);
  return Math.max(right - left, bottom - top);
}

// Returns the distance from (x, y) to the nearest segment of the ink.
export function getDistance({ points: [xs, ys] }, x, y) {
  return xs.reduce((minimum, startX, index) => {
    const startY = ys[index];
    const dx = (xs[index + 1] ?? startX) - startX;
    const dy = (ys[index + 1] ?? startY) - startY;
    const projection = ((x - startX) * dx + (y - startY) * dy) / (dx * dx + dy * dy) || 0;
    const fraction = clamp(projection, 0, 1);
    return Math.min(minimum, Math.hypot(startX + fraction * dx - x, startY + fraction * dy - y));
  }, Infinity);
}

export const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);
