"""`export RUN`: one ONNX file that maps raw points to probabilities."""

import json
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.drawing import Ink, InkBatch
from pipeline.engines import onnx
from pipeline.errors import PipelineError, RunError, create_missing_extra_error
from pipeline.io.outputs import create_output
from pipeline.models.base.sketches import SketchModel
from pipeline.prediction.options import ExportRunOptions
from pipeline.runs.run import Run
from pipeline.store.snapshot import Snapshot

MAX_DIFFERENCE = 0.01
STORED_SAMPLE_COUNT = 12
MAX_SAMPLE_STROKES = 30


class _ExportedModule(nn.Module):
    def __init__(self, model: SketchModel) -> None:
        super().__init__()
        self.network = model.network
        self.predict_points = model.build_export_function()
        self.calibrate = model.calibrate

    def forward(self, points: Tensor, stroke: Tensor) -> Tensor:
        # A stroke ends wherever its number changes, so the numbers may have gaps, or start anywhere.
        stroke_indices = (stroke != torch.cat([stroke[:1], stroke[:-1]])).long().cumsum(0)
        return self.calibrate(self.predict_points(points, stroke_indices))[0]


def export_run(options: ExportRunOptions) -> float:
    """Write the file, and return the largest difference between its probabilities and those of `predict`."""
    if not onnx.is_installed():
        raise create_missing_extra_error("exporting a run", "onnx")
    run = Run.open_finished(options.run)
    model = run.load_model("cpu", trust_code=options.trust_code)
    if not isinstance(model, SketchModel):
        output = "predicts a number" if run.record.options.is_regression else "labels the strokes of pages"
        raise RunError(f"{run.directory} {output}, and only classifiers of sketches can be exported")
    samples = list(_generate_samples(run))
    with create_output(options.out, options.replace) as path:
        content = _serialize_model(model, samples[0], run)
        session = onnx.create_session(content)
        exported = np.stack([session.run(None, build_onnx_inputs(ink))[0] for ink in samples])
        difference = float(np.abs(exported - model.predict_probabilities(InkBatch.from_inks(samples)).numpy()).max())
        if not difference <= MAX_DIFFERENCE:
            raise RunError(f"the exported model differs from predict by {difference:.3f}, so it was not written")
        path.write_bytes(content)
    return difference


def _serialize_model(model: SketchModel, example: Ink, run: Run) -> bytes:
    from onnx import helper, load_from_string

    module = _ExportedModule(model).eval().requires_grad_(False)
    inputs = {name: torch.from_numpy(values) for name, values in build_onnx_inputs(example).items()}
    try:
        proto = load_from_string(onnx.export_module(module, inputs, "probabilities", varying_output=False))
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0][:200]
        raise RunError(f"{run.directory} cannot be exported, as ONNX lacks one of its operations: {cause}") from None
    helper.set_model_props(proto, {"labels": json.dumps(model.classes)})
    return proto.SerializeToString()


def build_onnx_inputs(ink: Ink) -> dict[str, np.ndarray]:
    """Return the inputs of an exported file for one drawing."""
    return {"points": np.ascontiguousarray(ink.points[:2].T, np.float32), "stroke": ink.get_stroke_indices()}


def _generate_samples(run: Run) -> Iterator[Ink]:
    """Yield random drawings of several sizes and scales, and some from the run's store if that is available."""
    rng = np.random.default_rng(0)
    for stroke_count, point_count, scale in ((3, 8, 1), (1, 30, 1e-3), (9, 5, 1e3), (1, 1, 1)):
        yield Ink.from_strokes(list(scale * rng.integers(-20, 21, (stroke_count, 2, point_count)).cumsum(2)))
    with suppress(PipelineError, OSError):
        snapshot = Snapshot.read_latest(run.locate_store())
        for ink in snapshot.read_inks(snapshot.scan_table("drawings").head(STORED_SAMPLE_COUNT).collect()):
            prefix = ink.get_prefix(min(ink.n_strokes, MAX_SAMPLE_STROKES))
            yield Ink(prefix.points[:2] - prefix.points[:2, :1], prefix.offsets)  # float32 would round a far origin
