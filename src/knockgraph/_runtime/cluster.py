"""Running tasks on a Dask cluster, which receives the data that they share only once."""

import hashlib
import logging
import pickle
import sys
import time
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from knockgraph._runtime.errors import InputError, refusing

_KEPT = 16
"""How many shared objects stay on the cluster; the least recently used one leaves first."""

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0
FIRST_WORKER_SECONDS = 30
NEXT_WORKER_SECONDS = 600
"""How long to wait for a worker: at first, and where one has been seen or is being started."""


class DaskExecutor(Executor):
    """A Dask client as an executor. ``settings`` go to ``Client.submit``."""

    def __init__(self, client: Any, settings: dict[str, Any]) -> None:
        self._client = client
        self._address = getattr(client.scheduler, "address", "a closed client")
        self._settings = {**settings, "pure": False}
        self._shared: OrderedDict[bytes, Any] = OrderedDict()
        self._expects_workers = client.cluster is not None

    def slots(self) -> int:
        """How many tasks the cluster can run at this moment."""
        with self._explaining_failure():
            count = sum(self._client.nthreads().values())
        self._expects_workers |= count > 0
        return count

    def wait(self, future: Future[Any], deadline: float, report: Callable[[], None]) -> Any:
        """A task's result. While no worker is there to run it, ``report``, and in time give up."""
        worker_seen = time.monotonic()
        while True:
            with self._explaining_failure():
                try:
                    return future.result(_POLL_SECONDS)
                except TimeoutError:
                    if future.done():  # it has just finished, or the error is the task's own
                        return future.result()
            if self.slots():
                worker_seen = time.monotonic()
                continue
            report()
            patience = NEXT_WORKER_SECONDS if self._expects_workers else FIRST_WORKER_SECONDS
            if (now := time.monotonic()) >= min(deadline, worker_seen + patience):
                raise InputError(
                    f"The Dask scheduler at {self._address} has had no worker for "
                    f"{now - worker_seen:.0f} s. Start some with `dask worker {self._address}` or, "
                    "if they are queued, wait for them first."
                )

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        """Say what became of the cluster. An error of the task itself is left as it is."""
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker as error:
            raise ChildProcessError(
                "Every worker that tried one of the tasks died, most likely for lack of memory. "
                "Give each worker more, or fewer threads."
            ) from error
        except Exception as error:
            lost = isinstance(error, CancelledError | CommClosedError)
            if not lost and self._client.status == "running":
                raise
            raise ConnectionError(
                f"The connection to the Dask scheduler at {self._address} was lost. Start it "
                "again and repeat the job; with a checkpoint folder, it resumes."
            ) from error

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        sealed = [_seal(argument) for argument in args]
        named = {name: _seal(argument) for name, argument in kwargs.items()}
        with warnings.catch_warnings(), self._explaining_failure():
            # Dask advises scattering large arguments, but scattered data die with their worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return _Remote(
                self._client.submit(_apply, _Sealed(fn), sealed, named, **self._settings)
            )

    def share(self, task: Any) -> Future[Any]:
        """``task`` on the cluster, to pass to ``submit``. A partial is shared part by part."""
        if isinstance(task, partial):
            keywords = {name: self.share(value) for name, value in task.keywords.items()}
            return self.submit(partial, *map(self.share, (task.func, *task.args)), **keywords)
        content = _pickled(task)
        digest = hashlib.sha256(content).digest()
        if digest not in self._shared:
            self._shared[digest] = self.submit(pickle.loads, content)
        self._shared.move_to_end(digest)
        if len(self._shared) > _KEPT:
            self._shared.popitem(last=False)
        return self._shared[digest]


class _Sealed:
    """A value that travels as one pickle, which Dask does not look into.

    Dask would take a tuple for a call, and would hand over arrays at whatever address they had
    in its messages. NumPy sums a misaligned array in another order, which changes the last digits.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getstate__(self) -> bytes:
        return _pickled(self.value)

    def __setstate__(self, content: bytes) -> None:
        self.value = pickle.loads(content)


class _Remote(Future[Any]):
    """A sealed result that stays on the cluster until it is asked for."""

    def __init__(self, on_cluster: Any) -> None:
        super().__init__()
        self.on_cluster = on_cluster

    def result(self, timeout: float | None = None) -> Any:
        return self.on_cluster.result(timeout).value

    def done(self) -> bool:
        return self.on_cluster.done()

    def cancel(self) -> bool:
        with suppress(Exception):  # without its scheduler, a task is as good as cancelled
            self.on_cluster.cancel()
        return super().cancel()


def _pickled(value: Any) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(value)


def _seal(argument: Any) -> Any:
    return argument.on_cluster if isinstance(argument, _Remote) else _Sealed(argument)


def _apply(function: _Sealed, args: list[_Sealed], kwargs: dict[str, _Sealed]) -> _Sealed:
    named = {name: argument.value for name, argument in kwargs.items()}
    return _Sealed(function.value(*(argument.value for argument in args), **named))


def as_executor(executor: Any) -> Executor:
    """Check a user's executor. A Dask client, or its ``get_executor()``, gains sharing."""
    if "distributed" in sys.modules:
        from distributed.cfexecutor import ClientExecutor
        from distributed.client import Client

        if isinstance(executor, Client):
            return DaskExecutor(executor, {})
        if isinstance(executor, ClientExecutor):
            return DaskExecutor(executor._client, executor._kwargs)
    if not isinstance(executor, Executor):
        raise InputError(
            f"executor is {executor!r}, but must be a concurrent.futures.Executor or a Dask "
            "Client. For the address of a scheduler, pass distributed.Client(address)."
        )
    return executor


@contextmanager
def connect(scheduler: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at this address, which keeps running afterwards."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "A cluster needs Dask. In knockgraph's folder, run: pip install '.[cluster]'"
        ) from error
    way_out = "Give the address that `dask scheduler` printed, such as tcp://HOST:8786."
    with refusing(f"No Dask scheduler answers at {scheduler!r}", way_out, OSError, ValueError):
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    # Dask would log the traceback of a lost connection, which the executor explains in a sentence.
    log = logging.getLogger("distributed.client")
    was_disabled, log.disabled = log.disabled, True
    try:
        with client:
            yield DaskExecutor(client, {})
    finally:
        log.disabled = was_disabled
