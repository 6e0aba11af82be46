"""Prediction latency: the `points` model, its exported file, and the server at a sketch's 30th stroke."""

import gc
import http.client
import json
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import torch

import pipeline
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import CORE_COUNT, print_comparison
from pipeline.drawing import Ink
from pipeline.engines import onnx
from pipeline.prediction import export

STROKES = 30


def _time_median(calls: list[partial]) -> float:
    """Without `time_call`, whose sampling thread would take as long as a prediction."""
    seconds = []
    for call in calls:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return median(seconds)


def _time_last_request(port: int, model: str, ink: Ink, session: str | None) -> float:
    connection, strokes = http.client.HTTPConnection("127.0.0.1", port), [item.tolist() for item in ink.split_strokes()]

    def request_prediction(count: int) -> None:
        body = json.dumps({"model": model, "strokes": strokes[:count], "session": session}).encode()
        connection.request("POST", "/api/predict", body, {"Content-Type": "application/json"})
        if "prediction" not in (response := json.load(connection.getresponse())):
            raise RuntimeError(response)

    request_prediction(STROKES - 1)
    return _time_median([partial(request_prediction, STROKES)])


def measure(inputs: BenchmarkInputs) -> None:
    pipeline.ingest(inputs.write_sketches(400), store := inputs.make_path())
    points = pipeline.train("points", store, inputs.scratch / "points", epochs=1, replace=True).directory.url
    runs = {"`points`": points} | {f"`gru`, fit {fit}": inputs.train_gru(fit) for fit in ("drawing", "prefix")}
    inks = [item.ink for item in inputs.quickdraw[::70]]
    pipeline.export(points, file := inputs.scratch / "points.onnx", replace=True)
    exported, session = onnx.create_session(file.read_bytes()), pipeline.load(points).session()
    feeds = [export.build_onnx_inputs(ink) for ink in inks]
    torch.set_num_threads(1)
    gc.freeze()
    stroke_seconds = []
    for ink in inks:
        session.clear()
        stroke_seconds.append(_time_median([partial(session.add, *stroke) for stroke in ink.split_strokes()]))
    torch.set_num_threads(CORE_COUNT)
    ours, size = _time_median([partial(exported.run, None, feed) for feed in feeds]), file.stat().st_size / 1e6
    print_comparison(
        "exported `points`",
        f"one core; the file has {size:.1f} MB",
        ours,
        "a live prediction in torch",
        median(stroke_seconds),
    )

    long_inks = [item.ink for item in inputs.long_sketches if item.ink.n_strokes >= STROKES] * 5
    command = [sys.executable, "-m", "pipeline", "serve", "--port", "0", *runs.values()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(int(match[1]) for line in server.stderr if (match := re.search(r"127.0.0.1:(\d+)", line)))
            for name, run in runs.items():
                with_session, without_session = (
                    median(_time_last_request(port, Path(run).name, ink, session) for ink in long_inks)
                    for session in ("a", None)
                )
                print_comparison(
                    f"`serve` {name}", f"stroke {STROKES}, median", with_session, "without `session`", without_session
                )
        finally:
            server.terminate()
