// Paints ink on the canvas. Only new and recoloured strokes are painted, unless strokes were removed or the view changed.

import { clamp, getBoundingBox, getDistance } from "./geometry.js";

export const INK_COLOR = "#1a1a1a";
const MARGIN_PIXELS = 6;
const TAP_RADIUS_PIXELS = 24;
const IDENTITY_VIEW = { scale: 1, x: 0, y: 0 };

export class InkCanvas {
  #context;
  #view = IDENTITY_VIEW; // from the drawing's coordinates to the screen's
  #inks = [];
  #colors = [];
  #lineWidth;
  #activeInk = null; // the stroke that is being drawn

  constructor(element) {
    this.element = element;
    this.#context = element.getContext("2d");
  }

  get scale() {
    return this.#view.scale;
  }

  showInks(inks, colors, lineWidth) {
    const paintedInks = this.#inks;
    const paintedColors = this.#colors;
    const isAppended = lineWidth === this.#lineWidth && paintedInks.every((ink, index) => ink === inks[index]);
    const isReplaced = paintedInks.length > 0 && inks[0] !== paintedInks[0];
    this.#inks = inks;
    this.#colors = colors;
    this.#lineWidth = lineWidth;
    if (isReplaced || !this.#isVisible(isAppended ? inks.slice(paintedInks.length) : inks, this.#view)) {
      this.fitView();
    } else if (isAppended) {
      inks.forEach((ink, index) => {
        if (colors[index] !== paintedColors[index]) this.#paintInk(ink, colors[index]);
      });
    } else {
      this.#repaint();
    }
  }

  // Paints the stroke that is being drawn, from the point at `startIndex`.
  showActiveInk(ink, startIndex) {
    this.#activeInk = ink;
    this.#paintInk(ink, INK_COLOR, Math.max(startIndex - 1, 0));
  }

  // Erases the stroke that was being drawn, unless `isKept`.
  endActiveInk(isKept) {
    this.#activeInk = null;
    if (!isKept) this.#repaint();
  }

  // Returns the pointer's [x, y] in the drawing's coordinates. Positions outside the canvas move to its edge.
  getPosition({ clientX, clientY }) {
    const { left, top, width, height } = this.element.getBoundingClientRect();
    const { scale, x, y } = this.#view;
    const position = [clamp(clientX - left, 0, width) - x, clamp(clientY - top, 0, height) - y];
    return position.map((value) => Math.round(100 * value / scale) / 100);
  }

  // Returns the index of the nearest stroke within the tap radius, or -1.
  findStroke(x, y) {
    const distances = this.#inks.map((ink) => getDistance(ink, x, y));
    return distances.indexOf(Math.min(TAP_RADIUS_PIXELS / this.scale, ...distances));
  }

  // Shows the drawing unchanged if it fits, and otherwise centred and scaled down as far as needed.
  fitView() {
    const inks = this.#activeInk ? [...this.#inks, this.#activeInk] : this.#inks;
    this.#view = IDENTITY_VIEW;
    if (!this.#isVisible(inks, IDENTITY_VIEW)) {
      const [left, top, right, bottom] = getBoundingBox(inks);
      const { clientWidth, clientHeight } = this.element;
      const getScale = (available, extent) => Math.max(available - 2 * MARGIN_PIXELS, 1) / extent;
      const scale = Math.min(1, getScale(clientWidth, right - left), getScale(clientHeight, bottom - top));
      this.#view = { scale, x: (clientWidth - scale * (left + right)) / 2, y: (clientHeight - scale * (top + bottom)) / 2 };
    }
    this.#repaint();
  }

  #isVisible(inks, { scale, x, y }) {
    const [left, top, right, bottom] = getBoundingBox(inks).map((value) => value * scale);
    const { clientWidth, clientHeight } = this.element;
    const tolerance = 1; // positions and sizes are rounded
    return Math.max(-left - x, -top - y, right + x - clientWidth, bottom + y - clientHeight) <= tolerance;
  }

  #repaint() {
    const { scale, x, y } = this.#view;
    this.element.width = this.element.clientWidth * devicePixelRatio;
    this.element.height = this.element.clientHeight * devicePixelRatio;
    this.#context.setTransform(...[scale, 0, 0, scale, x, y].map((value) => value * devicePixelRatio));
    Object.assign(this.#context, { lineCap: "round", lineJoin: "round", lineWidth: this.#lineWidth / scale });
    this.#inks.forEach((ink, index) => this.#paintInk(ink, this.#colors[index]));
    if (this.#activeInk) this.#paintInk(this.#activeInk, INK_COLOR);
  }

  #paintInk({ points: [xs, ys] }, color, startIndex = 0) {
    this.#context.strokeStyle = color;
    this.#context.beginPath();
    this.#context.moveTo(xs[startIndex] - 0.01, ys[startIndex]); // a path of zero length is not painted
    for (let index = startIndex; index < xs.length; index++) this.#context.lineTo(xs[index], ys[index]);
    this.#context.stroke();
  }
}
