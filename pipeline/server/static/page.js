// Connects the state to the browser: DOM events and replies go in, rendering and requests come out.

import { createId, fetchConfiguration, fetchPrediction, sendRequest } from "./api.js";
import { InkCanvas } from "./canvas.js";
import { listenForStrokes } from "./pointers.js";
import { getElement, renderState } from "./render.js";
import { isPlaying } from "./selectors.js";
import { RETRY_MILLISECONDS, transition } from "./state.js";
import { loadState, storeState } from "./storage.js";

const TICK_MILLISECONDS = 200;

const canvas = new InkCanvas(getElement("canvas"));
const sentRequests = new WeakSet();
let state = loadState();

function dispatch(type, details) {
  state = transition(state, { type, now: Date.now(), ...details });
  renderState(state, canvas);
  if (!state.models) return;
  sendOnce(state.request, sendRequest, "requestSucceeded", "requestFailed");
  sendOnce(state.predictionRequest, fetchPrediction, "predictionSucceeded", "predictionFailed");
}

function sendOnce(request, send, successType, failureType) {
  if (!request || sentRequests.has(request)) return;
  sentRequests.add(request);
  send(request).then(
    (result) => dispatch(successType, result),
    ({ message, isRefused }) => dispatch(failureType, { message, isRefused }),
  );
}

function loadConfiguration() {
  fetchConfiguration().then(
    (configuration) => dispatch("loaded", configuration),
    ({ message }) => {
      dispatch("loadFailed", { message });
      setTimeout(loadConfiguration, RETRY_MILLISECONDS);
    },
  );
}

listenForStrokes(canvas, (ink) => {
  if (state.isCorrecting) dispatch("correctStroke", { index: canvas.findStroke(ink.points[0][0], ink.points[1][0]) });
  else dispatch("addStroke", { ink: { ...ink, id: createId() } });
  return !state.isCorrecting;
});

const listen = (id, type, listener) => getElement(id).addEventListener(type, listener);
for (const id of ["undo", "redo", "clear", "save"]) listen(id, "click", () => dispatch(id));
listen("play", "click", () => dispatch("play", { random: Math.random() }));
listen("correct", "click", () => dispatch("toggleCorrecting"));
listen("model", "change", ({ target }) => dispatch("selectModel", { modelName: target.value }));
listen("label", "input", ({ target }) => dispatch("setLabel", { text: target.value }));
listen("writer", "input", ({ target }) => dispatch("setWriter", { text: target.value }));
listen("prompt", "change", ({ target }) => dispatch("setPrompting", { isPrompting: target.checked }));
listen("counts", "click", ({ target }) => {
  const row = target.closest("li");
  if (row) dispatch("setLabel", { text: row.firstChild.textContent });
});

addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  const key = event.key?.toLowerCase(); // autofill sends events without a key
  if (key === "enter" && event.target.matches("input")) event.target.blur();
  if (!(event.ctrlKey || event.metaKey) || event.altKey || !["z", "y"].includes(key)) return;
  event.preventDefault(); // the browser would undo typing in a text field, even one without the focus
  const type = key === "y" || event.shiftKey ? "redo" : "undo";
  const deletesSave = type === "undo" && state.undoStack.at(-1)?.savedId;
  if (!(event.repeat && deletesSave)) dispatch(type); // holding the keys down stops at the last save
});

addEventListener("beforeunload", (event) => {
  if (!storeState(state)) event.preventDefault(); // asks before the history is lost
});
document.addEventListener("visibilitychange", () => storeState(state)); // phones do not send beforeunload
setInterval(() => {
  if (isPlaying(state) || state.predictionFailure) dispatch("tick");
}, TICK_MILLISECONDS);

dispatch("tick");
loadConfiguration();
