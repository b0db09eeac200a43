"""Which columns are discrete, the order of their states, and the position of each value."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError
from knockgraph.data.columns.profile import Numbers, Profile
from knockgraph.data.groupings import Marks
from knockgraph.data.sources.source import Source
from knockgraph.data.storage import columns_of
from knockgraph.data.words import Words
from knockgraph.io.tables.cells import (
    as_text,
    heading,
    is_missing,
    looks_numeric,
    mostly_numeric,
    to_number,
)

MAX_STATES = 64
MOST_LEVELS = 32
"""The most states that a column is found to have unasked."""

_USUAL_LEVELS = 10
_WIDEST_DISCRETE = 2000
_FLAGS = {"true": "1", "false": "0", "": ""}
_RISING = (
    "down decreased reduced repressed inhibited under loss",
    "zero none absent no n off false f negative neg inactive unexpressed -",
    "verylow lowest",
    "low lo lower weak small poor",
    "normal unchanged neutral baseline same",
    "mild",
    "medium med mid middle avg average moderate mod intermediate fair",
    "high hi higher strong large severe sev good",
    "veryhigh highest excellent",
    "up increased induced activated over gain yes y on true t present positive pos active "
    "expressed +",
)
_RANKS = {word: rank for rank, words in enumerate(_RISING) for word in words.split()}

Discrete = bool | Collection[str] | None


class Coded(NamedTuple):
    """A discrete column: its states, and each row's position among them or NaN."""

    states: tuple[str, ...]
    codes: NDArray[np.int8 | np.float32]


def is_stated(name: str, discrete: Discrete) -> bool:
    """Whether the user said that this column is discrete."""
    return bool(discrete) if isinstance(discrete, bool | None) else name in discrete


def order_states(states: Iterable[str]) -> list[str]:
    """States from lowest to highest: by meaning where it is plain, else by number and letter.

    >>> order_states(["high", "low", "medium"]), order_states(["12+", "<5", "5-12"])
    (['low', 'medium', 'high'], ['<5', '5-12', '12+'])
    """
    return sorted(states, key=_order)


def is_ranked(state: str) -> bool:
    """Whether a state is a word whose place in the order is known."""
    return (heading(state) or state) in _RANKS


def _order(state: str) -> tuple[object, ...]:
    # Unknown words go in the middle, so that "down" and "up" stay at the ends.
    rank = _RANKS.get(heading(state) or state, _RANKS["medium"])
    number = to_number(state)
    if number is not None and np.isfinite(number):
        return rank, "", [number], 0, state
    letters = re.match(r"[^\W\d]*", state.casefold())
    numbers = [float(found) for found in re.findall(r"\d+(?:\.\d+)?", state)]
    side = state.startswith((">", "≥")) - state.startswith(("<", "≤"))
    return rank, letters and letters[0], numbers[:1], side, state


def with_flags_as_digits(source: Source, names: Iterable[str]) -> Source:
    """Those of these columns that hold true and false, as 1 and 0."""
    flags = {
        name: words.map(lambda value: _FLAGS[value.casefold()])
        for name in names
        if (words := source.text.get(name)) and all(v.casefold() in _FLAGS for v in words.values)
    }
    return replace(source, text=source.text | flags)


def find_words(source: Source, names: list[str], discrete: Discrete) -> dict[str, Words]:
    """Those of these columns that hold words, and not numbers that came as text."""
    text = {name: source.words(name) for name in names if name not in source.position}
    numbers = {name for name, words in text.items() if _is_numbers(words)}
    # Among columns of states, "<5" and "12+" are states too. Elsewhere they are typos.
    among_states = 2 * (len(text) - len(numbers)) >= len(names)

    def is_states(name: str, words: Words) -> bool:
        stated = is_stated(name, discrete)
        if words.declared and any(words.counts) and (stated or discrete is None):
            return True
        parses = all(to_number(value, source.decimal) is not None for value in words.counts)
        return not parses and (stated or (among_states and len(words.counts) <= MOST_LEVELS))

    return {n: words for n, words in text.items() if n not in numbers or is_states(n, words)}


def _is_numbers(words: Words) -> bool:
    """Whether most rows are numbers, or most values are: a gene may be "<LOD" in most rows."""
    values = list(words.counts)[:1000]
    if not any(map(looks_numeric, values)):
        return all(map(is_missing, values))
    rows = (words.values[code] for code in words.codes[:: max(1, len(words.codes) // 1000)])
    return mostly_numeric(rows) or (len(values) > 5 and mostly_numeric(values))


def find_levels(profile: Profile, word_columns: int) -> Marks:
    """Which numeric columns hold levels, judging each in the light of the whole table.

    A rare gene's counts are 0, 1 and 2, just as a genotype's levels are. The other columns tell
    them apart: in a table of counts, or of their logarithms, nearly every column starts at zero, is
    at least about as spread as a Poisson count, and thins out towards its highest value.
    """
    span = profile.high - profile.low
    varies = span > 0
    small = profile.whole & (span < MOST_LEVELS)
    thins_out = profile.at_high <= np.maximum(3, 0.05 * profile.present)
    like_counts = (profile.low >= 0) & (profile.variance >= 0.6 * profile.average) & thins_out
    like_expression = np.select(
        [small, profile.whole], [like_counts, profile.low >= 0], default=profile.low == 0
    )
    voters = varies.sum() + word_columns
    # Where nothing passes 2, rare states are likelier than counts, short of a transcriptome.
    may_be_counts = len(span) > _WIDEST_DISCRETE or not (small & (span < 3)).all()
    if may_be_counts and (like_expression & varies).sum() >= 0.8 * voters:
        return np.zeros_like(small)
    if small.all() and (not varies.any() or np.median(span[varies]) < _USUAL_LEVELS):
        repeats = profile.present.max(initial=0) >= 1.5 * np.median(span + 1) if len(span) else True
        return small & bool(repeats or word_columns)
    levels = small & varies & (span < _USUAL_LEVELS) & (profile.present >= 3 * (span + 1))
    levels &= ~(like_counts & (span >= 3))
    # A flag or two among many measurements is no reason to change the model for all of them.
    return levels & (word_columns > 0 or not is_minority(int(levels.sum()), int(voters)))


def is_minority(few: int, total: int) -> bool:
    return 10 * few < total


def code_levels(source: Source, levels: Numbers) -> Iterator[tuple[str, Coded]]:
    """Columns of numbers that are discrete. Their states are the values that occur."""
    columns = columns_of(levels.store, range(len(levels.names)))
    seen = levels.profile
    is_small = seen.whole & (seen.present == source.n_rows) & (seen.low > -1e3) & (seen.high < 1e3)
    for name, values, low, countable in zip(levels.names, columns, seen.low, is_small, strict=True):
        if countable:  # counting is several times quicker than sorting
            codes = np.subtract(values, int(low), dtype=np.intp, casting="unsafe")
            occurs = np.bincount(codes) > 0
            states = low + np.flatnonzero(occurs)
            codes = (codes if occurs.all() else (np.cumsum(occurs) - 1)[codes]).astype(np.int8)
        else:
            missing = np.isnan(values)
            states = np.unique(values[~missing])
            codes = np.where(missing, np.nan, np.searchsorted(states, values)).astype(np.float32)
        _check_states(source, name, len(states))
        yield name, Coded(tuple(map(as_text, states)), codes)


def code_words(source: Source, name: str, words: Words, discrete: Discrete) -> Coded:
    """A column of words, with its states in order."""
    if discrete is False:
        word = min(words.counts, key=lambda cell: (to_number(cell) is not None, is_missing(cell)))
        raise InputError(
            f"{source.place(words.first_row(word))}, column {name!r}: {word!r} is not a number, so "
            "the column cannot be continuous. Name it in the ignore option, or let it be discrete."
        )
    if not words.declared:
        # High and high are one state, but the genotypes AA, Aa and aa are three.
        words = words.respelt(lambda n: n.casefold() if len(n) > 2 or is_ranked(n) else n)
    states = [cell for cell in words.values if not is_missing(cell) or (words.declared and cell)]
    _check_states(source, name, len(states))
    # Categories in alphabetical order are pandas' doing, and any other order is the user's.
    if not words.ordered and (not words.declared or states == sorted(states)):
        states = order_states(states)
    position = {state: k for k, state in enumerate(states)}
    return Coded(tuple(states), words.each(lambda value: np.float32(position.get(value, np.nan))))


def _check_states(source: Source, name: str, count: int) -> None:
    if count > MAX_STATES:
        raise InputError(
            f"{source.name}: {name!r} has {count:,} different values, and a discrete variable can "
            f"have {MAX_STATES}. Cut numbers into levels with the discretise option."
        )
