"""An epoch of each model, against a loop as one would write it over tensors in memory."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

import pipeline
from benchmarks import peers
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import print_comparison, time_call, time_command

Batches = dict[str, list[Tensor]]  # by split
SPLITS = "train", "val"


def _build_epoch(
    modules: Iterable[nn.Module], logits: Callable[[Tensor], Tensor], batches: Batches
) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(nn.ModuleList(modules).parameters())

    def run_epoch() -> None:
        for batch in batches["train"]:
            optimizer.zero_grad()
            scores = logits(batch).flatten(0, -2)
            functional.cross_entropy(scores, torch.zeros(len(scores)).long()).backward()
            optimizer.step()
        with torch.no_grad():
            for batch in batches["val"]:
                logits(batch)

    return run_epoch


def build_sketch_baseline(model: str, store: Path) -> Callable[[], None]:
    batches: Batches = {split: [] for split in SPLITS}
    for (split, length), rows in pipeline.open(store).strokes("alexnet").collect().group_by("split", "n_strokes"):
        values = torch.tensor(rows["alexnet"].to_numpy()).float().view(-1, length, 4096)
        batches.get(split, []).extend(batch.transpose(0, 1).contiguous() for batch in values.split(64))
    cell, head = getattr(nn, model.upper())(4096, 256), nn.Linear(256, 10)
    return _build_epoch(
        [cell, head], lambda x: head(functional.dropout(cell(functional.dropout(x, 0.3))[0], 0.5)), batches
    )


def build_page_baseline(model: str, store: Path) -> Callable[[], None]:
    """The paper's two classifiers, which stand in for `context` too."""
    rows = pipeline.open(store).strokes("geometry").collect()
    batches = {
        split: [
            torch.tensor(page["geometry"].to_numpy())[:, None] for page in rows.filter(split=split).partition_by("id")
        ]
        for split in SPLITS
    }
    cells = [(nn.RNN if model == "brnn" else nn.LSTM)(23, 48, 2, dropout=0.2, bidirectional=True) for _ in range(2)]
    head = nn.Linear(96, 2)
    return _build_epoch([*cells, head], lambda x: head(torch.cat([cell(x)[0] for cell in cells])), batches)


def build_image_baseline(model: str, store: Path, size: int) -> Callable[[], None]:
    """On images that are ready."""
    counts = {split: len(pipeline.open(store).filter_drawings(f"split = '{split}'")) for split in SPLITS}
    shape = 1 if model == "sketchcnn" else 3, size, size
    batches = {split: list(torch.rand(count, *shape).split(64)) for split, count in counts.items()}
    network = peers.build_image_network(model)
    return _build_epoch([network], network, batches)


def _compare_epochs(
    inputs: BenchmarkInputs,
    model: str,
    stores: Iterable[Path],
    plain: Callable[..., Callable[[], None]],
    **options: object,
) -> None:
    for store in stores:
        ours = time_call(partial(pipeline.train, model, store, inputs.make_path(), epochs=2, **options))
        ours = ours._replace(seconds=ours.result.record.history[-1].seconds)
        flags = [f"--{name}={value}" for name, value in options.items()]
        command_timing = time_command(
            "train", model, "--store", store, "--out", inputs.make_path(), "--epochs=1", *flags
        )
        size, seconds = pipeline.open(store).info()["drawings"], time_call(plain(model, store), 2).seconds
        print_comparison(
            f"`train {model}`, an epoch", f"{size:,} drawings", ours, "plain loop", seconds, as_command=command_timing
        )


def measure(inputs: BenchmarkInputs) -> None:
    def ingest_sketches(count: int) -> Path:
        pipeline.ingest(inputs.write_sketches(count), store := inputs.make_path())
        return store

    for model in ("gru", "lstm"):
        _compare_epochs(inputs, model, map(inputs.build_sketch_store, (400, 4000)), build_sketch_baseline)
    for model in ("blstm", "brnn", "context"):
        _compare_epochs(inputs, model, map(inputs.build_page_store, (40, 400)), build_page_baseline)
    _compare_epochs(
        inputs,
        "timm:resnet18.a1_in1k",
        map(ingest_sketches, (100, 1000)),
        partial(build_image_baseline, size=64),
        size=64,
    )
    _compare_epochs(
        inputs,
        "alexnet",
        map(ingest_sketches, (40, 400)),
        partial(build_image_baseline, size=224),
        weights=inputs.weights,
    )
    _compare_epochs(inputs, "sketchcnn", map(ingest_sketches, (6, 60)), partial(build_image_baseline, size=256))
