"""Real S3 servers on loopback: moto, or SeaweedFS if the variable WEED holds the path of its program."""

import logging
import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import fsspec

from tests.factories import find_free_port
from tests.faults.processes import wait_until


def configure_loopback_s3():
    """Replace the user's AWS settings in the environment with those of a server on the port that is returned."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    port = find_free_port()
    os.environ |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    return port


@contextmanager
def serve_s3(port):
    """Run a server, and yield its file system."""
    with (_serve_seaweedfs if os.environ.get("WEED") else _serve_moto)(port):
        yield fsspec.filesystem("s3")


@contextmanager
def _serve_moto(port):
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    try:
        yield
    finally:
        server.stop()


@contextmanager
def _serve_seaweedfs(port):
    with tempfile.TemporaryDirectory() as directory:
        options = {
            "dir": directory,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3": "true",
            "master.telemetry": "false",
        }
        options |= {"volume.max": 1000, "master.volumeSizeLimitMB": 16, "s3.port": port, "s3.port.iceberg": 0}
        options |= {f"{service}.port": find_free_port() for service in ("master", "volume", "filer")}
        options |= {f"{service}.port.grpc": find_free_port() for service in ("master", "volume", "filer", "s3")}
        options |= {f"{service}.localSocket": f"{directory}/{service}.sock" for service in ("filer", "s3")}
        command = [os.environ["WEED"], "server", *(f"-{name}={value}" for name, value in options.items())]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: server.poll() is not None or _is_healthy(port))
                assert server.poll() is None, "SeaweedFS did not start"
                yield
            finally:
                server.kill()


def _is_healthy(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/healthz"):
        return True
    return False
