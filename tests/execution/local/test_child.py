import signal

import pytest

from pipeline.errors import PipelineError
from pipeline.execution import backlog
from pipeline.execution.tasks import run_tasks
from tests.execution.task_functions import PRELUDE, fork_then_crash
from tests.faults.processes import PYTHON, start_command, wait_until


def test_repeated_crash_raises_error_with_cause(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_CRASHES", 3)
    with pytest.raises(PipelineError, match=r"died 3 times on the same work \(signal 9\)"):
        list(run_tasks(fork_then_crash, [1], estimated_seconds=1))


def test_script_needs_no_main_guard_and_does_not_import_ray(tmp_path):
    (tmp_path / "script.py").write_text(f"""{PRELUDE}
print("top")
with open_session():
    print(len(list(tasks.run_tasks(task_functions.get_pid, [1, 2], estimated_seconds=1))), "ray" in sys.modules)""")
    with start_command(tmp_path / "script.py", program=PYTHON) as script:
        assert script.wait_for_exit() == ("top\n2 False\n", "")
        assert not script.list_processes()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_child_exits_with_parent(tmp_path, signal_number):
    code = f"""{PRELUDE}
import polars
with open_session(executor="local"):
    list(tasks.run_tasks(task_functions.touch_then_sleep, sys.argv[1:]))"""
    with start_command("-c", code, tmp_path / "sleeping", program=PYTHON) as script:
        wait_until((tmp_path / "sleeping").exists)
        assert len(script.list_processes()) == 2
        script.send_signal(signal_number)
        script.wait_for_exit(-signal_number)
        wait_until(lambda: not script.list_processes(), 20)
