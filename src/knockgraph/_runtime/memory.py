"""Refusing, before it starts, a job that cannot fit in memory."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from knockgraph._runtime.errors import InputError

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def require_memory(size: float, what: str, way_out: str) -> None:
    """Raise if ``what``, such as "A network of 9,000 genes", needs more bytes than there are."""
    if size > (limit := memory_limit()):
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and this process may use "
            f"{limit / 1e9:,.1f} GB. {way_out}"
        )


def memory_limit() -> float:
    """The bytes that the machine, a container or batch job, and ``ulimit -v`` all allow.

    What other programs use just now is left out, so that a job is always or never refused.
    """
    limits = [_group_limit(_MEMBERSHIP, _GROUPS)]
    with suppress(ImportError):  # Windows has neither
        import resource

        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


@cache
def _group_limit(membership: Path, groups: Path) -> float:
    """The least limit of Linux's control groups, in version 2 or 1, from ours up to the root."""
    limit = math.inf
    for line in membership.read_text().splitlines() if membership.is_file() else ():
        _, controller, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # absent, or "max"
                limit = min(limit, int((groups / controller / group / name).read_text()))
    return limit
