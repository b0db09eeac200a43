"""What every format of annotated matrices is read as."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import refusing


@dataclass(frozen=True, eq=False)
class CompressedRows:
    """The three arrays of a CSR matrix, each of which may be on disk."""

    data: Any
    indices: Any
    indptr: Any
    shape: tuple[int, int]

    @cached_property
    def _ends(self) -> Any:
        return self.indptr[:]

    def __reduce__(self) -> Any:
        """Another process reads the ends of the rows for itself."""
        return CompressedRows, (self.data, self.indices, self.indptr, self.shape)

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        start, stop, _ = rows.indices(self.shape[0])
        ends = self._ends[start : stop + 1]
        span = slice(int(ends[0]), int(ends[-1]))
        arrays = self.data[span], self.indices[span], ends - ends[0]
        with refusing("The sparse matrix is damaged", "Write it again.", ValueError):
            block = sparse.csr_array(arrays, shape=(stop - start, self.shape[1]))
            block.check_format(full_check=True)  # SciPy would crash on a damaged file's indices
        return block


class Annotated(NamedTuple):
    """Values, with a row of ``obs`` for each of their rows and one of ``var`` for each column.

    Attributes
    ----------
    values
        Gives its rows when sliced or, if ``is_transposed``, its columns.
    read_once
        Whether the values are slow to decode, or may not be there later.
    beside
        Matrices in memory with further columns, which ``var`` lists too.
    scale
        What the file says that the values are: "counts", "log", "log2" or "log10".
    layers
        The names of the other matrices of the same shape.
    """

    name: str
    values: Any
    obs: pd.DataFrame
    var: pd.DataFrame
    read_once: bool = False
    is_transposed: bool = False
    beside: tuple[Any, ...] = ()
    scale: str | None = None
    layers: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        rows, columns = self.values.shape[:: -1 if self.is_transposed else 1]
        return rows, columns + sum(part.shape[1] for part in self.beside)
