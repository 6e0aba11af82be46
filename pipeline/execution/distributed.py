"""One worker of a training job, as its training loop sees it."""

import re
from dataclasses import dataclass
from typing import Any

from torch import Tensor, distributed

_NCCL_LOST_PEER_MESSAGE = re.compile(
    r"ncclRemoteError|remote process exited|Connection (closed|reset|refused)|Broken pipe|collective operation timeout"
)


@dataclass(frozen=True)
class Worker:
    """The worker with index `rank` among `world_size` workers, and the device and cores that it may use."""

    rank: int
    world_size: int
    device: str
    core_count: int

    def all_reduce(self, values: Tensor) -> Tensor:
        """Sum `values` over all workers, in place."""
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values

    def report_metrics(self, metrics: dict[str, Any]) -> None:
        """Report an epoch's metrics to the executor. This is a barrier, so every worker must call it."""


def is_lost_peer_error(error: Exception) -> bool:
    """Return whether `error` means only that another worker has become unreachable."""
    if isinstance(error, distributed.DistBackendError):  # raised for every NCCL failure
        return bool(_NCCL_LOST_PEER_MESSAGE.search(str(error)))
    is_gloo_transport_error = type(error) is RuntimeError and "gloo/transport" in str(error)
    return is_gloo_transport_error or isinstance(error, distributed.DistNetworkError | distributed.DistStoreError)
