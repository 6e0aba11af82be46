// The state as text, so that it survives a reload of the tab.

import { INITIAL_STATE } from "./state.js";

const STORAGE_KEY = "state-1";
const PERSISTENT_FIELDS = ["modelName", "wins", "request", "revision", "savedIds"];

// Each draft is stored as its differences from the previous one, so the size is linear in the number of edits.
export function serializeState(state) {
  let previousStrokes = [];
  const steps = [...state.undoStack, { draft: state.draft }, ...state.redoStack.toReversed()].map((step) => {
    const { strokes } = step.draft;
    const changes = [];
    strokes.forEach((stroke, index) => {
      if (stroke !== previousStrokes[index]) changes.push([index, stroke]);
    });
    previousStrokes = strokes;
    return { ...step, draft: { ...step.draft, strokes: { length: strokes.length, changes } } };
  });
  const fields = Object.fromEntries(PERSISTENT_FIELDS.map((name) => [name, state[name]]));
  return JSON.stringify({ fields, steps, draftIndex: state.undoStack.length });
}

export function parseState(text) {
  const { fields, steps, draftIndex } = JSON.parse(text);
  let strokes = [];
  for (const { draft } of steps) {
    strokes = strokes.slice(0, draft.strokes.length);
    for (const [index, stroke] of draft.strokes.changes) strokes[index] = stroke;
    draft.strokes = strokes;
  }
  const undoStack = steps.slice(0, draftIndex);
  const redoStack = steps.slice(draftIndex + 1).reverse();
  return { ...INITIAL_STATE, ...fields, draft: steps[draftIndex].draft, undoStack, redoStack };
}

export function loadState() {
  try {
    const text = sessionStorage.getItem(STORAGE_KEY);
    return text ? parseState(text) : INITIAL_STATE;
  } catch {
    return INITIAL_STATE; // the browser blocks storage
  }
}

// Returns whether the whole state was stored. If the quota is too small, the draft is stored without its history.
export function storeState(state) {
  if (tryToStore(state)) return true;
  tryToStore({ ...state, undoStack: [], redoStack: [], request: null });
  return false;
}

function tryToStore(state) {
  try {
    sessionStorage.removeItem(STORAGE_KEY);
    sessionStorage.setItem(STORAGE_KEY, serializeState(state));
    return true;
  } catch {
    return false;
  }
}
