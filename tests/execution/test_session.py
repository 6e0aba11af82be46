import pytest

from pipeline.errors import UsageError
from pipeline.execution.local.executor import LocalExecutor
from pipeline.execution.ray.executor import RayExecutor
from pipeline.execution.session import open_session, select_executor


@pytest.mark.parametrize(
    ("outer", "inner", "estimated_seconds", "expected_type"),
    [
        ("auto", "auto", 7, LocalExecutor),
        ("auto", "auto", 8, RayExecutor),
        ("local", "auto", 8, LocalExecutor),
        ("ray", "auto", 7, RayExecutor),
        ("ray", "local", 8, LocalExecutor),
    ],
)
def test_innermost_explicit_executor_overrides_estimate(outer, inner, estimated_seconds, expected_type):
    with open_session(executor=outer), open_session(executor=inner):
        assert isinstance(select_executor(estimated_seconds, ray_start_seconds=7), expected_type)
    assert isinstance(select_executor(1, ray_start_seconds=7), LocalExecutor)


def test_local_executor_ignores_ray_address_variable(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    with open_session(executor="local"):
        assert isinstance(select_executor(), LocalExecutor)


def test_local_executor_rejects_address():
    with pytest.raises(UsageError, match="--executor is local"), open_session("127.0.0.1:1", "local"):
        pass
