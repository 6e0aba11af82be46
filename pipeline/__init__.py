"""Learn from pen strokes: extract features once, train on the cache, and query it with polars.

Every command is a function here, or a method of the store that `open` returns, and takes the command's options as
keyword arguments.
"""

from typing import TYPE_CHECKING

from pipeline.api.auditing import audit
from pipeline.api.datasets import fetch
from pipeline.api.execution import doctor, ray_session
from pipeline.api.extraction import extract
from pipeline.api.jobs import demo, run
from pipeline.api.prediction import evaluate, export, load, predict, sparsify
from pipeline.api.serving import serve
from pipeline.api.stores import ingest, open
from pipeline.api.training import combine, train
from pipeline.errors import PipelineError
from pipeline.io.logs import install_default_handler

if TYPE_CHECKING:
    from pipeline.api.results import (
        AnnotateResult,
        AuditResult,
        DecisionsResult,
        DrawingDataset,
        Evaluation,
        GcResult,
        Guess,
        IngestSummary,
        Picture,
        Predictor,
        Run,
        Session,
        SplitResult,
        Store,
        VerifyResult,
    )

__version__ = "0.1.0"
__all__ = [
    "AnnotateResult",
    "AuditResult",
    "DecisionsResult",
    "DrawingDataset",
    "Evaluation",
    "GcResult",
    "Guess",
    "IngestSummary",
    "Picture",
    "PipelineError",
    "Predictor",
    "Run",
    "Session",
    "SplitResult",
    "Store",
    "VerifyResult",
    "audit",
    "combine",
    "demo",
    "doctor",
    "evaluate",
    "export",
    "extract",
    "fetch",
    "ingest",
    "load",
    "open",
    "predict",
    "ray_session",
    "run",
    "serve",
    "sparsify",
    "train",
]

install_default_handler()

if not TYPE_CHECKING:  # so that type checkers still reject unknown names

    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
        from pipeline.api import results

        return getattr(results, name)
