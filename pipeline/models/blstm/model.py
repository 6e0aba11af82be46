"""Inference and training of `blstm` and `brnn`: a single-stroke classifier and, with `pairs`, a pair classifier."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.drawing import NON_TEXT, TEXT, Indices
from pipeline.models.base.feature_rows import FeatureSequences
from pipeline.models.base.metric_tables import MetricCount
from pipeline.models.base.model import Examples, FeatureModel
from pipeline.models.base.pages import TensorTuple, TrainablePageModel, compute_page_loss
from pipeline.models.base.targets import UNLABELLED
from pipeline.models.blstm import BlstmOptions, rules
from pipeline.models.blstm.network import SequenceClassifier

PageExamples = Examples[FeatureSequences, list[Indices]]
BlstmBatch = list[tuple[TensorTuple, Tensor]]  # each page's inputs and labels


class BlstmModel(FeatureModel, TrainablePageModel[FeatureSequences, BlstmBatch]):
    options: BlstmOptions

    def build_network(self) -> nn.Module:
        definitions = [model_input.definition for model_input in self.record.inputs]
        self.has_pairs = definitions[-1].kind == "pairs"
        self.input_dims = [
            self.options.geometry if definition.kind == "geometry" else definition.width for definition in definitions
        ]
        shape = self.options.model_dump(include={"hidden", "layers", "dropout"})
        stroke_dim = sum(self.input_dims[:-1] if self.has_pairs else self.input_dims)
        self.classifiers = [SequenceClassifier(self.options.model, stroke_dim, class_count=2, **shape)]
        if self.has_pairs:
            self.classifiers.append(SequenceClassifier(self.options.model, self.input_dims[-1], class_count=3, **shape))
        return nn.ModuleList(self.classifiers)

    def get_class_layers(self) -> list[nn.Linear]:
        return [layer for layer in self.classifiers[0].classify if isinstance(layer, nn.Linear)]

    def _get_page(self, sequences: FeatureSequences, index: int) -> TensorTuple:
        rows = slice(sequences.starts[index], sequences.starts[index] + sequences.counts[index])
        columns = [array[rows, :dim] for array, dim in zip(sequences.arrays, self.input_dims, strict=True)]
        arrays = [np.hstack(columns[:-1]), columns[-1][:-1]] if self.has_pairs else [np.hstack(columns)]
        return tuple(map(self.to_device, arrays))

    def iter_pages(self, data: FeatureSequences) -> Iterator[TensorTuple]:
        return (self._get_page(data, index) for index in range(len(data.counts)))

    @torch.inference_mode()
    def classify_page(self, page: TensorTuple) -> TensorTuple:
        # The training loop swaps `network` for its running average, so `classifiers` may be other modules.
        return tuple(
            classifier(rows).softmax(1).cpu() if len(rows) else torch.empty(0, 3)
            for classifier, rows in zip(self.network.children(), page, strict=True)
        )

    def combine_outputs(self, outputs: TensorTuple, rule: str | None = None) -> Tensor:
        if not self.has_pairs:
            return outputs[0]
        context = rules.compute_context_scores(*outputs)["BM"]
        return rules.apply_rule(rule or self.record.details.get("rule", "product"), outputs[0], context)

    def predict_with_metrics(self, data: FeatureSequences, labels: Tensor) -> tuple[Tensor, list[MetricCount]]:
        outputs = [self.classify_page(page) for page in self.iter_pages(data)]
        counts = list(_count_correct("single", "overall", [page[0] for page in outputs], labels, self.classes))
        if self.has_pairs:
            counts.extend(self._count_pair_metrics(outputs, labels, data.counts.tolist()))
        return torch.cat([self.combine_outputs(page) for page in outputs]), counts

    def _count_pair_metrics(
        self, outputs: list[TensorTuple], labels: Tensor, stroke_counts: list[int]
    ) -> Iterator[MetricCount]:
        """Yield the cells of Phan and Nakagawa's tables that need the pair classifier."""
        first, second = self.classes
        is_text = self.classes == [NON_TEXT, TEXT]
        pair_classes = ["NN", "TN", "TT"] if is_text else [f"both {first}", "mixed", f"both {second}"]
        pair_labels = torch.cat([rules.encode_pair_labels(page) for page in labels.split(stroke_counts)])
        yield from _count_correct("pairs", "overall", [page[1] for page in outputs], pair_labels, pair_classes)
        scores = [rules.compute_context_scores(*page) for page in outputs]
        for name in scores[0]:
            yield from _count_correct("context", name, [page[name] for page in scores], labels)
        for rule in ("sum", "product", "max", "min"):
            yield from _count_correct("rules", rule, [self.combine_outputs(page, rule) for page in outputs], labels)

    def fit_statistics(self, data: FeatureSequences) -> None:
        for index, classifier in enumerate(self.classifiers):
            classifier.standardise.update(page[index] for page in self.iter_pages(data))

    def prepare_batch(self, examples: PageExamples, indices: Indices, rng: np.random.Generator) -> BlstmBatch:
        return [(self._get_page(examples.data, index), self.to_device(examples.labels[index])) for index in indices]

    def compute_loss(self, batch: BlstmBatch) -> Tensor:
        losses = []
        for page, labels in batch:
            targets = (labels, rules.encode_pair_labels(labels))
            for classifier, rows, target in zip(self.classifiers, page, targets, strict=False):
                if len(rows):
                    losses.append(compute_page_loss(classifier(rows), target))
        return torch.stack(losses).sum()

    def finish_training(self, train: Iterable[PageExamples], val: Iterable[PageExamples]) -> None:
        """Select the combination rule that is best on validation."""
        if not self.has_pairs:
            return
        correct_counts = Counter[str]()
        for examples in val:
            _, counts = self.predict_with_metrics(examples.data, torch.from_numpy(np.concatenate(examples.labels)))
            correct_counts.update({count.column: count.correct_count for count in counts if count.table == "rules"})
        self.record = self.record.replace(details={"rule": max(rules.RULES, key=correct_counts.__getitem__)})


def _count_correct(
    table: str, column: str, page_scores: list[Tensor], labels: Tensor, classes: Sequence[str] = ()
) -> Iterator[MetricCount]:
    """Yield the count over all labelled rows as `column`, and the count for each of `classes` under its name."""
    is_correct = torch.cat(page_scores).argmax(1) == labels
    yield MetricCount.from_mask(table, column, is_correct[labels != UNLABELLED])
    for index, label in reversed(list(enumerate(classes))):
        yield MetricCount.from_mask(table, label, is_correct[labels == index])
