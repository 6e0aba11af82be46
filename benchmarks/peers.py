"""Baselines: conventional implementations of what this package does."""

import io
import warnings
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw

from pipeline.drawing import Ink
from pipeline.features.sketchcnn.network import SketchANet


def build_image_network(name: str) -> torch.nn.Module:
    """With new weights, and without a classifier."""
    from torchvision import models

    if name == "sketchcnn":
        return SketchANet([256, 224, 192, 128, 64], 1, 512)
    if name.startswith("timm:"):
        import timm  # an extra, which the GPU benchmark must do without

        return timm.create_model(name.removeprefix("timm:"), num_classes=0)
    network = models.alexnet()
    network.classifier = network.classifier[:6]
    return network


def build_onnx_session(network: torch.nn.Module, threads: int, shape: tuple[int, ...] = (3, 224, 224)) -> Any:
    import onnxruntime

    with warnings.catch_warnings(action="ignore"):
        names = {"input_names": ["x"], "dynamic_axes": {"x": [0]}}
        torch.onnx.export(network, (torch.zeros(1, *shape),), buffer := io.BytesIO(), dynamo=False, **names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(buffer.getvalue(), options, providers=["CPUExecutionProvider"])


def render_with_pillow(ink: Ink, size: int = 224) -> np.ndarray:
    """The image after each stroke, on one growing canvas and without anti-aliasing: Pillow at its fastest."""
    low, high = ink.points[:2].min(1), ink.points[:2].max(1)
    canvas, images = ImageDraw.Draw(image := Image.new("L", (size, size), 255)), []
    for stroke in ink.split_strokes():
        points = (stroke[:2].T - (low + high) / 2) * (0.9 * size / ((high - low).max() or 1)) + size / 2
        canvas.line(points.ravel().tolist() * (1 + (len(points) == 1)), fill=0, width=5)
        images.append(np.array(image))
    return np.stack(images)


def normalise_images(images: torch.Tensor) -> torch.Tensor:
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=images.device)[..., None, None]
    return ((images[:, None] / 255 - mean) / std).contiguous(memory_format=torch.channels_last)
