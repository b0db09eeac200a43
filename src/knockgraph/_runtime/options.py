"""Handing each of a call's ``**options`` to the part that understands it."""

import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from knockgraph._runtime.errors import InputError, did_you_mean, listing


class Options:
    """A user's options. A part's options are its keyword-only parameters."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = dict(given)
        self._offered: set[str] = set()

    def take(self, part: Callable[..., Any]) -> dict[str, Any]:
        """The given options that ``part`` accepts."""
        names = _keywords(part)
        self._offered |= names
        return {name: value for name, value in self._given.items() if name in names}

    def refuse_rest(self, context: str) -> None:
        """Raise for an option that no part took: it is misspelt, or does not apply."""
        for name in sorted(self._given.keys() - self._offered):
            offered = sorted(self._offered)
            raise InputError(
                f"The option {name!r} does not apply to {context}.{did_you_mean(name, offered)}"
                f" The options here are: {listing(offered, len(offered)) or 'none'}."
            )


@lru_cache(maxsize=64)
def _keywords(part: Callable[..., Any]) -> frozenset[str]:
    parameters = inspect.signature(part).parameters.values()
    return frozenset(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)


def positive(name: str, value: object) -> float:
    """Check an option that must be a finite number above zero."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 0 < float(value) < math.inf
    ):
        raise InputError(f"{name} is {value!r}, but must be a number above zero.")
    return float(value)


def whole(name: str, value: object, least: int = 0) -> int:
    """Check an option that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}, but must be a whole number, {least} or more.")
    return int(value)


def is_many(value: object) -> bool:
    """Whether an option that takes one value or several was given several."""
    return isinstance(value, Iterable) and not isinstance(value, str)


def one_or_many(value: Any) -> list[Any]:
    return list(value) if is_many(value) else [value]
