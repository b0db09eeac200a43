"""Doses and times, as people write them."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from knockgraph._runtime.errors import InputError
from knockgraph.data.columns.states import is_ranked, order_states
from knockgraph.data.controls import is_blank, is_control
from knockgraph.data.groupings import Codes
from knockgraph.data.sources.source import Source
from knockgraph.data.words import Words
from knockgraph.io.tables.cells import fold, heading, to_number
from knockgraph.io.tables.headings import names_batch, names_dose, names_time

Axis = Literal["dose", "time"]

_PREFIXES = {"": 1, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
_SECONDS = {
    "s sec second": 1,
    "m min minute": 60,
    "h hr hour hpi": 3600,
    "d day dpi": 86_400,
    "w wk week": 604_800,
}
UNITS: dict[Axis, dict[str, float]] = {
    "dose": {p + unit: size for p, size in _PREFIXES.items() for unit in ("m", "g/ml", "g/kg")},
    "time": {w + s: size for ws, size in _SECONDS.items() for w in ws.split() for s in ("", "s")},
}
_WRITTEN = re.compile(r"([^\d.,]*?)[_-]?(\d*[.,]?\d+(?:e-?\d+)?)_?(\D*)")
MAX_AMOUNTS = 200


class Amounts(NamedTuple):
    """A column's different amounts, rising, and last NaN if a row has none.

    Where units differ, the amounts are in the commonest one. ``words`` are for labels.
    """

    column: str
    values: list[float]
    words: list[str]
    codes: Codes


def is_plain_unit(unit: str, axis: Axis) -> bool:
    """D1 may be a donor and 1m a male, so a unit must be h, or longer than a letter."""
    return unit in UNITS[axis] and (len(unit) > 1 or unit == "h")


def have_units(words: Words, axis: Axis) -> bool:
    """Whether all values but one, such as a control's 0, are amounts. H1 is a cell line."""
    found = [_WRITTEN.fullmatch(fold(value)) for value in words.counts if not is_blank(value)]
    plain = sum(is_plain_unit(each[1] + each[3], axis) for each in found if each)
    return plain >= max(len(found) - 1, 2) and not any(each and each[1] == "h" for each in found)


def read_amounts(source: Source, column: str, axis: Axis) -> Amounts:
    """The column that the user names. Words such as low and high count as 1, 2 and so on."""
    words = source.words(column)
    parsed = _parsed(words, axis, source)
    if wrong := [value for value in words.counts if value not in parsed]:
        raise InputError(
            f"{source.place(words.first_row(wrong[0]))}, column {column!r}: {wrong[0]!r} is no "
            f"{axis}. Write a number that is not negative, with or without a unit."
        )
    if len(words.counts) > MAX_AMOUNTS:
        raise InputError(
            f"{source.name}: {column!r} has {len(words.counts):,} values, and there can be "
            f"{MAX_AMOUNTS} levels of {axis}. Round them, or name it in the covariates option."
        )
    values, codes = np.unique([parsed.get(v, np.nan) for v in words.values], return_inverse=True)
    written = {parsed[value]: value for value in words.counts}
    names = [written.get(value, "") for value in values]
    for k, value in enumerate(values):
        if to_number(names[k], source.decimal) is not None:
            names[k] = f"{axis} {value:.12g}"
    return Amounts(column, values.tolist(), names, codes[words.codes])


def find_amounts(source: Source, columns: Mapping[str, Words], axis: Axis) -> str | None:
    """The first column that holds such amounts, by its heading or by its values' units."""
    is_headed = names_dose if axis == "dose" else names_time
    for name, words in columns.items():
        if len(words.counts) > min(MAX_AMOUNTS, source.n_rows / 2):
            continue
        if not is_headed(name) and (names_batch(name) or not have_units(words, axis)):
            continue
        parsed = _parsed(words, axis, source)
        amounts = sorted({value for value in parsed.values() if not np.isnan(value)})
        # A few cells that hold no amount are typos, which reading the column will name.
        if 2 * len(parsed) <= len(words.counts) or len(amounts) < 2:
            continue
        # Days 1, 2 and 3, like dates, are more often the days on which an experiment was repeated.
        are_repeats = (amounts[0] <= 1 and set(np.diff(amounts)) == {1}) or amounts[0] > 1000
        if not (heading(name) == "day" and are_repeats):
            return name
    return None


def _parsed(words: Words, axis: Axis, source: Source) -> dict[str, float]:
    """The amount of each value that has one, and NaN for a blank."""
    named = [value for value in words.counts if not (is_blank(value) or is_control(value))]
    parsed = {value: np.nan for value in words.counts if value not in named}
    if named and all(map(is_ranked, named)):
        return parsed | {value: k + 1.0 for k, value in enumerate(order_states(named))}
    numbers, sizes = {}, {}
    for value in named:
        number, unit = to_number(value, source.decimal), ""
        if number is None and (found := _WRITTEN.fullmatch(fold(value))):
            number, unit = to_number(found[2], source.decimal), found[1] + found[3]
        if number is not None and 0 <= number < np.inf:
            numbers[value], sizes[value] = number, UNITS[axis].get(unit, unit)
    kinds = [sizes[value] for value in numbers if numbers[value]]
    usual = max(kinds, key=kinds.count, default="")
    for value, number in numbers.items():
        size = sizes[value]
        if size == usual or not number:
            parsed[value] = number
        elif not (isinstance(size, str) or isinstance(usual, str)):
            parsed[value] = float(f"{number * size / usual:.12g}")
    return parsed
