"""`predict` on sources: labelling drawings or photographs, and writing the results."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl
from torch import Tensor

from pipeline import writers
from pipeline.argument_types import DataFrameLike
from pipeline.drawing import Drawing, InkBatch
from pipeline.errors import SourceError, UsageError
from pipeline.execution.devices import resolve_device
from pipeline.features import registry
from pipeline.io.locations import Directory
from pipeline.io.outputs import create_output, write_outputs
from pipeline.models.base.model import Model, Prediction
from pipeline.models.base.options import DEFAULT_TOP_K
from pipeline.models.base.pages import PageModel
from pipeline.models.base.sketches import SketchModel
from pipeline.prediction.options import PredictOptions
from pipeline.prediction.reading import RejectCallback, find_photograph_directories, read_drawing_batches
from pipeline.runs.run import Run


def predict_sources(
    options: PredictOptions,
    frame: DataFrameLike | None = None,
    *,
    on_reject: RejectCallback | None = None,
    model: Model | None = None,
) -> list[Prediction]:
    """Return a prediction for each drawing, and write the files that `options` names.

    Args:
        options: The run, the sources, how they are read, and the outputs.
        frame: A data frame of drawings to read instead of `options.sources`.
        on_reject: Called with each invalid record, which is also logged.
        model: The model of `options.run`, if it is loaded already.
    """
    model = model or Run.open_finished(options.run).load_model(
        resolve_device(options.device), trust_code=options.trust_code
    )
    _check_model_supports(model, options)
    if options.out is None:
        return _predict_all(model, options, frame, on_reject)
    with create_output(options.out, options.replace) as path:
        predictions = _predict_all(model, options, frame, on_reject)
        writers.write_table(_tabulate_results(predictions, options), path, options.table_format)
    return predictions


def _tabulate_results(predictions: list[Prediction], options: PredictOptions) -> pl.DataFrame:
    """Return `predictions` with the columns and types that `predict --store` writes."""
    table = pl.DataFrame(predictions, infer_schema_length=None)
    guesses = pl.List(pl.Struct({"label": pl.String, "probability": pl.Float32}))
    converted = table.with_columns(
        pl.col(pl.Float64, pl.Null).cast(pl.Float32),
        pl.col(pl.List(pl.Float64)).cast(pl.List(pl.Float32)),
        pl.col("^(guesses|steps)$").cast(guesses),
    )
    return converted.drop([] if options.top_k else "guesses", strict=False)


def _check_model_supports(model: Model, options: PredictOptions) -> None:
    if (options.svg or options.inkml) and not isinstance(model, PageModel):
        raise UsageError(f"--svg and --inkml are for models of pages, and this is {model.options.model}")
    if (options.each_stroke or options.top_k) and not isinstance(model, SketchModel):
        raise UsageError(
            f"--each-stroke and --top-k are for classifiers of sketches, and this is {model.options.model}"
        )


def _predict_all(
    model: Model, options: PredictOptions, frame: DataFrameLike | None, on_reject: RejectCallback | None
) -> list[Prediction]:
    predictions = []
    stroke_sources = []
    for source in options.sources if frame is None else ():
        directories = find_photograph_directories(source)
        predictions += [{"id": id} | _predict_photographs(model, path, options) for id, path in directories.items()]
        if not directories:
            stroke_sources.append(source)
    if frame is None and not stroke_sources:
        return predictions
    allocate_name = writers.FileNameAllocator()
    for drawings in read_drawing_batches(stroke_sources if frame is None else frame, options, on_reject):
        for drawing, prediction in zip(drawings, _predict_batch(model, drawings, options), strict=True):
            predictions.append({"id": drawing.id} | prediction)
            if options.svg or options.inkml:
                _write_page(model, drawing, prediction["prediction"], allocate_name(drawing.id), options)
    return predictions


def _predict_batch(model: Model, drawings: list[Drawing], options: PredictOptions) -> list[Prediction]:
    inks = InkBatch.from_inks([drawing.ink for drawing in drawings])
    if not isinstance(model, SketchModel):
        return model.predict_inks(inks)
    predictions = model.predict_inks(inks, options.top_k or DEFAULT_TOP_K)
    if options.each_stroke:
        for drawing, prediction in zip(drawings, predictions, strict=True):
            prediction["steps"] = _format_steps(model, model.predict_prefixes(drawing))
    return predictions


def _format_steps(model: SketchModel, batches: Iterable[Tensor]) -> list[Prediction]:
    """Return the most probable `label` and its `probability` for each row of uncalibrated probabilities."""
    return [step["guesses"][0] for batch in batches for step in model.format_predictions(model.calibrate(batch), 1)]


def _write_page(model: Model, page: Drawing, labels: list[str | None], name: str, options: PredictOptions) -> None:
    if options.svg:
        svg = writers.format_svg(page.ink, labels, colours=writers.create_palette(model.classes))
        write_outputs(Directory.from_path(options.svg), {f"{name}.svg": svg.encode()}, options.replace)
    if options.inkml:
        inkml = writers.format_inkml(page.ink, labels)
        write_outputs(Directory.from_path(options.inkml), {f"{name}.inkml": inkml.encode()}, options.replace)


def _predict_photographs(model: Model, directory: Path, options: PredictOptions) -> Prediction:
    from pipeline.render import photographs  # scipy is slow to import

    predict_images = model.get_image_predictor() if isinstance(model, SketchModel) else None
    if predict_images is None or not isinstance(model, SketchModel):
        raise UsageError(f"{directory} contains images, but this {model.options.model} run needs the strokes")
    paths = photographs.list_images(directory)
    canvas = registry.get_canvas(model.record.inputs[0].definition)
    probabilities = model.calibrate(predict_images(photographs.load_frames(paths, canvas)))
    (prediction,) = model.format_predictions(probabilities, options.top_k or DEFAULT_TOP_K)

    def predict_step(image_count: int) -> Prediction:
        try:
            return _format_steps(model, [predict_images(photographs.load_frames(paths[:image_count], canvas))])[0]
        except SourceError:  # the images are still blank; any other error was raised for the whole directory
            return {"label": None, "probability": None}

    if options.each_stroke:
        prediction["steps"] = [predict_step(image_count) for image_count in range(1, len(paths) + 1)]
    return prediction
