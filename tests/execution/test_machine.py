import pytest

from pipeline.execution import machine

VERSION_1 = "4:cpu,cpuacct:/job/step\n3:memory:/job/step\n"
VERSION_2 = "0::/job/step\n"


@pytest.mark.parametrize(
    ("membership", "files", "core_count", "memory_limit"),
    [
        (VERSION_2, {"cpu.max": "150000 100000", "job/memory.max": "1000", "job/step/memory.max": "max"}, 1, 1000),
        (VERSION_2, {"job/cpu.max": "100000 100000"}, 1, None),
        (VERSION_2, {"cpu.max": "max 100000", "other/memory.max": "1000"}, None, None),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1, None),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None, None),
        (VERSION_1, {"memory/job/step/memory.limit_in_bytes": "1000"}, None, 1000),
    ],
)
def test_cgroup_limits_apply(monkeypatch, tmp_path, membership, files, core_count, memory_limit):
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    expected = core_count or machine.count_cores(), memory_limit or machine.get_memory_limit()
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.count_cores(), machine.get_memory_limit()) == expected
