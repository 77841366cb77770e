"""How much more memory this process may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# By the controller's name, which version 2 of cgroups leaves empty: the files of the limit and of
# the usage, and the prefix of the totals in memory.stat.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_memory() -> int:
    """The least of the bytes that the machine, a container or batch job, and ulimit leave."""
    return max(
        int(min(psutil.virtual_memory().available, *_in_cgroups(), *_in_rlimits(), 2**63)), 0
    )


def require_memory(needed: int, job: str) -> None:
    """Raise a MemoryError that names the job if fewer bytes than these are free."""
    if needed > (free := free_memory()):
        raise MemoryError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB "
            "are free. Use fewer of them."
        )


def _in_rlimits() -> Iterator[int]:
    process = psutil.Process()
    if hasattr(process, "rlimit"):
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken


def _in_cgroups() -> Iterator[int]:
    """What each cgroup above this process leaves. Cached files count as free, as they give way."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller not in CGROUP_FILES:
            continue
        limit, usage, prefix = CGROUP_FILES[controller]
        group = PurePosixPath(name.lstrip("/"))
        for folder in (CGROUP_ROOT / controller / part for part in (group, *group.parents)):
            with suppress(OSError, ValueError):  # it is not mounted, or its limit is "max"
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = (counts.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                yield left + sum(map(int, cached))
