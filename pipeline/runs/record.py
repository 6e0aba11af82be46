"""The content of a run's run.json."""

import hashlib
import json

from pipeline.models.base.options import ImageOptions
from pipeline.models.base.record import ModelRecord
from pipeline.store.format.records import FrozenRecord

FORMAT_VERSION = 3

# These options only name an input. Runs are compared by the content of the input, so it may be renamed or moved.
_INPUT_NAME_OPTIONS = {"weights", "features", "classes"}


def compute_digest(value: object) -> str:
    """Return the SHA-256 of a JSON value, independent of the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class EpochRecord(FrozenRecord):
    epoch: int
    loss: float
    val_accuracy: float | None = None
    val_loss: float | None = None
    seconds: float


class RunRecord(ModelRecord):
    format_version: int = FORMAT_VERSION
    store: str  # the store's location, without credentials
    store_id: str | None = None  # the store's identity, if it was recorded
    data: str  # hash of the training and validation drawings, with their labels
    mirrored_variants: bool | None = None  # whether the variants in use include mirrored ones, if it was recorded
    explicit_options: list[str] = []  # the options that the command gave; the others were defaults
    window: int | None = None  # strokes in memory at a time; 0 for all
    history: list[EpochRecord] = []
    model: str | None = None  # hash of model.safetensors, once the run has finished
    backbone: str | None = None  # hash of an image network's own backbone.safetensors, likewise
    parent: str | None = None  # location of the --from run
    parent_model: str | None = None  # hash of that run's weights
    parts: list[str] = []  # hashes of the weights of an ensemble's members
    best_epoch: int | None = None
    test_drawings_seen_by_backbone: int = 0

    @property
    def is_finished(self) -> bool:
        return self.model is not None

    @property
    def trains_backbone(self) -> bool:
        return isinstance(self.options, ImageOptions)

    @property
    def val_accuracy(self) -> float | None:
        """The validation accuracy of the finished model, if there were validation drawings."""
        return self.history[self.best_epoch - 1].val_accuracy if self.best_epoch else self.details.get("val_accuracy")

    def _get_configuration(self) -> dict[str, object]:
        options = self.options.model_dump(mode="json", exclude=_INPUT_NAME_OPTIONS)
        return options | {"model version": self.version}

    def _get_inputs(self) -> dict[str, object]:
        return {
            "features or weights": [model_input.definition.identity for model_input in self.inputs],
            "weights to start from": self.parent_model,
            "training or validation drawings": self.data,
            "classes": self.classes,
            "members": self.parts,
        }

    def compute_fingerprint(self) -> str:
        """Return a hash of the configuration and the inputs, which are known before training starts."""
        return compute_digest([self._get_configuration(), self._get_inputs(), self.mirrored_variants])

    def list_differences(self, requested: "RunRecord") -> list[str]:
        """Describe each component of the fingerprint in which this record differs from `requested`."""
        if self.options.model != requested.options.model:
            return [f"model {self.options.model}, not {requested.options.model}"]
        configuration = requested._get_configuration()
        differences = [
            f"{name} {value}, not {configuration[name]}"
            for name, value in self._get_configuration().items()
            if value != configuration[name]
        ]
        inputs = requested._get_inputs()
        differences += [f"other {name}" for name, value in self._get_inputs().items() if value != inputs[name]]
        if {self.mirrored_variants, requested.mirrored_variants} == {True, False}:
            differences.append("other variants")
        return differences
