"""`sparsify`: a small subset of a sketch's strokes that keeps its predicted label."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from pipeline import writers
from pipeline.argument_types import DataFrameLike
from pipeline.drawing import Drawing, Ink, InkBatch
from pipeline.errors import SourceError, UsageError
from pipeline.execution.devices import resolve_device
from pipeline.io.locations import Directory
from pipeline.io.outputs import write_outputs
from pipeline.models.base.model import Prediction
from pipeline.models.base.sketches import SketchModel
from pipeline.prediction.options import SparsifyOptions
from pipeline.prediction.reading import RejectCallback, read_drawing_batches
from pipeline.runs.run import Run

MAX_STROKES = 300
MAX_EXHAUSTIVE_SUBSETS = 150  # a subset size with at most this many subsets is searched exhaustively
BEAM_WIDTH = 3
MAX_BEAM_STROKES = 40  # longer sketches are searched greedily

StrokeIndices = tuple[int, ...]


class ScoredSubset(NamedTuple):
    """Strokes, and the probability of the sketch's label on them. The order of the fields is the sort order."""

    keeps_label: bool
    probability: float
    strokes: StrokeIndices


class SubsetSearch:
    """Finds strokes on which `drawing` keeps its label, with a probability of `confidence` or else its own."""

    def __init__(self, model: SketchModel, drawing: Drawing, confidence: float) -> None:
        stroke_count = drawing.ink.n_strokes
        if stroke_count > MAX_STROKES:
            raise SourceError(f'"{drawing.id}" has {stroke_count:,} strokes; the limit for sparsify is {MAX_STROKES}')
        self._model = model
        self._strokes = drawing.ink.split_strokes()
        top = model.predict_probabilities(InkBatch.from_inks([drawing.ink]))[0].max(0)
        self.class_index = int(top.indices)
        self._all_strokes = ScoredSubset(True, float(top.values), tuple(range(stroke_count)))
        self._min_probability = min(confidence, self._all_strokes.probability)

    def select_strokes(self, indices: StrokeIndices) -> Ink:
        return Ink.from_strokes([self._strokes[index] for index in indices])

    def find_subset(self) -> ScoredSubset:
        """Grow a subset until it keeps the label, then remove strokes until none can be removed."""
        best = self._grow_subset()
        while len(best.strokes) > 1:
            smaller = self._rank_subsets(combinations(best.strokes, len(best.strokes) - 1))[0]
            if not smaller.keeps_label:
                break
            best = smaller
        return best

    def _grow_subset(self) -> ScoredSubset:
        indices = self._all_strokes.strokes
        beam_width = BEAM_WIDTH if len(indices) <= MAX_BEAM_STROKES else 1
        beam: list[StrokeIndices] = [()]
        for size in range(1, len(indices)):
            if math.comb(len(indices), size) <= MAX_EXHAUSTIVE_SUBSETS:
                candidates = set(combinations(indices, size))
            else:
                candidates = {tuple(sorted((*subset, i))) for subset in beam for i in indices if i not in subset}
            ranked = self._rank_subsets(candidates)
            if ranked[0].keeps_label:
                return ranked[0]
            beam = [subset.strokes for subset in ranked[:beam_width]]
        return self._all_strokes

    def _rank_subsets(self, candidates: Iterable[StrokeIndices]) -> list[ScoredSubset]:
        subsets = sorted(candidates)
        probabilities = self._model.predict_probabilities(InkBatch.from_inks(list(map(self.select_strokes, subsets))))
        label_probabilities = probabilities[:, self.class_index]
        keeps_label = (probabilities.argmax(1) == self.class_index) & (label_probabilities >= self._min_probability)
        return sorted(map(ScoredSubset, keeps_label.tolist(), label_probabilities.tolist(), subsets), reverse=True)


def sparsify_source(
    options: SparsifyOptions, frame: DataFrameLike | None = None, *, on_reject: RejectCallback | None = None
) -> list[Prediction]:
    """Write the subset of each sketch as SVG, and return its `id`, `prediction`, `probability`, `strokes` and `svg`.

    Args:
        options: The run, the source, how it is read, and the output directory.
        frame: A data frame of drawings to read instead of `options.source`.
        on_reject: Called with each invalid record, which is also logged.
    """
    model = Run.open_finished(options.run).load_model(resolve_device(options.device), trust_code=options.trust_code)
    if not isinstance(model, SketchModel):
        raise UsageError(f"sparsify is for classifiers of sketches, and this is {model.options.model}")
    directory = Directory.from_path(options.out)
    allocate_name = writers.FileNameAllocator()
    results = []
    for batch in read_drawing_batches([options.source] if frame is None else frame, options, on_reject):
        for drawing in batch:
            search = SubsetSearch(model, drawing, options.confidence)
            subset = search.find_subset()
            name = f"{allocate_name(drawing.id)}.svg"
            svg = writers.format_svg(search.select_strokes(subset.strokes))
            write_outputs(directory, {name: svg.encode()}, options.replace)
            results.append(
                {
                    "id": drawing.id,
                    "prediction": model.classes[search.class_index],
                    "probability": subset.probability,
                    "strokes": list(subset.strokes),
                    "n_strokes": drawing.ink.n_strokes,
                    "svg": f"{directory}/{name}",
                }
            )
    return results
