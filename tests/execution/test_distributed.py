import pytest
from torch.distributed import DistBackendError, DistNetworkError

from pipeline.execution.distributed import is_lost_peer_error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RuntimeError("[gloo/transport/tcp/pair.cc:534] Connection closed by peer"), True),
        (DistNetworkError("failed to recv, got 0 bytes"), True),
        (DistBackendError("NCCL error: remote process exited or there was a network error\nncclRemoteError"), True),
        (DistBackendError("NCCL error: invalid usage\nncclInvalidUsage: Duplicate GPU detected"), False),
        (DistBackendError("NCCL error: unhandled system error\nError while creating shared memory segment"), False),
        (RuntimeError("DataLoader worker failed: Connection reset by peer"), False),
    ],
)
def test_only_connection_failures_count_as_lost_peer(error, expected):
    assert is_lost_peer_error(error) == expected
