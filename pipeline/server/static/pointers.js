// Turns pointer events into strokes. One pointer draws at a time, and a resting thumb or palm does not draw.

import { getExtent } from "./geometry.js";

const RESTING_PIXELS = 4; // a touch that moves less than this, for longer than RESTING_SECONDS, is not a dot
const RESTING_SECONDS = 0.5;
const TAKEOVER_PIXELS = 8; // a touch that has moved less than this gives way to another pointer
const PALM_SECONDS = 0.3; // touches are ignored for this long after the last pen event, which includes hovering

const getSeconds = (event) => Math.round(performance.timeOrigin + event.timeStamp) / 1000;

// Calls `onStroke` with the `points` and `channels` of each finished stroke. It returns whether the ink stays visible.
export function listenForStrokes(canvas, onStroke) {
  const { element } = canvas;
  let active = null; // { pointerId, pointerType, ink }
  let lastPenSeconds = -Infinity;
  let canvasWidth = element.clientWidth;

  const isTouchWithin = (pixels) => active.pointerType === "touch" && getExtent([active.ink]) * canvas.scale < pixels;

  function startStroke(event) {
    const { pointerId, pointerType } = event;
    if (pointerType === "pen") lastPenSeconds = getSeconds(event);
    const isPalm = pointerType === "touch" && getSeconds(event) - lastPenSeconds < PALM_SECONDS;
    const takesOver = !active || isTouchWithin(TAKEOVER_PIXELS) || (pointerType === "pen" && active.pointerType !== "pen");
    if (event.button !== 0 || isPalm || !takesOver) return;
    if (active) endStroke(false);
    // Browsers report a constant pressure for a mouse and for most touch screens.
    const channels = pointerType === "pen" ? { pressure: [], tilt_x: [], tilt_y: [] } : {};
    active = { pointerId, pointerType, ink: { points: [[], [], []], channels } };
    element.setPointerCapture(pointerId);
    document.activeElement?.blur(); // closes a phone's keyboard
    addPoints(event);
  }

  function addPoints(event) {
    const { points, channels } = active.ink;
    const startIndex = points[0].length;
    const samples = event.getCoalescedEvents?.() ?? [];
    for (const sample of samples.length ? samples : [event]) {
      [...canvas.getPosition(sample), getSeconds(sample)].forEach((value, axis) => points[axis].push(value));
      channels.pressure?.push(Math.round(1e4 * sample.pressure) / 1e4);
      channels.tilt_x?.push(sample.tiltX);
      channels.tilt_y?.push(sample.tiltY);
    }
    canvas.showActiveInk(active.ink, startIndex);
  }

  function endStroke(isAccepted) {
    const { ink } = active;
    active = null;
    canvas.endActiveInk(isAccepted && onStroke(ink));
  }

  function releasePointer(event) {
    if (event.pointerId !== active?.pointerId) return;
    const isBrief = event.type === "pointerup" && getSeconds(event) - active.ink.points[2][0] <= RESTING_SECONDS;
    endStroke(isBrief || !isTouchWithin(RESTING_PIXELS));
  }

  element.addEventListener("pointerdown", startStroke);
  element.addEventListener("pointermove", (event) => {
    if (event.pointerType === "pen") lastPenSeconds = getSeconds(event);
    if (event.pointerId === active?.pointerId) addPoints(event);
  });
  element.addEventListener("pointerup", releasePointer);
  element.addEventListener("pointercancel", releasePointer);
  // A long touch would open the menu. A quick stroke would count as a fling, after which Chromium swallows the next tap.
  for (const type of ["contextmenu", "touchstart", "touchmove"]) {
    element.addEventListener(type, (event) => event.preventDefault(), { passive: false });
  }
  // Turning the device moves the canvas under the pointer, so the stroke ends there.
  new ResizeObserver(() => {
    if (active && element.clientWidth !== canvasWidth) endStroke(!isTouchWithin(RESTING_PIXELS));
    canvasWidth = element.clientWidth;
    canvas.fitView();
  }).observe(element);
}
