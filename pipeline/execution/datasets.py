"""Ray Data sets, for users' own distributed jobs."""

import atexit
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pyarrow as pa

from pipeline.execution.session import get_ray_executor, open_session

if TYPE_CHECKING:
    from ray.data import Dataset

_sessions_until_exit = ExitStack()
atexit.register(_sessions_until_exit.close)


def map_blocks(function: Callable[[pa.Table], pa.Table], blocks: list[pa.Table]) -> "Dataset":
    """Return the lazy data set of `function` applied to each of `blocks`.

    It is read after this call returns, when Ray Data would start a Ray that listens on every interface. So unless a Ray
    is running, the embedded one starts now, and runs until the program exits.
    """
    if not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        _sessions_until_exit.enter_context(open_session())
        get_ray_executor().connect()
    from ray.data import from_arrow

    return from_arrow(blocks).map_batches(function, batch_size=None, batch_format="pyarrow")
