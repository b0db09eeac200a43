"""Contingency tables, counted from bit-packed columns.

A set of rows is a string of bits, so the count in a cell is the popcount of an AND. Only cells
that hold a row are kept. When a family has too many for that to pay, its rows are labelled with
their configuration instead, at a cost that no longer depends on the number of cells.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from knockgraph.compiled import lean_kernel

MOST_CELLS = 512
"""Up to this many occupied cells, ANDs of 64 rows at a time beat a pass over the rows."""

_WORD_BITS = 64
_WORDS_PER_STEP = 16  # what an unrolled vector loop takes, so that it has no remainder


class Columns(NamedTuple):
    """Categorical columns, twice: as ``codes[column, row]``, and as a string of bits per level.

    Level k of a column is ``bits[first[column] + k]``. A code equal to the number of levels
    leaves the row out of tables that have that column as their outcome. The last column is
    constant.
    """

    codes: NDArray[np.uint16]
    levels: NDArray[np.int64]
    first: NDArray[np.int64]
    bits: NDArray[np.uint64]


class Cells(NamedTuple):
    """Scratch space: the rows split by parents and outcome, in either form."""

    masks: NDArray[np.uint64]  # two halves, each split into the other in turn
    about: NDArray[np.int64]  # each cell's configuration, outcome and size
    labels: NDArray[np.int32]  # each row's configuration, without and with the candidate
    lookup: NDArray[np.int32]


def pack(columns: Sequence[NDArray[np.integer]], levels: Sequence[int], n_rows: int) -> Columns:
    """Pack columns of codes, and add the constant one."""
    codes = np.array([*columns, np.zeros(n_rows)], dtype=np.uint16)
    counts = np.array([*levels, 1], dtype=np.int64)
    first = np.cumsum(counts) - counts
    words = -(-n_rows // (_WORD_BITS * _WORDS_PER_STEP)) * _WORDS_PER_STEP
    octets = np.zeros((counts.sum(), words * 8), dtype=np.uint8)
    for column, start, count in zip(codes, first, counts, strict=True):
        packed = np.packbits(column == np.arange(count, dtype=np.uint16)[:, None], axis=1)
        octets[start : start + count, : packed.shape[1]] = packed
    return Columns(codes, counts, first, octets.view(np.uint64))


def new_cells(columns: Columns, most_levels: int) -> Cells:
    """Scratch space for parents of up to ``most_levels`` levels."""
    n_rows = columns.codes.shape[1]
    return Cells(
        masks=np.empty((2 * MOST_CELLS, columns.bits.shape[1]), dtype=np.uint64),
        about=np.empty((MOST_CELLS, 3), dtype=np.int64),
        labels=np.empty((2, n_rows), dtype=np.int32),
        lookup=np.empty(n_rows * most_levels, dtype=np.int32),
    )


def new_table(columns: Columns, most_levels: int) -> NDArray[np.int32]:
    """Room for any table that ``count`` makes."""
    n_rows = columns.codes.shape[1]
    lines = max(n_rows, min(n_rows, MOST_CELLS) * most_levels)
    return np.empty(lines * int(columns.levels.max()), dtype=np.int32)


@intrinsic
def _popcount(_context: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _signature, values: builder.ctpop(values[0])


@lean_kernel
def split(
    columns: Columns, cells: Cells, parents: NDArray[np.int32], outcome: int
) -> tuple[int, int]:
    """Split the rows by the parents and then the outcome, ready for ``count``.

    Returns the numbers of occupied configurations and cells; the second is -1 if the rows were
    labelled instead.
    """
    bits, masks, about = columns.bits, cells.masks, cells.about
    words = bits.shape[1]
    # Start in the half from which the last split ends in the first.
    source = MOST_CELLS * ((len(parents) + 1) % 2)
    everything = len(bits) - 1
    for word in range(words):
        masks[source, word] = bits[everything, word]
    configurations = found = 1
    for step in range(len(parents) + 1):
        column = parents[step] if step < len(parents) else outcome
        target = MOST_CELLS - source
        configurations, found = found, 0
        for cell in range(configurations):
            for level in range(columns.levels[column]):
                if found == MOST_CELLS:
                    return label(columns.codes, columns.levels, parents, cells), -1
                old, new, by = source + cell, target + found, columns.first[column] + level
                size = np.uint64(0)
                for word in range(words):
                    both = masks[old, word] & bits[by, word]
                    masks[new, word] = both
                    size += _popcount(both)
                if size:
                    about[found, 0], about[found, 1], about[found, 2] = cell, level, size
                    found += 1
        source = target
    return configurations, found


@lean_kernel
def label(
    codes: NDArray[np.uint16], levels: NDArray[np.int64], parents: NDArray[np.int32], cells: Cells
) -> int:
    """Number the parents' occupied configurations in ``cells.labels[0]``, and count them."""
    labels = cells.labels[0]
    for row in range(codes.shape[1]):
        labels[row] = 0
    found = 1
    for parent in parents:
        found = refine(labels, found, codes[parent], levels[parent], cells.lookup, labels)
    return found


@lean_kernel
def refine(
    labels: NDArray[np.int32],
    n_labels: int,
    codes: NDArray[np.uint16],
    levels: int,
    lookup: NDArray[np.int32],
    out: NDArray[np.int32],
) -> int:
    """Number the pairs of label and code that occur, and count them."""
    for pair in range(n_labels * levels):
        lookup[pair] = -1
    found = 0
    for row in range(len(codes)):
        pair = labels[row] * levels + codes[row]
        if lookup[pair] < 0:
            lookup[pair] = found
            found += 1
        out[row] = lookup[pair]
    return found


@lean_kernel
def count(
    columns: Columns,
    cells: Cells,
    occupied: tuple[int, int],
    candidate: int,
    outcome: int,
    table: NDArray[np.int32],
) -> int:
    """Tabulate the outcome against the parents of the last ``split`` and one more.

    The table is flat, with a line per configuration, of which some may be empty. Returns the
    number of lines.
    """
    configurations, n_cells = occupied
    levels, width = columns.levels[candidate], columns.levels[outcome]
    lines = configurations * levels
    labels = cells.labels[1]
    if n_cells < 0:
        codes = columns.codes[candidate]
        lines = refine(cells.labels[0], configurations, codes, levels, cells.lookup, labels)
    for entry in range(lines * width):
        table[entry] = 0
    if n_cells < 0:
        for row, code in enumerate(columns.codes[outcome]):
            if code < width:
                table[labels[row] * width + code] += 1
    bits, masks, about, first = columns.bits, cells.masks, cells.about, columns.first[candidate]
    for cell in range(n_cells):
        entry = about[cell, 0] * levels * width + about[cell, 1]
        rest = about[cell, 2]
        for level in range(first, first + levels - 1):
            size = np.uint64(0)
            for word in range(bits.shape[1]):
                size += _popcount(masks[cell, word] & bits[level, word])
            table[entry] = size
            entry += width
            rest -= np.int64(size)
            if rest == 0:
                break
        table[entry] = rest
    return lines
