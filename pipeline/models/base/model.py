"""The abstract base classes of all models: inference, the two forms of input, and gradient training."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from typing_extensions import TypeVar

from pipeline.drawing import Indices, InkBatch, compute_offsets
from pipeline.errors import PipelineError
from pipeline.features import registry
from pipeline.features.base import Extractor
from pipeline.io.tensors import Tensors
from pipeline.models.base import feature_rows
from pipeline.models.base.calibration import apply_temperature
from pipeline.models.base.feature_rows import FeatureSequences
from pipeline.models.base.metric_tables import MetricCount
from pipeline.models.base.options import GradientOptions, ModelOptions
from pipeline.models.base.record import ModelRecord, WeightsLoader
from pipeline.render.frames import count_frames, select_rows
from pipeline.store.snapshot import Snapshot

Prediction = dict[str, Any]  # the JSON object that `predict --json` prints for one drawing

# Steps pass these values from one method of a model to another without inspecting them, so they use the defaults.
DataT = TypeVar("DataT", default=object)
LabelsT = TypeVar("LabelsT", default=object)
BatchT = TypeVar("BatchT", default=object)

ROWS_PER_THREAD = 512


@dataclass(frozen=True)
class Examples(Generic[DataT, LabelsT]):
    """Labelled drawings in memory: the results of `read_data` and `encode_labels` for the same drawings."""

    data: DataT
    labels: LabelsT


class Model(ABC, Generic[DataT]):
    """A network and its inference methods. `DataT` is the network's input for a batch of drawings.

    A concrete model inherits its input from `InkModel` or `FeatureModel`, and its output from `SketchModel`,
    `PageModel` or their trainable subclasses. It may narrow the annotations of `options` and `network`.
    """

    options: ModelOptions
    network: nn.Module

    def __init__(
        self,
        record: ModelRecord,
        load_weights: WeightsLoader,
        device: str,
        members: Sequence["Model"] = (),
        trust_code: bool = False,
    ) -> None:
        self.record = record
        self.options = record.options
        self.classes = record.classes
        self.load_weights = load_weights
        self.device = device
        self.members = members
        self.trust_code = trust_code
        self.network = self.build_network().to(device).eval()

    @abstractmethod
    def build_network(self) -> nn.Module:
        """Return the untrained network."""

    @abstractmethod
    def read_data(self, snapshot: Snapshot, drawings: pl.DataFrame) -> DataT:
        """Return the input for stored `drawings`, which need the columns `row` and `n_strokes`."""

    @abstractmethod
    def compute_data(self, inks: InkBatch) -> DataT:
        """Return the input for new drawings: what `read_data` would return if they were stored."""

    @abstractmethod
    def predict_uncalibrated(self, data: DataT) -> Tensor:
        """Return probabilities on the CPU: [drawing, class] for sketches, and [stroke, class] for pages."""

    @abstractmethod
    def predict_inks(self, inks: InkBatch) -> list[Prediction]:
        """Return a `prediction` and its `probability` for each drawing."""

    def get_state(self) -> dict[str, Tensor]:
        """Return the content of model.safetensors."""
        return self.network.state_dict()

    def load_state(self, state: dict[str, Tensor]) -> None:
        """Load a result of `get_state`."""
        self.network.load_state_dict(state)

    def to_device(self, values: np.ndarray) -> Tensor:
        """Return `values` as a tensor on the model's device."""
        return torch.from_numpy(values).to(self.device)

    def predict_candidates(self, data: DataT) -> list[Tensor]:
        """Return uncalibrated probabilities for each of `prefix_weight.CANDIDATE_WEIGHTS`, or one result for all."""
        return [self.predict_uncalibrated(data)]

    def predict_with_metrics(self, data: DataT, labels: Tensor) -> tuple[Tensor, list[MetricCount]]:
        """Return `predict_uncalibrated(data)`, and the cells of the tables in `ModelOptions.get_metric_tables`.

        `labels` has a class index for each row of the probabilities, as `targets.encode_targets` returns them.
        """
        return self.predict_uncalibrated(data), []

    def calibrate(self, probabilities: Tensor) -> Tensor:
        """Apply the run's temperature and class balancing to uncalibrated `probabilities`."""
        calibrated = apply_temperature(probabilities, self.record.temperature)
        if self.record.class_counts is None:
            return calibrated
        balanced = calibrated / torch.tensor(self.record.class_counts) ** self.options.balance
        return balanced / balanced.sum(-1, keepdim=True)

    def predict_probabilities(self, inks: InkBatch) -> Tensor:
        """Return calibrated probabilities for new drawings."""
        return self.calibrate(self.predict_uncalibrated(self.compute_data(inks)))


class InkModel(Model[InkBatch]):
    """A model whose input is the points of the drawings."""

    def read_data(self, snapshot: Snapshot, drawings: pl.DataFrame) -> InkBatch:
        return snapshot.read_inks(drawings)

    def compute_data(self, inks: InkBatch) -> InkBatch:
        return inks


class FeatureModel(Model[FeatureSequences]):
    """A model whose input is rows of the feature sets that `ModelOptions.list_feature_sets` names."""

    @cached_property
    def extractors(self) -> list[Extractor]:
        """An extractor for each input."""
        return [
            registry.build_extractor(
                model_input.definition, self.load_weights(model_input), self.device, trust_code=self.trust_code
            )
            for model_input in self.record.inputs
        ]

    @property
    def frames(self) -> int | None:
        """The number of frames of each drawing that the model reads, or None for all."""
        return feature_rows.find_common_frames(self.record.inputs)

    def read_data(self, snapshot: Snapshot, drawings: pl.DataFrame) -> FeatureSequences:
        return feature_rows.read_sequences(snapshot, self.record.inputs, drawings, self.frames)

    def compute_data(self, inks: InkBatch) -> FeatureSequences:
        sequences = [self.extract_input(inks, index, self.frames) for index in range(len(self.record.inputs))]
        return FeatureSequences([sequence.arrays[0] for sequence in sequences], sequences[0].counts)

    def extract_input(self, inks: InkBatch, input_index: int, frames: int | None) -> FeatureSequences:
        """Compute the rows of one input at `frames` frames of each drawing, or at every stroke if that is None."""
        stroke_counts = np.diff(inks.drawing_offsets)
        counts = count_frames(stroke_counts, frames)
        strokes = select_rows(inks.drawing_offsets[:-1], stroke_counts, frames)
        # Chunks start at drawings, because an extractor reuses work within a drawing.
        offsets = compute_offsets(counts)
        starts = np.unique(offsets[np.searchsorted(offsets, range(ROWS_PER_THREAD, len(strokes), ROWS_PER_THREAD))])
        chunks = np.split(strokes, starts[starts < len(strokes)])
        extract_chunk = partial(registry.extract_strokes, self.extractors[input_index], inks)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            rows = np.concatenate(list((pool.map if len(chunks) > 1 else map)(extract_chunk, chunks)))
        return FeatureSequences([registry.cast_rows(self.record.inputs[input_index].definition, rows)], counts)


class TrainableModel(Model[DataT], Generic[DataT, LabelsT, BatchT]):
    """A model that the training loop fits by gradient descent."""

    options: GradientOptions

    max_gradient_norm: float | None = None
    uses_weight_averaging = False  # validation and the result use a running average of the weights
    max_thread_count = 16
    uses_mixed_precision = False  # bfloat16, on devices that support it
    has_expensive_batches = False  # `prepare_batch` runs in other processes, and must use neither polars nor the device

    @abstractmethod
    def encode_labels(self, drawings: pl.DataFrame) -> LabelsT:
        """Return the class indices of rows of the drawings table, indexed by drawing."""

    @abstractmethod
    def prepare_batch(self, examples: Examples[DataT, LabelsT], indices: Indices, rng: np.random.Generator) -> BatchT:
        """Return the batch of the examples at `indices`, for `compute_loss`."""

    @abstractmethod
    def compute_loss(self, batch: BatchT) -> Tensor:
        """Return the loss, summed over the drawings of `batch`."""

    def get_class_layers(self) -> list[nn.Linear]:
        """Return the layers whose first outputs are the classes."""
        return [layer for layer in self.network.modules() if isinstance(layer, nn.Linear)][-1:]

    @torch.no_grad()
    def initialise_from(self, parent: "TrainableModel") -> None:
        """Copy the weights of `parent`, which has the same architecture. New classes keep their initial weights."""
        indices = [index for index, label in enumerate(self.classes) if label in parent.classes]
        parent_indices = [parent.classes.index(self.classes[index]) for index in indices]
        for layer, parent_layer in zip(self.get_class_layers(), parent.get_class_layers(), strict=True):
            layer.weight[indices] = parent_layer.weight[parent_indices]
            layer.bias[indices] = parent_layer.bias[parent_indices]
            # The parent's state dict must have this model's shapes.
            parent_layer.weight = layer.weight
            parent_layer.bias = layer.bias
        self.network.load_state_dict(parent.network.state_dict())

    def fit_statistics(self, data: DataT) -> None:
        """Update input standardisation with training `data`. Called one or more times before the first step."""

    def plan_batches(self, stroke_counts: Indices, batch_size: int, rng: np.random.Generator) -> list[Indices]:
        """Partition the indices of `stroke_counts` into batches, in random order."""
        return np.array_split(rng.permutation(len(stroke_counts)), math.ceil(len(stroke_counts) / batch_size))

    def finish_training(
        self, train: Iterable[Examples[DataT, LabelsT]], val: Iterable[Examples[DataT, LabelsT]]
    ) -> None:
        """Fit any remaining parameters, once the weights of the best epoch are loaded."""

    def get_backbone_state(self) -> dict[str, Tensor]:
        """Return the weights of a backbone that was trained too, which other commands accept as `--weights`."""
        return {}


def create_model(
    record: ModelRecord,
    load_weights: WeightsLoader,
    device: str,
    members: Sequence[Model] = (),
    *,
    trust_code: bool = False,
    state: Tensors | None = None,
) -> Model:
    """Build the model that `record` describes.

    Args:
        record: The model's options, classes and inputs.
        load_weights: Returns the weights of one of the inputs.
        device: "cpu", "cuda", or "auto" for a GPU if there is one.
        members: The models that an ensemble joins.
        trust_code: Whether feature sets may execute code that is stored with their weights.
        state: The content of model.safetensors. Default: an untrained model.
    """
    has_gpu = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not has_gpu:
        raise PipelineError("--device cuda was given, but torch sees no GPU. Use --device cpu or auto.")
    model_class = pkgutil.resolve_name(record.options.get_implementation())
    model = model_class(record, load_weights, "cuda" if has_gpu else "cpu", members, trust_code)
    if state is not None:
        model.load_state({name: torch.tensor(value) for name, value in state.items()})
    return model
