"""How a long job is run: its seed, its workers, its deadline and who hears of its progress."""

import math
import os
import sys
import threading
import time
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from knockgraph._runtime.cluster import DaskExecutor, as_executor
from knockgraph._runtime.errors import InputError
from knockgraph._runtime.options import positive, whole

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, float, float], None]
"""Called with the stage, the work done and the work in all."""

_FEWEST_AHEAD = 16
"""Tasks kept waiting on an executor, whose workers may be many or yet to start."""

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
"""In a worker thread, set once nobody waits for its result, as after Ctrl-C."""


class _ProcessWide(ContextDecorator):
    """Settings that belong to the whole process: the first to enter makes them, the last undoes."""

    def __init__(self, *settings: Callable[[], AbstractContextManager[Any]]) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._inside = 0
        self._made = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            for setting in self._settings if self._inside == 0 else ():
                self._made.enter_context(setting())
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if self._inside == 0:
                self._made.close()


def _without_arithmetic_warnings() -> AbstractContextManager[Any]:
    if sys.warnoptions:
        return nullcontext()
    return warnings.catch_warnings(action="ignore", category=RuntimeWarning)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and only an import can load another."""
    return ThreadpoolController()


def _blas_on_one_thread() -> AbstractContextManager[Any]:
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")


quiet_numpy = _ProcessWide(_without_arithmetic_warnings)
"""An overflow on the way is no news to a user: what matters in a result is in its notes."""

one_blas_thread = _ProcessWide(lambda: quiet_numpy, _blas_on_one_thread)
"""Holds BLAS to one thread, because its sums depend on how many it has; and keeps NumPy quiet."""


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
        """Whether to stop with the best so far: time is up, or the caller has gone."""
        abandoned = _abandoned.get()
        return time.monotonic() >= self.deadline or (abandoned is not None and abandoned.is_set())

    def for_share(self, share: float) -> "Run":
        """The same run, with a deadline after this share of the time that is left."""
        now = time.monotonic()
        return replace(self, deadline=now + share * (self.deadline - now))

    def report(self, stage: str, done: float, total: float) -> None:
        if self.progress is not None:
            self.progress(stage, done, total)

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in the order of ``items``, which are drawn only as workers need them.

        A task must pickle and must return all that it changes: it may run in another process,
        and twice if a worker dies. Bind what all tasks share with ``functools.partial``: a Dask
        cluster receives each such argument once, however many calls use it.
        """
        with one_blas_thread:
            if isinstance(cluster := self.executor, DaskExecutor):
                submit = partial(cluster.submit, _call, cluster.share(task))
                idle = partial(self.report, "Waiting for a worker", 0, 1)
                wait = partial(cluster.wait, deadline=self.deadline, report=idle)
                yield from _in_order(submit, items, max(2 * cluster.slots(), _FEWEST_AHEAD), wait)
            elif self.executor is not None:
                submit = partial(cast(Any, self.executor.submit), _call, task)
                yield from _in_order(submit, items, max(2 * self.threads, _FEWEST_AHEAD))
            elif self.threads == 1:
                yield from map(task, items)
            else:
                yield from _on_threads(task, items, self.threads)


def _call(task: Callable[[T], R], item: T) -> R:
    with one_blas_thread:
        return task(item)


def _on_threads(task: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    abandoned = threading.Event()
    with ThreadPoolExecutor(threads, initializer=_abandoned.set, initargs=(abandoned,)) as pool:
        try:
            yield from _in_order(lambda item: pool.submit(task, item), items, 2 * threads)
        finally:
            abandoned.set()


def _in_order(
    submit: Callable[[T], Future[R]],
    items: Iterable[T],
    ahead: int,
    wait: Callable[[Future[R]], R] = lambda future: future.result(),
) -> Iterator[R]:
    pending: deque[Future[Any]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= ahead:
                yield wait(pending.popleft())
        while pending:
            yield wait(pending.popleft())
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
    """Check a user's settings, which docs/cluster.md describes, and start the clock."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    seconds = math.inf if time_limit is None else positive("time_limit", time_limit)
    if progress is not None and not callable(progress):
        raise InputError(f"progress is {progress!r}, but must be a function(stage, done, total).")
    return Run(
        seed=whole("seed", seed),
        threads=(cores or 1) if threads is None else whole("threads", threads, least=1),
        executor=None if executor is None else as_executor(executor),
        deadline=time.monotonic() + seconds,
        checkpoint=None if checkpoint is None else _folder(checkpoint),
        progress=progress,
    )


def _folder(checkpoint: object) -> Path:
    if not isinstance(checkpoint, str | os.PathLike):
        raise InputError(f"checkpoint is {checkpoint!r}, but must be the path of a folder.")
    folder = Path(checkpoint).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The checkpoint {folder} is a file. Name a folder, which may be new.")
    return folder
