"""Predicting and live predictioning on sketches."""

import gc
from functools import partial
from statistics import median

import numpy as np
import torch

import pipeline
from benchmarks import peers
from benchmarks.extract import PEER, build_peer_timer
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import CORE_COUNT, print_comparison, time_call, time_command


def measure(inputs: BenchmarkInputs) -> None:
    run, network = inputs.train_gru(), peers.build_image_network("alexnet").eval()
    model, row_seconds = pipeline.load(run), build_peer_timer(network, (3, 224, 224))()
    model.predict(inputs.write_sketches(10))
    for count in (100, 1000):
        source, rows = inputs.write_sketches(count), sum(item.ink.n_strokes for item in inputs.quickdraw[:count])
        ours, command_timing = time_call(partial(model.predict, source)), time_command("predict", run, source)
        print_comparison(
            "`predict`", f"{count:,} drawings", ours, PEER, rows * row_seconds, rows, "rows", command_timing
        )

    forward = partial(peers.build_onnx_session(network, 1).run, None, {"x": np.zeros((1, 3, 224, 224), np.float32)})
    runs = {fit: inputs.train_gru(fit) for fit in ("drawing", "prefix")}
    torch.set_num_threads(1)
    inks = [item.ink.get_prefix(min(30, item.ink.n_strokes)) for item in inputs.long_sketches]
    longest = max(inks, key=lambda ink: ink.n_strokes)
    for fit, run in runs.items():
        session, seconds = pipeline.load(run).session(), []
        gc.freeze()  # one collection among this process's other objects takes longer than any prediction
        for ink in [inks[0], *inks]:
            session.clear()
            seconds += [time_call(partial(session.add, *stroke)).seconds for stroke in ink.split_strokes()]
        seconds, size = seconds[inks[0].n_strokes :], f"up to {longest.n_strokes} strokes, one core"
        item = median(time_call(forward).seconds for _ in range(20))
        for name, ours in {"median": median(seconds), "worst": max(seconds)}.items():
            print_comparison(f"live prediction, fit {fit}, {name}", size, ours, f"{PEER} of one image", item)
    torch.set_num_threads(CORE_COUNT)
