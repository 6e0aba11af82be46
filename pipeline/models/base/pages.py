"""The base classes of models that give each stroke of a page a label."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Generic

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn import functional
from typing_extensions import TypeVar

from pipeline.drawing import Indices, InkBatch
from pipeline.models.base import targets
from pipeline.models.base.model import BatchT, DataT, Model, Prediction, TrainableModel

TensorTuple = tuple[Tensor, ...]
PageT = TypeVar("PageT", default=object)

LOSS_NORMALIZER = 300  # the loss is a sum over strokes, divided by this typical number of strokes on a page


class PageModel(Model[DataT], Generic[DataT, PageT]):
    """A model that predicts in three stages, which `evaluate` times. `PageT` is the network's input for one page."""

    @abstractmethod
    def iter_pages(self, data: DataT) -> Iterator[PageT]:
        """Yield the network's input for each page."""

    @abstractmethod
    def classify_page(self, page: PageT) -> TensorTuple:
        """Return the probabilities that each of the model's classifiers gives for `page`."""

    def combine_outputs(self, outputs: TensorTuple) -> Tensor:
        """Combine the result of `classify_page` into uncalibrated probabilities [stroke, class]."""
        return outputs[0]

    def predict_uncalibrated(self, data: DataT) -> Tensor:
        return torch.cat([self.combine_outputs(self.classify_page(page)) for page in self.iter_pages(data)])

    def predict_inks(self, inks: InkBatch) -> list[Prediction]:
        pages = self.predict_probabilities(inks).split(np.diff(inks.drawing_offsets).tolist())
        return [
            {"prediction": [self.classes[index] for index in indices.tolist()], "probability": values.tolist()}
            for values, indices in (page.max(1) for page in pages)
        ]


class TrainablePageModel(
    PageModel[DataT, TensorTuple], TrainableModel[DataT, list[Indices], BatchT], Generic[DataT, BatchT]
):
    """A page model that the training loop fits. Its labels are an array of class indices for each page."""

    max_gradient_norm = 1.0
    uses_weight_averaging = True
    max_thread_count = 1  # the matrix products are too small to parallelise

    def encode_labels(self, drawings: pl.DataFrame) -> list[Indices]:
        return encode_page_targets(drawings, self.options.target_column, self.classes)


def encode_page_targets(drawings: pl.DataFrame, column: str, classes: list[str]) -> list[Indices]:
    """Return, for each page, the index in `classes` of each stroke's value in `column`."""
    return np.split(targets.encode_targets(drawings, column, classes), drawings["n_strokes"].cum_sum().to_numpy()[:-1])


def compute_page_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy of a page's labelled strokes."""
    return functional.cross_entropy(logits, labels, ignore_index=targets.UNLABELLED, reduction="sum") / LOSS_NORMALIZER
