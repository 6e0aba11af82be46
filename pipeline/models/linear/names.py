"""Class names: reading `--classes`, and embedding the names in the space of an image-text model's features."""

import numpy as np

from pipeline.errors import UsageError
from pipeline.features import registry
from pipeline.io.locations import Location
from pipeline.models.base.record import ModelRecord, WeightsLoader
from pipeline.models.linear.discriminant import Vectors
from pipeline.models.linear.vectors import describe_blocks
from pipeline.sources.normalization import normalize_text


def read_class_names(path: str) -> list[str]:
    """Return the distinct names on the lines of the file at `path`, normalised as labels are."""
    location = Location.from_path(path)
    try:
        lines = location.read_all().decode("utf-8-sig").splitlines()
    except (FileNotFoundError, IsADirectoryError):
        raise UsageError(f"--classes: {location} is not a file") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"--classes: {location} is not UTF-8 text: {error}") from None
    names = sorted({name for name in map(normalize_text, lines) if name})
    if not names:
        raise UsageError(f"--classes: {location} has no class name. Write one on each line.")
    return names


def embed_class_names(record: ModelRecord, load_weights: WeightsLoader, prompt: str) -> Vectors | None:
    """Return a vector [class, column] for each name, or None if no input of `record` has a text encoder.

    The product with a drawing's vector is the mean cosine similarity over the inputs that have one.
    """
    texts = [prompt.replace("{}", name.replace("_", " ")) for name in record.classes]
    blocks = []
    for model_input, block in zip(record.inputs, describe_blocks(record.inputs), strict=True):
        weights = load_weights(model_input) if model_input.weights_file else {}
        if registry.supports_text(model_input.definition, weights):
            blocks.append(registry.embed_texts(model_input.definition, weights, texts))
        else:
            blocks.append(np.zeros((len(texts), block.width), np.float32))
    encoder_count = sum(block.any() for block in blocks)
    return np.hstack(blocks) / encoder_count if encoder_count else None
