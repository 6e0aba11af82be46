"""Prefixes of sketches as separate classes, because a prefix of "+" equals a complete "-".

The network has two outputs for each class: first those for complete drawings, then those for prefixes. A prediction
adds the two with a weight that is selected on validation.
"""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np
from torch import Tensor

from pipeline.drawing import Indices, InkBatch
from pipeline.models.base import prefix_weight
from pipeline.models.base.model import BatchT, Examples
from pipeline.models.base.sketches import AugmentedSketch, AugmentingModel


class PrefixClassModel(AugmentingModel[BatchT]):
    """A model with separate outputs for prefixes."""

    min_prefix_weight = 0.0  # an ensemble raises it, since its members together tolerate more

    @abstractmethod
    def compute_class_logits(self, inks: InkBatch) -> Tensor:
        """Return the network's outputs [drawing, 2 * class] on the CPU."""

    def encode_outputs(self, labels: Indices, sketches: list[AugmentedSketch]) -> Indices:
        is_prefix = np.array([sketch.prefix_length < sketch.ink.n_strokes for sketch in sketches])
        return labels + len(self.classes) * is_prefix

    def merge_prefix_classes(self, logits: Tensor, min_weight: float | None = None) -> Tensor:
        """Return probabilities [drawing, class]. Prefixes have the run's weight, or `min_weight` if that is larger."""
        complete, prefixes = logits.softmax(1).chunk(2, 1)
        run_weight = self.record.details.get(prefix_weight.DETAILS_KEY, 0.0)
        merged = complete + max(run_weight, self.min_prefix_weight if min_weight is None else min_weight) * prefixes
        return merged / merged.sum(1, keepdim=True)

    def predict_candidates(self, data: InkBatch) -> list[Tensor]:
        logits = self.compute_class_logits(data)
        return [self.merge_prefix_classes(logits, weight) for weight in prefix_weight.CANDIDATE_WEIGHTS]

    def finish_training(
        self, train: Iterable[Examples[InkBatch, Indices]], val: Iterable[Examples[InkBatch, Indices]]
    ) -> None:
        correct_counts = np.zeros(len(prefix_weight.CANDIDATE_WEIGHTS))
        drawing_count = 0
        for examples in val:
            candidates = self.predict_candidates(examples.data)
            correct_counts += [(candidate.argmax(1).numpy() == examples.labels).sum() for candidate in candidates]
            drawing_count += len(examples.labels)
        weight = prefix_weight.select_prefix_weight(correct_counts, drawing_count) if self.options.partial else 0.0
        self.record = self.record.replace(details={prefix_weight.DETAILS_KEY: weight})
