import pytest

from pipeline.errors import FallbackWarning
from pipeline.execution.ray import nodes
from pipeline.execution.ray.training import create_trainer
from pipeline.execution.session import get_ray_executor
from pipeline.io.locations import Directory


def set_nodes(monkeypatch, **resources_by_node):
    descriptions = [{"NodeID": node_id, "Resources": resources} for node_id, resources in resources_by_node.items()]
    monkeypatch.setattr(nodes, "list_nodes", lambda: descriptions)


def test_cpu_tasks_avoid_nodes_with_gpus(monkeypatch):
    set_nodes(monkeypatch, a={"CPU": 16, "GPU": 2}, b={"CPU": 4})
    pools = nodes.plan_pools(["cpu", "cuda"], 1)
    assert (pools["cuda"].options, pools["cuda"].slot_count) == ({"num_gpus": 1, "num_cpus": 8}, 2)
    assert (pools["cpu"].options["label_selector"], pools["cpu"].slot_count) == ({"ray.io/node-id": "!in(a)"}, 4)
    assert list(nodes.plan_pools(["cuda"], 1)) == ["cuda"]
    assert nodes.plan_pools(["cpu"], 1)["cpu"].slot_count == 20


def test_worker_count_is_limited_to_gpu_count_with_warning(monkeypatch, capfd, tmp_path):
    get_ray_executor().connect()
    set_nodes(monkeypatch, a={"CPU": 16, "GPU": 2})
    with pytest.warns(FallbackWarning, match="--workers 3 is limited to 2"):
        trainer = create_trainer(print, Directory.from_path(tmp_path), 3, True, None)
    assert trainer.scaling_config.num_workers == 2
    assert "training on 2 workers with a GPU each" in capfd.readouterr().err
