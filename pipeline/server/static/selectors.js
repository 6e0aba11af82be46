// Values derived from the state. The screen and the saved record are built from the same functions, so they agree.

import { getExtent } from "./geometry.js";

const MAX_NOVELTY = 0.95;
const MIN_PROBABILITY = 0.5; // for runs that have no novelty scale
const MAX_DOT_PIXELS = 12;

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const getModel = (state) => state.models?.find(({ name }) => name === state.modelName) ?? null;
export const isPageModel = (state) => getModel(state)?.kind === "page";
export const isCollecting = (state) => state.counts !== null;
export const getInks = (state) => state.draft.strokes.map(({ ink }) => ink);

// Returns the draft's round with its `status`: "playing", "won" or "lost". A round belongs to one model.
export function getRound(state) {
  const { round } = state.draft;
  if (round?.modelName !== state.modelName) return null;
  const winningStrokeCount = state.wins[round.deadline];
  if (winningStrokeCount) return { ...round, status: "won", winningStrokeCount };
  return { ...round, status: state.now < round.deadline ? "playing" : "lost" };
}

export const isPlaying = (state) => getRound(state)?.status === "playing";
export const getLabel = (state) => getRound(state)?.word ?? state.draft.label;

// Returns [label, count] for the labels of the sketch model and of the collection, sorted by label.
export function getLabelCounts(state) {
  const model = getModel(state);
  const counts = new Map(model?.kind === "sketch" ? model.labels.map((label) => [label, 0]) : []);
  for (const { label, count } of state.counts ?? []) {
    if (label !== null) counts.set(label, count);
  }
  return [...counts].sort(([first], [second]) => first.localeCompare(second));
}

// Whether a prediction or prediction request is for the selected model and exactly the strokes on the canvas.
export function isCurrent(state, request) {
  return request?.inks.length === state.draft.strokes.length && isForPrefix(state, request);
}

// The same, but more strokes may have been drawn since.
export function isForPrefix(state, request) {
  const { strokes } = state.draft;
  return request.modelName === state.modelName && request.inks.every(({ id }, index) => id === strokes[index]?.ink.id);
}

// Returns the newest prediction for the drawing on the canvas. It may be some strokes ahead or behind.
export function getPrediction(state) {
  const { prediction, modelName, draft } = state;
  return prediction?.modelName === modelName && prediction.inks[0].id === draft.strokes[0]?.ink.id ? prediction : null;
}

export function isRecognized({ inks, response: { novelty, probability } }) {
  const isFamiliar = novelty === null ? probability >= MIN_PROBABILITY : novelty <= MAX_NOVELTY;
  return isFamiliar && getExtent(inks) >= MAX_DOT_PIXELS;
}

// Returns each stroke's correction, else its predicted label, else null. Returns null without a page model.
export function getStrokeLabels(state) {
  if (!isPageModel(state)) return null;
  const { name, labels } = getModel(state);
  const prediction = getPrediction(state);
  return state.draft.strokes.map(({ ink, corrections }, index) => {
    if (labels.includes(corrections[name])) return corrections[name];
    return prediction?.inks[index]?.id === ink.id ? prediction.response.prediction[index] : null;
  });
}

export const canUndo = (state) => !state.request && state.undoStack.length > 0;
export const canRedo = (state) => !state.request && state.redoStack.length > 0;
const isDownloaded = (state) => state.downloaded?.draft === state.draft && state.downloaded.modelName === state.modelName;
const isMissingStrokeLabels = (state) => getStrokeLabels(state)?.includes(null) ?? false;

export function canSave(state) {
  if (!state.models || state.request || !state.draft.strokes.length) return false;
  return !isDownloaded(state) && !isMissingStrokeLabels(state);
}

// Returns what Save stores.
export function buildRecord(state) {
  return {
    inks: getInks(state),
    label: getLabel(state).trim() || null,
    writer: state.draft.writer.trim() || null,
    model: isPageModel(state) ? getModel(state) : null,
    strokeLabels: getStrokeLabels(state),
  };
}

export function getMessage(state) {
  if (!state.models) return "Loading…";
  const round = getRound(state);
  if (round?.status === "playing") return `Draw: ${round.word}`;
  if (state.request) return state.request.type === "delete" ? "Undoing the save…" : "Saving…";
  if (round?.status === "won") return `${round.word}: got it in ${formatCount(round.winningStrokeCount, "stroke")}!`;
  if (round) return `Time is up. It was: ${round.word}`;
  if (state.isCorrecting) return "Tap a stroke to change its label.";
  if (isCollecting(state) && getLabel(state).trim()) return `Draw: ${getLabel(state).trim()}`;
  if (isPageModel(state)) return "Write and draw.";
  return isCollecting(state) ? "Choose a label, draw and save." : "Draw something, or press Play.";
}

export function getError(state) {
  const errors = [state.error];
  if (isCurrent(state, state.predictionFailure)) {
    errors.push(`No prediction: ${state.predictionFailure.message}.`);
    if (isMissingStrokeLabels(state)) errors.push("Save needs the stroke labels.");
  }
  return errors.filter(Boolean).join(" ");
}
