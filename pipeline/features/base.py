"""The interfaces of feature types, and of the extractors that they create."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from pipeline.drawing import InkBatch
from pipeline.errors import WeightsError
from pipeline.io.tensors import Tensors
from pipeline.render.canvas import Canvas
from pipeline.store.format.records import FeatureDefinition

if TYPE_CHECKING:
    from torch import nn

    from pipeline.engines.base import FeatureRows


class Extractor(Protocol):
    """Computes the rows of one feature set. It is created once and sent to the workers, so it must be picklable."""

    def __call__(self, inks: InkBatch, start: int, stop: int, /) -> "FeatureRows":
        """Return one row for each of the strokes `start` to `stop` of `inks`. Raise `BadRecord` to reject a drawing."""


@runtime_checkable
class ImageExtractor(Protocol):
    """An extractor whose rows depend only on the frames, so that it also takes images from other origins."""

    canvas: Canvas

    def extract_images(self, images: NDArray[np.uint8]) -> "FeatureRows":
        """Return one row for each of `images`, which are intensities as [image, y, x] with 0 for the background."""


@runtime_checkable
class StreamingExtractor(Protocol):
    """An extractor that can reuse its work on the earlier strokes of a growing drawing."""

    def start_stream(self) -> Extractor:
        """Return an extractor for one growing drawing, to be used by one thread."""


@runtime_checkable
class ReportingExtractor(Protocol):
    """An extractor with messages for the user, which `extract` collects from the workers and logs."""

    messages: list[str]


class FeatureType(ABC):
    """A way to compute one vector for each stroke. A plugin module exports a subclass as `FEATURE_TYPE`."""

    version: ClassVar[int] = 1  # increase it when the values change
    dtype: ClassVar[Literal["float16", "float32"]] = "float32"
    default_weights: ClassVar[str | None] = None  # None for a type that uses neither weights nor images
    weights_hint: ClassVar[str] = (  # ends each error about the weights
        "Give --weights a .safetensors or .pth state dict, a finished run, or `random` to try things out."
    )
    takes_model_name: ClassVar[bool] = False  # whether a model's name follows a colon, as in timm:NAME
    runs_stored_code: ClassVar[bool] = False  # whether its weights contain a program, which needs --trust-code
    reads_channels: ClassVar[bool] = False  # whether its rows are recomputed when pressure or tilt changes
    shards_per_task: ClassVar[int] = 1
    preloaded_modules: ClassVar[tuple[str, ...]] = ()  # slow imports, which a worker starts before its first task

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def get_output_dim(self, weights: Tensors, size: int) -> int:
        """Return the number of values in a row, for images of `size` pixels."""

    @abstractmethod
    def create_extractor(self, definition: FeatureDefinition, weights: Tensors, device: str, engine: str) -> Extractor:
        """Return the extractor for `device` ("cpu" or "cuda"). `engine` is the value of `--engine`."""

    def estimate_row_seconds(self, definition: FeatureDefinition) -> float:
        """Return the approximate time that one core needs for a row. It affects only scheduling and sample sizes."""
        return 1 / 5000

    def get_default_size(self, weights: Tensors) -> int:
        """Return the default of `--size`, in pixels."""
        return Canvas.size

    def get_default_line_width(self, weights: Tensors) -> float:
        """Return the default of `--line-width` at a size of 224 pixels. It is scaled for other sizes."""
        return Canvas.line_width

    def load_pretrained_weights(self) -> Tensors:
        """Return the published weights, for `--weights imagenet` or `--weights pretrained`."""
        raise WeightsError(f"{self.name} has no published weights")

    def create_seeded_weights(self) -> Tensors:
        """Return reproducible random weights, for `--weights random`."""
        raise WeightsError(f"{self.name} has no seeded weights")

    def parse_weights_file(self, data: bytes) -> Tensors | None:
        """Parse a weights file that is not a state dict. Return None to have `data` read as a state dict."""
        return None

    def select_weights(self, state: Tensors) -> Tensors:
        """Return the tensors of `state` that determine the features. Raise `WeightsError` if any is missing."""
        return state


class NetworkFeatureType(FeatureType):
    """A feature type whose rows are a torch module's output for each frame. It runs on every engine."""

    dtype = "float16"
    default_weights = "imagenet"
    preloaded_modules = ("pipeline.engines.incremental.engine",)
    is_exportable: ClassVar[bool] = True  # whether an exported run can include the network
    is_traceable: ClassVar[bool] = True  # False saves the attempt to trace it for the incremental engine
    seconds_per_frame: ClassVar[float] = 1 / 40  # approximately, on one core at 224 pixels
    min_batch_size: ClassVar[int] = 1  # on ONNX Runtime; more suits networks with large weights and small activations

    @abstractmethod
    def build_network(self, weights: Tensors, size: int) -> "nn.Module":
        """Return a module from intensities (0 to 255, as [image, 1, y, x]) to one vector for each image."""

    def build_truncated_network(self, layer: str | None, weights: Tensors, size: int) -> "nn.Module":
        """Return the network up to its module `layer`, or the whole network if `layer` is None."""
        from pipeline.engines.layers import TruncatedNetwork

        network = self.build_network(weights, size)
        return TruncatedNetwork(network, layer) if layer else network

    def get_output_dim(self, weights: Tensors, size: int) -> int:
        from pipeline.engines.dense import measure_output_dim

        return measure_output_dim(self.build_network(weights, size), size, self.name)

    def estimate_row_seconds(self, definition: FeatureDefinition) -> float:
        return self.seconds_per_frame * (get_canvas(definition).size / 224) ** 2

    def create_extractor(self, definition: FeatureDefinition, weights: Tensors, device: str, engine: str) -> Extractor:
        from pipeline.engines.dense import DenseEngine
        from pipeline.engines.gpu import GpuEngine
        from pipeline.engines.incremental.engine import IncrementalEngine
        from pipeline.engines.onnx import select_dense_engine
        from pipeline.features.graph_cache import load_or_trace_graph

        canvas = get_canvas(definition)
        build_network = partial(self.build_truncated_network, definition.layer, weights, canvas.size)
        if device != "cpu":
            return GpuEngine(build_network, canvas, device)
        if engine == "dense":
            return DenseEngine(build_network, canvas)
        if self.is_traceable and (graph := load_or_trace_graph(definition, weights, build_network, canvas)):
            return IncrementalEngine(graph, weights, canvas)
        return select_dense_engine(DenseEngine(build_network, canvas), self.min_batch_size)


@runtime_checkable
class TrainableFeatureType(Protocol):
    """A feature type whose network `train` can fine-tune."""

    def build_trainable_network(self, weights: Tensors, dropout: float) -> "nn.Module":
        """Return the network with a dropout probability of `dropout`.

        `select_weights` must accept its state dict, or for an `RgbNetworkAdapter` that of the adapted network.
        """


@runtime_checkable
class TextEmbedder(Protocol):
    """A feature type that can embed text in the vector space of its rows."""

    def has_text_encoder(self, weights: Tensors) -> bool:
        """Return whether `weights` include a text encoder."""

    def embed_texts(self, weights: Tensors, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one vector for each of `texts`."""


def get_canvas(definition: FeatureDefinition) -> Canvas:
    """Return the render settings of a feature set that uses images."""
    assert definition.rendering is not None
    return Canvas(**definition.rendering.model_dump())
