"""Evaluating, using and exporting finished runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from pipeline.api import keywords
from pipeline.argument_types import DataFrameLike, PathArgument, PathArguments

if TYPE_CHECKING:
    from pipeline.evaluation.results import Evaluation
    from pipeline.prediction.predictor import Predictor


@overload
def evaluate(  # type: ignore[overload-overlap]  # a str is a sequence too
    run: PathArgument, store: PathArgument | None = None, **options: Unpack[keywords.EvaluateKeywords]
) -> Evaluation: ...
@overload
def evaluate(
    run: Sequence[PathArgument], store: PathArgument | None = None, **options: Unpack[keywords.EvaluateKeywords]
) -> list[Evaluation]: ...
def evaluate(
    run: PathArguments, store: PathArgument | None = None, **options: Unpack[keywords.EvaluateKeywords]
) -> Evaluation | list[Evaluation]:
    """Score runs on drawings that they were not trained on.

    Args:
        run: One run, or a list of runs, for which a list is returned.
        store: The store to score on. Default: each run's own.
        options: The options of `pipeline evaluate`, as keyword arguments.
    """
    from pipeline.evaluation.evaluate import evaluate
    from pipeline.evaluation.options import EvaluateOptions

    results = evaluate(EvaluateOptions.from_dict({"runs": run, "store": store, **options}))
    return results[0] if isinstance(run, str | os.PathLike) else results


def load(run: PathArgument, device: str = "auto", *, trust_code: bool = False) -> Predictor:
    """Load a finished run's model, to predict with it.

    Args:
        run: A finished run, or its directory or URL.
        device: "auto", "cpu" or "cuda".
        trust_code: Allow the run's `torch` feature sets to execute the program that is saved with them.
    """
    from pipeline.prediction.predictor import Predictor
    from pipeline.runs.run import Run

    return Predictor(Run.open_finished(run), device, trust_code=trust_code)


@overload
def predict(
    run: PathArgument, sources: PathArguments | DataFrameLike, **options: Unpack[keywords.PredictKeywords]
) -> list[dict[str, Any]]: ...
@overload
def predict(run: PathArgument, *, store: PathArgument, **options: Unpack[keywords.PredictKeywords]) -> int: ...
def predict(
    run: PathArgument,
    sources: PathArguments | DataFrameLike = (),
    *,
    store: PathArgument | None = None,
    **options: Unpack[keywords.PredictKeywords],
) -> list[dict[str, Any]] | int:
    """Return an `id`, a `prediction` and its `probability` for each drawing in the sources.

    Args:
        run: A finished run, or its directory or URL.
        sources: Files, directories, globs, archives or URLs, or a data frame. Invalid records are logged and skipped.
        store: Predict this store's drawings instead, write them to the file `out`, and return their count.
        options: The options of `pipeline predict`, as keyword arguments.
    """
    from pipeline.prediction.options import PredictOptions
    from pipeline.prediction.reading import separate_frame

    frame, paths = separate_frame(sources)
    validated = PredictOptions.from_dict({"run": run, "sources": paths, "store": store, **options})
    if validated.store:
        from pipeline.prediction.table import write_store_predictions

        return write_store_predictions(validated)
    from pipeline.prediction.predict import predict_sources

    return predict_sources(validated, frame)


def export(run: PathArgument, out: PathArgument, *, replace: bool = False, trust_code: bool = False) -> float:
    """Write a run as one ONNX file. Return the largest difference between its probabilities and those of `predict`.

    Args:
        run: A finished run, or its directory or URL.
        out: The `.onnx` file to write.
        replace: Overwrite `out` if it exists.
        trust_code: Allow the run's `torch` feature sets to execute the program that is saved with them.
    """
    from pipeline.prediction.export import export_run
    from pipeline.prediction.options import ExportRunOptions

    return export_run(
        ExportRunOptions.from_dict({"run": run, "out": out, "replace": replace, "trust_code": trust_code})
    )


def sparsify(
    run: PathArgument, source: PathArgument | DataFrameLike, **options: Unpack[keywords.SparsifyKeywords]
) -> list[dict[str, Any]]:
    """Find the fewest strokes of each sketch that are still recognised, and write them as SVG.

    Args:
        run: A finished run, or its directory or URL.
        source: A file, directory, glob, archive or URL of sketches, or a data frame.
        options: The options of `pipeline sparsify`, as keyword arguments.
    """
    from pipeline.prediction.options import SparsifyOptions
    from pipeline.prediction.reading import separate_frame
    from pipeline.prediction.sparsify import sparsify_source

    frame, path = separate_frame(source)
    return sparsify_source(SparsifyOptions.from_dict({"run": run, "source": path, **options}), frame)
