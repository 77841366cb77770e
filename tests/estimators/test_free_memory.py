"""A container's limit and ulimit count as much as the machine's memory."""

import resource

import psutil
import pytest

from fewdim import _memory as free_memory

# A job may take 1,000 bytes and has 700, of which 50 are cached files. Its step has no limit.
CGROUPS = {
    "0::/job/step": {
        "job/memory.max": "1000",
        "job/memory.current": "700",
        "job/memory.stat": "anon 650\nactive_file 20\ninactive_file 30",
        "job/step/memory.max": "max",
    },
    "5:cpu,cpuacct:/\n4:memory:/outside/the/container": {
        "memory/memory.limit_in_bytes": "1000",
        "memory/memory.usage_in_bytes": "700",
        "memory/memory.stat": "active_file 0\ntotal_active_file 20\ntotal_inactive_file 30",
    },
}


@pytest.mark.parametrize("groups", CGROUPS, ids=["version 2", "version 1"])
def test_a_cgroup_above_the_process_counts(tmp_path, monkeypatch, groups):
    for name, text in {"own": groups, **CGROUPS[groups]}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(free_memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(free_memory, "CGROUP_ROOT", tmp_path)
    assert free_memory.free_memory() == 350


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux holds a process to these limits")
@pytest.mark.parametrize(("kind", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_counts(kind, used):
    kind = getattr(resource, kind)
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (getattr(psutil.Process().memory_info(), used) + 10**8, hard))
    try:
        free = free_memory.free_memory()
    finally:
        resource.setrlimit(kind, (soft, hard))
    assert free == pytest.approx(10**8, rel=0.2)
