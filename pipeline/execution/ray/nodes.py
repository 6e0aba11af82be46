"""The nodes of a connected Ray: their resources, how tasks are sized for them, and checks that run on them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from pipeline.execution.machine import NodeReport, probe_cuda
from pipeline.io.progress import format_count
from pipeline.plugins import get_code_version

logger = logging.getLogger(__name__)

GPU_TASK_ITEMS_PER_CORE = 4  # so that rendering, the network and compression overlap for most of a task
AUTOSCALER_TIMEOUT_MINUTES = 10
PROBE_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class ResourcePool:
    """How tasks run on one type of device."""

    options: dict[str, Any]  # what each task requests from Ray
    slot_count: int  # how many tasks run concurrently
    batch_size: int

    @property
    def max_in_flight(self) -> int:
        """More tasks than can run, so that no worker is idle and an autoscaler sees the demand."""
        return 2 * self.slot_count + 2


def list_nodes() -> list[dict[str, Any]]:
    """Return Ray's description of each live node."""
    return [node for node in ray.nodes() if node["Alive"]]


def count_cluster_gpus() -> int:
    """Count the GPUs of all live nodes, including those in use."""
    return int(sum(node["Resources"].get("GPU", 0) for node in list_nodes()))


def wait_for_gpus(expected_count: int) -> int:
    """Give an autoscaler time to reach `expected_count` GPUs, and return the number that the cluster then has."""
    gpu_count = count_cluster_gpus()
    if gpu_count >= expected_count:
        return gpu_count
    expected = format_count(expected_count, "GPU")
    logger.info("waiting up to %d minutes for %s; the cluster has %d", AUTOSCALER_TIMEOUT_MINUTES, expected, gpu_count)
    # Unlike that of `request_resources`, the demand of a pending placement group ends with the driver.
    group = ray.util.placement_group([{"GPU": 1}] * expected_count)
    try:
        for _ in range(60 * AUTOSCALER_TIMEOUT_MINUTES):
            if group.wait(1):
                break
    finally:
        ray.util.remove_placement_group(group)
    return count_cluster_gpus()


def probe_cluster_gpu() -> str | None:
    """Return the reason why torch cannot use one of the GPUs, or None. GPUs that stay busy are assumed to work."""
    if ray.available_resources().get("GPU"):
        probe = ray.remote(probe_cuda).options(num_gpus=0.01, num_cpus=0).remote()
        try:
            return ray.get(probe, timeout=PROBE_TIMEOUT_SECONDS)
        except TimeoutError:
            ray.cancel(probe)
    logger.info("the cluster's GPUs are in use; work that needs one waits until one is free")
    return None


def plan_pools(devices: Sequence[str], cpu_batch_size: int) -> dict[str, ResourcePool]:
    """Return a pool for each of `devices`. The cores of a node with GPUs feed those GPUs, and get no CPU tasks."""
    resources = {node["NodeID"]: node["Resources"] for node in list_nodes()}
    gpu_nodes = {node_id: node for node_id, node in resources.items() if node.get("GPU") and "cuda" in devices}
    pools = {}
    if "cuda" in devices:
        cores_per_gpu = int(min((node.get("CPU", 0) // node["GPU"] for node in gpu_nodes.values()), default=1))
        gpu_count = int(sum(node["GPU"] for node in gpu_nodes.values()))
        batch_size = GPU_TASK_ITEMS_PER_CORE * max(1, cores_per_gpu)
        pools["cuda"] = ResourcePool({"num_gpus": 1, "num_cpus": cores_per_gpu}, gpu_count, batch_size)
    core_count = int(sum(node.get("CPU", 0) for node_id, node in resources.items() if node_id not in gpu_nodes))
    if "cpu" in devices and (core_count or not gpu_nodes):
        selector = {"label_selector": {"ray.io/node-id": f"!in({','.join(gpu_nodes)})"}} if gpu_nodes else {}
        pools["cpu"] = ResourcePool({"num_cpus": 1} | selector, max(1, core_count), cpu_batch_size)
    return pools


def collect_node_reports(urls: Sequence[str], writable_url: str | None) -> list[NodeReport]:
    """Run the access check on every node. A node that dies meanwhile gets no work, and is left out."""

    # A nested function is pickled by value, so it also runs on a node that lacks this package.
    def inspect_node() -> tuple[str | None, list[str]]:
        try:
            from pipeline.execution.machine import find_access_errors
            from pipeline.plugins import get_code_version
        except ImportError as error:
            return None, [f"cannot import this version of stroke-pipeline ({error})"]
        return get_code_version(), find_access_errors(urls, writable_url)

    task = ray.remote(inspect_node)
    pending = [
        (node, task.options(num_cpus=0, max_retries=1, label_selector={"ray.io/node-id": node["NodeID"]}).remote())
        for node in list_nodes()
    ]
    reports = []
    for node, reference in pending:
        while not ray.wait([reference], timeout=2)[0] and any(
            live["NodeID"] == node["NodeID"] for live in list_nodes()
        ):
            pass
        try:
            version, errors = ray.get(reference, timeout=0)
        except (ray.exceptions.RayError, TimeoutError):
            continue
        if version not in (None, get_code_version()):
            versions = f"{version}; here it is {get_code_version()}"
            errors.insert(0, f"has another version of stroke-pipeline or of its plugins ({versions})")
        name = f"{node['NodeManagerAddress']} ({node['NodeID'][:6]})"
        resources = {resource: node["Resources"].get(resource, 0) for resource in ("CPU", "GPU", "memory")}
        reports.append(NodeReport(node=name, resources=resources, version=version, faults=errors))
    return reports
