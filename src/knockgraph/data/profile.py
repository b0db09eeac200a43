"""One pass over the numbers, for all that must be known to understand each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from knockgraph.data.storage import Matrix, Store, pieces

Floats = NDArray[np.float64]

MOST_FOR_SUMS = 2000
"""Beyond this many columns the sketch can show copies of a column, but not sums of several."""


@dataclass(frozen=True, eq=False)
class Profile:
    """An entry per column.

    Attributes
    ----------
    present, nonzero, at_high
        How many values there are, how many are not zero, and how many equal the highest.
    whole
        Whether all are whole numbers. Only then are ``at_high`` and ``variance`` kept up.
    sketch
        A few random mixtures of the centred rows. A linear relation among the columns holds in
        the sketch, and almost surely no other does.
    """

    present: Floats
    nonzero: Floats
    low: Floats
    high: Floats
    at_high: Floats
    mean: Floats
    variance: Floats
    whole: NDArray[np.bool_]
    sketch: Floats

    def of(self, columns: NDArray[Any] | list[int]) -> "Profile":
        return Profile(**{name: values[..., columns] for name, values in vars(self).items()})


@np.errstate(all="ignore")
def profile(store: Store) -> Profile:
    rows, width = store.shape
    sums = _Sums(width, min(rows, 3 * width // 2 + 50 if width <= MOST_FOR_SUMS else 12))
    for piece in pieces(store):
        if sparse.issparse(piece):
            sums.add_sparse(sparse.csr_array(piece, dtype=np.float64, copy=True))
        else:
            sums.add_dense(np.asarray(piece, dtype=np.float64))
    present = rows - sums.gaps
    mean = sums.total / np.maximum(present, 1)
    return Profile(
        present=present,
        nonzero=sums.nonzero,
        low=sums.low,
        high=sums.high,
        at_high=sums.at_high,
        mean=mean,
        variance=sums.squares / np.maximum(present, 1) - mean**2,
        whole=sums.whole,
        sketch=sums.mixed - (sums.mixed_ones[:, None] - sums.mixed_gaps) * mean,
    )


class _Sums:
    def __init__(self, width: int, mixtures: int) -> None:
        self.gaps, self.nonzero, self.at_high, self.total, self.squares = np.zeros((5, width))
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self.whole = np.ones(width, dtype=bool)
        self.mixed, self.mixed_gaps = np.zeros((2, mixtures, width))
        self.mixed_ones = np.zeros(mixtures)
        self._rows = 0
        self._random = np.random.default_rng(0)

    def _mixer(self, rows: int) -> Matrix:
        """Deals the next rows out to the mixtures in turn, each with a random weight."""
        mixtures = len(self.mixed)
        weights = self._random.uniform(1, 2, rows) * self._random.choice([-1, 1], rows)
        places = (self._rows + np.arange(rows)) % mixtures, np.arange(rows)
        self._rows += rows
        mixer = sparse.csr_array((weights, places), shape=(mixtures, rows))
        self.mixed_ones += mixer.sum(axis=1)
        return mixer

    def _raise_high(self, high: Floats) -> None:
        self.at_high[high > self.high] = 0
        self.high = np.fmax(self.high, high)

    def add_dense(self, block: Floats) -> None:
        mixer = self._mixer(len(block))
        self.low = np.fmin(self.low, np.fmin.reduce(block))
        self._raise_high(np.fmax.reduce(block))
        total, raw = block.sum(axis=0), block
        if np.isnan(total).any():
            gaps = np.isnan(block)
            block = np.where(gaps, 0, block)
            self.gaps += gaps.sum(axis=0)
            self.mixed_gaps += mixer @ gaps
            total = block.sum(axis=0)
        self.total += total
        self.nonzero += np.count_nonzero(block, axis=0) if self.nonzero.min(initial=99) < 99 else 0
        self.mixed += mixer @ block
        self.whole &= (block[:4] == np.rint(block[:4])).all(axis=0)
        if self.whole.any():
            columns = slice(None) if self.whole.mean() > 0.3 else np.flatnonzero(self.whole)
            part = block[:, columns]
            self.whole[columns] &= (part == np.rint(part)).all(axis=0)
            self.squares[columns] += np.einsum("ij,ij->j", part, part)
            self.at_high[columns] += (raw[:, columns] == self.high[columns]).sum(axis=0)

    def add_sparse(self, block: Matrix) -> None:
        block.sum_duplicates()
        rows, width = block.shape
        mixer = self._mixer(rows)
        values, columns = block.data, block.indices.astype(np.intp)
        zeros = rows - np.bincount(columns, minlength=width)
        if (gaps := np.isnan(values)).any():
            marks = sparse.csr_array((gaps.astype(float), block.indices, block.indptr), block.shape)
            self.gaps += marks.sum(axis=0)
            self.mixed_gaps += (mixer @ marks).toarray()
            values, columns = values[~gaps], columns[~gaps]
            block.data[gaps] = 0
        low, high = np.where(zeros, 0, np.inf), np.where(zeros, 0, -np.inf)
        np.minimum.at(low, columns, values)
        np.maximum.at(high, columns, values)
        self.low = np.fmin(self.low, low)
        self._raise_high(high)
        self.total += np.bincount(columns, values, width)
        self.nonzero += np.bincount(columns, values != 0, width)
        self.mixed += (mixer @ block).toarray()
        self.whole[columns[values != np.rint(values)]] = False
        self.squares += np.bincount(columns, values * values, width)
        self.at_high += np.bincount(columns, values == self.high[columns], width)
        self.at_high += zeros * (self.high == 0)
