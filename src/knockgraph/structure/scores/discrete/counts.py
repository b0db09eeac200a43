"""Contingency tables, counted from bit-packed columns.

A set of rows is a string of bits, so the count in a cell is the popcount of an AND. Only cells
that hold a row are kept. When a family has too many for that to pay, its rows are labelled with
their configuration instead, at a cost that no longer depends on the number of cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.compiled import lean_kernel
from knockgraph.structure.numerics import Indices, Integers, wide
from knockgraph.structure.scores.discrete.bits import intersect, new_sets, overlap

MOST_CELLS = 512
"""Up to this many occupied cells, ANDs of 64 rows at a time beat a pass over the rows."""


class Columns(NamedTuple):
    """Categorical columns, twice: as ``codes[column, row]``, and as a string of bits per level.

    Level k of a column is ``bits[first[column] + k]``. A code equal to the number of levels
    leaves the row out of tables that have that column as their outcome. The last column is
    constant.
    """

    codes: NDArray[np.uint16]
    levels: Integers
    first: Integers
    bits: NDArray[np.uint64]


class Cells(NamedTuple):
    """Scratch space: the rows split by parents and outcome, in either form."""

    masks: NDArray[np.uint64]  # each configuration's rows: two halves, split to and fro
    about: Integers  # for each part of a split: its source, its level and its size
    labels: Indices  # each row's configuration, without and with the candidate
    lookup: Indices


def pack(columns: Sequence[NDArray[np.integer]], levels: Sequence[int], n_rows: int) -> Columns:
    """Pack columns of codes, and add the constant one."""
    codes = np.array([*columns, np.zeros(n_rows, dtype=np.uint16)], dtype=np.uint16)
    counts = np.array([*levels, 1], dtype=np.int64)
    first = np.cumsum(counts) - counts
    bits = new_sets(int(counts.sum()), n_rows)
    bits[:] = 0
    for column, start, count in zip(codes, first, counts, strict=True):
        packed = np.packbits(column == np.arange(count, dtype=np.uint16)[:, None], axis=1)
        bits.view(np.uint8)[start : start + count, : packed.shape[1]] = packed
    return Columns(codes, counts, first, bits)


def new_cells(columns: Columns, most_levels: int) -> Cells:
    """Scratch space for parents of up to ``most_levels`` levels."""
    n_rows = columns.codes.shape[1]
    return Cells(
        masks=new_sets(2 * MOST_CELLS, n_rows),
        about=np.empty((2 * MOST_CELLS, 3), dtype=np.int64),
        labels=np.empty((2, n_rows), dtype=np.int32),
        lookup=np.empty(n_rows * most_levels, dtype=np.int32),
    )


def new_table(columns: Columns, most_levels: int) -> Indices:
    """Room for any table that ``count`` makes."""
    n_rows = columns.codes.shape[1]
    lines = max(n_rows, min(n_rows, MOST_CELLS) * most_levels)
    return np.empty(lines * int(columns.levels.max()), dtype=np.int32)


@lean_kernel
def split(columns: Columns, cells: Cells, parents: Indices, outcome: int) -> tuple[int, int]:
    """Split the rows by the parents and then the outcome, ready for ``count``.

    Returns the numbers of occupied configurations and cells; the second is -1 if the rows were
    labelled instead.
    """
    bits, masks, about = columns.bits, cells.masks, cells.about
    # Start so that the configurations end in the first half, and the cells in the second.
    source = MOST_CELLS * (len(parents) % 2)
    everything = len(bits) - 1
    about[source, 2] = intersect(bits, everything, bits, everything, masks, source)
    configurations = found = 1
    for step in range(len(parents) + 1):
        column = parents[step] if step < len(parents) else outcome
        target = MOST_CELLS - source
        configurations, found = found, 0
        for cell in range(configurations):
            rest = about[source + cell, 2]
            for level in range(columns.levels[column]):
                if found == MOST_CELLS:
                    return label(columns.codes, columns.levels, parents, cells), -1
                new, by = target + found, columns.first[column] + level
                if step < len(parents):
                    size = intersect(masks, source + cell, bits, by, masks, new)
                else:
                    size = overlap(masks, cell, bits, by, bits, by)
                about[new, 0], about[new, 1], about[new, 2] = cell, level, size
                found += size > 0
                rest -= size
                if rest == 0:
                    break
        source = target
    return configurations, found


@lean_kernel
def label(codes: NDArray[np.uint16], levels: Integers, parents: Indices, cells: Cells) -> int:
    """Number the parents' occupied configurations in ``cells.labels[0]``, and count them."""
    labels, found = cells.labels[0, : codes.shape[1]], wide(1)
    for row in range(len(labels)):
        labels[row] = 0
    for parent in parents:
        if found > len(labels):
            found = _renumber(labels, found, cells.lookup)
        column, radix = codes[parent], np.int32(levels[parent])
        for row in range(len(labels)):
            labels[row] = labels[row] * radix + column[row]
        found *= levels[parent]
    return _renumber(labels, found, cells.lookup)


@lean_kernel
def _renumber(labels: Indices, bound: int, lookup: Indices) -> int:
    """Number the labels that occur, in order, and count them. ``lookup`` gets -1 for the others."""
    for old in range(bound):
        lookup[old] = 0
    for row in range(len(labels)):
        lookup[np.uint32(labels[row])] = 1
    found = 0
    for old in range(bound):
        occurs = lookup[old]
        lookup[old] = found * occurs + occurs - 1
        found += occurs
    for row in range(len(labels)):
        labels[row] = lookup[np.uint32(labels[row])]
    return found


@lean_kernel
def count(
    columns: Columns,
    cells: Cells,
    occupied: tuple[int, int],
    candidate: int,
    outcome: int,
    table: Indices,
) -> int:
    """Tabulate the outcome against the parents of the last ``split`` and one more.

    The table is flat, and the number of its lines is returned. Line ``configuration * levels +
    level`` may be empty. If there are fewer lines than that needs, ``cells.lookup`` leads to them.
    """
    configurations, n_cells = occupied
    levels, width = columns.levels[candidate], columns.levels[outcome]
    lines = configurations * levels
    before, labels, codes = cells.labels[0], cells.labels[1], columns.codes[candidate]
    if n_cells < 0:
        for row in range(len(labels)):
            labels[row] = before[row] * np.int32(levels) + codes[row]
        if 2 * lines > len(labels):
            lines = _renumber(labels, lines, cells.lookup)
    for entry in range(lines * width):
        table[entry] = 0
    if n_cells < 0:
        for row, code in enumerate(columns.codes[outcome]):
            if code < width:
                table[np.uint64(labels[row] * width + code)] += 1
    bits, masks, about, first = columns.bits, cells.masks, cells.about, columns.first[candidate]
    for cell in range(MOST_CELLS, MOST_CELLS + n_cells):
        entry = about[cell, 0] * levels * width + about[cell, 1]
        state, rest = columns.first[outcome] + about[cell, 1], about[cell, 2]
        for level in range(first, first + levels - 1):
            size = overlap(masks, about[cell, 0], bits, state, bits, level)
            table[entry] = size
            entry += width
            rest -= size
            if rest == 0:
                break
        table[entry] = rest
    return lines
