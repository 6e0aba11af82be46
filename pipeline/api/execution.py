"""Starting Ray, and diagnosing the machine or cluster."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any, Unpack

from pipeline.api import keywords
from pipeline.argument_types import PathArgument


def ray_session(address: str | None = None) -> AbstractContextManager[None]:
    """Return a context manager in which all calls share one Ray, instead of each starting its own.

    Args:
        address: A Ray cluster to connect to. Default: `RAY_ADDRESS`, or an embedded Ray.
    """
    from pipeline.execution.session import open_session

    return open_session(address, "ray")


def doctor(store: PathArgument | None = None, **options: Unpack[keywords.DoctorKeywords]) -> dict[str, Any]:
    """Report versions, devices, weights and nodes.

    Args:
        store: Also check that every node can write to this store.
        options: The options of `pipeline doctor`, as keyword arguments.
    """
    from pipeline.diagnosis.doctor import run_diagnosis
    from pipeline.diagnosis.options import DoctorOptions

    return run_diagnosis(DoctorOptions.from_dict({"store": store, **options}))
