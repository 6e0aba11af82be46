"""Reads a Hugging Face model's files into one dictionary of tensors, and parses its configuration without torch."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline.errors import WeightsError
from pipeline.features.base import FeatureType
from pipeline.features.weights import read_weights_file
from pipeline.io.locations import Location
from pipeline.io.tensors import Tensors

FILE_PREFIX = "file:"  # of the names of the byte arrays that hold files
CONFIG_FILES = ("config.json", "preprocessor_config.json")
TOKENIZER_FILES = (
    "tokenizer_config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "tokenizer.model",
)
WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")  # in order of preference; either may be sharded


@dataclass(frozen=True)
class ModelFamily:
    """The settings for one `model_type` of transformers."""

    model_class: str
    line_width: float  # the default at 224 pixels
    text_padding: Literal["longest", "max_length"] | None = None  # None for a model without a text encoder


FAMILIES = {
    "clip": ModelFamily("CLIPModel", 2.5, "longest"),
    "siglip": ModelFamily("SiglipModel", 2.5, "max_length"),  # it pools the last position, so padding matters
    "dinov2": ModelFamily("Dinov2Model", 2.5),
    "dinov2_with_registers": ModelFamily("Dinov2WithRegistersModel", 2.5),
}


class Checkpoint:
    """A view of the tensors that `read_checkpoint` returns."""

    def __init__(self, weights: Tensors) -> None:
        self.tensors = {name: value for name, value in weights.items() if not name.startswith(FILE_PREFIX)}
        names = (name for name in (*CONFIG_FILES, *TOKENIZER_FILES) if FILE_PREFIX + name in weights)
        self.files = {name: weights[FILE_PREFIX + name].tobytes() for name in names}
        for name in CONFIG_FILES:
            if name not in self.files:
                raise WeightsError(f"the model has no {name}")
        self.config, self.preprocessor = (json.loads(self.files[name]) for name in CONFIG_FILES)
        model_type = self.config.get("model_type")
        if model_type not in FAMILIES:
            raise WeightsError(
                f'the model has the type "{model_type}", and the supported types are {", ".join(FAMILIES)}. '
                "Other image networks are available as timm:NAME"
            )
        self.family = FAMILIES[model_type]

    @property
    def image_size(self) -> int:
        """The side of the images that the model's own preprocessor produces."""
        is_cropped = self.preprocessor.get("do_center_crop", True) and self.preprocessor.get("crop_size")
        size = self.preprocessor["crop_size"] if is_cropped else self.preprocessor.get("size", 224)
        return int(size.get("height") or size["shortest_edge"]) if isinstance(size, dict) else int(size)

    @property
    def normalization(self) -> tuple[list[float], list[float]]:
        """The mean and standard deviation of each RGB channel."""
        if not self.preprocessor.get("do_normalize", True):
            return [0.0] * 3, [1.0] * 3
        if not {"image_mean", "image_std"} <= self.preprocessor.keys():
            raise WeightsError("the model's preprocessor_config.json has no image_mean and image_std")
        mean, std = (np.broadcast_to(self.preprocessor[key], 3).tolist() for key in ("image_mean", "image_std"))
        return mean, std

    @property
    def has_text_encoder(self) -> bool:
        return self.family.text_padding is not None and not self.files.keys().isdisjoint(TOKENIZER_FILES)


def read_checkpoint(feature_type: FeatureType, model: str) -> Tensors:
    """Return the tensors and files of `model`, which is a local directory or ORG/MODEL[@REVISION] on the hub."""
    fetch_files = _create_fetcher(model)
    directory = fetch_files([*CONFIG_FILES, *TOKENIZER_FILES, *(f"{name}.index.json" for name in WEIGHTS_FILES)])
    paths = (directory / name for name in (*CONFIG_FILES, *TOKENIZER_FILES))
    weights: Tensors = {FILE_PREFIX + path.name: np.fromfile(path, np.uint8) for path in paths if path.is_file()}
    Checkpoint(weights)  # an unsupported model fails before its weights are downloaded
    for name in WEIGHTS_FILES:
        index = directory / f"{name}.index.json"
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values())) if index.is_file() else [name]
        shard_directory = fetch_files(shards)
        if all((shard_directory / shard).is_file() for shard in shards):
            for shard in shards:
                weights |= read_weights_file(feature_type, Location.from_path(shard_directory / shard))
            return weights
    raise WeightsError(f"{model} has no {' or '.join(WEIGHTS_FILES)}")


def _create_fetcher(model: str) -> Callable[[list[str]], Path]:
    """Return a function that downloads those of the named files that `model` has, and returns their directory."""
    directory = Path(model).expanduser()
    if directory.is_dir():
        return lambda names: directory
    if not model or model.startswith(("/", ".", "~")):
        raise WeightsError(f'there is no directory "{model}"')
    from huggingface_hub import snapshot_download

    repository, _, revision = model.partition("@")
    return lambda names: Path(snapshot_download(repository, revision=revision or None, allow_patterns=names))
