// Requests to the server, and the download that replaces them when the server does not collect drawings.

const TIMEOUT_MILLISECONDS = 10_000;
const PREDICTION_TIMEOUT_MILLISECONDS = 60_000;
const CHANNELS = ["pressure", "tilt_x", "tilt_y"];

export function createId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

const sessionId = createId();

// A thrown error `isRefused` if the server rejected the request, so that repeating it would not help.
async function fetchJson(method, path, body, timeout = TIMEOUT_MILLISECONDS) {
  const headers = { "Content-Type": "application/json" };
  let response;
  try {
    const signal = AbortSignal.timeout(timeout);
    response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body), signal });
    if (response.ok) return await response.json();
  } catch (cause) {
    throw new Error("the server does not answer", { cause });
  }
  const { detail } = await response.json().catch(() => ({}));
  const error = new Error(detail ?? `the server answered with status ${response.status}`);
  throw Object.assign(error, { isRefused: detail !== undefined });
}

export async function fetchConfiguration() {
  const [models, counts] = await Promise.all([fetchJson("GET", "models"), fetchJson("GET", "collection")]);
  return { models, counts };
}

export async function fetchPrediction({ modelName, inks }) {
  const body = { model: modelName, session: sessionId, strokes: inks.map(({ points }) => points) };
  return { response: await fetchJson("POST", "predict", body, PREDICTION_TIMEOUT_MILLISECONDS) };
}

// Carries out the state's `request`.
export async function sendRequest({ type, id, revision, record }) {
  if (type === "download") return downloadRecord(id, record);
  if (type === "delete") return { counts: await fetchJson("DELETE", `collection/${id}?revision=${revision}`) };
  const { inks, label, writer, model, strokeLabels } = record;
  const body = { id, revision, label, writer, model: model?.name, stroke_labels: strokeLabels };
  const ink = { strokes: formatStrokes(inks, 1000), ...formatChannels(inks) };
  return { counts: await fetchJson("POST", "collection", { ...body, ...ink }) };
}

function downloadRecord(id, { inks, label, writer, model, strokeLabels }) {
  const fields = { word: label, key_id: id, writer, ...(model && { [model.target]: strokeLabels }) };
  const ink = { drawing: formatStrokes(inks, 1), third_row: "milliseconds", ...formatChannels(inks) };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([`${JSON.stringify({ ...fields, ...ink })}\n`]));
  link.download = `drawing-${id}.ndjson`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), TIMEOUT_MILLISECONDS);
}

// Returns [xs, ys, times] for each stroke, with time from the first point in units of `unitMilliseconds`.
function formatStrokes(inks, unitMilliseconds) {
  const start = inks[0].points[2][0];
  const convertTime = (seconds) => Math.round(1000 * (seconds - start)) / unitMilliseconds;
  return inks.map(({ points: [xs, ys, seconds] }) => [xs, ys, seconds.map(convertTime)]);
}

// Returns a list per stroke for each channel that all strokes have.
function formatChannels(inks) {
  const names = CHANNELS.filter((name) => inks.every(({ channels }) => name in channels));
  return Object.fromEntries(names.map((name) => [name, inks.map(({ channels }) => channels[name])]));
}
