"""Some rows of a store, left where they are."""

import numpy as np
from numpy.typing import NDArray

from knockgraph.data.storage import Matrix, Store, block_rows, dense, join_blocks

_SAMPLED_VALUES = 2_000_000
_FEWEST_SAMPLED, _MOST_SAMPLED, _RUNS = 100, 10_000, 50


class TakenRows:
    """The ``rows`` of a store, in any order and with repeats. Sparse rows stay sparse."""

    def __init__(self, whole: Store, rows: NDArray[np.intp]) -> None:
        self.whole, self.rows, self.shape = whole, rows, (len(rows), whole.shape[1])

    def read(self, start: int, stop: int) -> Matrix:
        wanted, order = np.unique(self.rows[start:stop], return_inverse=True)
        if not len(wanted):
            return np.empty((0, self.shape[1]))
        # Each read stays within a block, and skips long stretches that are not wanted.
        step = block_rows(self.shape[1])
        breaks = (np.diff(wanted // step) > 0) | (np.diff(wanted) > step // 16)
        runs = np.split(wanted, np.flatnonzero(breaks) + 1)
        parts = [_rows(self.whole.read(int(k[0]), int(k[-1]) + 1), k - k[0]) for k in runs]
        return _rows(join_blocks(parts, axis=0), order)


def _rows(block: Matrix, rows: NDArray[np.intp]) -> Matrix:
    return block if np.array_equal(rows, np.arange(block.shape[0])) else block[rows]


def spaced_rows(rows: int, most: int, runs: int) -> NDArray[np.intp]:
    """All rows of a small table; of a large one, evenly spaced runs, which are quick to read."""
    if rows <= most:
        return np.arange(rows)
    return np.add.outer(np.arange(runs) * rows // runs, np.arange(most // runs)).ravel()


def sampled_rows(shape: tuple[int, int]) -> NDArray[np.intp]:
    most = min(max(_SAMPLED_VALUES // max(shape[1], 1), _FEWEST_SAMPLED), _MOST_SAMPLED)
    return spaced_rows(shape[0], most, _RUNS)


def sample_of(store: Store, most: int | None = None) -> NDArray[np.float64]:
    """The values in a store's `sampled_rows`, or in at ``most`` so many. Do not write to them."""
    rows = sampled_rows(store.shape)
    rows = rows if most is None else rows[:: len(rows) // most + 1]
    taken = store if len(rows) == store.shape[0] else TakenRows(store, rows)
    return dense(taken.read(0, len(rows)))
