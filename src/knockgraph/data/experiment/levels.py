"""One treatment at several doses or times, or in both directions: a condition for each."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from scipy import sparse

from knockgraph.data.columns.amounts import Amounts, Axis, is_plain_unit
from knockgraph.data.columns.roles import Roles
from knockgraph.data.dataset import Condition, Dataset, noted, target_names, told_apart
from knockgraph.data.groupings import Codes, crossed, of_groups
from knockgraph.data.labels.column import LabelOptions
from knockgraph.data.sources.source import Source
from knockgraph.data.words import Words
from knockgraph.io.directions import CHANGES, METHODS
from knockgraph.io.tables.cells import fold, heading, label_key

AS_WRITTEN = "labels as written"
_AMOUNT = re.compile(r"(?<=\S)[ _@:(-]+(\d*\.?\d+[ _]?([^\W\d_]+(?:/[^\W\d_]+)?))\)?(?![^\W_])")


def split_amounts(source: Source, roles: Roles, options: LabelOptions) -> tuple[Source, Roles]:
    """Where labels differ only in an amount, as in drug_10nM, move it into a column of its own."""
    if roles.targets is None or options.design is not None or options.pattern is not None:
        return source, roles
    name, written = roles.targets, source.words(roles.targets)
    taken = set(map(label_key, (*options.named_controls(written.counts), *source.numeric)))
    for axis in get_args(Axis):
        if not getattr(roles, axis) and (split := _series(source.words(name), axis, taken)):
            column = f"{name} ({axis})"
            text = {name: split[0], column: split[1], AS_WRITTEN: written}
            source = replace(source, text=source.text | text)
            named: dict[str, Any] = {axis: (column,), "ignore": (*roles.ignore, AS_WRITTEN)}
            roles = replace(roles, **named)
    return source, roles


def _series(labels: Words, axis: Axis, taken: set[str]) -> tuple[Words, Words] | None:
    """Each label without its one amount, and that amount; nothing unless some make a series."""
    stems, amounts, tried = {}, {}, defaultdict(set)
    for label in labels.counts:
        found = [each for each in _AMOUNT.finditer(label) if is_plain_unit(fold(each[2]), axis)]
        # A combination has several amounts, and a named control or a variable keeps its name.
        if found and (found[1:] or "+" in label or label_key(label) in taken):
            return None
        for each in found:
            stems[label], amounts[label] = label[: each.start()] + label[each.end() :], each[1]
            tried[fold(stems[label])].add(fold(each[1]))
    if all(len(own) == 1 for own in tried.values()):
        return None
    return labels.map(lambda n: stems.get(n, n)), labels.map(lambda n: amounts.get(n, ""))


def with_written_labels(data: Dataset, written: Words) -> Dataset:
    """The treated conditions under the labels that were ``written``, if those tell them apart."""
    labels = (written.values[k] for k in of_groups(data.condition_of_row, written.codes))
    conditions = tuple(
        replace(condition, label=label) if condition.targets else condition
        for condition, label in zip(data.conditions, labels, strict=True)
    )
    is_unique = len({condition.label for condition in conditions}) == len(conditions)
    return replace(data, conditions=conditions) if is_unique else data


def _relabelled(data: Dataset, key: Codes, make: Callable[[Condition, int], Condition]) -> Dataset:
    """With ``make(condition, key)`` for each row. Those that come out equal are one condition."""
    cells = crossed(data.condition_of_row, key)
    pairs = zip(of_groups(cells, data.condition_of_row), of_groups(cells, key), strict=True)
    position: dict[Condition, int] = {}
    new = [position.setdefault(make(data.conditions[c], k), len(position)) for c, k in pairs]
    labels = np.array(new, np.int32)[cells]
    return replace(data, conditions=tuple(position), condition_of_row=labels)


def with_amounts(data: Dataset, amounts: Amounts, axis: Axis) -> Dataset:
    """A treatment keeps its label if it has one level. Its dose of zero is a control."""
    tried = defaultdict(set)
    cells = crossed(data.condition_of_row, amounts.codes)
    conditions, codes = of_groups(cells, data.condition_of_row), of_groups(cells, amounts.codes)
    for c, k in zip(conditions, codes, strict=True):
        tried[data.conditions[c].series or data.conditions[c].label].add(k)

    def make(condition: Condition, level: int) -> Condition:
        amount, series = amounts.values[level], condition.series or condition.label
        if not condition.targets or np.isnan(amount):
            return condition
        if axis == "dose" and amount == 0:
            is_given = any(amounts.values[k] > 0 for k in tried[series])
            return Condition("dose 0") if is_given else condition
        dose, time = (amount, None) if axis == "dose" else (condition.targets[0].dose, amount)
        targets = tuple(replace(target, dose=dose, time=time) for target in condition.targets)
        if len(tried[series]) == 1:
            return replace(condition, targets=targets)
        start = f"{condition.label[:-1]}, " if condition.series else f"{series} ("
        return Condition(f"{start}{amounts.words[level]})", targets, series)

    note = (
        f"Each {axis} in {amounts.column!r} is a condition of its own. If that column holds no "
        f"{axis}s, name it in the batch or ignore option."
    )
    return noted(_relabelled(data, amounts.codes, make), note)


def baselines(data: Dataset, columns: Iterable[Amounts]) -> dict[str, Words]:
    """For each column in which several levels have controls, the nearest such to each row."""
    found = {}
    for column, values, words, codes in columns:
        if len(controlled := np.unique(codes[data.is_control])) > 1:
            distance = np.abs(np.subtract.outer(values, np.take(values, controlled)))
            distance[controlled, np.arange(len(controlled))] = 0
            nearest = np.nan_to_num(distance, nan=np.inf).argmin(axis=1).astype(np.int32)
            found[column] = Words([words[k] for k in controlled], nearest[codes])
    return found


def with_direction_column(data: Dataset, columns: Mapping[str, Words]) -> Dataset:
    """Use a column that says of some rows CRISPRi or the like, and of others CRISPRa."""
    for name, words in columns.items():
        meanings = CHANGES | METHODS if heading(name) == "direction" else METHODS
        ways = [meanings.get(heading(value)) for value in words.values]
        if {ways[k] for k in np.unique(words.codes[~data.is_control])} == {"down", "up"}:
            raised = np.array([way == "up" for way in ways])[words.codes]
            everything = target_names(data.conditions)
            data = _directed(data, raised.astype(int), [(), everything], everything)
            return noted(data, f"Whether a target was lowered or raised is from {name!r}.")
    return data


def with_raising_guides(data: Dataset, raising: Collection[str]) -> Dataset:
    """These guides raise their targets, and their siblings lower them."""
    assert data.guides is not None
    pairs = zip(data.guides.names, data.guides.targets, strict=True)
    aims = {k: target for k, (name, target) in enumerate(pairs) if target and name in raising}
    carried, targets = sparse.csr_array(data.guides.carried[:, list(aims)]), list(aims.values())
    key = np.zeros(data.n_rows, int)
    raised: dict[frozenset[str], int] = {frozenset(): 0}
    for row in np.flatnonzero(np.diff(carried.indptr)):
        own = carried.indices[carried.indptr[row] : carried.indptr[row + 1]]
        key[row] = raised.setdefault(frozenset(targets[k] for k in own), len(raised))
    return _directed(data, key, list(raised), set(targets))


def _directed(
    data: Dataset, key: Codes, raised: list[Collection[str]], concerned: Collection[str]
) -> Dataset:
    def make(condition: Condition, k: int) -> Condition:
        targets = tuple(
            replace(t, direction="up" if t.name in raised[k] else "down", is_drug=False)
            if t.name in concerned
            else t
            for t in condition.targets
        )
        return replace(condition, targets=targets)

    data = _relabelled(data, key, make)
    return replace(data, conditions=told_apart(data.conditions))
