"""The resources of this machine, and its access to files. Importing this module loads neither Ray nor torch."""

import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypedDict

import psutil

from pipeline.io.locations import Directory, Location

# With the default spin count, waiting OpenMP threads slow training severely on a machine that has other load.
OPENMP_ENVIRONMENT = {"GOMP_SPINCOUNT": "10000"}
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


class NodeReport(TypedDict):
    """One node, as `doctor --json` shows it."""

    node: str
    resources: dict[str, float]  # "CPU", "GPU", and "memory" in bytes
    version: str | None  # None if the node cannot import this package
    faults: list[str]


def count_cores() -> int:
    """Count the cores that this process may use, within the limits of taskset, a batch system or a container."""
    affinity_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [*_read_limits("", "cpu.max"), *_read_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return max(1, min([affinity_count, *(quota // period for quota, period in quotas)]))


def get_memory_limit() -> int:
    """Return the machine's memory in bytes, within the limit of a batch system or a container."""
    limits = [*_read_limits("", "memory.max"), *_read_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _read_limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the numbers in the files for this process's cgroup and each ancestor. Version 2 has no `controller`."""
    for line in _CGROUP_MEMBERSHIP.read_text().splitlines() if _CGROUP_MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        cgroup = Path(path.lstrip("/"))
        for directory in (_CGROUP_ROOT / controller / ancestor for ancestor in (cgroup, *cgroup.parents)):
            if controller in controllers.split(",") and (directory / file_names[0]).exists():
                values = " ".join((directory / name).read_text() for name in file_names).split()
                if values[0].isdigit():  # "max" and -1 mean no limit
                    yield list(map(int, values))


def count_gpus() -> int:
    """Count the NVIDIA GPUs, whether or not torch can use them. The count is 0 if the user has hidden all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True).stdout
    return sum(line.startswith(b"GPU ") for line in listing.splitlines())


def probe_cuda() -> str | None:
    """Run a kernel, and return the reason if that fails. `is_available` does not check that torch has kernels."""
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
    except (AssertionError, RuntimeError) as error:  # a build without CUDA raises AssertionError
        return str(error).strip().partition("\n")[0].partition(". ")[0]
    return None


def find_access_errors(urls: Sequence[str], writable_url: str | None) -> list[str]:
    """Describe each of `urls` that this machine cannot read, or else its failure to write to `writable_url`."""
    errors = []
    for location in map(Location, urls):
        try:
            location.get_info()
        except Exception as error:  # each back end has its own exception types
            errors.append(f"cannot access {location} ({str(error) or type(error).__name__})")
    if writable_url and not errors:
        directory = Directory(writable_url)
        name = f"staging/probe-{secrets.token_hex(6)}"
        try:
            directory.write_bytes(name, b"")
            directory.delete_files([name])
        except Exception as error:
            errors.append(f"cannot write to {directory} ({error})")
    return errors
