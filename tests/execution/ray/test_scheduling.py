import pytest

from tests.execution.task_functions import PRELUDE
from tests.faults.processes import PYTHON, run_command


@pytest.mark.faults
def test_each_gpu_has_one_worker_that_keeps_function_and_exits_afterwards():
    """On a Ray that the application started, with two GPUs that exist only as resources."""
    code = f"""{PRELUDE}
import os, time, psutil
os.environ |= {{"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}}
import ray
from pipeline.execution.ray.private import restrict_network_access
with restrict_network_access():
    ray.init("local", num_cpus=2, num_gpus=2, include_dashboard=False)
with open_session():
    assert tasks.describe_resources(1, ["cpu", "cuda"]) == "2 GPUs"
    results = [result for _, result in tasks.run_tasks(task_functions.CallCounter(), range(400), devices=["cuda"])]
workers = {{(pid, device, gpu) for pid, _, device, gpu in results}}
assert len(workers) == len({{gpu for *_, gpu in workers}}) == sum(count == 1 for _, count, *_ in results), workers
assert {{device for _, device, _ in workers}} == {{"cuda"}}
while any(psutil.pid_exists(pid) for pid, *_ in workers):
    time.sleep(0.1)
assert ray.is_initialized()

# With both GPUs reserved, the device probe returns instead of waiting for one.
from pipeline.execution.devices import select_devices
ray.get(ray.util.placement_group([{{"GPU": 2}}]).ready())
while ray.available_resources().get("GPU"):
    time.sleep(0.1)
with open_session():
    assert select_devices("cuda") == ["cuda"]"""
    assert "GPUs are in use" in run_command("-c", code, program=PYTHON)[1]
