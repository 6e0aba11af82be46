import socket

import pytest

from tests.factories import find_free_port
from tests.faults.processes import PYTHON, create_environment, run_command

pytestmark = pytest.mark.faults


def test_ray_starts_with_long_tmpdir_and_keeps_files_there(tmp_path):
    directory = tmp_path / ("x" * 60)
    directory.mkdir()
    run_command("doctor", env=create_environment(TMPDIR=str(directory)))
    assert list(directory.glob("ray/session_*/logs"))


def test_closed_port_is_reported_as_such():
    address = f"127.0.0.1:{find_free_port()}"
    _, err = run_command("doctor", "--address", address, status=1)
    assert err.startswith(f"error: cannot join the Ray cluster at {address}: ") and "Connection refused" in err


def test_machine_outside_cluster_is_told_how_to_join():
    """The test session may have a raylet of its own on this machine, so the command gets an empty process list."""
    code = "import psutil; psutil.process_iter = lambda *_, **__: []; from pipeline.cli.main import main; main()"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        _, err = run_command("-c", code, "doctor", "--address", address, program=PYTHON, status=1)
    (line,) = err.splitlines()
    assert "this machine is not one of its nodes" in line and f"ray start --address {address}" in line
