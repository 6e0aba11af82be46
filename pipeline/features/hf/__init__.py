"""The `hf:ORG/MODEL` feature type: the image embedding of a Hugging Face model. `hf:DIRECTORY` is a local model.

The weights hold the whole checkpoint: the tensors of both encoders, and the configuration and tokenizer files as byte
arrays. A store or run therefore needs the hub only once, and its hash covers the text encoder too.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import create_missing_extra_error
from pipeline.features.base import NetworkFeatureType
from pipeline.features.hf.checkpoint import Checkpoint, read_checkpoint
from pipeline.features.weights import PRETRAINED
from pipeline.io.tensors import Tensors

if TYPE_CHECKING:
    from torch import nn


class HuggingFaceFeatures(NetworkFeatureType):
    default_weights = PRETRAINED
    weights_hint = (
        "Name a model on the Hugging Face Hub as hf:ORG/MODEL, or a directory from save_pretrained as hf:PATH."
    )
    takes_model_name = True
    preloaded_modules = ("pipeline.engines.onnx",)
    is_traceable = False
    seconds_per_frame = 1 / 5
    min_batch_size = 16

    def load_pretrained_weights(self) -> Tensors:
        self._require_extra()
        return read_checkpoint(self, self.name.removeprefix("hf:"))

    def select_weights(self, state: Tensors) -> Tensors:
        Checkpoint(state)  # validates the configuration
        return state

    def get_default_size(self, weights: Tensors) -> int:
        return Checkpoint(weights).image_size

    def get_default_line_width(self, weights: Tensors) -> float:
        return Checkpoint(weights).family.line_width

    def build_network(self, weights: Tensors, size: int) -> "nn.Module":
        self._require_extra()
        from pipeline.features.hf.encoders import ImageEncoder

        return ImageEncoder(Checkpoint(weights), size)

    def has_text_encoder(self, weights: Tensors) -> bool:
        return Checkpoint(weights).has_text_encoder

    def embed_texts(self, weights: Tensors, texts: Sequence[str]) -> NDArray[np.float32]:
        self._require_extra()
        from pipeline.features.hf.encoders import encode_texts

        return encode_texts(Checkpoint(weights), texts)

    def _require_extra(self) -> None:
        if find_spec("transformers") is None:
            raise create_missing_extra_error(self.name, "hf")


FEATURE_TYPE = HuggingFaceFeatures
