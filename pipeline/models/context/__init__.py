"""The `context` model."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, JsonValue, model_validator

from pipeline.models.base.options import AugmentationStrength, Dropout, Layers, PageOptions
from pipeline.options import coerce_list

if TYPE_CHECKING:
    import polars as pl

    from pipeline.store.snapshot import Snapshot

MAX_AUXILIARY_CLASSES = 64  # more distinct values are transcriptions, not classes
MIN_TRAINING_STROKES = 600_000


class ContextOptions(PageOptions):
    """Label each stroke of a page from its shape and its neighbours. Needs no extraction."""

    implementation = "pipeline.models.context.model:ContextModel"
    version = 1  # increment it when the values of features/geometry/graph.py change, which a test pins
    architecture_fields = frozenset({"hidden", "layers", "wide"})
    training_strokes = 3_000_000
    max_epochs = 60

    hidden: int = Field(64, ge=8, multiple_of=8, description="Units in each block; a multiple of 8.")
    layers: Layers = 3
    dropout: Dropout = 0.1
    wide: bool = Field(True, description="Also attend to groups of strokes far beyond a stroke's neighbours.")
    target: Literal["stroke_label", "stroke_class"] = Field("stroke_label", description="The labels to learn.")
    augment: AugmentationStrength = 1.0
    rotate: bool | None = Field(
        None,
        description="Rotate, shear and stretch pages widely, and reverse strokes. "
        "Default: yes for stroke_label, no for stroke_class, where it could turn one shape into another.",
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_builtin_features(cls, values: dict[str, object]) -> dict[str, object]:
        """Accept `features` if it names only `geometry` and `pairs`, which the model computes itself."""
        are_builtin = all(name in ("geometry", "pairs") for name in coerce_list(values.get("features", [])))
        return {name: value for name, value in values.items() if name != "features" or not are_builtin}

    @property
    def target_column(self) -> str:
        return "stroke_classes" if self.target == "stroke_class" else "stroke_labels"

    def resolve_defaults(self, snapshot: "Snapshot") -> Self:
        return self.model_copy(update={"rotate": self.target == "stroke_label"}) if self.rotate is None else self

    def compute_default_epochs(self, drawing_count: int, stroke_count: int) -> int:
        """Each epoch augments the pages differently, so a small data set gains from many more epochs."""
        min_epochs = min(round(MIN_TRAINING_STROKES / stroke_count), 300)
        return max(super().compute_default_epochs(drawing_count, stroke_count), min_epochs)

    def compute_details(self, train: "pl.DataFrame", classes: list[str]) -> dict[str, JsonValue]:
        """Use the stroke classes as an auxiliary target if they are finer than the labels."""
        stroke_classes = train["stroke_classes"].explode().drop_nulls().unique().sort().to_list()
        is_useful = self.target == "stroke_label" and len(classes) < len(stroke_classes) <= MAX_AUXILIARY_CLASSES
        return {"finer_classes": stroke_classes if is_useful else []}


OPTIONS = ContextOptions
