"""Inference and training of `context`. In training, a page is augmented whenever it is sampled."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import torch
from torch import Tensor

from pipeline.drawing import Indices, InkBatch
from pipeline.features.geometry import graph
from pipeline.features.geometry.page import measure_page
from pipeline.models.base.model import Examples, InkModel
from pipeline.models.base.pages import TensorTuple, TrainablePageModel, compute_page_loss, encode_page_targets
from pipeline.models.context import ContextOptions
from pipeline.models.context.network import ContextNetwork
from pipeline.render import augmentation

AUXILIARY_LOSS_WEIGHT = 0.5
MAX_STATISTICS_PAGES = 200  # for standardisation

GraphBatch = list[tuple[graph.StrokeGraph, Indices]]  # each page's graph, and its labels [target, stroke]


class ContextModel(InkModel, TrainablePageModel[InkBatch, GraphBatch]):
    options: ContextOptions
    network: ContextNetwork

    has_expensive_batches = True

    def build_network(self) -> ContextNetwork:
        self.auxiliary_classes: list[str] = self.record.details.get("finer_classes", [])
        return ContextNetwork(
            node_dim=graph.NODE_FEATURES,
            outline_dim=4 * graph.OUTLINE_POINTS,
            edge_dim=graph.EDGE_FEATURES,
            output_dim=len(self.classes) + len(self.auxiliary_classes),
            **self.options.model_dump(include={"hidden", "layers", "dropout", "wide"}),
        )

    def iter_pages(self, data: InkBatch, step: int = 1) -> Iterator[TensorTuple]:
        for index in range(0, len(data), step):
            yield tuple(map(self.to_device, graph.build_stroke_graph(measure_page(data, index))))

    @torch.inference_mode()
    def classify_page(self, page: TensorTuple) -> TensorTuple:
        return (self.network(*page)[:, : len(self.classes)].softmax(1).cpu(),)

    def encode_labels(self, drawings: pl.DataFrame) -> list[Indices]:
        """Return [target, stroke] for each page. The second target, if any, is the auxiliary class."""
        targets = [super().encode_labels(drawings)]
        if self.auxiliary_classes:
            targets.append(encode_page_targets(drawings, "stroke_classes", self.auxiliary_classes))
        return [np.stack(page) for page in zip(*targets, strict=True)]

    def fit_statistics(self, data: InkBatch) -> None:
        pages = list(self.iter_pages(data, len(data) // MAX_STATISTICS_PAGES + 1))
        self.network.standardise_nodes.update(nodes for nodes, *_ in pages)
        self.network.standardise_edges.update(edges[neighbours >= 0] for *_, neighbours, edges, _ in pages)

    def prepare_batch(
        self, examples: Examples[InkBatch, list[Indices]], indices: Indices, rng: np.random.Generator
    ) -> GraphBatch:
        strength = self.options.augment
        batch = []
        for index in indices:
            ink, order = augmentation.augment_page(examples.data[index], strength, rng, bool(self.options.rotate))
            page = measure_page(InkBatch.from_inks([ink]), 0, float(np.exp(rng.normal(0, 0.2 * strength))))
            batch.append((graph.build_stroke_graph(page), examples.labels[index][:, order]))
        return batch

    def compute_loss(self, batch: GraphBatch) -> Tensor:
        class_count = len(self.classes)
        losses = []
        for page, targets in batch:
            logits = self.network(*map(self.to_device, page))
            labels = self.to_device(targets)
            losses.append(compute_page_loss(logits[:, :class_count], labels[0]))
            if self.auxiliary_classes:
                losses.append(AUXILIARY_LOSS_WEIGHT * compute_page_loss(logits[:, class_count:], labels[1]))
        return torch.stack(losses).sum()
