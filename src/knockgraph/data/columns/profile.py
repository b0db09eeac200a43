"""One pass over the numbers, for all that must be known to understand each column."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from knockgraph.data.groupings import Marks
from knockgraph.data.moments import Floats
from knockgraph.data.storage import Matrix, Store, pieces, select
from knockgraph.data.subsets import sample_of

Profile = Any
"""A NumPy record array, with a record per column.

``present``, ``nonzeros`` and ``at_high`` count its values, those that are not zero, and those that
equal the highest. ``fingerprint`` is their sum, each times a random weight of its row. Only where
all are ``whole`` numbers are ``at_high``, ``squares`` and ``variance`` right.
"""

_TALLIED = 16
_SUMS = "present", "nonzeros", "at_high", "total", "squares", "fingerprint"
_FIGURES = [(name, float) for name in (*_SUMS, "low", "high", "average", "variance")]
_RECORD = np.dtype([*_FIGURES, ("whole", bool)], align=True)


@dataclass(frozen=True, eq=False)
class Numbers:
    """Numeric columns, with the one profile and the one sample of rows by which they are judged."""

    names: list[str]
    store: Store
    profile: Profile

    @cached_property
    def sample(self) -> Floats:
        return sample_of(self.store)

    def only(self, kept: Marks) -> "Numbers":
        if kept.all():
            return self
        store = select(self.store, np.flatnonzero(kept))
        return Numbers(list(compress(self.names, kept)), store, self.profile[kept])


@np.errstate(all="ignore")
def profile(store: Store) -> Profile:
    seen: Profile = np.zeros(store.shape[1], _RECORD).view(np.recarray)
    seen["present"], seen["low"], seen["high"], seen["whole"] = store.shape[0], np.inf, -np.inf, 1
    random, tally = np.random.default_rng(0), np.zeros((len(seen), _TALLIED), np.int32)
    records, fingerprints = seen.view(_RECORD, np.ndarray), np.zeros(len(seen))
    for block in pieces(store) if len(seen) else ():
        weights = random.random(block.shape[0])
        if sparse.issparse(block):
            from knockgraph.data.sparse_kernels import add_tally, add_to_profile, csr_arrays

            add_to_profile(*csr_arrays(block), weights, records, tally, fingerprints)
        else:
            _add_dense(seen, block, weights)
    if tally.any():
        add_tally(records, tally)
    seen.fingerprint += fingerprints
    zeros = seen.present - seen.nonzeros  # which sparse blocks leave out
    seen.at_high = np.where((zeros > 0) & (seen.high <= 0), zeros, seen.at_high)
    seen.low[(zeros > 0) & (seen.low > 0)] = seen.high[(zeros > 0) & (seen.high < 0)] = 0
    seen.average = seen.total / np.maximum(seen.present, 1)
    seen.variance = seen.squares / np.maximum(seen.present, 1) - seen.average**2
    return seen


def _add_dense(seen: Profile, block: Matrix, weights: Floats) -> None:
    high = np.fmax(seen.high, np.fmax.reduce(block))
    seen.at_high[high > seen.high] = 0
    seen.low, seen.high = np.fmin(seen.low, np.fmin.reduce(block)), high
    total, filled = block.sum(axis=0, dtype=np.float64), block
    if np.isnan(total).any():
        missing = np.isnan(block)
        seen.present -= _count(missing)
        filled = np.where(missing, 0, block)
        total = filled.sum(axis=0, dtype=np.float64)
    seen.total += total
    seen.fingerprint += weights @ filled
    seen.nonzeros += _count(filled != 0)
    seen.whole &= (filled[:4] == np.rint(filled[:4])).all(axis=0)
    if seen.whole.any():
        columns = slice(None) if seen.whole.mean() > 0.3 else np.flatnonzero(seen.whole)
        part = filled[:, columns]
        if part.dtype.kind == "f":
            seen.whole[columns] &= (part == np.rint(part)).all(axis=0)
        seen.squares[columns] += np.einsum("ij,ij->j", part, part, dtype=np.float64)
        seen.at_high[columns] += _count(block[:, columns] == high[columns])


def _count(marks: Marks) -> Any:
    return marks.view(np.uint8).sum(axis=0, dtype=np.int32)
