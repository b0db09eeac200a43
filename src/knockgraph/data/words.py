"""A column of text, held as its different values and a code for each row."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph.data.groupings import Codes, crossed, of_groups
from knockgraph.io.tables.cells import as_text, clean, label_key

MOST_WORDS = 10_000
"""A column of text with more different values is dropped as it is read, unless it was asked for."""
_MOST_FRACTIONS = 200


@dataclass(frozen=True, eq=False)
class Words:
    """A column of text: its different values, and each row's position among them.

    ``declared`` marks categories that the user made, whose order and unused values count.
    """

    values: list[str]
    codes: NDArray[np.int32]
    declared: bool = False
    ordered: bool = False

    @classmethod
    def of(cls, cells: Iterable[object]) -> "Words":
        column = cells if isinstance(cells, pd.Series) else pd.Series(cells, dtype=object)
        if declared := isinstance(column.dtype, pd.CategoricalDtype):
            codes, values = column.cat.codes.to_numpy(), column.cat.categories
        else:
            try:
                codes, values = pd.factorize(column)
            except TypeError:  # lists of targets
                codes, values = pd.factorize(column.map(as_text))
        missing = [""] if (codes < 0).any() else []  # code -1 picks the last
        ordered = declared and column.cat.ordered
        return cls([*map(as_text, values.tolist()), *missing], codes, declared, ordered).map(clean)

    @classmethod
    def if_few(cls, cells: pd.Series) -> "Words | None":
        """As ``of``, but nothing for a column of identifiers or of measurements."""
        most = _MOST_FRACTIONS if cells.dtype.kind == "f" else MOST_WORDS
        with suppress(TypeError):  # lists of targets
            if cells.iloc[: 2 * most].nunique() > most or cells.nunique() > most:
                return None
        return cls.of(cells)

    @classmethod
    def join(cls, parts: Sequence["Words"]) -> "Words":
        """Columns one below another."""
        starts = np.cumsum([0, *(len(part.values) for part in parts)])
        codes = [part.codes + start for part, start in zip(parts, starts, strict=False)]
        values = [value for part in parts for value in part.values]
        return cls(values, np.concatenate(codes), parts[0].declared, parts[0].ordered).map(str)

    def map(self, change: Callable[[str], str]) -> "Words":
        """With each value changed, and values that become equal merged."""
        position: dict[str, int] = {}
        new = [position.setdefault(change(value), len(position)) for value in self.values]
        codes = np.array(new, dtype=np.int32)[self.codes]
        return Words(list(position), codes, self.declared, self.ordered)

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of rows with each value that occurs."""
        counts = np.bincount(self.codes, minlength=len(self.values)).tolist()
        return {value: count for value, count in zip(self.values, counts, strict=True) if count}

    @property
    def are_digits(self) -> bool:
        return all(map(str.isdecimal, filter(None, self.counts)))

    def cells(self) -> list[str]:
        """Each row's value."""
        return np.array(self.values, dtype=object)[self.codes].tolist()

    def each(self, judge: Callable[[str], object]) -> NDArray[Any]:
        """For each row, what ``judge`` makes of its value."""
        return np.array(list(map(judge, self.values)))[self.codes]

    def cell(self, row: int) -> str:
        return self.values[self.codes[row]]

    def take(self, rows: Codes) -> "Words":
        return Words(self.values, self.codes[rows], self.declared, self.ordered)

    def first_row(self, value: str) -> int:
        return int(np.argmax(self.codes == self.values.index(value)))

    def respelt(self, key: Callable[[str], str]) -> "Words":
        """With the commonest spelling for all values that share a ``key``."""
        commonest_last = sorted(self.counts, key=lambda value: (self.counts[value], value))
        usual = {key(value): value for value in commonest_last}
        return self.map(lambda value: usual.get(key(value), value))


def spelt_alike(words: Words) -> Words:
    """Only the values that occur, in order of name, each in its commonest spelling."""
    words = words.respelt(label_key)
    position = {value: k for k, value in enumerate(sorted(words.counts, key=label_key))}
    return Words(list(position), words.each(lambda value: np.int32(position.get(value, 0))))


def combined(columns: Sequence[Words]) -> Words | None:
    """The combinations of levels that occur."""
    if not columns:
        return None
    codes = crossed(*(column.codes for column in columns))
    parts = [np.array(c.values, object)[of_groups(codes, c.codes)] for c in columns]
    return Words(list(map(", ".join, zip(*parts, strict=True))), codes.astype(np.int32))
