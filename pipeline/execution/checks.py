"""Checks that every node runs this code and can access the same files."""

from collections.abc import Sequence

from pipeline.errors import PipelineError
from pipeline.execution.machine import NodeReport
from pipeline.execution.session import has_cluster, select_executor


def inspect_nodes(urls: Sequence[str], writable_url: str | None = None) -> list[NodeReport]:
    """Report each node's resources and code version, and whether it can read `urls` and write to `writable_url`."""
    return select_executor().inspect_nodes(urls, writable_url)


def require_node_access(urls: Sequence[str], writable_url: str | None = None) -> None:
    """Raise an error if a node has other code, cannot read `urls`, or cannot write to `writable_url`."""
    if not has_cluster():  # workers on this machine have the same code and files
        return
    for report in inspect_nodes(urls, writable_url):
        if report["faults"]:
            raise PipelineError(
                f"the node {report['node']} {report['faults'][0]}. Every node needs the same code, "
                "and the sources, store and runs on a shared file system or object store."
            )
