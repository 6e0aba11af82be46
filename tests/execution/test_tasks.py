"""The contract of `run_tasks`, on each executor."""

from functools import partial

import pytest

from pipeline.errors import StoreError
from pipeline.execution.session import open_session
from pipeline.execution.tasks import run_tasks
from tests.execution import task_functions


@pytest.fixture(autouse=True, params=["local", "ray"])
def select_each_executor(request):
    with open_session(executor=request.param):
        yield


def test_only_record_that_crashes_worker_is_skipped():
    results = run_tasks(partial(task_functions.square_items, 3), range(6), batch_size=4)
    assert sorted(square for _, squares in results for square in squares) == [0, 1, 4, 16, 25]


def test_exception_keeps_type_and_traceback():
    with pytest.raises(StoreError, match=r"^original message$"):
        list(run_tasks(task_functions.raise_error, ["expected"]))
    with pytest.raises(KeyError) as raised:
        list(run_tasks(task_functions.raise_error, ["unexpected"]))
    assert "task_functions.py" in raised.value.__notes__[0]


def test_messages_of_failing_task_reach_driver(capfd):
    with pytest.raises(StoreError):
        list(run_tasks(task_functions.log_then_raise_error, ["ftp://user:secret@host"]))
    assert capfd.readouterr().err.endswith("processing ftp://host\nwarning: slow path\n")


def test_worker_keeps_function_between_tasks():
    results = [result for _, result in run_tasks(task_functions.CallCounter(), range(40))]
    assert len({pid for pid, *_ in results}) == sum(call_count == 1 for _, call_count, *_ in results) < 40
