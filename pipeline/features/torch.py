"""The `torch` feature type: the output of a user's module that was saved with `torch.export.save`.

The file contains both code and weights, so its hash identifies the features and workers need no other package.
Loading it can execute arbitrary code.
"""

import io
import warnings
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from pipeline.errors import WeightsError
from pipeline.features.base import NetworkFeatureType
from pipeline.io.tensors import Tensors

if TYPE_CHECKING:
    from torch import nn
    from torch.export import ExportedProgram


class ExportedProgramFeatures(NetworkFeatureType):
    weights_hint = "Give --weights a .pt2 file written by torch.export.save."
    runs_stored_code = True
    is_exportable = False

    def parse_weights_file(self, data: bytes) -> Tensors:
        return {"program": np.frombuffer(data, np.uint8)}

    def select_weights(self, state: Tensors) -> Tensors:
        if "program" not in state or b"archive_format" not in state["program"].tobytes():
            raise WeightsError("it is not an exported program")
        return {"program": state["program"]}

    def build_network(self, weights: Tensors, size: int) -> "nn.Module":
        return self.build_truncated_network(None, weights, size)

    def build_truncated_network(self, layer: str | None, weights: Tensors, size: int) -> "nn.Module":
        import torch
        from torch.export.passes import move_to_device_pass

        from pipeline.engines.layers import TruncatedNetwork
        from pipeline.engines.normalization import RgbNormalization

        @cache
        def load_module(device: torch.device) -> "nn.Module":
            with warnings.catch_warnings(action="ignore"), torch.inference_mode(False):
                program = move_to_device_pass(torch.export.load(io.BytesIO(weights["program"].tobytes())), device)
                _require_eval_mode(program)
                return TruncatedNetwork(torch.export.unflatten(program), layer) if layer else program.module()

        load_module(torch.device("cpu"))  # eagerly, so that loading is not traced
        network = RgbNormalization([0] * 3, [1] * 3)
        # The program runs in a hook because, unlike a submodule, it cannot change its mode or precision.
        network.register_forward_hook(lambda _, __, images: load_module(images.device)(images.float().contiguous()))
        return network


def _require_eval_mode(program: "ExportedProgram") -> None:
    """Raise an error if an operator of `program` is random, or normalises with the statistics of its batch."""
    import torch
    from torch.fx import GraphModule

    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, GraphModule) else ():
            tags = getattr(node.target, "tags", None)  # only ATen operators have tags
            if tags is None:
                continue
            normalized = node.normalized_arguments(module, normalize_to_only_use_kwargs=True)
            arguments = normalized.kwargs if normalized else {}
            is_active = arguments.get("train", arguments.get("training", torch.Tag.nondeterministic_seeded in tags))
            if is_active and all(arguments.get(name) != 0 for name in ("p", "dropout", "dropout_p")):
                raise WeightsError(
                    f"the program was exported in training mode: the output of its {node.target} is random or "
                    "depends on the batch. Call module.eval() before torch.export.export."
                )


FEATURE_TYPE = ExportedProgramFeatures
