"""Running tasks on a Dask cluster, which receives the data that they share only once."""

import hashlib
import pickle
import sys
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from knockgraph.errors import InputError

_KEPT = 16
"""How many shared objects stay on the cluster; the least recently used one leaves first."""

_CONNECT_SECONDS = 10


class DaskExecutor(Executor):
    """A Dask client as an executor. ``settings`` go to ``Client.submit``."""

    def __init__(self, client: Any, settings: dict[str, Any]) -> None:
        self._client = client
        self._settings = {**settings, "pure": False}
        self._shared: OrderedDict[bytes, Any] = OrderedDict()

    def slots(self) -> int:
        """How many tasks the cluster can run at this moment."""
        return sum(self._client.nthreads().values())

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        with warnings.catch_warnings():
            # Dask advises scattering large arguments, but scattered data die with their worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(
                _apply,
                _Sealed(fn),
                [_seal(argument) for argument in args],
                {name: _seal(argument) for name, argument in kwargs.items()},
                **self._settings,
            )

    def share(self, task: Any) -> Any:
        """A stand-in for ``task``, to pass to ``submit``. A partial is shared part by part."""
        if isinstance(task, partial):
            keywords = {name: self.share(value) for name, value in task.keywords.items()}
            return self.submit(partial, *map(self.share, (task.func, *task.args)), **keywords)
        import cloudpickle

        content = cloudpickle.dumps(task)
        digest = hashlib.sha256(content).digest()
        if digest not in self._shared:
            self._shared[digest] = self.submit(pickle.loads, content)
        self._shared.move_to_end(digest)
        if len(self._shared) > _KEPT:
            self._shared.popitem(last=False)
        return self._shared[digest]


class _Sealed:
    """Hides a value from Dask, which would search it for keys and take a tuple for a call."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _seal(argument: Any) -> Any:
    from distributed import Future as DaskFuture

    return argument if isinstance(argument, DaskFuture) else _Sealed(argument)


def _open(argument: Any) -> Any:
    return argument.value if isinstance(argument, _Sealed) else argument


def _apply(function: _Sealed, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return function.value(*map(_open, args), **{name: _open(kwargs[name]) for name in kwargs})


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
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r} ({error}). Give the address that "
            "`dask scheduler` printed, such as tcp://HOST:8786."
        ) from error
    with client:
        yield DaskExecutor(client, {})
