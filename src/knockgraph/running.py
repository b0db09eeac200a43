"""How a long job is run: its seed, its workers, its deadline and who hears of its progress."""

import math
import os
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from knockgraph.options import positive, whole

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, float, float], None]
"""Called with the stage, the work done and the work in all."""


@dataclass(frozen=True)
class Run:
    """The circumstances of one job. Only the seed and the deadline can change its answer."""

    seed: int = 0
    threads: int = 1
    executor: Executor | None = None
    deadline: float = math.inf
    checkpoint: Path | None = None
    progress: Progress | None = None

    def seeds(self, purpose: str, count: int) -> list[np.random.SeedSequence]:
        """One seed per task, so that randomness belongs to the task and not to the worker."""
        return np.random.SeedSequence([self.seed, zlib.crc32(purpose.encode())]).spawn(count)

    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def report(self, stage: str, done: float, total: float) -> None:
        if self.progress is not None:
            self.progress(stage, done, total)

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in the order of ``items``, which are drawn only as workers need them.

        A task must pickle and must return all that it changes: it may run in another process,
        and twice if a worker dies.
        """
        if self.executor is not None:
            yield from _in_order(self.executor, task, items, max(2 * self.threads, 16))
        elif self.threads == 1:
            yield from map(task, items)
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                yield from _in_order(pool, task, items, self.threads + 1)


def _in_order(
    pool: Executor, task: Callable[[T], R], items: Iterable[T], ahead: int
) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def start_run(
    seed: int = 0,
    threads: int | None = None,
    *,
    executor: Executor | None = None,
    time_limit: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Run:
    """Check a user's settings, and start the clock."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    seconds = math.inf if time_limit is None else positive("time_limit", time_limit)
    return Run(
        seed=whole("seed", seed),
        threads=(cores or 1) if threads is None else whole("threads", threads, least=1),
        executor=executor,
        deadline=time.monotonic() + seconds,
        checkpoint=None if checkpoint is None else Path(checkpoint),
        progress=progress,
    )
