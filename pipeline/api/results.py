"""The types that the Python functions return. `pipeline` imports them on first access, since they load torch."""

from pipeline.api.store import Store
from pipeline.auditing.results import AuditResult
from pipeline.curation.annotate import AnnotateResult
from pipeline.curation.decisions import DecisionsResult
from pipeline.curation.split import SplitResult
from pipeline.evaluation.results import Evaluation
from pipeline.ingestion.summary import IngestSummary
from pipeline.prediction.predictor import Predictor
from pipeline.prediction.session import Guess, Session
from pipeline.querying.plotting import Picture
from pipeline.querying.torch_dataset import DrawingDataset
from pipeline.runs.run import Run
from pipeline.store.maintenance.garbage_collection import GcResult
from pipeline.store.maintenance.verification import VerifyResult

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
    "Predictor",
    "Run",
    "Session",
    "SplitResult",
    "Store",
    "VerifyResult",
]
