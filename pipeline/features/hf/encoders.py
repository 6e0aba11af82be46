"""The image and text encoders of a checkpoint, built from the classes in transformers. No remote code runs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from pipeline.engines.normalization import RgbNormalization
from pipeline.errors import WeightsError
from pipeline.features.hf.checkpoint import TOKENIZER_FILES, Checkpoint

TEXT_BATCH_SIZE = 64

# Configuration keys that make transformers import other code: custom classes, attention kernels and quantisers.
_CODE_KEYS = ("auto_map", "implementation", "quantization_config")


class ImageEncoder(nn.Module):
    """Maps intensities to the image embedding of an image-text model, or to the pooled output of a vision model."""

    def __init__(self, checkpoint: Checkpoint, size: int) -> None:
        super().__init__()
        self.normalization = RgbNormalization(*checkpoint.normalization)
        self.network = _load_model(checkpoint)
        self.is_image_text = checkpoint.family.text_padding is not None
        if self.is_image_text:
            del self.network.text_model
            self.is_resized = size != self.network.config.vision_config.image_size

    def forward(self, intensity: Tensor) -> Tensor:
        pixels = self.normalization(intensity)
        if self.is_image_text:
            return self.network.get_image_features(pixels, interpolate_pos_encoding=self.is_resized).pooler_output
        return self.network(pixels).pooler_output


@torch.inference_mode()
def encode_texts(checkpoint: Checkpoint, texts: Sequence[str]) -> NDArray[np.float32]:
    """Return the embedding of each of `texts`. A text that exceeds the model's context length is truncated."""
    model = _load_model(checkpoint)
    tokenizer = _load_tokenizer(checkpoint, model.config)
    embeddings = []
    for start in range(0, len(texts), TEXT_BATCH_SIZE):
        tokens = tokenizer(
            [
                text.lower() for text in texts[start : start + TEXT_BATCH_SIZE]
            ],  # both families were trained on lowercase
            padding=checkpoint.family.text_padding,
            padding_side="right",
            truncation=True,
            max_length=model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        )
        # CLIP's attention is causal and SigLIP was trained without a mask, so neither needs one.
        embeddings.append(model.get_text_features(tokens["input_ids"]).pooler_output)
    return torch.cat(embeddings).numpy()


def _parse_config(data: bytes) -> dict[str, object]:
    """Parse a JSON configuration without the keys that select code."""

    def filter_keys(fields: dict[str, object]) -> dict[str, object]:
        return {key: value for key, value in fields.items() if not any(part in key for part in _CODE_KEYS)}

    return json.loads(data, object_hook=filter_keys)


def _load_model(checkpoint: Checkpoint) -> Any:  # the families have no common base class with their methods
    model_class = getattr(transformers, checkpoint.family.model_class)
    with _silence_transformers(), torch.inference_mode(False):
        # `from_pretrained` maps the checkpoint's tensor names to those of the installed version.
        model, report = model_class.from_pretrained(
            None,
            config=model_class.config_class.from_dict(_parse_config(checkpoint.files["config.json"])),
            state_dict={name: torch.tensor(value) for name, value in checkpoint.tensors.items()},
            dtype=torch.float32,
            attn_implementation="sdpa",
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    invalid = sorted([*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])])
    if invalid:
        raise WeightsError(f'the checkpoint has no tensor "{invalid[0]}" of the shape that its config.json requires')
    return model.eval()


def _load_tokenizer(
    checkpoint: Checkpoint, config: "transformers.PreTrainedConfig"
) -> "transformers.PreTrainedTokenizerBase":
    with TemporaryDirectory() as directory, _silence_transformers():
        for name in checkpoint.files.keys() & TOKENIZER_FILES:
            Path(directory, name).write_bytes(checkpoint.files[name])
        return transformers.AutoTokenizer.from_pretrained(
            directory, config=config, trust_remote_code=False, local_files_only=True
        )


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Turn off the progress bars and load reports, which every worker would print."""
    verbosity = transformers_logging.get_verbosity()
    has_progress_bar = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if has_progress_bar:
            transformers_logging.enable_progress_bar()
