"""Which genes of a whole transcriptome to learn a network on."""

from collections.abc import Callable, Iterable
from itertools import compress, filterfalse

import numpy as np

from knockgraph._runtime.errors import InputError, did_you_mean
from knockgraph._runtime.options import whole
from knockgraph.data.dataset import Dataset, noted, target_names
from knockgraph.data.moments import Floats, Moments

ALL_GENES_UP_TO = 2000
RESPONDERS_KEPT = 300

Genes = int | str | Iterable[str] | None


def choose_genes(data: Dataset, genes: Genes, moments: Callable[[], Moments]) -> Dataset:
    """The targets, and the named genes or so many of those that respond most by ``moments``."""
    size = len(data.variables)
    if isinstance(genes, str):
        genes = size if genes == "all" else [genes]
    if genes is None:
        genes = size if size <= ALL_GENES_UP_TO else RESPONDERS_KEPT
    targets = target_names(data.conditions)
    keep = np.array([name in targets for name in data.variables], dtype=bool)
    if not isinstance(genes, Iterable):
        others = whole("genes", genes)
        if others >= size - keep.sum():
            return data
        response = _responsiveness(moments())
        response[keep | np.isin(data.variables, data.inert)] = -np.inf
        keep[np.argsort(-response, kind="stable")[:others]] = True
        how = "vary most" if len(data.conditions) == 1 else "respond most to the perturbations"
        chosen = f"the {others:,} others that {how}"
    else:
        named = list(map(str, genes))
        for name in filterfalse(set(data.variables).__contains__, named):
            hint = did_you_mean(name, data.variables)
            raise InputError(f"genes names {name!r}, which is not a variable of the data.{hint}")
        keep |= np.isin(data.variables, named)
        chosen = "those that were asked for"
    if not keep.any():
        raise InputError(f"genes is {genes!r}, which leaves no gene. Name some, or give a number.")
    note = f"Kept {keep.sum():,} of {size:,} genes: the targets, and {chosen}."
    return noted(data.select(list(compress(data.variables, keep))), note)


def _responsiveness(summary: Moments) -> Floats:
    """Variance between conditions over that within; where one of them is lacking, the other."""
    counts, means = summary.counts, np.nan_to_num(summary.means)
    overall = (counts * means).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    between = (counts * (means - overall) ** 2).sum(axis=0)
    freedom = np.maximum(counts - 1, 0).sum(axis=0)
    within = summary.squares.sum(axis=0) / np.maximum(freedom, 1)
    if len(counts) == 1 or not (within * freedom).any():
        return within + between
    # A few rows, or a few non-zero counts, can give a tiny variance by chance.
    typical = np.median(within[within > 0])
    return between / ((freedom * within + 4 * typical) / (freedom + 4) + typical / 20)
