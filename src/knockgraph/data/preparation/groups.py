"""Rows that were treated alike, in groups whose number follows the targets."""

import numpy as np
from scipy import sparse

from knockgraph.data.dataset import Dataset
from knockgraph.data.groupings import Codes, membership

ENOUGH_CELLS = 20
"""A condition with this many rows is estimated on its own."""


def is_combinatorial(data: Dataset) -> bool:
    """Whether cells carry many guides each, so that most combinations are seen about once."""
    several = sum(len(condition.targets) > 1 for condition in data.conditions)
    return several > max(200, data.n_rows / ENOUGH_CELLS)


def groups_of_conditions(data: Dataset) -> sparse.csr_array:
    """``member[condition, group]``.

    A group is a condition, except that the rare combinations of a combinatorial screen belong to
    the group of each of their targets.
    """
    if not is_combinatorial(data):
        return sparse.csr_array(sparse.identity(len(data.conditions)))
    keys: list[list[object]] = []
    for condition, size in zip(data.conditions, np.bincount(data.condition_of_row), strict=True):
        names = tuple(target.name for target in condition.targets)
        keys.append([names] if size >= ENOUGH_CELLS or not names else [*zip(names)])
    return membership(keys)


def group_of_rows(data: Dataset, pool_controls: bool = False) -> Codes:
    """For moments within and between groups: each condition is put in one of its groups."""
    picked = np.arange(len(data.conditions))
    if is_combinatorial(data):
        member = groups_of_conditions(data)
        picked = member.indices[member.indptr[:-1] + picked % np.diff(member.indptr)]
    if pool_controls:
        picked[[not condition.targets for condition in data.conditions]] = -1
    return np.unique(picked, return_inverse=True)[1].astype(np.int32)[data.condition_of_row]
