"""The one pass over the matrix: weighted sums, and sums of squares, for every unit."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from knockgraph._runtime.memory import require_memory
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.data.preparation.depth import DEEP, SHALLOWEST, Depth, fit_depth
from knockgraph.data.preparation.groups import ENOUGH_CELLS
from knockgraph.data.storage import (
    Matrix,
    Store,
    block_rows,
    dense,
    entries,
    pieces,
    row_of_entries,
    with_values,
)
from knockgraph.data.subsets import sampled_rows
from knockgraph.effects.design import Design
from knockgraph.effects.significance import Array, median

HALF_COUNT = 0.5
_ROWS_PER_SUM, _MOST_TASKS = 16, 16
_COPIES = 3
"""The peak memory of the whole estimate, in multiples of the sums."""
_MOST_BYTES_IN_FLIGHT = 2**30


@dataclass(frozen=True, eq=False)
class Measure:
    """What is averaged.

    The ``kind`` is "rates" for counts over depth, which are logged after averaging; "logs" for
    the deep counts of a few bulk samples, which are logged before; and otherwise "values".
    ``origin`` is subtracted, so that a large mean does not swamp the squares.
    """

    kind: Literal["rates", "logs", "values"]
    depth: Depth
    origin: Array
    dtype: type[np.floating]
    has_zeros: bool = True

    def of(self, block: Matrix) -> tuple[Matrix, Array]:
        """A block's values, in a copy, and its rows' depths."""
        depth = np.maximum(self.depth.of(block), SHALLOWEST)
        assay = self.depth.assay_of_variable
        if sparse.issparse(block) and self.kind != "logs" and not self.origin.any():
            if depth.shape[1] == 1:
                values = depth[:, 0].astype(self.dtype).repeat(np.diff(block.indptr))
            else:
                values = depth.astype(self.dtype)[row_of_entries(block), assay[block.indices]]
            np.divide(block.data, values, out=values, casting="unsafe")
            return with_values(block, values), depth
        values = dense(block) / (depth if depth.shape[1] == 1 else depth[:, assay])
        if self.kind == "logs":
            np.log(values + HALF_COUNT, out=values)
        values -= self.origin
        return values, depth

    def weights(self, depth: Array) -> Array:
        """For rates, the best weights for a gene whose noise is half from counting."""
        if self.kind != "rates":
            return np.ones(len(depth))
        main = depth[:, np.bincount(self.depth.assay_of_variable).argmax()]
        return 2 * main / (1 + main)


def choose_measure(data: Dataset, design: Design) -> Measure:
    """Judged from a sample of the rows."""
    is_large = len(sampled_rows(data.rows.shape)) < data.n_rows
    dtype = np.float32 if is_large else np.float64
    rates = Measure("rates", fit_depth(data), np.zeros(len(data.variables)), dtype)
    counted = data.scale == "counts" and data.transform == "none"
    if counted and np.median(design.carried.sum(axis=0)) >= ENOUGH_CELLS:
        return rates
    sample = data.sample()
    block = sample.rows.store.read(0, min(sample.n_rows, block_rows(len(data.variables))))
    values = dense(block)
    if counted and (values >= DEEP).sum() <= (values > 0).sum() / 2:
        return rates
    has_zeros = bool(np.fmin.reduce(values, axis=None) == 0)
    measure = replace(rates, kind="logs" if counted else "values", has_zeros=has_zeros)
    if sparse.issparse(block) and not counted:
        return measure
    origin = np.nan_to_num(median(measure.of(block)[0], axis=0))
    return replace(measure, origin=origin, dtype=np.float64)


class Sums(NamedTuple):
    """Columns of a design × genes. ``missing`` marks the values left out, as rows × genes."""

    sums: Array
    squares: Array
    depth: Array
    missing: sparse.csr_array


def compact(design: sparse.csr_array) -> tuple[Array, sparse.csr_array]:
    """The columns that have any entry, and the design with those alone."""
    is_present = np.bincount(design.indices) > 0
    present, position = np.flatnonzero(is_present), np.cumsum(is_present) - 1
    arrays = design.data, position[design.indices], design.indptr
    return present, sparse.csr_array(arrays, (design.shape[0], len(present)))


def _sum_rows(store: Store, measure: Measure, task: tuple[int, sparse.csr_array]) -> Sums:
    start, design = task
    sums, squares = (np.zeros((design.shape[1], store.shape[1]), measure.dtype) for _ in range(2))
    depths, missing, done = [], [], 0
    for block in pieces(store, start, start + design.shape[0]):
        values, depth = measure.of(block)
        part = design[done : done + len(depth)]
        part.data *= np.repeat(measure.weights(depth), np.diff(part.indptr))
        missing.append(_zero_missing(values))
        if sparse.issparse(values):
            from knockgraph.data.sparse_kernels import add_rows, csr_arrays

            add_rows(*csr_arrays(values), *csr_arrays(part.astype(measure.dtype)), sums, squares)
        else:
            present, part = compact(part)
            gather = part.T.tocsr()
            sums[present] += gather @ values
            squares[present] += gather @ np.square(values, out=values)
        depths.append(depth)
        done += len(depth)
    return Sums(sums, squares, np.vstack(depths), sparse.vstack(missing, format="csr"))


def _zero_missing(values: Matrix) -> sparse.csr_array:
    """Put zeros in place of NaN, and say where."""
    stored = entries(values)
    if not np.isnan(stored.sum()):
        return sparse.csr_array(values.shape, dtype=bool)
    absent = np.isnan(stored)
    stored[absent] = 0
    return sparse.csr_array(with_values(values, absent), copy=True) > 0


def sum_rows(store: Store, measure: Measure, design: sparse.csr_array, run: Run) -> Sums:
    """Read every row once. The tasks follow from the shapes alone, and so does the answer."""
    (rows, genes), columns = store.shape, design.shape[1]
    # A task returns a dense matrix of sums, which is only worth it for many times as many rows.
    worthwhile = rows // max(block_rows(genes), _ROWS_PER_SUM * columns)
    tasks = 2 ** int(np.log2(np.clip(worthwhile, 1, _MOST_TASKS)))
    edges = np.linspace(0, rows, tasks + 1).astype(int).tolist()
    size = 2 * columns * genes * np.dtype(measure.dtype).itemsize
    require_memory(
        _COPIES * size,
        f"Estimating effects on {genes:,} genes",
        "Keep fewer genes, or leave out guides= so that there are only targets to compare.",
    )
    at_once = max(_MOST_BYTES_IN_FLIGHT // size, 1) if run.executor is None else tasks
    depths, missing = list[Array](), []
    for first in range(0, tasks, at_once):
        spans = pairwise(edges[first : first + at_once + 1])
        wave = ((start, design[start:stop]) for start, stop in spans)
        for part in run.map(partial(_sum_rows, store, measure), wave):
            if not depths:  # A cluster's arrays may be read-only.
                sums, squares = (np.require(m, None, "W") for m in (part.sums, part.squares))
            else:
                sums += part.sums
                squares += part.squares
            depths.append(part.depth)
            missing.append(part.missing)
            del part
            run.report("Reading the data", edges[len(depths)], rows)
    return Sums(sums, squares, np.vstack(depths), sparse.vstack(missing, format="csr"))
