// Shows the state in the DOM. Labels are only ever set as text.

import { INK_COLOR } from "./canvas.js";
import {
  canRedo, canSave, canUndo, formatCount, getError, getInks, getLabel, getLabelCounts, getMessage, getModel,
  getPrediction, getRound, getStrokeLabels, isCollecting, isCurrent, isPageModel, isPlaying, isRecognized,
} from "./selectors.js";

const LABEL_COLORS = new Map([["text", "#0072b2"], ["non-text", "#d55e00"]]);
const PALETTE = ["#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b", "#bcbd22", "#17becf"];

const renderedItems = new Map(); // JSON, by element id

export const getElement = (id) => document.getElementById(id);

export function renderState(state, canvas) {
  const model = getModel(state);
  const inks = getInks(state);
  const strokeLabels = getStrokeLabels(state);
  renderControls(state);
  renderCollection(state);
  renderItems("predictions", strokeLabels ? listStrokeCounts(model, strokeLabels) : listGuesses(state), createRow);
  const colors = inks.map((_, index) => getColor(model, strokeLabels?.[index]));
  canvas.showInks(inks, colors, isPageModel(state) ? 2 : 4);
  canvas.element.dataset.strokeCount = inks.length;
  const isPredicted = !model || !inks.length || isCurrent(state, state.prediction);
  canvas.element.setAttribute("aria-busy", Boolean(state.request) || !isPredicted);
}

function renderControls(state) {
  const secondsLeft = isPlaying(state) && Math.ceil((getRound(state).deadline - state.now) / 1000);
  renderItems("model", state.models?.map(({ name }) => name) ?? [], createOption);
  setProperties("model", { hidden: !state.models?.length, value: state.modelName ?? "" });
  setProperties("play", { hidden: getModel(state)?.kind !== "sketch" });
  setProperties("correct", { hidden: !isPageModel(state), ariaPressed: String(state.isCorrecting) });
  setProperties("undo", { disabled: !canUndo(state) });
  setProperties("redo", { disabled: !canRedo(state) });
  setProperties("clear", { disabled: !state.draft.strokes.length });
  setProperties("save", { disabled: !canSave(state), textContent: isCollecting(state) ? "Save" : "Download" });
  setProperties("label", { value: getLabel(state) });
  setProperties("writer", { value: state.draft.writer });
  setProperties("prompt", { checked: state.draft.isPrompting });
  setProperties("message", { textContent: getMessage(state) });
  setProperties("timer", { textContent: secondsLeft ? `${secondsLeft} s` : "" });
  setProperties("notice", { textContent: state.notice ?? "" });
  setProperties("error", { textContent: getError(state) });
}

function renderCollection(state) {
  const labelCounts = getLabelCounts(state);
  const total = (state.counts ?? []).reduce((sum, { count }) => sum + count, 0);
  setProperties("prompting", { hidden: !isCollecting(state) || !labelCounts.length });
  setProperties("collection", { hidden: !isCollecting(state) });
  setProperties("total", { textContent: `${formatCount(total, "drawing")} saved` });
  renderItems("labels", labelCounts.map(([label]) => label), createOption);
  renderItems("counts", labelCounts, createRow);
}

// Unchanged properties are not assigned, which would move the caret or repeat a screen reader's announcement.
function setProperties(id, properties) {
  const element = getElement(id);
  for (const [name, value] of Object.entries(properties)) {
    if (element[name] !== value) element[name] = value;
  }
}

function renderItems(id, items, createChild) {
  const json = JSON.stringify(items);
  if (renderedItems.get(id) === json) return;
  renderedItems.set(id, json);
  getElement(id).replaceChildren(...items.map(createChild));
}

const createOption = (name) => new Option(name, name);

function createRow([label, value, style = {}]) {
  const row = document.createElement("li");
  for (const text of [label, value]) row.appendChild(document.createElement("span")).textContent = text;
  for (const [name, setting] of Object.entries(style)) row.style.setProperty(name, setting);
  return row;
}

function getColor(model, label) {
  if (!label) return INK_COLOR;
  return LABEL_COLORS.get(label) ?? PALETTE[model.labels.indexOf(label) % PALETTE.length];
}

function listGuesses(state) {
  const prediction = getPrediction(state);
  if (!prediction) return [];
  const rows = prediction.response.guesses.map(({ label, probability }) =>
    [label, `${Math.round(100 * probability)}%`, { "--probability": `${100 * probability}%` }]);
  return isRecognized(prediction) ? rows : [["I do not know. Perhaps:", "", { "--color": "#999" }], ...rows];
}

function listStrokeCounts(model, strokeLabels) {
  if (!strokeLabels.length) return [];
  return model.labels.map((label) => {
    const count = strokeLabels.filter((strokeLabel) => strokeLabel === label).length;
    return [label, formatCount(count, "stroke"), { "--color": getColor(model, label) }];
  });
}
