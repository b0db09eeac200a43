"""What the default does to values before scoring: depth, logarithms, choice of genes, batches."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from knockgraph._runtime.errors import InputError, choose
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset, MemoryRows, noted, transformed
from knockgraph.data.groupings import Codes, crossed
from knockgraph.data.moments import Floats, Moments, group_moments, mean_by
from knockgraph.data.preparation.gene_choice import Genes, choose_genes
from knockgraph.data.preparation.groups import group_of_rows
from knockgraph.data.preparation.scaling import choose_scaling
from knockgraph.data.storage import Matrix, dense

_FEWEST_CELLS = 10


def prepare(data: Dataset, run: Run, *, genes: Genes = None, transform: str = "auto") -> Dataset:
    """Put the values on a scale where effects are about linear, and say what was done.

    Parameters
    ----------
    genes
        The names to keep, "all", or how many of the most responsive to keep beside the targets.
        By default all are kept, up to 2,000; beyond that, the targets and 300 others.
    transform
        "auto", or "none" to leave the values as they are.
    """
    wanted = choose("transform", transform, {"auto": True, "none": False})
    is_raw = data.transform == "none" and data.on_scale.any()
    scaled = choose_scaling(data) if wanted and is_raw else lambda part: part

    def moments() -> Moments:
        return group_moments(scaled(data), group_of_rows(data), run)

    return _by_subject(adjust(scaled(choose_genes(data, genes, moments)), run), run)


def _by_subject(data: Dataset, run: Run) -> Dataset:
    """Remove the offsets that a subject's rows share, which would pass for covariation.

    A few technical replicates become their mean. Cells are moved to their condition's mean.
    """
    if data.subject_of_row is None or not data.continuous.all():
        return data
    conditions = data.condition_of_row
    well = crossed(conditions, data.subject_of_row, data.context_of_row, data.stratum_of_row)
    first, means = np.unique(well, return_index=True)[1], group_moments(data, well, run).means
    if np.median(np.bincount(well)) < _FEWEST_CELLS:
        return replace(data.take(np.sort(first)), rows=MemoryRows(means[np.argsort(first)]))
    offsets = np.nan_to_num(means - group_moments(data, conditions, run).means[conditions[first]])
    return transformed(data, partial(_shift, offsets, well))


def _shift(offsets: Floats, group: Codes, rows: slice, block: Matrix) -> Floats:
    return dense(block) - offsets[group[rows]]


def adjust(data: Dataset, run: Run) -> Dataset:
    """Subtract what batches and covariates explain from the continuous variables.

    Their effects are estimated within conditions, so that no perturbation's effect is removed.
    """
    if data.covariates is None:
        return data
    if not data.continuous.any():
        raise InputError(
            "Covariates can only be subtracted from continuous variables, and all of these are "
            "discrete. Name a column of categories in the batch option instead."
        )
    labels, terms = group_of_rows(data, pool_controls=True), data.covariates.shape[1]
    # With one row per condition there is no "within": the covariates are fitted across them.
    if data.n_rows - (labels.max() + 1) <= terms:
        labels = np.zeros_like(labels)
    design, sizes = data.nuisance_terms(), np.bincount(labels)
    centres, overall = mean_by(labels, design), design.mean(axis=0)
    whole = dense(design.T @ design)
    gram = whole - centres.T @ (centres * sizes[:, None])
    means = group_moments(data, labels, run).means
    products = np.zeros((terms, len(data.variables)))
    unseen: dict[int, Floats] = {}
    for rows, block in data.labelled_blocks():
        centred = block - means[labels[rows]]
        missing = np.isnan(centred)
        centred[missing] = 0
        products += design[rows].T @ centred
        for column in np.flatnonzero(missing.any(axis=0)).tolist():
            absent = rows.start + np.flatnonzero(missing[:, column])
            lost = dense(design[absent]) - centres[labels[absent]]
            unseen[column] = unseen.get(column, 0) + lost.T @ lost
    inverse = partial(np.linalg.pinv, rcond=1e-9, hermitian=True)
    # A term that is constant in each condition leaves only rounding errors.
    gram *= np.abs(gram) > 1e-9 * data.n_rows
    effects = inverse(gram) @ products
    for column, lost in unseen.items():
        effects[:, column] = inverse(gram - lost) @ products[:, column]
    note = f"Adjusted for {terms} batch and covariate term{'s' * (terms > 1)}."
    rank = partial(np.linalg.matrix_rank, tol=1e-8 * data.n_rows, hermitian=True)
    if rank(gram) < rank(whole - data.n_rows * np.outer(overall, overall)):
        note += (
            " Some of them never vary within a condition, so their effects cannot be told from "
            "the perturbations' and remain in the data. Controls in every batch would cure that."
        )
    change = partial(_subtract, design, overall, effects * data.continuous)
    return noted(transformed(data, change), note, covariates=None, n_batch_terms=0)


def _subtract(
    design: sparse.csr_array, overall: Floats, effects: Floats, rows: slice, block: Matrix
) -> Floats:
    return dense(block) - design[rows] @ effects + overall @ effects
