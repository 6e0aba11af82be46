// The page's state, and the pure function that changes it. Time, random numbers and replies arrive as events.
//
// The `draft` holds everything that the user edits. Each edit pushes the previous draft on the undo stack. An edit does
// not empty the redo stack, so ink that was undone stays reachable too.
//
// Requests are part of the state: page.js sends a `request` or `predictionRequest` when it appears, and reports the
// result as an event. At most one of each is in flight.

import {
  buildRecord, canRedo, canSave, canUndo, getInks, getLabelCounts, getModel, getRound, getStrokeLabels, isCollecting,
  isCurrent, isForPrefix, isPageModel, isPlaying, isRecognized,
} from "./selectors.js";

const ROUND_MILLISECONDS = 30_000;
export const RETRY_MILLISECONDS = 2000;

export const INITIAL_STATE = {
  now: 0,
  models: null, // until loaded
  counts: null, // null unless the server collects drawings
  modelName: null,
  draft: {
    strokes: [], // each has its `ink`, and `corrections`: a label by model name
    label: "",
    writer: "",
    isPrompting: false,
    round: null, // { word, deadline, modelName }; its word is shown instead of `label`
  },
  undoStack: [], // { draft }, with the `savedId` if the step was a save
  redoStack: [], // { draft }, with `isSave` if the step was a save
  typingField: null, // consecutive changes to this text field are one undo step
  isCorrecting: false,
  wins: {}, // the winning stroke count, by the round's deadline
  request: null, // { type: "save", "delete" or "download", id, revision, record }
  revision: 0, // increases with each request, so that the server can ignore a delayed one
  savedIds: [],
  downloaded: null, // { draft, modelName }
  predictionRequest: null, // { modelName, inks }
  prediction: null, // the request and its `response`
  predictionFailure: null, // the request, a `message` and `retryAt`
  notice: null,
  error: null,
};

// Returns the state after `event`, which has a `type` from HANDLERS and the time `now` in milliseconds.
export function transition(state, event) {
  return requestPrediction(HANDLERS[event.type]({ ...state, now: event.now }, event));
}

const HANDLERS = {
  tick: (state) => state,
  loaded(state, { models, counts }) {
    const model = models.find(({ name }) => name === state.modelName) ?? models[0];
    return { ...state, models, counts, modelName: model?.name ?? null, error: null };
  },
  loadFailed: (state, { message }) => ({ ...state, error: `The page cannot load: ${message}. Trying again.` }),

  selectModel(state, { modelName }) {
    return applyPrompt({ ...state, modelName, isCorrecting: false, draft: { ...state.draft, round: null } });
  },
  addStroke: (state, { ink }) => editDraft(state, { strokes: [...state.draft.strokes, { ink, corrections: {} }] }),
  toggleCorrecting: (state) => ({ ...state, isCorrecting: isPageModel(state) && !state.isCorrecting }),
  correctStroke(state, { index }) {
    const stroke = state.draft.strokes[index];
    if (!stroke || !state.isCorrecting || state.request) return state;
    const { name, labels } = getModel(state);
    const label = labels[(labels.indexOf(getStrokeLabels(state)[index]) + 1) % labels.length];
    const corrected = { ...stroke, corrections: { ...stroke.corrections, [name]: label } };
    return editDraft(state, { strokes: state.draft.strokes.with(index, corrected) });
  },
  clear(state) {
    if (!state.draft.strokes.length) return state;
    const cleared = editDraft(state, { strokes: [], round: isPlaying(state) ? state.draft.round : null });
    return applyPrompt({ ...cleared, isCorrecting: false, notice: "Cleared. Undo brings it back." });
  },
  setLabel: (state, { text }) => editDraft(state, { label: text, round: null, isPrompting: false }, "label"),
  setWriter: (state, { text }) => editDraft(state, { writer: text }, "writer"),
  setPrompting: (state, { isPrompting }) => applyPrompt(editDraft(state, { isPrompting, round: null })),
  play(state, { random }) {
    const model = getModel(state);
    if (model?.kind !== "sketch") return state;
    const words = model.labels.filter((label) => label !== state.draft.round?.word);
    const word = words[Math.floor(random * words.length)] ?? model.labels[0];
    const round = { word, deadline: state.now + ROUND_MILLISECONDS, modelName: model.name };
    return editDraft(state, { strokes: [], label: "", isPrompting: false, round });
  },

  undo(state) {
    if (!canUndo(state)) return state;
    const { savedId } = state.undoStack.at(-1);
    return savedId ? startRequest(state, { type: "delete", id: savedId }) : popUndoStack(state);
  },
  redo(state) {
    if (!canRedo(state)) return state;
    const { draft, isSave } = state.redoStack.at(-1);
    const popped = { ...state, redoStack: state.redoStack.slice(0, -1) };
    if (isSave) return canSave(state) ? HANDLERS.save(popped) : state;
    return showDraft(popped, draft, { undoStack: [...state.undoStack, { draft: state.draft }] });
  },

  save(state) {
    if (!canSave(state)) return state;
    const record = buildRecord(state);
    if (!isCollecting(state)) {
      const downloaded = { draft: state.draft, modelName: state.modelName };
      const id = `${record.inks.at(-1).id}-${record.inks.length}`;
      return startRequest({ ...state, downloaded }, { type: "download", id, record });
    }
    if (!record.label && !record.strokeLabels) return { ...state, error: "Not saved: the drawing needs a label." };
    const id = chooseRecordId(state);
    const undoStack = [...state.undoStack, { draft: state.draft, savedId: id }];
    return startRequest({ ...state, undoStack }, { type: "save", id, record });
  },
  requestSucceeded(state, { counts }) {
    const { type, id } = state.request;
    const idle = { ...state, request: null };
    if (type === "download") return { ...idle, notice: "Downloaded." };
    return type === "save" ? completeSave({ ...idle, counts }, id) : completeDelete({ ...idle, counts }, id);
  },
  // Without a reply, the server may have carried the request out. Repeating it is safe, since it has the same id.
  requestFailed(state, { message, isRefused }) {
    const { type, id, record } = state.request;
    const idle = { ...state, request: null, downloaded: null };
    if (type === "delete") return { ...idle, error: `Undo is not confirmed: ${message}. Press Undo again.` };
    const isOnCanvas = record.inks[0].id === state.draft.strokes[0]?.ink.id;
    const advice = isOnCanvas ? "" : " Undo brings the drawing back.";
    const error = isRefused ? `Not saved: ${message}.${advice}` : `Save is not confirmed: ${message}.${advice} Save it again.`;
    return { ...idle, error, undoStack: state.undoStack.filter(({ savedId }) => savedId !== id) };
  },

  predictionSucceeded(state, { response }) {
    const prediction = { ...state.predictionRequest, response };
    const updated = { ...state, prediction, predictionRequest: null, predictionFailure: null };
    const round = getRound(state);
    const isMatch = isPlaying(state) && isForPrefix(state, prediction) && response.prediction === round.word;
    if (!isMatch || !isRecognized(prediction)) return updated;
    return { ...updated, wins: { ...state.wins, [round.deadline]: prediction.inks.length } };
  },
  predictionFailed(state, { message, isRefused }) {
    const retryAt = isRefused ? Infinity : state.now + RETRY_MILLISECONDS;
    return { ...state, predictionRequest: null, predictionFailure: { ...state.predictionRequest, message, retryAt } };
  },
};

// Applies `changes` to the draft as one undo step. `typingField` names the text field that they come from.
function editDraft(state, changes, typingField = null) {
  const continuesTyping = typingField !== null && typingField === state.typingField;
  return showDraft(state, { ...state.draft, ...changes }, {
    typingField,
    undoStack: continuesTyping ? state.undoStack : [...state.undoStack, { draft: state.draft }],
    redoStack: state.redoStack.filter(({ isSave }) => !isSave), // they would save a drawing other than the undone one
  });
}

function showDraft(state, draft, changes) {
  return { ...state, draft, typingField: null, notice: null, error: null, ...changes };
}

function popUndoStack(state, isSave = false) {
  const redoStack = [...state.redoStack, { draft: state.draft, isSave }];
  return showDraft(state, state.undoStack.at(-1).draft, { undoStack: state.undoStack.slice(0, -1), redoStack });
}

// Asks for the label with the fewest drawings. Ink that is already on the canvas keeps the label it was drawn under.
function applyPrompt(state) {
  const labelCounts = getLabelCounts(state);
  if (!state.draft.isPrompting || state.draft.strokes.length || !labelCounts.length) return state;
  const [label] = labelCounts.reduce((rarest, entry) => (entry[1] < rarest[1] ? entry : rarest));
  return { ...state, draft: { ...state.draft, label } };
}

// The id comes from the first stroke, so a Save after a lost reply replaces the record. A confirmed one is never replaced.
function chooseRecordId(state) {
  for (let suffix = 0; ; suffix++) {
    const id = `${state.draft.strokes[0].ink.id}-${suffix}`;
    if (!state.savedIds.includes(id)) return id;
  }
}

function startRequest(state, request) {
  const revision = state.revision + 1;
  return showDraft(state, state.draft, { revision, request: { ...request, revision } });
}

// Removes the saved ink and its round from every draft since the click, as if the save had taken no time.
function completeSave(state, id) {
  const saveIndex = state.undoStack.findLastIndex(({ savedId }) => savedId === id);
  const saved = state.undoStack[saveIndex].draft;
  const savedInkIds = new Set(saved.strokes.map(({ ink }) => ink.id));
  const removeSaved = (draft) => ({
    ...draft,
    strokes: draft.strokes.filter(({ ink }) => !savedInkIds.has(ink.id)),
    round: draft.round?.deadline === saved.round?.deadline ? null : draft.round,
  });
  return applyPrompt(showDraft(state, removeSaved(state.draft), {
    undoStack: state.undoStack.map((step, index) => (index > saveIndex ? { draft: removeSaved(step.draft) } : step)),
    savedIds: [...state.savedIds, id],
    isCorrecting: false,
    notice: "Saved. Undo takes it back.",
  }));
}

// Edits made while the request was in flight move to the redo stack.
function completeDelete(state, id) {
  if (state.undoStack.at(-1).savedId !== id) return completeDelete(popUndoStack(state), id);
  const savedIds = state.savedIds.filter((savedId) => savedId !== id);
  return { ...popUndoStack(state, true), savedIds, notice: "The save is undone." };
}

// Strokes drawn while a prediction is in flight lead to one more request, however many they are.
function requestPrediction(state) {
  const { draft, modelName, prediction, predictionRequest, predictionFailure } = state;
  if (predictionRequest || !getModel(state) || !draft.strokes.length || isCurrent(state, prediction)) return state;
  if (isCurrent(state, predictionFailure) && state.now < predictionFailure.retryAt) return state;
  return { ...state, predictionRequest: { modelName, inks: getInks(state) } };
}
