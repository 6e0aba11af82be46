"""The result of `pipeline.load`."""

from collections.abc import Sequence

from pipeline.argument_types import DataFrameLike, PathArgument
from pipeline.drawing import Floats, Ink, InkBatch
from pipeline.errors import UsageError
from pipeline.execution.devices import resolve_device
from pipeline.models.base.model import Prediction
from pipeline.models.base.sketches import SketchModel
from pipeline.options import coerce_list
from pipeline.prediction.options import PredictOptions
from pipeline.prediction.predict import predict_sources
from pipeline.prediction.reading import RejectCallback, separate_frame
from pipeline.prediction.session import Session
from pipeline.runs.run import Run


class Predictor:
    """A finished run, loaded to label drawings."""

    def __init__(self, run: Run, device: str = "auto", *, trust_code: bool = False) -> None:
        self.run = run
        self.model = run.load_model(resolve_device(device), trust_code=trust_code)
        self.classes = run.record.classes

    def __repr__(self) -> str:
        return f"<Predictor on {self.model.device} of {self.run!r}>"

    def predict(
        self,
        *sources: PathArgument | Sequence[PathArgument] | DataFrameLike,
        on_reject: RejectCallback | None = None,
        **options: object,
    ) -> list[Prediction]:
        """Return an `id`, a `prediction` and its `probability` for each drawing.

        Args:
            sources: Paths, URLs or lists of them, or one data frame.
            on_reject: Called with each invalid record. Such records are logged and skipped.
            options: Those of `pipeline.predict` for sources: `top_k`, `each_stroke`, `svg`, `inkml`, `out`,
                `replace`, and the reading options.
        """
        listed = sources[0] if len(sources) == 1 else [path for source in sources for path in coerce_list(source)]
        frame, paths = separate_frame(listed)
        validated = PredictOptions.from_dict({**options, "run": self.run, "sources": paths})
        return predict_sources(validated, frame, on_reject=on_reject, model=self.model)

    def predict_strokes(self, strokes: Sequence[Sequence[Sequence[float] | Floats] | Floats]) -> Prediction:
        """Label one drawing, given as `strokes` that are each `(xs, ys)` or `(xs, ys, seconds)`."""
        return self.model.predict_inks(InkBatch.from_inks([Ink.from_strokes(strokes)]))[0]

    def session(self) -> Session:
        """Start a session, which predicts after each stroke of a growing drawing."""
        if not isinstance(self.model, SketchModel):
            raise UsageError(f"a session needs a classifier of sketches, and this is {self.model.options.model}")
        return Session(self.model)
