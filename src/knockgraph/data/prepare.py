"""What the default does to values before scoring: depth, logarithms, choice of genes, batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knockgraph.data.dataset import Dataset, MemoryRows, Rows, Transform, block_rows
from knockgraph.data.moments import ConditionMeans, Floats, condition_means, sum_by
from knockgraph.errors import InputError, did_you_mean
from knockgraph.options import whole
from knockgraph.running import Run

ALL_GENES_UP_TO = 2000
RESPONDERS_KEPT = 300
FEWEST_GENES_FOR_DEPTH = 20


@dataclass(frozen=True)
class _ChangedRows:
    """Rows that pass through ``change(rows, block)`` each time that they are read."""

    source: Rows
    change: Callable[[slice, Floats], Floats]
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], self.columns

    def blocks(self) -> Iterator[Floats]:
        step, start = block_rows(self.columns), 0
        waiting: list[Floats] = []
        for block in self.source.blocks():
            waiting.append(self.change(slice(start, start + len(block)), block))
            start += len(block)
            if sum(map(len, waiting)) >= step:
                joined = np.concatenate(waiting) if len(waiting) > 1 else waiting[0]
                yield joined[:step]
                waiting = [joined[step:]] if len(joined) > step else []
        if waiting:
            yield np.concatenate(waiting)


def _changed(data: Dataset, change: Callable[[slice, Floats], Floats], note: str) -> Dataset:
    rows = _ChangedRows(data.rows, change, len(data.variables))
    return replace(data, rows=rows, notes=(*data.notes, note))


def _continuous(data: Dataset) -> NDArray[np.bool_]:
    return np.array([states is None for states in data.states])


def prepare(
    data: Dataset,
    run: Run,
    *,
    genes: int | str | Sequence[str] | None = None,
    transform: str = "auto",
) -> Dataset:
    """Put the values on a scale where effects are about linear, and say what was done.

    Parameters
    ----------
    genes
        The names to keep, "all", or how many of the most responsive to keep beside the targets.
        By default all are kept, up to 2,000; beyond that, the targets and 300 others.
    transform
        "auto", or "none" to leave the values as they are.
    """
    if transform not in ("auto", "none"):
        raise InputError(f"transform is {transform!r}, but must be 'auto' or 'none'.")
    if transform == "auto" and data.transform == "none" and _continuous(data).any():
        data = _rescale(data, run)
    return adjust(_choose_genes(data, genes, run), run)


def _rescale(data: Dataset, run: Run) -> Dataset:
    continuous = _continuous(data)
    kind = _kind_of_values(data, continuous)
    depth = np.ones(data.n_rows)
    transform: Transform = "log" if kind == "skewed" else "log1p"
    if kind == "plain":
        return data
    if kind != "counts":
        formula = "log(x)" if transform == "log" else "log(1 + x)"
        note = f"The values are skewed intensities, so they were replaced by {formula}."
    elif continuous.sum() < FEWEST_GENES_FOR_DEPTH:
        note = (
            "The values are counts, so they were replaced by log(1 + x). There are too few genes "
            "to estimate each row's depth."
        )
    else:
        depth = _depths(data, continuous, run)
        note = "The values are raw counts, so they were divided by depth and put as log(1 + x)."
    change = partial(_logarithms, continuous, depth, np.log if transform == "log" else np.log1p)
    return replace(_changed(data, change, note), transform=transform)


def _logarithms(
    continuous: NDArray[np.bool_], depth: Floats, log: np.ufunc, rows: slice, block: Floats
) -> Floats:
    if continuous.all():
        return log(block / depth[rows, None])
    changed = block.copy()
    changed[:, continuous] = log(block[:, continuous] / depth[rows, None])
    return changed


def _kind_of_values(data: Dataset, continuous: NDArray[np.bool_]) -> str:
    """ "counts", "skewed", "skewed with zeros" or "plain". One kind holds for the whole table."""
    divisor, whole_numbers, zeros = 0, True, False
    for block in data.rows.blocks():
        values = np.nan_to_num(block if continuous.all() else block[:, continuous], nan=1.0)
        if values.min() < 0:
            return "plain"
        zeros = zeros or not values.all()
        whole_numbers = whole_numbers and values.max() < 2**31 and not (values % 1).any()
        if whole_numbers and divisor != 1:
            divisor = np.gcd.reduce(values.astype(np.int64), axis=None, initial=divisor)
    plain, logged = _typical_skewness(data, continuous)
    # Whole numbers far from zero and symmetric are rounded measurements, not counts.
    if whole_numbers and divisor == 1 and (zeros or plain > abs(logged)):
        return "counts"
    if plain > (2 if zeros else 1) and abs(logged) < plain / 2:
        return "skewed with zeros" if zeros else "skewed"
    return "plain"


def _typical_skewness(data: Dataset, continuous: NDArray[np.bool_]) -> tuple[float, float]:
    """The median over variables of the skewness of their positive values, and of their logs."""
    sums = np.zeros((2, 4, continuous.sum()))
    origin = None
    for block in data.rows.blocks():
        values = block if continuous.all() else block[:, continuous]
        positive = values > 0
        if origin is None:
            origin = np.where(positive, values, 0).max(axis=0)
            origin[origin == 0] = 1
        ratio = np.where(positive, values / origin, 1)
        for total, x in zip(sums, (ratio - 1, np.log(ratio)), strict=True):
            square = x * x
            total += positive.sum(0), x.sum(0), square.sum(0), np.einsum("ij,ij->j", square, x)
    mean, second, third = np.moveaxis(sums[:, 1:] / np.maximum(sums[:, :1], 1), 1, 0)
    variance = second - mean**2
    varies = (variance > 1e-9 * second).all(axis=0)
    if not varies.any():
        return 0.0, 0.0
    skewness = (third - 3 * mean * variance - mean**3)[:, varies] / variance[:, varies] ** 1.5
    plain, logged = np.median(skewness, axis=1)
    return float(plain), float(logged)


def _depths(data: Dataset, continuous: NDArray[np.bool_], run: Run) -> Floats:
    """Each row's sequencing depth, 1 on average.

    A total would let one abundant gene's response pass for a change of depth, and so for a
    response of every other gene. So totals only compare the rows of one condition; conditions
    are compared by their median ratio over genes.
    """
    summary = condition_means(data, run)
    means, counts = np.nan_to_num(summary.means), summary.counts
    overall = (means * counts).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    expressed = continuous & (overall > 0)
    weights = np.where(expressed, 1 / np.sqrt(np.where(expressed, overall, 1)), 0)
    totals = np.concatenate(
        [
            np.nan_to_num(block)
            @ weights
            / np.maximum(~np.isnan(block) @ (weights * overall), 1e-9)
            for block in data.rows.blocks()
        ]
    )
    labels = data.condition_of_row
    mean_total = np.bincount(labels, totals) / np.bincount(labels)
    depth_of_condition = mean_total.copy()
    for condition, rows in enumerate(counts):
        well_counted = expressed & (overall * rows >= 10)
        if well_counted.sum() >= FEWEST_GENES_FOR_DEPTH:
            ratios = means[condition, well_counted] / overall[well_counted]
            depth_of_condition[condition] = np.median(ratios) or mean_total[condition]
    depth = totals * (depth_of_condition / np.where(mean_total > 0, mean_total, 1))[labels]
    return np.where(depth > 0, depth / depth.mean(), 1)


def _choose_genes(data: Dataset, genes: int | str | Sequence[str] | None, run: Run) -> Dataset:
    size = len(data.variables)
    if isinstance(genes, str):
        genes = size if genes == "all" else [genes]
    if genes is None:
        genes = size if size <= ALL_GENES_UP_TO else RESPONDERS_KEPT
    keep = data.targeted[:, :size].any(axis=0)
    if isinstance(genes, int | float | np.number):
        others = whole("genes", genes)
        if others >= size - keep.sum():
            return data
        response = np.where(keep, -np.inf, _responsiveness(condition_means(data, run)))
        keep[np.argsort(-response, kind="stable")[:others]] = True
        how = "vary most" if len(data.conditions) == 1 else "respond most to the perturbations"
        chosen = f"the {others:,} others that {how}"
    else:
        position = {name: k for k, name in enumerate(data.variables)}
        for name in map(str, genes):
            if name not in position:
                hint = did_you_mean(name, position)
                raise InputError(
                    f"genes names {name!r}, which is not a variable of the data.{hint}"
                )
            keep[position[name]] = True
        chosen = "those that were asked for"
    columns = np.flatnonzero(keep)
    rows: Rows = _ChangedRows(data.rows, partial(_columns, columns), len(columns))
    if isinstance(data.rows, MemoryRows) or data.n_rows * len(columns) <= 20_000_000:
        rows = MemoryRows(np.concatenate(list(rows.blocks())))
    note = f"Kept {len(columns):,} of {size:,} genes: the targets, and {chosen}."
    return replace(
        data,
        variables=tuple(data.variables[k] for k in columns),
        states=tuple(data.states[k] for k in columns),
        rows=rows,
        notes=(*data.notes, note),
    )


def _columns(columns: NDArray[np.intp], rows: slice, block: Floats) -> Floats:
    return block[:, columns]


def _responsiveness(summary: ConditionMeans) -> Floats:
    """Variance between conditions over that within; with no replicates, or no conditions, variance."""
    counts, means = summary.counts, np.nan_to_num(summary.means)
    overall = (counts * means).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    between = (counts * (means - overall) ** 2).sum(axis=0)
    within = summary.pooled_variance
    if len(counts) == 1 or not within.any():
        return within + between
    # A few rows, or a few non-zero counts, can give a tiny variance by chance.
    freedom, typical = summary.degrees_of_freedom, np.median(within[within > 0])
    return between / ((freedom * within + 4 * typical) / (freedom + 4) + typical / 20)


def adjust(data: Dataset, run: Run) -> Dataset:
    """Subtract what batches and covariates explain from the continuous variables.

    Their effects are estimated within conditions, so that no perturbation's effect is removed.
    """
    if data.covariates is None:
        return data
    continuous = _continuous(data)
    if not continuous.any():
        raise InputError(
            "Batches and covariates can only be subtracted from continuous variables, and all of "
            "these are discrete. Keep the batch as a variable instead, in the first tier."
        )
    labels = data.condition_of_row
    covariates = data.covariates - data.covariates.mean(axis=0)
    covariates /= np.where(covariates.any(axis=0), covariates.std(axis=0), 1)
    inside = covariates - (sum_by(labels, covariates)[1] / np.bincount(labels)[:, None])[labels]
    means = condition_means(data, run).means
    terms = covariates.shape[1]
    # With one row per condition there is no "within": the covariates are fitted across them.
    if data.n_rows - len(data.conditions) <= terms:
        inside, means = covariates, np.broadcast_to(np.nanmean(means, axis=0), means.shape)
    gram = inside.T @ inside
    products = np.zeros((terms, len(data.variables)))
    unseen: dict[int, Floats] = {}
    for rows, block in data.labelled_blocks():
        centred = block - means[labels[rows]]
        gaps = np.isnan(centred)
        products += inside[rows].T @ np.where(gaps, 0, centred)
        for column in np.flatnonzero(gaps.any(axis=0)).tolist():
            lost = inside[rows][gaps[:, column]]
            unseen[column] = unseen.get(column, 0) + lost.T @ lost
    floor = 1e-9 * data.n_rows * np.eye(terms)
    effects = np.linalg.solve(gram + floor, products)
    for column, lost in unseen.items():
        effects[:, column] = np.linalg.solve(gram - lost + floor, products[:, column])
    note = f"Adjusted for {terms} batch and covariate term{'s' * (terms > 1)}."
    rank = partial(np.linalg.matrix_rank, tol=1e-8 * data.n_rows, hermitian=True)
    if rank(gram) < rank(covariates.T @ covariates):
        note += (
            " Some of them never vary within a condition, so their effects cannot be told from "
            "the perturbations' and remain in the data. Controls in every batch would cure that."
        )
    change = partial(_subtract, covariates, effects * continuous)
    return replace(_changed(data, change, note), covariates=None)


def _subtract(covariates: Floats, effects: Floats, rows: slice, block: Floats) -> Floats:
    return block - covariates[rows] @ effects
