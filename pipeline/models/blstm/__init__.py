"""The `blstm` model."""

import logging
from typing import TYPE_CHECKING

from pydantic import Field, JsonValue

from pipeline.errors import StoreError
from pipeline.models.base.metric_tables import MetricTable
from pipeline.models.base.options import Dropout, Layers, PageOptions
from pipeline.options import NameListOption

if TYPE_CHECKING:
    import polars as pl

    from pipeline.store.snapshot import Snapshot

logger = logging.getLogger(__name__)

METRIC_TABLES = (
    MetricTable(
        "single",
        "Single-stroke classifier",
        "The accuracy of the network over strokes alone: on all strokes, and on those of each class.",
    ),
    MetricTable(
        "pairs",
        "Stroke-pair classifier",
        "The accuracy of the network that classifies each pair of consecutive strokes.",
        {
            "TT": "the accuracy on pairs in which both strokes are text.",
            "TN": "the accuracy on pairs of one text and one non-text stroke.",
            "NN": "the accuracy on pairs in which both strokes are non-text.",
        },
    ),
    MetricTable(
        "context",
        "Context models",
        "The accuracy of classifying a stroke from its neighbours' classes and the classes of its pairs with them.",
        {
            "PM": "the preceding model, which uses the previous stroke.",
            "SM": "the succeeding model, which uses the next stroke.",
            "BM": "the bidirectional model, which adds the scores of PM and SM.",
        },
    ),
    MetricTable(
        "rules",
        "Combination rules",
        "The accuracy with each rule for combining the single-stroke probability and the bidirectional score. "
        "The run uses the rule that was best on validation.",
        {
            "sum": "the sum of the two scores.",
            "product": "their product.",
            "max": "the larger one.",
            "min": "the smaller one.",
        },
    ),
)


class BlstmOptions(PageOptions):
    """Distinguish two classes of stroke with bidirectional LSTMs over strokes and pairs of strokes."""

    implementation = "pipeline.models.blstm.model:BlstmModel"
    architecture_fields = frozenset({"hidden", "layers", "geometry"})
    reported_details = frozenset({"rule"})

    features: NameListOption = Field(["geometry"], description="A feature set that the single-stroke classifier reads.")
    hidden: int = Field(48, ge=1, description="Units in each direction of a layer.")
    layers: Layers = 2
    dropout: Dropout = 0.2
    geometry: int = Field(23, ge=1, le=23, description="Number of geometry features used, such as 11, 19 or 23.")

    def list_feature_sets(self, snapshot: "Snapshot") -> list[str]:
        """Return the stroke features, followed by the pair features if the store has any."""
        definitions = {name: features.definition for name, features in snapshot.manifest.features.items()}
        candidates = [name for name in [*self.features, *definitions] if name in definitions]
        pairs = [name for name in candidates if definitions[name].kind == "pairs"]
        if not pairs and "geometry" in definitions:
            logger.info('the store has no "pairs" features, so only the single-stroke classifier is trained')
        names = ([name for name in self.features if name not in pairs] or ["geometry"]) + pairs[:1]
        for name in names:
            if name in definitions and definitions[name].frames:
                raise StoreError(f'{self.model} needs a row for every stroke, but "{name}" was extracted with --frames')
        return names

    def compute_details(self, train: "pl.DataFrame", classes: list[str]) -> dict[str, JsonValue]:
        if len(classes) > 2:
            raise StoreError(f"{self.model} supports two classes, but the strokes have {len(classes)}. Use context.")
        return {}

    def get_metric_tables(self) -> tuple[MetricTable, ...]:
        return METRIC_TABLES


OPTIONS = BlstmOptions
