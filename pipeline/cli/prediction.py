"""The commands that use a finished run: predict, sparsify and serve."""

from typing import TYPE_CHECKING

import typer

from pipeline.cli import output
from pipeline.cli.options import JsonFlag, with_options
from pipeline.errors import create_missing_extra_error
from pipeline.prediction.options import PredictOptions, SparsifyOptions
from pipeline.server.options import ServeOptions

if TYPE_CHECKING:
    from pipeline.drawing import Reject
    from pipeline.models.base.model import Prediction

app = typer.Typer()


@app.command()
@with_options(PredictOptions, "run", "sources")
def predict(options: PredictOptions, json: JsonFlag = False) -> None:
    """Label new drawings, or those in a store."""
    if options.store:
        from pipeline.prediction.table import write_store_predictions

        output.report_written(write_store_predictions(options), str(options.out), json)
        return
    from pipeline.prediction.predict import predict_sources

    rejects: list[Reject] = []
    predictions = predict_sources(options, on_reject=rejects.append)
    if options.out:
        output.report_written(len(predictions), options.out, json)
    elif json:
        output.print_json(predictions)
    else:
        for prediction in predictions:
            output.print_fields(prediction["id"], *_format_prediction(prediction, options.top_k or 1))
    if rejects:
        raise typer.Exit(output.EXIT_SOME_REJECTED)


def _format_prediction(prediction: "Prediction", top_k: int) -> list[str]:
    """Return a page's stroke labels, a regression's value, or a sketch's `top_k` labels with their probabilities."""
    value = prediction["prediction"]
    if not isinstance(value, str):
        return [" ".join(value) if isinstance(value, list) else f"{value:.6g}"]
    fields = []
    for guess in prediction["guesses"][:top_k]:
        fields += [guess["label"], f"{guess['probability']:.3f}"]
    if "steps" in prediction:
        fields.append(" > ".join(step["label"] or "-" for step in prediction["steps"]))
    return fields


@app.command()
@with_options(SparsifyOptions, "run", "source")
def sparsify(options: SparsifyOptions, json: JsonFlag = False) -> None:
    """Find the fewest strokes of each sketch that are still recognised, and write them as SVG."""
    from pipeline.prediction.sparsify import sparsify_source

    rejects: list[Reject] = []
    results = sparsify_source(options, on_reject=rejects.append)
    if json:
        output.print_json(results)
    else:
        for result in results:
            strokes = f"{len(result['strokes'])} of {result['n_strokes']} strokes"
            output.print_fields(result["id"], result["prediction"], strokes, result["svg"])
    if rejects:
        raise typer.Exit(output.EXIT_SOME_REJECTED)


@app.command()
@with_options(ServeOptions, "runs")
def serve(options: ServeOptions) -> None:
    """Open a drawing page that predicts as you draw, plays Pictionary, and collects drawings."""
    try:
        from pipeline.server.serving import serve as serve_runs
    except ModuleNotFoundError as error:
        if error.name not in ("fastapi", "starlette", "uvicorn"):
            raise
        raise create_missing_extra_error("pipeline serve", "serve") from None
    serve_runs(options)
