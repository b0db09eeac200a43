"""The one exception that bad input raises, and help in wording it."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Input that cannot be used. The message gives the place, the value and the way out."""


@contextmanager
def placed(place: object) -> Iterator[None]:
    """Start the message of any InputError with its place, such as a file, a line or an edge."""
    try:
        yield
    except InputError as error:
        joint = "," if str(error).startswith(("line ", "edge ")) else ":"
        raise InputError(f"{place}{joint} {error}") from None


@contextmanager
def refusing(fault: str, way_out: str, *kinds: type[BaseException]) -> Iterator[None]:
    """Report a library's errors of these kinds as bad input, with its own words in brackets."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except kinds as error:
        raise InputError(f"{fault} ({error}). {way_out}".rstrip()) from error


def listing(names: Iterable[object], most: int = 6) -> str:
    """Quote the first few names for a message.

    >>> listing("abcd", most=2)
    "'a', 'b' and 2 more"
    """
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the nearest known name; else nothing."""
    by_folded = {option.casefold(): option for option in known}
    near = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.7)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""


def choose(what: str, name: str, table: Mapping[str, T]) -> T:
    """Look a user's choice up in the table of that kind of choice."""
    if not isinstance(name, str) or name not in table:
        raise InputError(
            f"{what} {name!r} is not one of {listing(table, len(table))}."
            f"{did_you_mean(name, table)}"
        )
    return table[name]
