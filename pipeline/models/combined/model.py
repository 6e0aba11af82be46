"""Ensembles, which predict the weighted geometric mean of their members' calibrated probabilities."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl
import torch
from torch import Tensor, nn

from pipeline.drawing import Drawing, InkBatch
from pipeline.models.base import prefix_weight
from pipeline.models.base.calibration import compute_log_probabilities
from pipeline.models.base.model import Model
from pipeline.models.base.pages import PageModel, TensorTuple
from pipeline.models.base.prefix_classes import PrefixClassModel
from pipeline.models.base.sketches import ExportFunction, SketchModel, StreamingPredictor
from pipeline.store.snapshot import Snapshot

MemberValues = Sequence[object]  # the data, or one page's input, of each member


class Ensemble(Model[MemberValues]):
    def build_network(self) -> nn.Module:
        return nn.ModuleList(member.network for member in self.members)

    def load_state(self, state: dict[str, Tensor]) -> None:
        self.weights: list[float] = state["weights"].tolist()
        for member in self.members:
            if isinstance(member, PrefixClassModel):
                member.min_prefix_weight = self.record.details.get(prefix_weight.DETAILS_KEY, 0.0)

    def combine_members(self, probabilities: Iterable[Tensor]) -> Tensor:
        """Combine the uncalibrated `probabilities` of each member."""
        weighted = [
            weight * compute_log_probabilities(member.calibrate(values))
            for member, weight, values in zip(self.members, self.weights, probabilities, strict=True)
        ]
        return torch.stack(weighted).sum(0).softmax(-1)

    def read_data(self, snapshot: Snapshot, drawings: pl.DataFrame) -> MemberValues:
        return [member.read_data(snapshot, drawings) for member in self.members]

    def compute_data(self, inks: InkBatch) -> MemberValues:
        return [member.compute_data(inks) for member in self.members]


class SketchEnsemble(Ensemble, SketchModel[MemberValues]):
    members: Sequence[SketchModel]

    def predict_uncalibrated(self, data: MemberValues) -> Tensor:
        return self.combine_members(
            member.predict_uncalibrated(member_data) for member, member_data in zip(self.members, data, strict=True)
        )

    def start_stream(self) -> StreamingPredictor:
        streams = [member.start_stream() for member in self.members]
        return lambda ink: self.combine_members(stream(ink) for stream in streams)

    def predict_prefixes(self, drawing: Drawing) -> list[Tensor]:
        return [self.combine_members(torch.cat(list(member.predict_prefixes(drawing))) for member in self.members)]

    def build_export_function(self) -> ExportFunction:
        functions = [member.build_export_function() for member in self.members]
        return lambda points, stroke: self.combine_members(function(points, stroke) for function in functions)


class PageEnsemble(Ensemble, PageModel[MemberValues, MemberValues]):
    members: Sequence[PageModel]

    def iter_pages(self, data: MemberValues) -> Iterator[MemberValues]:
        pages = [member.iter_pages(member_data) for member, member_data in zip(self.members, data, strict=True)]
        return zip(*pages, strict=True)

    def classify_page(self, page: MemberValues) -> TensorTuple:
        return tuple(
            member.combine_outputs(member.classify_page(member_page))
            for member, member_page in zip(self.members, page, strict=True)
        )

    def combine_outputs(self, outputs: TensorTuple) -> Tensor:
        return self.combine_members(outputs)
