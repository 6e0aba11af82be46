from functools import partial

import pytest

from pipeline.errors import UsageError
from pipeline.execution.session import open_session
from pipeline.execution.training import run_training
from pipeline.io.locations import Directory
from tests.execution import task_functions


def run_loop(loop, directory, worker_count=1):
    run_training(partial(loop, directory), Directory.from_path(directory), worker_count, "cpu", estimated_seconds=1)


@pytest.mark.parametrize("worker_count", [1, pytest.param(2, marks=pytest.mark.faults)])
def test_exception_in_loop_is_raised_without_retry(tmp_path, worker_count, capfd):
    with pytest.raises(ZeroDivisionError, match="in the loop"):
        run_loop(task_functions.fail_on_last_worker, tmp_path, worker_count)
    assert len(list(tmp_path.iterdir())) == 1
    assert "lost" not in capfd.readouterr().err


def test_lost_worker_is_replaced_and_its_messages_are_kept(tmp_path, capfd):
    run_loop(task_functions.crash_once, tmp_path)
    assert (tmp_path / "finished").exists()
    assert "about to crash\nwarning: a training worker was lost" in capfd.readouterr().err


def test_local_executor_rejects_several_workers(tmp_path):
    with pytest.raises(UsageError, match="--workers 2 needs Ray"), open_session(executor="local"):
        run_loop(task_functions.crash_once, tmp_path, 2)


def test_ray_workers_listen_only_on_loopback_and_log_on_driver(tmp_path, capfd):
    run_loop(task_functions.write_listening_addresses, tmp_path, 2)
    first, second = ((tmp_path / f"{rank}.txt").read_text().split() for rank in (0, 1))
    assert {address.removeprefix("::ffff:") for address in first + second} == {"127.0.0.1"}
    assert len(first) > len(second) > 1  # each has Ray's and Gloo's sockets, and the first has the rendezvous
    err = capfd.readouterr().err
    assert "training on 2 workers" in err and "rank 0 has finished" in err and "rank 1 has finished" in err
