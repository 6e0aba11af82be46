// Plays random user and network events through the page's transition function, and checks the invariant:
// a saved record has the ink, label, writer and stroke labels that were on screen, and no ink or correction disappears
// without a way back. It runs as the body of an async function on the page's origin.

const { INITIAL_STATE, transition } = await import("/state.js");
const { parseState, serializeState } = await import("/storage.js");
const selectors = await import("/selectors.js");

const MODELS = [
  { name: "animals", kind: "sketch", labels: ["cat", "dog"] },
  { name: "things", kind: "sketch", labels: ["axe", "bed", "cup"] },
  { name: "text", kind: "page", labels: ["non-text", "text"] },
  { name: "shapes", kind: "page", labels: ["arrow", "box", "text"] },
];
const EDIT_EVENTS = ["addStroke", "correctStroke", "clear", "play", "setLabel", "setWriter", "setPrompting"];

function check(condition, message) {
  if (!condition) throw new Error(message);
}

function checkEqual(actual, expected, message) {
  const [actualText, expectedText] = [actual, expected].map((value) => JSON.stringify(value));
  check(actualText === expectedText, `${message}: got ${actualText}, expected ${expectedText}`);
}

// A transition that mutates its argument then throws.
function freeze(value) {
  if (typeof value !== "object" || Object.isFrozen(value)) return value;
  Object.values(value).forEach(freeze);
  return Object.freeze(value);
}

// What render.js shows of the drawing.
function readScreen(state) {
  return {
    inkIds: selectors.getInks(state).map(({ id }) => id),
    label: selectors.getLabel(state).trim() || null,
    writer: state.draft.writer.trim() || null,
    strokeLabels: selectors.getStrokeLabels(state),
  };
}

// One key for each ink, and one for each of its corrections.
function listContent({ strokes }) {
  return strokes.flatMap(({ ink, corrections }) =>
    [ink.id, ...Object.entries(corrections).map(([name, label]) => `${ink.id} ${name} ${label}`)]);
}

class Simulation {
  state = INITIAL_STATE;
  now = 0;
  events = [];
  records = new Map(); // on the server, by id
  revisions = new Map();
  delayedRequests = []; // timed out for the page, but may still reach the server
  screens = new Map(); // at the time of each save request, by revision
  confirmedScreens = new Map(); // by id
  content = new Set(); // all ink and corrections that were ever on screen

  constructor(seed, coverage) {
    this.seed = seed;
    this.coverage = coverage;
  }

  random() {
    this.seed = (Math.imul(this.seed, 1664525) + 1013904223) >>> 0;
    return this.seed / 2 ** 32;
  }

  choose(values) {
    return values[Math.floor(this.random() * values.length)];
  }

  count(name) {
    this.coverage[name] = (this.coverage[name] ?? 0) + 1;
  }

  dispatch(type, details = {}) {
    const before = this.state;
    this.events.push(type);
    this.state = freeze(transition(before, { type, now: this.now, ...details }));
    const { request } = this.state;
    if (request?.type === "save" && request !== before.request) {
      check(["save", "redo"].includes(type), `${type} started a save`);
      this.screens.set(request.revision, readScreen(before));
      this.count(`save by ${type}`);
    }
    listContent(this.state.draft).forEach((key) => this.content.add(key));
    this.checkScreen(before, type);
  }

  checkScreen(before, type) {
    const [previous, screen] = [before, this.state].map(readScreen);
    const message = selectors.getMessage(this.state);
    if (message.startsWith("Draw: ")) checkEqual(screen.label, message.slice(6), "the label is not the one asked for");
    const round = selectors.getRound(before);
    if (round && (type === "selectModel" || (type === "clear" && previous.inkIds.length && round.status !== "playing"))) {
      checkEqual(screen.label, null, "the word outlived its round");
    }
    if (!round && type === "selectModel" && previous.inkIds.length) checkEqual(screen.label, previous.label, "label of ink");
    if (["tick", "predictionSucceeded", "predictionFailed", "requestFailed", "toggleCorrecting"].includes(type)) {
      check(this.state.draft === before.draft, `${type} changed the draft`);
    }
    const isUndoStep = this.state.undoStack.length > before.undoStack.length;
    if (EDIT_EVENTS.includes(type) && isUndoStep && !this.state.request) {
      const undone = transition(this.state, { type: "undo", now: this.now });
      checkEqual(undone.draft, before.draft, `undo after ${type}`);
      checkEqual(transition(undone, { type: "redo", now: this.now }).draft, this.state.draft, `redo after ${type}`);
    }
  }

  // The server's rules: a request replaces or deletes the record with its id, unless a later revision arrived first.
  deliver({ type, id, revision, record }) {
    if (revision < this.revisions.get(id)) return;
    this.revisions.set(id, revision);
    if (type === "delete") return this.records.delete(id);
    const { inks, label, writer, strokeLabels } = record;
    const saved = { inkIds: inks.map((ink) => ink.id), label, writer, strokeLabels };
    checkEqual(saved, this.screens.get(revision), "the record is not what was on screen");
    check(strokeLabels ? strokeLabels.every(Boolean) : label, "the record lacks labels");
    this.records.set(id, saved);
  }

  getCounts() {
    const labels = [...this.records.values()].map(({ label }) => label);
    return [...new Set(labels)].map((label) => ({ label, count: labels.filter((other) => other === label).length }));
  }

  finishRequest(outcome) {
    const { request } = this.state;
    if (!request) return;
    this.count(`${request.type} ${outcome}`);
    if (request.type === "delete") this.confirmedScreens.delete(request.id);
    if (outcome === "delayed") this.delayedRequests.push(request);
    else if (outcome !== "refused") this.deliver(request);
    if (outcome !== "confirmed") return this.dispatch("requestFailed", { message: "", isRefused: outcome === "refused" });
    if (request.type === "save") this.confirmedScreens.set(request.id, this.screens.get(request.revision));
    else check(!this.records.has(request.id), "an undone save is still on the server");
    this.dispatch("requestSucceeded", { counts: this.getCounts() });
    const isStillShown = request.record?.inks.some(({ id }) => readScreen(this.state).inkIds.includes(id));
    check(!isStillShown, "saved ink is still on the canvas");
  }

  finishPrediction(isSuccess) {
    const request = this.state.predictionRequest;
    if (!request) return;
    if (!isSuccess) return this.dispatch("predictionFailed", { message: "", isRefused: false });
    const { kind, labels } = MODELS.find(({ name }) => name === request.modelName);
    const prediction = kind === "page" ? request.inks.map(() => this.choose(labels)) : this.choose(labels);
    this.dispatch("predictionSucceeded", { response: { prediction, novelty: 0 } });
    if (selectors.getRound(this.state)?.status === "won") this.count("round won");
  }

  reload() {
    const before = this.state;
    this.state = parseState(serializeState(before));
    this.dispatch("loaded", { models: MODELS, counts: this.getCounts() });
    for (const name of ["draft", "undoStack", "redoStack"]) checkEqual(this.state[name], before[name], `${name} after reload`);
  }

  correctStroke() {
    if (!this.state.isCorrecting) this.dispatch("toggleCorrecting");
    const before = this.state.draft;
    this.dispatch("correctStroke", { index: Math.floor(this.random() * before.strokes.length) });
    if (this.state.draft !== before) this.count("correction");
  }

  // Independent events would rarely reach the undo and redo of a save.
  saveAndUndo() {
    this.finishPrediction(true);
    if (this.state.draft.label === "") this.dispatch("setLabel", { text: "owl" });
    this.dispatch("save");
    this.finishRequest("confirmed");
    this.dispatch("undo");
    if (this.random() < 0.5) return;
    this.finishRequest("confirmed");
    this.dispatch("redo");
  }

  step() {
    const ink = { id: `ink${this.events.length}`, points: [[0, 50], [0, 50], [0, 1]], channels: {} };
    const weightedActions = [
      [6, () => this.dispatch("addStroke", { ink })],
      [4, () => this.dispatch("undo")],
      [2, () => this.dispatch("redo")],
      [4, () => this.dispatch("save")],
      [1, () => this.dispatch("clear")],
      [1, () => this.dispatch("play", { random: this.random() })],
      [2, () => this.dispatch("setLabel", { text: this.choose(["", " ", "cra", "crab ", "cat"]) })],
      [1, () => this.dispatch("setWriter", { text: this.choose(["", "ann", " bob"]) })],
      [1, () => this.dispatch("setPrompting", { isPrompting: !this.state.draft.isPrompting })],
      [2, () => this.dispatch("selectModel", { modelName: this.choose(MODELS).name })],
      [2, () => this.correctStroke()],
      [8, () => this.finishPrediction(this.random() < 0.85)],
      [6, () => this.finishRequest(this.choose(["confirmed", "confirmed", "confirmed", "lost", "delayed", "refused"]))],
      [1, () => this.delayedRequests.splice(0).forEach((request) => this.deliver(request))],
      [1, () => this.dispatch("tick")],
      [1, () => this.reload()],
      [2, () => this.saveAndUndo()],
    ];
    this.now += this.choose([1, 100, 100, 3000, 20_000]);
    this.choose(weightedActions.flatMap(([weight, action]) => Array(weight).fill(action)))();
    for (const [id, screen] of this.confirmedScreens) checkEqual(this.records.get(id), screen, "a confirmed save changed");
  }

  // Presses Redo and then Undo as often as possible, and checks that all content comes back on screen.
  checkWayBack() {
    const missing = new Set(this.content);
    this.finishRequest("confirmed");
    this.dispatch("setWriter", { text: "last" }); // so that Redo saves nothing
    for (const [type, isPossible] of [["redo", selectors.canRedo], ["undo", selectors.canUndo]]) {
      while (isPossible(this.state)) {
        listContent(this.state.draft).forEach((key) => missing.delete(key));
        this.dispatch(type);
        this.finishRequest("confirmed");
      }
    }
    listContent(this.state.draft).forEach((key) => missing.delete(key));
    checkEqual([...missing], [], "content without a way back");
    checkEqual([...this.confirmedScreens.keys()], [], "saves that Undo did not take back");
  }
}

// Returns how often each situation occurred, or the first failure.
function simulate(seedCount, stepCount) {
  const coverage = {};
  for (let seed = 1; seed <= seedCount; seed++) {
    const simulation = new Simulation(seed * 7919, coverage);
    try {
      simulation.dispatch("loaded", { models: MODELS, counts: [] });
      for (let index = 0; index < stepCount; index++) simulation.step();
      simulation.checkWayBack();
    } catch (error) {
      return { failure: `seed ${seed}: ${error.stack}\nafter ${simulation.events.join(", ")}` };
    }
  }
  return { coverage };
}
