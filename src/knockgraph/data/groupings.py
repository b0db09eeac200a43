"""How two ways of grouping the rows lie to each other. A grouping is a code for each row."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.sparse import csgraph

Codes = NDArray[np.integer]
Marks = NDArray[np.bool_]
T = TypeVar("T")


def crossed(first: Codes, *others: Codes | None) -> Codes:
    """The combinations that occur, numbered from 0 in their order."""
    codes = first.astype(np.int64)
    for other in others:
        if other is not None:
            codes = pd.factorize(codes, sort=True)[0] * (int(other.max()) + 1) + other
    return pd.factorize(codes, sort=True)[0]


def count(codes: Codes) -> int:
    return len(pd.unique(codes))


def is_nested(inner: Codes, outer: Codes) -> bool:
    """Whether rows that share an ``inner`` label always share the ``outer`` one."""
    return bool((of_groups(inner, outer)[inner] == outer).all())


def of_groups(groups: Codes, codes: Codes) -> Codes:
    """For each group, the code of one of its rows."""
    found = np.zeros(groups.max() + 1, codes.dtype)
    found[groups] = codes
    return found


def connected(groups: Codes, batches: Codes) -> tuple[int, Codes]:
    """Into how many parts the batches fall that share no group of rows, and the part of each."""
    meets = sparse.csr_array((np.ones(len(groups)), (batches, groups)))
    _, part_of = csgraph.connected_components(
        sparse.bmat([[None, meets], [meets.T, None]]), directed=False
    )
    part_of = crossed(part_of[: meets.shape[0]])
    return count(part_of[batches]), part_of


def evenness(groups: Codes, levels: Codes) -> tuple[bool, bool]:
    """Whether the groups' mixes of levels differ beyond chance; and agree beyond it, as if planned.

    Pearson's χ² is taken over all groups, and for each alone, so that one in thousands is seen.
    """
    found = sparse.csr_array((np.ones(len(groups)), (crossed(groups), crossed(levels))))
    sizes, shares = found.sum(axis=1), found.sum(axis=0) / len(groups)
    misfit = np.maximum(found.power(2) @ (1 / shares) / sizes - sizes, 0)
    freedom = len(shares) - 1
    overall = special.chdtrc(freedom * (len(sizes) - 1), misfit.sum())
    least = special.chdtrc(freedom, misfit[sizes * shares.min() >= 2].max(initial=0))
    is_uneven = min(overall, least * len(sizes)) < 0.005
    return bool(is_uneven), bool(overall > 0.995 and found.nnz == np.prod(found.shape))


def one_hot(codes: Codes, width: int | None = None) -> sparse.csr_array:
    """``[row, group]``. A row whose code is negative is in no group."""
    rows = np.flatnonzero(codes >= 0)
    shape = len(codes), codes.max(initial=-1) + 1 if width is None else width
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape)


def membership(keys: Sequence[Collection[T]], groups: Iterable[T] = ()) -> sparse.csr_array:
    """``[row, group]``, for rows that may be in several. Any further groups follow ``groups``."""
    position = {key: k for k, key in enumerate(groups)}
    columns = [position.setdefault(key, len(position)) for own in keys for key in own]
    ends = np.cumsum([0, *map(len, keys)])
    return sparse.csr_array((np.ones(len(columns)), columns, ends), (len(keys), len(position)))
