"""The programs that race. A module here imports its program only inside its functions.

An entrant takes a DataFrame, whose column "target" (if any) names each row's hard intervention,
and keywords. It prepares its input and returns a pair of functions: the call to be timed, and one
that turns that call's result into (source, target) pairs, with an undirected edge given both ways.
A program that runs in another process returns its own measurements, as an ``Outcome``.
"""

from typing import NamedTuple


class Outcome(NamedTuple):
    seconds: float
    megabytes: float
    pairs: list[tuple[str, str]]
