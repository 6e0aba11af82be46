"""The base class of all engines, and the error measure by which they are compared."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pipeline.drawing import InkBatch
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import PixelChanges, UInt8Array, decode_frames, encode_keyframes, render_changes

if TYPE_CHECKING:
    from torch import nn

SELF_CHECK_TOLERANCE = 1e-4

FeatureRows = NDArray[np.floating[Any]]  # [frame, feature]

# Builds a module from intensities as [image, 1, y, x] to one vector for each image. Engines call it on first use,
# so that they can be created without torch and pickled for a worker.
NetworkFactory = Callable[[], "nn.Module"]


class Engine(ABC):
    """Computes a network's output for frames that are rendered on `canvas`."""

    canvas: Canvas

    def __call__(self, inks: InkBatch, start: int, stop: int) -> FeatureRows:
        """Return one row for each of the strokes `start` to `stop`."""
        return self.extract_changes(render_changes(inks, self.canvas, start, stop))

    def extract_images(self, images: UInt8Array) -> FeatureRows:
        """Return one row for each of `images`, which are intensities as [image, y, x]."""
        return self.extract_changes(encode_keyframes(images))

    @abstractmethod
    def extract_changes(self, changes: PixelChanges) -> FeatureRows:
        """Return one row for each frame of `changes`."""


def compute_relative_error(actual: FeatureRows, expected: FeatureRows) -> float:
    """Return the largest distance between two corresponding rows, divided by the norm of the expected row."""
    distances = np.linalg.norm(actual - expected.astype(np.float64), axis=1)
    return float((distances / np.maximum(np.linalg.norm(expected, axis=1), 1e-30)).max())


def matches_network(engine: Engine, network: "nn.Module", sample: PixelChanges | None = None) -> bool:
    """Return whether `engine` gives the rows of `network` for the last frame of `sample` and for two test images.

    One test image is sparse, like a drawing. In the other no pixel is 0, so that every pixel affects the result.
    """
    import torch

    size = engine.canvas.size
    rng = np.random.default_rng(0)
    images = rng.integers(1, 256, (2, size, size), np.uint8)
    images[0] *= rng.random((size, size)) < 0.1
    actual = engine.extract_images(images)
    if sample is not None:
        images = np.concatenate([images, decode_frames(sample, size, np.array([sample.frame_count - 1]))])
        actual = np.concatenate([actual, engine.extract_changes(sample)[-1:]])
    with torch.inference_mode():
        expected = network(torch.from_numpy(images)[:, None].float()).numpy()
    return actual.shape == expected.shape and compute_relative_error(actual, expected) <= SELF_CHECK_TOLERANCE
