"""Arrays in HDF5 files, left on disk until their rows are asked for."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from knockgraph._runtime.errors import InputError, refusing
from knockgraph.io.formats import import_extra
from knockgraph.io.matrices.annotated import CompressedRows
from knockgraph.io.text import existing_file


@contextmanager
def open_hdf5(source: Any) -> Iterator[Any]:
    """An HDF5 file, whose faults are reported as bad input. An object is given as it is."""
    if not isinstance(source, str | os.PathLike):
        yield source
        return
    h5py = import_extra("h5py", "h5ad", source)
    fault = f"{source} cannot be read as AnnData, MuData or a Cell Ranger matrix"
    errors = OSError, KeyError, IndexError, ValueError, TypeError
    with refusing(fault, "", *errors), h5py.File(existing_file(source), "r") as file:
        yield file


def compressed_rows(group: Any, rows: int, columns: int) -> CompressedRows:
    data, indices, indptr = (FileArray(group[key]) for key in ("data", "indices", "indptr"))
    return CompressedRows(data, indices, indptr, (int(rows), int(columns)))


class FileArray:
    """An array of numbers whose file is open only during a read: it pickles and holds no lock."""

    def __init__(self, array: Any) -> None:
        self._file = Path(array.file.filename).resolve()
        self._key, self.shape, self._first_stamp = array.name, array.shape, self._stamp()
        if array.dtype.kind not in "biuf":
            raise InputError(f"{self._file} holds values of type {array.dtype}, not real numbers.")
        self._dtype, self._extents = array.dtype, _extents(array)

    def _stamp(self) -> tuple[int, int]:
        status = existing_file(self._file).stat()
        return status.st_size, status.st_mtime_ns

    def __getitem__(self, rows: slice) -> Any:
        if self._stamp() != self._first_stamp:
            raise InputError(f"{self._file} has changed since it was read. Read it again.")
        if self._extents is None:
            with open_hdf5(self._file) as file:
                return file[self._key][rows]
        start, stop, _ = rows.indices(self.shape[0])
        values = np.empty((max(stop - start, 0), *self.shape[1:]), self._dtype)
        self._fill(
            values.reshape(-1).view(np.uint8).data, start * values[:1].nbytes, *self._extents
        )
        return values

    def _fill(self, room: memoryview, at: int, starts: list[int], places: list[int]) -> None:
        k = bisect_right(starts, at) - 1
        with self._file.open("rb", buffering=0) as file:
            while len(room):
                file.seek(places[k] + at - starts[k])
                if not (size := file.readinto(room[: starts[k + 1] - at])):
                    raise InputError(f"{self._file} is damaged: it ends inside its values.")
                room, at = room[size:], at + size
                k += at == starts[k + 1]


def _extents(array: Any) -> tuple[list[int], list[int]] | None:
    """Where each run of an array's bytes starts in the array and in the file; None if encoded.

    Reading those directly is three times as fast as reading through HDF5.
    """
    settings = array.id.get_create_plist()
    if settings.get_nfilters() or array.file.userblock_size or not array.dtype.isnative:
        return None
    if array.chunks is None:
        place = array.id.get_offset()
        return None if place is None else ([0, array.nbytes], [place])
    if array.ndim > 1 or not hasattr(array.id, "chunk_iter"):
        return None
    chunks: list[Any] = []
    array.id.chunk_iter(chunks.append)
    size, starts, places = array.chunks[0] * array.dtype.itemsize, list[int](), list[int]()
    if len(chunks) * size < array.nbytes:  # some were never written
        return None
    for k, chunk in enumerate(sorted(chunks, key=lambda chunk: chunk.chunk_offset)):
        if not places or chunk.byte_offset - places[-1] != k * size - starts[-1]:
            starts.append(k * size)
            places.append(chunk.byte_offset)
    return [*starts, array.nbytes], places
