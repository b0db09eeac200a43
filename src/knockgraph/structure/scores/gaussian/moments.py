"""The statistics of the textbook Gaussian scores: one shared scatter, and corrections to it.

A family needs the scatter of the rows in which its child was left alone. That is the scatter of
all rows less that of the groups of rows that target the child, so only those groups are kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset, Direction, Target
from knockgraph.structure.numerics import Floats, Integers
from knockgraph.structure.scores.groups import Group, group_conditions

MOST_SEPARATE_CONDITIONS = 8
"""So many conditions of unstated kind are judged one by one for a gene; smaller ones together."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums of products over the nodes, with an unmeasured cause as a column of 0 and 1.

    Attributes
    ----------
    centre, unit
        Everything else describes ``(values - centre) / unit``.
    scatter
        Over all rows.
    means
        A row per group.
    store, offsets
        From ``offsets[g]``, group g about its own mean: its columns one after another or, if it
        has at least as many rows as there are nodes, its scatter, which is then no larger.
    """

    n_rows: int
    centre: Floats
    unit: Floats
    scatter: Floats
    groups: tuple[Group, ...]
    means: Floats
    store: Floats
    offsets: Integers

    def stored(self, group: int) -> Floats:
        """A view with a row per node."""
        flat = self.store[self.offsets[group] : self.offsets[group + 1]]
        return flat.reshape(len(self.scatter), -1)

    def is_scatter(self, group: int) -> bool:
        return self.groups[group].size >= len(self.scatter)

    def squares(self, group: int) -> Floats:
        """The diagonal of a group's scatter."""
        stored = self.stored(group)
        return stored.diagonal() if self.is_scatter(group) else np.vecdot(stored, stored)


def group_rows(data: Dataset) -> tuple[list[Group], list[int]]:
    """The groups, sorted by child, and the variables that have no untargeted rows to speak of.

    For those, the largest group that is not hard stands in for the untargeted rows.
    """
    every = group_conditions(data, MOST_SEPARATE_CONDITIONS, _stated_direction)
    groups, always_targeted = [], []
    for child, theirs in groupby(every, lambda group: group.child):
        own = list(theirs)
        if data.n_rows - sum(group.size for group in own) < 2:
            always_targeted.append(child)
            if gentle := [group for group in own if group.kind != "hard"]:
                own.remove(max(gentle, key=lambda group: group.size))
        groups += own
    return groups, always_targeted


def _stated_direction(child: int, condition: int, target: Target) -> Direction | None:
    return None if target.kind == "activity" else target.direction


def gather_moments(data: Dataset, groups: list[Group], standardise: bool, run: Run) -> Moments:
    """One pass over complete data."""
    width = len(data.nodes)
    offsets = np.cumsum([0] + [width * min(group.size, width) for group in groups])
    moments = Moments(
        n_rows=data.n_rows,
        centre=np.zeros(width),
        unit=np.ones(width),
        scatter=np.zeros((width, width)),
        groups=tuple(groups),
        means=np.zeros((len(groups), width)),
        store=np.zeros(offsets[-1]),
        offsets=offsets,
    )
    total = np.zeros(width)
    for sums, products in run.map(_sums_and_products, _shifted_blocks(data, moments, run)):
        total += sums
        moments.scatter[...] += products
    _centre(moments, total / data.n_rows)
    if standardise:
        _standardise(moments)
    return moments


def _sums_and_products(block: Floats) -> tuple[Floats, Floats]:
    return block.sum(axis=0), block.T @ block


def _shifted_blocks(data: Dataset, moments: Moments, run: Run) -> Iterator[Floats]:
    """Blocks measured from a point near the mean; each group's rows are filed on the way."""
    by_condition = np.argsort(data.condition_of_row, kind="stable")
    rows_of = np.split(by_condition, np.cumsum(np.bincount(data.condition_of_row)))
    rows_of_group = [
        np.sort(np.concatenate([rows_of[k] for k in group.conditions])) for group in moments.groups
    ]
    causes = data.targeted[:, len(data.variables) :]
    for rows, block in data.labelled_blocks():
        run.report("Reading the data", rows.start, data.n_rows)
        if causes.size:
            block = np.hstack([block, causes[data.condition_of_row[rows]]])
        if rows.start == 0:
            # Going by way of a row leaves a constant at exactly zero.
            moments.centre[:] = block[0] + (block[:256] - block[0]).mean(axis=0)
        block = block - moments.centre
        for group, members in enumerate(rows_of_group):
            first, last = members.searchsorted((rows.start, rows.stop))
            if first == last:
                continue
            part = block[members[first:last] - rows.start]
            moments.means[group] += part.sum(axis=0) / len(members)
            if moments.is_scatter(group):
                moments.stored(group)[...] += part.T @ part
            else:
                moments.stored(group)[:, first:last] = part.T
        yield block
    run.report("Reading the data", data.n_rows, data.n_rows)


def _centre(moments: Moments, mean: Floats) -> None:
    for k, (group, own) in enumerate(zip(moments.groups, moments.means, strict=True)):
        shift = group.size * np.outer(own, own) if moments.is_scatter(k) else own[:, None]
        moments.stored(k)[...] -= shift
    moments.scatter[...] -= np.outer(moments.n_rows * mean, mean)
    moments.means[...] -= mean
    moments.centre[...] += mean


def _standardise(moments: Moments) -> None:
    deviation = np.sqrt(moments.scatter.diagonal().clip(0) / max(moments.n_rows - 1, 1))
    moments.unit[:] = np.where(deviation > 0, deviation, 1)
    squared = np.outer(moments.unit, moments.unit)
    for group in range(len(moments.groups)):
        moments.stored(group)[...] /= (
            squared if moments.is_scatter(group) else moments.unit[:, None]
        )
    moments.scatter[...] /= squared
    moments.means[...] /= moments.unit
