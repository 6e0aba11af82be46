"""Inputs, servers and plain references that many tests use."""

import json
import re
import socket
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import pipeline
from pipeline import writers
from pipeline.drawing import Drawing, Ink, Reject
from pipeline.sources import reading
from pipeline.sources.options import ReadOptions

ROOT = Path(__file__).parents[1]
MOBILENET = "timm:mobilenetv3_small_100.lamb_in1k"
DATA = ROOT.parent / "shared" / "data"
requires_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real data sets are absent")


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def extract_code_blocks(page, language="python"):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))


def make_ink(seed, stroke_count=3, point_count=5):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 200, (stroke_count, 2, 1))
    return Ink.from_strokes(list(starts + rng.integers(-20, 21, (stroke_count, 2, point_count)).cumsum(axis=2)))


def make_mixed_scale_page(count, side=1000):
    """Tiny ticks, which set the page's unit, alternating with scribbles over the whole page."""
    rng = np.random.default_rng(0)
    ticks = rng.uniform(0, side, (count + 1, 2, 1)) + np.array([[0, 0], [0, 1]])
    scribbles = rng.uniform(0, side, (count, 2, 60))
    return Ink.from_strokes([*(stroke for pair in zip(ticks, scribbles, strict=False) for stroke in pair), ticks[-1]])


def make_drawing(seed, id=None, label="a", stroke_count=3):
    return Drawing(make_ink(seed, stroke_count), str(seed) if id is None else id, label)


def write_ndjson(path, drawings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(map(writers.format_ndjson, drawings)))
    return path


def read_sources(*sources, **options):
    """Return the drawings and the rejects."""
    records = list(reading.read_sources([str(source) for source in sources], ReadOptions(**options)))
    rejects = [record for record in records if isinstance(record, Reject)]
    return [record.drawing for record in records if not isinstance(record, Reject)], rejects


def summarize_drawings(drawings):
    return [(drawing.id, drawing.label, drawing.ink.compute_digest(), drawing.stroke_labels) for drawing in drawings]


def ink_strategy(max_strokes=6):
    point = st.tuples(st.integers(-300, 300), st.integers(-300, 300))
    stroke = st.lists(point, min_size=1, max_size=6).map(lambda points: np.array(points, float).T)
    return st.lists(stroke, min_size=1, max_size=max_strokes).map(Ink.from_strokes)


def compute_relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return (np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


def compute_torchvision_features(weights, images):
    """The definition of `alexnet`, as a plain reference."""
    from torchvision.models import alexnet
    from torchvision.transforms.functional import normalize

    with torch.device("meta"):
        network = alexnet().eval()
    network.classifier = network.classifier[:6]
    network.load_state_dict({name: torch.from_numpy(weights[name]) for name in network.state_dict()}, assign=True)
    colour = torch.from_numpy(images).float().div(255)[:, None].repeat(1, 3, 1, 1)
    with torch.inference_mode():
        return network(normalize(colour, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])).numpy()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serve_http(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def read_store_contents(store, *names):
    """Return every column of a store's strokes, in an order that does not depend on their rows."""
    return pipeline.open(store).strokes(*names).drop("row").collect().sort("id", "stroke")


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
