"""Predicting while a drawing grows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pipeline.drawing import Floats, Ink
from pipeline.models.base.model import Prediction
from pipeline.models.base.options import DEFAULT_TOP_K
from pipeline.models.base.sketches import SketchModel


class Guess(NamedTuple):
    """One of the most probable labels."""

    label: str
    probability: float


class Session:
    """A growing drawing. After any stroke, its prediction equals that of `predict` on the strokes so far.

    A session is for one thread.
    """

    def __init__(self, model: SketchModel) -> None:
        self._model = model
        self._stream = model.start_stream()
        self._strokes: list[Floats | list[Floats]] = []
        self._probabilities: dict[int, Tensor] = {}  # by number of strokes, so that `undo` computes nothing

    def __len__(self) -> int:
        return len(self._strokes)

    def add(self, x: Sequence[float], y: Sequence[float], t: Sequence[float] | None = None) -> list[Guess]:
        """Add a stroke and return the new guesses. An invalid stroke raises `BadRecord` and changes nothing.

        Args:
            x: The points' x coordinates, in any unit.
            y: Their y coordinates, which increase downwards.
            t: Their times in seconds, if known.
        """
        stroke = [np.array(values, np.float64) for values in (x, y, t) if values is not None]
        self._probabilities[len(self) + 1] = self._predict(Ink.from_strokes([*self._strokes, stroke]))
        self._strokes.append(stroke)
        return self.guesses()

    def update(self, ink: Ink, top_k: int = DEFAULT_TOP_K) -> Prediction:
        """Replace the drawing with `ink` and return its prediction. Work is reused if `ink` extends the drawing."""
        probabilities = self._predict(ink)
        self._strokes = list(ink.split_strokes())
        self._probabilities = {ink.n_strokes: probabilities}
        return self._model.format_predictions(probabilities, top_k)[0]

    def undo(self) -> list[Guess]:
        """Remove the last stroke, if any, and return the guesses for the others."""
        self._probabilities.pop(len(self), None)
        del self._strokes[-1:]
        return self.guesses()

    def clear(self) -> None:
        """Remove all strokes."""
        self._strokes.clear()
        self._probabilities.clear()

    def prediction(self, top_k: int = DEFAULT_TOP_K) -> Prediction | None:
        """Return what `predict` would for the strokes so far, including their `novelty`, or None without strokes."""
        if not self._strokes:
            return None
        if len(self) not in self._probabilities:
            self._probabilities[len(self)] = self._predict(Ink.from_strokes(self._strokes))
        return self._model.format_predictions(self._probabilities[len(self)], top_k)[0]

    def guesses(self, top: int = DEFAULT_TOP_K) -> list[Guess]:
        """Return the `top` most probable labels for the strokes so far."""
        prediction = self.prediction(top)
        return [Guess(**guess) for guess in prediction["guesses"]] if prediction else []

    def _predict(self, ink: Ink) -> Tensor:
        return self._model.calibrate(self._stream(ink))
