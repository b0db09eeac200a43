"""Matrices that are read a range of rows at a time, wherever they are kept."""

import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BufferedRandom
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from knockgraph.io.matrices.annotated import Annotated, CompressedRows
from knockgraph.io.matrices.hdf5 import FileArray

BLOCK_VALUES = 2_000_000
_SCRATCH_IN_MEMORY = 100 * 2**20

Matrix = Any
"""A NumPy array or a SciPy CSR matrix, of any real type."""


def block_rows(columns: int) -> int:
    """Rows per block. It follows from the shape alone, so sums agree however data are stored."""
    return max(64, BLOCK_VALUES // max(columns, 1))


class Store(Protocol):
    """A matrix whose rows can be read in any order. Sparse rows stay sparse."""

    shape: tuple[int, int]

    def read(self, start: int, stop: int) -> Matrix: ...


def pieces(store: Store, start: int = 0, stop: int | None = None) -> Iterator[Matrix]:
    """A range of rows, a block at a time."""
    step = block_rows(store.shape[1])
    stop = store.shape[0] if stop is None else stop
    for first in range(start, stop, step):
        yield store.read(first, min(first + step, stop))


def placed_pieces(store: Store) -> Iterator[tuple[slice, Matrix]]:
    """All rows, a block at a time, each with the rows that it covers."""
    starts = range(0, store.shape[0], block_rows(store.shape[1]))
    for start, block in zip(starts, pieces(store), strict=True):
        yield slice(start, start + block.shape[0]), block


def dense(matrix: Matrix) -> NDArray[np.float64]:
    """A matrix as compiled code takes it."""
    array = matrix.astype(np.float64).toarray() if sparse.issparse(matrix) else matrix
    return np.require(array, np.float64, ["C", "W"])


def entries(block: Matrix) -> NDArray[Any]:
    """The values that a block stores: all of an array, and few of a sparse matrix."""
    return block.data if sparse.issparse(block) else block


def row_of_entries(block: Matrix) -> NDArray[np.intp]:
    """The row of each of the `entries`, in a shape that broadcasts against them."""
    rows = np.arange(block.shape[0])
    return rows.repeat(np.diff(block.indptr)) if sparse.issparse(block) else rows[:, None]


def by_column(block: Matrix, values: NDArray[Any]) -> NDArray[Any]:
    """A value for each column, in a shape that broadcasts against the `entries`."""
    return values[block.indices] if sparse.issparse(block) else values


def with_values(block: Matrix, values: NDArray[Any]) -> Matrix:
    """A block whose `entries` hold other values."""
    if not sparse.issparse(block):
        return values
    return sparse.csr_array((values, block.indices, block.indptr), shape=block.shape)


def columns_of(store: Store, columns: Sequence[int] | NDArray[np.integer]) -> NDArray[Any]:
    """Some whole columns in memory, one to a row, in the type that they are stored in."""
    matrix = select(store, columns).read(0, store.shape[0])
    return np.ascontiguousarray((matrix.toarray() if sparse.issparse(matrix) else matrix).T)


def join_blocks(parts: list[Matrix], axis: int) -> Matrix:
    parts = [part for part in parts if part.shape[axis]] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if not any(map(sparse.issparse, parts)):
        return np.concatenate(parts, axis=axis)
    stack = sparse.hstack if axis else sparse.vstack
    dtype = np.result_type(np.float32, *{part.dtype for part in parts})
    return stack([sparse.csr_array(part, dtype=dtype) for part in parts], format="csr")


class Sliced:
    """Anything that gives its rows when sliced."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape = matrix, (matrix.shape[0], matrix.shape[1])

    def read(self, start: int, stop: int) -> Matrix:
        if sparse.issparse(whole := self.matrix) and whole.format == "csr":
            # SciPy's own slice converts all indices each time, if indptr is of a wider type.
            ends = whole.indptr[start : stop + 1]
            span, starts = slice(ends[0], ends[-1]), (ends - ends[0]).astype(whole.indices.dtype)
            arrays = whole.data[span], whole.indices[span], starts
            return sparse.csr_array(arrays, shape=(len(ends) - 1, whole.shape[1]), copy=True)
        rows = self.matrix[start:stop]
        rows = rows.compute() if hasattr(rows, "compute") else rows  # an AnnData may hold Dask
        return sparse.csr_array(rows) if sparse.issparse(rows) else np.asarray(rows)


class FrameColumns:
    """Numeric columns of a DataFrame, which is not copied."""

    def __init__(self, frame: pd.DataFrame, columns: list[int]) -> None:
        self.frame, self.columns, self.shape = frame, columns, (len(frame), len(columns))
        is_run = columns and (np.diff(columns) == 1).all()  # of which a slice gives a view
        self._indexer = slice(columns[0], columns[-1] + 1) if is_run else columns

    def read(self, start: int, stop: int) -> Matrix:
        rows = self.frame.iloc[start:stop].iloc[:, self._indexer]
        values = rows.to_numpy()  # of objects, if some columns are of pandas' nullable types
        return rows.to_numpy(np.float64, na_value=np.nan) if values.dtype == object else values


class Stacked:
    """Stores one above another."""

    def __init__(self, parts: Sequence[Store]) -> None:
        self._parts = parts
        self._starts = list(accumulate((part.shape[0] for part in parts), initial=0))
        self.shape = self._starts[-1], parts[0].shape[1]

    def read(self, start: int, stop: int) -> Matrix:
        found = []
        while start < stop:
            k = bisect_right(self._starts, start) - 1
            top, end = self._starts[k], min(stop, self._starts[k + 1])
            found.append(self._parts[k].read(start - top, end - top))
            start = end
        return join_blocks(found, axis=0)


class Beside:
    """Stores side by side."""

    def __init__(self, parts: Sequence[Store]) -> None:
        self._parts, self.shape = parts, (parts[0].shape[0], sum(part.shape[1] for part in parts))

    def read(self, start: int, stop: int) -> Matrix:
        return join_blocks([part.read(start, stop) for part in self._parts], axis=1)


class Changed:
    """A store whose rows pass through ``change(rows, block)`` each time they are read."""

    def __init__(self, source: Store, change: Callable[[slice, Matrix], Matrix]) -> None:
        self._source, self._change, self.shape = source, change, source.shape

    def read(self, start: int, stop: int) -> Matrix:
        return self._change(slice(start, stop), self._source.read(start, stop))


class _Selected:
    def __init__(self, whole: Store, columns: NDArray[np.intp]) -> None:
        self.whole, self.columns, self.shape = whole, columns, (whole.shape[0], len(columns))

    def read(self, start: int, stop: int) -> Matrix:
        blocks = pieces(self.whole, start, stop)
        return join_blocks([block[:, self.columns] for block in blocks], axis=0)


def select(store: Store, columns: Sequence[int] | NDArray[np.integer]) -> Store:
    """Some columns of a store, in this order."""
    chosen = np.asarray(columns, dtype=np.intp)
    if not len(chosen):
        return Sliced(np.empty((store.shape[0], 0)))
    if np.array_equal(chosen, np.arange(store.shape[1])):
        return store
    if isinstance(store, _Selected):
        return _Selected(store.whole, store.columns[chosen])
    if isinstance(store, FrameColumns):
        return FrameColumns(store.frame, [store.columns[k] for k in chosen])
    return _Selected(store, chosen)


def held_if_small(store: Store) -> Store:
    """A store that makes one block is read now, and not each time that its rows are needed."""
    rows, columns = store.shape
    return Sliced(store.read(0, rows)) if rows * columns <= BLOCK_VALUES else store


class Scratch:
    """Room for what can only be read once, or only in order. It leaves no file behind."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._size = 0

    @cached_property
    def _file(self) -> BufferedRandom:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keep(self, matrix: Matrix) -> Store:
        """Put a matrix aside, compressed if it is mostly zero."""
        some = matrix if sparse.issparse(matrix) else matrix[:: len(matrix) // 64 + 1]
        if not sparse.issparse(some) and 4 * np.count_nonzero(some) >= some.size:
            return Sliced(self._put(matrix))
        rows = sparse.csr_array(matrix, dtype=np.result_type(matrix.dtype, np.float32))
        data, indices, indptr = map(self._put, (rows.data, rows.indices, rows.indptr))
        return Sliced(CompressedRows(data, indices, indptr, rows.shape))

    def _put(self, array: NDArray[Any]) -> "NDArray[Any] | _KeptArray":
        self._size += array.nbytes
        if self._size <= _SCRATCH_IN_MEMORY:
            is_part = isinstance(array.base, np.ndarray)  # and would keep the whole alive
            return array.copy("K") if is_part or not array.flags.forc else array
        try:
            offset = self._file.seek(0, 2)
            self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}: a large table needs room in {tempfile.gettempdir()}. "
                "Set TMPDIR to a folder that has more",
            ) from error
        return _KeptArray(self, offset, array.dtype, array.shape)

    def fill(self, array: NDArray[Any], offset: int) -> None:
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(array.reshape(-1).view(np.uint8).data)


@dataclass(frozen=True, eq=False)
class _KeptArray:
    scratch: Scratch
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        array = np.empty((stop - start, *self.shape[1:]), self.dtype)
        self.scratch.fill(array, self.offset + start * array[:1].nbytes)
        return array

    def __reduce__(self) -> Any:
        """Another process cannot see the file, so it gets the values."""
        return self[:].__reduce__()


def transpose(store: Store) -> Store:
    """A store's columns as rows."""
    scratch = Scratch()
    rows, width = store.shape
    # Every range of new rows visits every panel, so panels are as wide as memory allows.
    step = max(1, 4 * BLOCK_VALUES // width)
    panels, start = [], 0
    while start < rows:
        part = store.read(start, min(start + step, rows))
        panels.append(scratch.keep(part.T))
        start += part.shape[0]
        if sparse.issparse(part):
            step = min(2 * step, max(1, 4 * BLOCK_VALUES * part.shape[0] // max(part.nnz, 1)))
    return Beside(panels)


def store_of(matrix: Annotated) -> Store:
    """Plain rows are read in place. Others, and CSC columns, are decoded just once."""
    store: Store = Sliced(matrix.values)
    if matrix.is_transposed:
        store = transpose(store)
    elif matrix.read_once:
        parts = list(map(Scratch().keep, pieces(store)))
        is_file = isinstance(matrix.values, FileArray | CompressedRows)
        store = _Decoded(parts, store) if is_file else Stacked(parts)
    return Beside([store, *map(Sliced, matrix.beside)]) if matrix.beside else store


class _Decoded(Stacked):
    """A compressed file's rows, decoded once. Another process reads its own from the file."""

    def __init__(self, parts: Sequence[Store], original: Store) -> None:
        super().__init__(parts)
        self._original = original

    def __reduce__(self) -> Any:
        return Stacked, ([self._original],)


class StoredRows:
    """A store as the rows of a data set."""

    def __init__(self, store: Store) -> None:
        self.store, self.shape = store, store.shape

    def blocks(self) -> Iterator[NDArray[np.float64]]:
        return map(dense, pieces(self.store))
