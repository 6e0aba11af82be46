"""The only uses of Ray's private names, for behaviour that has no public setting.

They may change in any release, so pyproject.toml bounds Ray's version. Run tests/execution before raising that bound.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

NETWORK_VARIABLE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # despite its name, 0 keeps Ray on loopback on every system


@contextmanager
def restrict_network_access() -> Iterator[None]:
    """Wrap `ray.init` in this. If one of the private names no longer exists, it fails before Ray starts."""
    from ray._private import ray_constants
    from ray._private.node import Node

    # Ray reads these two settings on import, which the application may have done already.
    is_open = os.environ.get(NETWORK_VARIABLE, "1" if sys.platform == "linux" else "0").lower() in ("1", "true")
    for name, value in {"ENABLE_RAY_CLUSTER": is_open, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}.items():
        if getattr(ray_constants, name) != value:
            setattr(ray_constants, name, value)
    # Even with the dashboard and usage statistics disabled, the API server queries cloud metadata services.
    # An embedded Ray does not need that server.
    start_api_server = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        Node.start_api_server = start_api_server  # type: ignore[method-assign]


def has_local_node() -> bool:
    """Return whether a raylet runs on this machine. A driver attaches to one that it finds by this same search."""
    from ray._private.services import find_node_ids

    return bool(find_node_ids())


def run_on_loopback() -> None:
    """Run the `ray ...` command in this process's arguments with a node that stays on loopback, for cluster/local.sh.

    Ray refuses worker nodes in its loopback mode, and outside that mode it replaces 127.0.0.1 by the network address.
    """
    from ray._private import ray_constants, services
    from ray.scripts import scripts

    ray_constants.ENABLE_RAY_CLUSTER = True
    services.get_node_ip_address = lambda address=None: "127.0.0.1"
    del sys.argv[0]
    scripts.main()
