"""Which columns are variables, and of what type."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph.data.headings import gene_behind_date, names_annotation, names_identifier
from knockgraph.data.profile import Floats, Profile, profile
from knockgraph.data.roles import Roles
from knockgraph.data.source import MAX_VARIABLES, Source, Words
from knockgraph.data.states import (
    MAX_STATES,
    MOST_LEVELS,
    find_levels,
    is_minority,
    is_ranked,
    order_states,
)
from knockgraph.data.storage import Beside, Sliced, Store, columns_of, select
from knockgraph.errors import InputError, listing
from knockgraph.tables.cells import as_text, is_gap, looks_numeric, to_number
from knockgraph.tables.reading import mostly_numeric

LARGEST_VALUE = 1e100
_WIDEST_TYPED_HEADER = 1000

Discrete = bool | Collection[str] | None
States = tuple[str, ...]


class Coded(NamedTuple):
    """A discrete column: its states, and each row's position among them or NaN."""

    states: States
    codes: NDArray[np.int8 | np.float32]


@dataclass(frozen=True, eq=False)
class Variables:
    """The columns that are learned, and why the others are not.

    ``gaps`` and ``is_constant`` have an entry per variable, and ``profile`` one per continuous one.
    """

    names: list[str]
    states: list[States | None]
    store: Store
    continuous_store: Store
    profile: Profile
    gaps: list[int]
    is_constant: list[bool]
    left_out: dict[str, str]

    @property
    def continuous(self) -> list[str]:
        return list(compress(self.names, (states is None for states in self.states)))

    @property
    def constant(self) -> list[str]:
        return list(compress(self.names, self.is_constant))

    def notes(self, repeated: dict[str, list[str]]) -> Iterator[str]:
        yield from _left_out_notes(self.left_out)
        yield from _name_notes(self.names, repeated)
        yield _type_note(self.names, self.states)
        if self.constant:
            yield f"Constant, and so left isolated: {listing(self.constant, 20)}."
        if any(self.gaps):
            yield (
                f"Missing values ({sum(self.gaps):,}) are in "
                f"{listing(compress(self.names, self.gaps))}. No row was dropped."
            )


def choose_variables(source: Source, roles: Roles, spare_labels: Collection[str]) -> Variables:
    """All columns but those with another role, and those that are plainly no variables."""
    forced, discrete = set(roles.variables), roles.discrete
    others = roles.others
    candidates = [n for n in dict.fromkeys([*source.columns, *roles.variables]) if n not in others]
    left_out = {}
    if not source.all_genes:
        left_out = _by_heading(source, [name for name in candidates if name not in forced])
        left_out |= dict.fromkeys(
            [name for name in spare_labels if name in source.columns], "labels"
        )
    candidates = [name for name in candidates if name not in left_out]
    _check_candidates(source, candidates)

    source, worded = _convert_numbers(source, candidates, discrete)
    numeric = [name for name in candidates if name not in worded]
    store = select(source.store, [source.position[name] for name in numeric])
    seen = profile(store)
    _check_finite(source, numeric, store, seen)
    left_out |= _by_content(source, numeric, seen, forced)
    kept = [k for k, name in enumerate(numeric) if name not in left_out]
    numeric, store, seen = [numeric[k] for k in kept], select(store, kept), seen.of(kept)
    left_out |= _stray_words(worded, forced, seen, discrete)
    worded = {name: words for name, words in worded.items() if name not in left_out}
    names = [name for name in candidates if name not in left_out]
    if not names:
        raise InputError(
            f"{source.name} has no variables. Its columns are {listing(source.columns)}. "
            "Give a row per sample and a column of numbers per gene."
        )

    if discrete is None:
        is_levels = find_levels(seen, len(worded))
    else:
        is_levels = np.array([_is_stated(name, discrete) for name in numeric], dtype=bool)
    coded = _code_levels(source, numeric, store, seen, is_levels)
    coded |= {name: _code_words(source, name, words, discrete) for name, words in worded.items()}
    gaps = dict(zip(numeric, source.n_rows - seen.present, strict=True))
    gaps |= {name: np.isnan(coded[name].codes).sum() for name in worded}
    constant = set(compress(numeric, seen.low == seen.high))
    constant |= {
        name for name in worded if not np.nanmin(coded[name].codes) < np.nanmax(coded[name].codes)
    }
    continuous_store = select(store, np.flatnonzero(~is_levels))
    return Variables(
        names=names,
        states=[coded[name].states if name in coded else None for name in names],
        store=_assemble(names, continuous_store, coded),
        continuous_store=continuous_store,
        profile=seen.of(~is_levels),
        gaps=[int(gaps[name]) for name in names],
        is_constant=[name in constant for name in names],
        left_out=left_out,
    )


def _is_stated(name: str, discrete: Discrete) -> bool:
    return bool(discrete) if isinstance(discrete, bool | None) else name in discrete


def _may_be_discrete(name: str, discrete: Discrete) -> bool:
    return discrete is None or _is_stated(name, discrete)


def _present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _by_heading(source: Source, names: list[str]) -> dict[str, str]:
    written = {copy: name for name, copies in source.repeated.items() for copy in copies}
    left_out = {}
    for name in names:
        if names_identifier(written.get(name, name)) or source.text.get(name, True) is None:
            left_out[name] = "identifiers"
        if names_annotation(written.get(name, name)) and not names_identifier(name):
            left_out[name] = "annotations"
    return left_out


def _check_candidates(source: Source, candidates: list[str]) -> None:
    if len(candidates) > MAX_VARIABLES:
        raise InputError(
            f"{source.name} has {len(candidates):,} variables, past the limit of "
            f"{MAX_VARIABLES:,}. If these are cells, set the genes_in_rows option."
        )
    # In a list of probes a gene may recur. In a header that someone typed, that is a slip.
    if source.all_genes or len(candidates) > _WIDEST_TYPED_HEADER:
        return
    for name, copies in source.repeated.items():
        if len(set(copies) & set(candidates)) > 1:
            numbers = [str(source.columns.index(copy) + 1) for copy in copies]
            raise InputError(
                f"{source.name}: the name {name!r} is duplicated, in columns "
                f"{', '.join(numbers)}. Rename one, or leave one out by naming {copies[-1]!r} in "
                "the ignore option."
            )


def _convert_numbers(
    source: Source, candidates: list[str], discrete: Discrete
) -> tuple[Source, dict[str, Words]]:
    """Move numbers that came as text into the store, and return the columns of real words."""
    text = {name: source.words(name) for name in candidates if name not in source.position}
    wordy = {name for name, words in text.items() if not _is_numbers(words)}
    # Among columns of states, "<5" and "12+" are states too. Elsewhere they are slips.
    among_states = 2 * len(wordy) >= len(candidates)
    converted: dict[str, Floats] = {}
    for name, words in text.items():
        if discrete is False and set(map(str.casefold, words.counts)) <= {"true", "false", ""}:
            flags = [{"true": 1, "false": 0}.get(v.casefold(), np.nan) for v in words.values]
            converted[name] = np.array(flags, dtype=float)[words.codes]
        elif name not in wordy and not (words.declared and _may_be_discrete(name, discrete)):
            parses = all(to_number(value, source.decimal) is not None for value in words.counts)
            may_be_states = _is_stated(name, discrete) or (
                among_states and len(words.counts) <= MOST_LEVELS
            )
            if parses or not may_be_states:
                way_out = " If the column holds states, or is no variable, name it in the "
                converted[name] = source.numbers(name, f"{way_out}discrete or the ignore option.")
    worded = {name: words for name, words in text.items() if name not in converted}
    if converted:
        block = Sliced(np.column_stack(list(converted.values())))
        store = Beside([source.store, block])
        source = replace(source, numeric=[*source.numeric, *converted], store=store)
    return source, worded


def _is_numbers(words: Words) -> bool:
    values = list(words.counts)[:1000]
    has_number = any(map(looks_numeric, values))
    rows = (words.values[code] for code in words.codes[:: max(1, len(words.codes) // 1000)])
    return all(map(is_gap, values)) or (has_number and mostly_numeric(rows))


def _check_finite(source: Source, numeric: list[str], store: Store, seen: Profile) -> None:
    for k in np.flatnonzero((seen.low < -LARGEST_VALUE) | (seen.high > LARGEST_VALUE))[:1]:
        values = columns_of(store, [k])[0].astype(np.float64)
        row = int(np.argmax(np.abs(values) > LARGEST_VALUE))
        cause = " It may be the logarithm of zero: use log(1 + x)." * bool(values[row] == -np.inf)
        raise InputError(
            f"{source.place(row)}, column {numeric[k]!r}: {values[row]} is no usable "
            f"measurement.{cause} Correct it, or leave the cell empty if it is missing."
        )


def _by_content(
    source: Source, numeric: list[str], seen: Profile, forced: Collection[str]
) -> dict[str, str]:
    rows = source.n_rows
    # Only consecutive numbers, in any order, have this range, mean and variance.
    counting = (
        (seen.whole & (seen.present == rows) & (seen.high - seen.low == rows - 1))
        & np.isclose(seen.mean - seen.low, (rows - 1) / 2, rtol=1e-9)
        & np.isclose(seen.variance, (rows**2 - 1) / 12, rtol=1e-4)
        & (rows >= 8 and not source.all_genes)
    )
    return {
        name: "row numbers" if counting[k] else "empty"
        for k, name in enumerate(numeric)
        if not seen.present[k] or (counting[k] and name not in forced)
    }


def _stray_words(
    worded: dict[str, Words], forced: Collection[str], seen: Profile, discrete: Discrete
) -> dict[str, str]:
    """Text that names rows, or that is a remark beside a table of measurements."""
    left_out = {}
    for name, words in worded.items():
        different, rows = len(words.counts), len(words.codes)
        unranked = not words.declared and not all(map(is_ranked, filter(None, words.counts)))
        if different > MOST_LEVELS or (unranked and 2 * different > rows and different > 2):
            left_out[name] = "identifiers"
    states = [name for name in worded if name not in left_out]
    measured = 0 if discrete is True else int((~find_levels(seen, 0)).sum())
    for name in states:
        is_constant = len(worded[name].counts) == 1 and len(states) <= measured
        if is_constant or is_minority(len(states), len(states) + measured):
            left_out[name] = "text beside measurements"
    return {name: why for name, why in left_out.items() if name not in forced}


def _too_many_states(source: Source, name: str, count: int) -> InputError:
    return InputError(
        f"{source.name}: {name!r} has {count:,} different values, and a discrete variable can have "
        f"{MAX_STATES}. Use the discretise option to cut numbers into levels, or leave it out."
    )


def _code_levels(
    source: Source, numeric: list[str], store: Store, seen: Profile, is_levels: NDArray[np.bool_]
) -> dict[str, Coded]:
    coded = {}
    columns = np.flatnonzero(is_levels)
    is_small = (seen.low > -1000) & (seen.high < 1000)
    is_countable = seen.whole & (seen.present == source.n_rows) & is_small
    for k, values in zip(columns, columns_of(store, columns), strict=True):
        if is_countable[k]:  # counting is several times quicker than sorting
            codes = np.subtract(values, int(seen.low[k]), dtype=np.intp, casting="unsafe")
            occurs = np.bincount(codes) > 0
            levels = seen.low[k] + np.flatnonzero(occurs)
            codes = codes if occurs.all() else (np.cumsum(occurs) - 1)[codes]
        else:
            levels = np.unique(_present(values)) + 0.0
            codes = np.where(np.isnan(values), np.nan, np.searchsorted(levels, values))
        if len(levels) > MAX_STATES:
            raise _too_many_states(source, numeric[k], len(levels))
        coded[numeric[k]] = Coded(
            tuple(map(as_text, levels)), codes.astype(np.int8 if is_countable[k] else np.float32)
        )
    return coded


def _code_words(source: Source, name: str, words: Words, discrete: Discrete) -> Coded:
    if discrete is False:
        word = next(
            value for value in words.counts if to_number(value) is None or not is_gap(value)
        )
        raise InputError(
            f"{source.place(words.first_row(word))}, column {name!r}: {word!r} is not a number, so "
            "the column cannot be continuous. Name it in the ignore option, or let it be discrete."
        )
    if not words.declared:
        words = _merge_cases(words)
    states = [value for value in words.values if not is_gap(value) or (words.declared and value)]
    if len(states) > MAX_STATES:
        raise _too_many_states(source, name, len(states))
    # Categories in alphabetical order are pandas' doing, and any other order is the user's.
    if not words.ordered and (not words.declared or states == sorted(states)):
        states = order_states(states)
    position = {state: k for k, state in enumerate(states)}
    codes = np.array([position.get(value, np.nan) for value in words.values], np.float32)
    return Coded(tuple(states), codes[words.codes])


def _merge_cases(words: Words) -> Words:
    """High and high are one state, but the genotypes AA, Aa and aa are three."""
    rarest_first = sorted(words.counts, key=lambda value: (words.counts[value], value))
    usual = {value.casefold(): value for value in rarest_first}
    return words.map(
        lambda value: (
            usual.get(value.casefold(), "") if len(value) > 2 or is_ranked(value) else value
        )
    )


def _assemble(names: list[str], store: Store, coded: dict[str, Coded]) -> Store:
    if not coded:
        return store
    codes = np.array([column.codes for column in coded.values()]).T
    continuous = [name for name in names if name not in coded]
    position = {name: k for k, name in enumerate([*continuous, *coded])}
    return select(Beside([store, Sliced(codes)]), [position[name] for name in names])


def _left_out_notes(left_out: dict[str, str]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(name)
    if empty := by_reason.pop("empty", None):
        yield f"Left out, as they hold no values: {listing(empty, 20)}."
    if by_reason:
        groups = [f"{listing(names, 20)} ({reason})" for reason, names in by_reason.items()]
        yield (
            f"Not taken as variables: {'; '.join(groups)}."
            + " The keep option learns such a column; batch or covariates adjusts for it."
            * bool(by_reason.keys() - {"identifiers", "labels", "row numbers"})
        )


def _name_notes(names: Sequence[str], repeated: dict[str, list[str]]) -> Iterator[str]:
    kept = set(names)
    if recurring := [name for name, copies in repeated.items() if kept & set(copies)]:
        yield (
            f"Repeated names ({len(recurring):,}) were kept apart, numbered as in "
            f"{repeated[recurring[0]][0]!r}: {listing(recurring)}."
        )
    serial = is_minority(sum(map(str.isdigit, names)), len(names))
    dates = {name: gene for name in names if (gene := gene_behind_date(name, serial=serial))}
    if dates:
        pairs = [f"{name!r} ({gene}?)" for name, gene in list(dates.items())[:30]]
        yield (
            f"These look like gene names that Excel turned into dates: {', '.join(pairs)}. "
            "They were kept as they are, so they match no label or graph that has the true name."
        )


def _type_note(names: Sequence[str], states: Sequence[States | None]) -> str:
    discrete = {name: own for name, own in zip(names, states, strict=True) if own is not None}
    if not discrete:
        return "All variables are continuous."
    example = max(discrete, key=lambda name: len(discrete[name]) > 1)
    order = f"{example!r} has the states {' < '.join(discrete[example])}"
    if len(discrete) == len(names):
        return f"All variables are discrete; {order}."
    return f"Discrete: {listing(discrete, 12)}; {order}. The other variables are continuous."
