"""A column of the samples, read as numbers, levels, a covariate or the response."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.data.sources.source import Source
from knockgraph.io.saved_fit import Covariate
from knockgraph.io.tables.cells import as_text, fold, heading, is_missing, mostly_numeric
from knockgraph.pathway.model.families import FAMILIES, Family
from knockgraph.pathway.model.matrices import Array, Index
from knockgraph.pathway.model.problem import Factor

_SHOWN = 5
_WHOLE = re.compile(r"^(-?\d+)[.,]0+$")
_EVENTS = {
    *("yes", "y", "true", "t", "case", "cases", "positive", "pos", "affected", "disease"),
    *("diseased", "sick", "patient", "tumor", "tumour", "cancer", "toxic", "dead", "died"),
    *("event", "responder", "sensitive", "treated", "high", "present"),
}
_NON_EVENTS = {
    *("no", "n", "false", "f", "control", "controls", "ctrl", "negative", "neg", "unaffected"),
    *("healthy", "normal", "none", "alive", "untreated", "vehicle", "placebo", "low", "absent"),
    *("wt", "wildtype"),
}


@dataclass(frozen=True, eq=False)
class Column:
    """One column, for the samples in use."""

    source: Source
    name: str
    rows: Index

    def text(self) -> list[str]:
        return self.source.words(self.name).take(self.rows).cells()

    def labels(self) -> list[str]:
        """The cells as levels: 2.0 is 2, and a missing value is empty."""
        return ["" if is_missing(cell) else _WHOLE.sub(r"\1", cell) for cell in self.text()]

    def numbers(self) -> Array:
        return self.source.numbers(self.name)[self.rows]

    def is_numeric(self) -> bool:
        """Whether it is meant as numbers, which those of a pandas category are not."""
        words = self.source.text.get(self.name)
        return words is None or (not words.declared and mostly_numeric(self.text()))

    def place(self, sample: int) -> str:
        return f"{self.source.place(int(self.rows[sample]))}, column {self.name!r}"


def read_factor(column: Column) -> Factor:
    """Levels are sorted, as numbers if they all are, and differ by more than case or spacing."""
    cells = column.labels()
    spelling: dict[str, str] = {}
    for cell, _ in sorted(Counter(cells).items(), key=lambda item: (-item[1], item[0])):
        spelling.setdefault(fold(cell), cell)
    try:
        levels = sorted(spelling.values(), key=float)
    except ValueError:
        levels = sorted(spelling.values(), key=fold)
    return Factor(column.name, tuple(levels), codes_of(cells, levels))


def codes_of(cells: Sequence[str], levels: Sequence[str]) -> Index:
    """Each cell's position among the levels, or -1."""
    position = {fold(level): code for code, level in enumerate(levels)}
    return np.array([position.get(fold(cell), -1) for cell in cells], dtype=np.intp)


def fixed_matrix(covariates: Iterable[Covariate], column: Callable[[str], Column], n: int) -> Array:
    """The intercept and the covariates of ``n`` samples."""
    return np.hstack([np.ones((n, 1)), *(_terms(each, column(each.column)) for each in covariates)])


def _terms(covariate: Covariate, column: Column) -> Array:
    """A number as it is, or an indicator of each level but the first. Missing values are NaN."""
    if not covariate.levels:
        return column.numbers()[:, None]
    cells = column.labels()
    codes = codes_of(cells, covariate.levels)
    for sample in np.flatnonzero(codes < 0).tolist():
        if cells[sample]:
            raise InputError(
                f"{column.place(sample)}: the fit has never seen the level {cells[sample]!r}. "
                f"It knows {listing(covariate.levels)}."
            )
    indicators = codes[:, None] == np.arange(1, len(covariate.levels))
    return np.where(codes[:, None] < 0, np.nan, indicators)


def read_response(
    column: Column, family: str, event: object
) -> tuple[Family, Array, tuple[str, str] | None, str]:
    """The family, the values, a binary response's two labels, and a note that says so."""
    if column.is_numeric():
        values = column.numbers()
        distinct, codes = np.unique(values, return_inverse=True)
        levels = [as_text(value) for value in distinct[:_SHOWN]]
    else:
        factor = read_factor(column)
        values, levels, codes = None, list(factor.levels), factor.codes
    if len(levels) == 1:
        raise InputError(
            f"The response {column.name!r} is {levels[0]!r} in every sample, so there is nothing "
            "to explain."
        )
    if len(levels) == 2 and (family in ("auto", "binomial") or values is None):
        positive = _event(levels, event, column.name)
        y = (codes == positive).astype(float)
        outcomes = levels[1 - positive], levels[positive]
        note = (
            f"The response is binary: {outcomes[1]!r} counts as 1 ({y.sum():.0f} samples) and "
            f"{outcomes[0]!r} as 0 ({len(y) - y.sum():.0f})."
        )
        return FAMILIES["binomial" if family == "auto" else family], y, outcomes, note
    if values is None or family == "binomial" or event is not None:
        raise InputError(
            f"The response {column.name!r} has {codes.max() + 1} values, such as "
            f"{listing(levels[:_SHOWN])}, but a binary one has two, and any other must be numbers. "
            "Recode it, or leave the cells of the other samples empty."
        )
    is_count = (values >= 0) & (values % 1 == 0)
    if family == "poisson" and not is_count.all():
        sample = int(is_count.argmin())
        raise InputError(
            f"{column.place(sample)}: {values[sample]:g} is not a count, which the poisson family "
            "needs. Use the gaussian family for measurements."
        )
    if family != "auto" or not is_count.all():
        return FAMILIES["gaussian" if family == "auto" else family], values, None, ""
    # Measurements are often rounded to whole numbers too, but they keep clear of zero.
    if values.min() <= 1:
        note = "The response is taken as counts. If it is a score, set the family to gaussian."
        return FAMILIES["poisson"], values, None, note
    note = "The response is taken as a measurement. If it is a count, set the family to poisson."
    return FAMILIES["gaussian"], values, None, note


def _event(levels: Sequence[str], event: object, column: str) -> int:
    """Which of two sorted levels is coded 1: as told, as the words say, or else the later."""
    if event is not None:
        [code] = codes_of([as_text(event)], levels)
        if code < 0:
            raise InputError(
                f"The event {event!r} is not a value of {column!r}, which has {listing(levels)}."
                f"{did_you_mean(event, levels)}"
            )
        return int(code)
    first, second = map(heading, levels)

    def evidence(word: str, other: str) -> int:
        negated = other in (f"{prefix}{word}" for prefix in ("no", "non", "not", "un", "in"))
        return (word in _EVENTS) + (other in _NON_EVENTS) + 2 * negated

    return int(evidence(second, first) >= evidence(first, second))
