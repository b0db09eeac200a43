"""Parquet files. Columns are taken by position, as a name may be repeated."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from knockgraph._runtime.errors import refusing
from knockgraph._runtime.files import FilePath
from knockgraph.io.formats import import_extra
from knockgraph.io.tables.blocks import BLOCK_CELLS, Block, IsText, Stream
from knockgraph.io.tables.cells import clean
from knockgraph.io.text import existing_file


@contextmanager
def open_parquet(path: FilePath) -> Iterator[Any]:
    """A Parquet file. A fault met while reading it is reported as bad input."""
    parquet = import_extra("pyarrow.parquet", "parquet", path)
    from pyarrow import ArrowException

    errors = ArrowException, OSError, UnicodeError
    with (
        refusing(f"{path} is a damaged Parquet file", "Write it again.", *errors),
        parquet.ParquetFile(existing_file(path), buffer_size=2**16, pre_buffer=False) as file,
    ):
        yield file


def parquet_stream(path: FilePath, is_text: IsText) -> Stream:
    """The rows of a Parquet file, whose schema says which columns hold numbers."""
    with open_parquet(path) as file:
        from pyarrow.types import is_floating, is_integer

        fields = list(file.schema_arrow)
    columns = [re.sub(r"^__index_level_\d+__$", "index", clean(field.name)) for field in fields]
    numeric = [
        k
        for k, (name, field) in enumerate(zip(columns, fields, strict=True))
        if (is_integer(field.type) or is_floating(field.type)) and name and not is_text(name, k)
    ]
    return Stream(str(path), columns, numeric, _blocks(path, numeric, len(columns)))


def _blocks(path: FilePath, numeric: list[int], width: int) -> Iterator[Block]:
    text, first = set(range(width)) - set(numeric), 1
    with open_parquet(path) as file:
        # In the blocks that will be read later, so that none has to be joined from two.
        rows = max(512, BLOCK_CELLS // max(len(numeric), 1))
        for batch in file.iter_batches(rows):
            numbers = np.empty((len(batch), 0))
            if numeric:  # Arrow copies the columns into one array, with NaN for what is missing.
                tensor = batch.select(numeric).to_tensor(null_to_nan=True, row_major=False)
                numbers = tensor.to_numpy()
            words = {k: batch.column(k).to_pandas() for k in text}
            yield Block(np.arange(first, first + len(batch)), numbers, words)
            first += len(batch)
