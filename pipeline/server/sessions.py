"""Prediction sessions by client, so that a new stroke costs only itself. A session changes no prediction."""

from threading import Lock
from typing import TYPE_CHECKING

from cachetools import LRUCache

from pipeline.drawing import Ink, InkBatch

if TYPE_CHECKING:
    from pipeline.models.base.model import Model, Prediction
    from pipeline.prediction.session import Session

MAX_SESSIONS = 32


class SessionCache:
    def __init__(self) -> None:
        self._sessions: LRUCache[tuple[Model, str], Session] = LRUCache(MAX_SESSIONS)
        self._lock = Lock()

    def predict(self, model: "Model", ink: Ink, session_id: str | None) -> "Prediction":
        """Return the prediction of `model` for `ink`, reusing the work of the last call with `session_id`."""
        # A server that only collects drawings does not import torch.
        from pipeline.models.base.sketches import SketchModel
        from pipeline.prediction.session import Session

        if session_id is None or not isinstance(model, SketchModel):
            return model.predict_inks(InkBatch.from_inks([ink]))[0]
        with self._lock:  # a session is for one thread, so it leaves the cache while it is in use
            session = self._sessions.pop((model, session_id), None)
        if session is None:
            session = Session(model)
        prediction = session.update(ink)
        with self._lock:
            self._sessions[model, session_id] = session
        return prediction
