"""Undirected Gaussian graphical models: which entries of the precision matrix are not zero."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.memory import require_memory
from knockgraph._runtime.options import Options
from knockgraph._runtime.running import Run, one_blas_thread, start_run
from knockgraph.data.dataset import Dataset
from knockgraph.data.preparation.prepare import prepare
from knockgraph.data.reading import as_dataset
from knockgraph.effects.significance import adjust_rows
from knockgraph.graph.dag import Matrix
from knockgraph.graph.graph import Edge, Graph
from knockgraph.structure.constraint.catalogue import ready_to_test
from knockgraph.structure.constraint.fisher import centre_by_condition
from knockgraph.structure.constraint.independence import level
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.mixed.regressions import standardise
from knockgraph.structure.scores.testable import allowed_edges, require_kind, untestable_pairs

_BYTES_PER_PAIR = 80
MOST_VARIABLES = 10_000
FEWEST_DEGREES = 4


@dataclass(frozen=True, eq=False, repr=False)
class GraphicalModel:
    """Which variables depend on each other given all the rest.

    Attributes
    ----------
    edges
        The pairs found at the chosen false discovery rate, strongest first, with the columns
        source, target, partial_correlation, p_value, q_value and directed, which is always False.
    partial_correlations, q_values
        For every pair; a q-value is NaN where the pair could not be tested.
    shrinkage
        The weight with which correlations were shrunk towards zero. At 0 the tests are exact.
    notes
        What was done to the data.
    """

    edges: pd.DataFrame
    partial_correlations: pd.DataFrame
    q_values: pd.DataFrame
    fdr: float
    shrinkage: float
    notes: tuple[str, ...]

    @property
    def graph(self) -> Graph:
        """The edges, and the variables that have none."""
        rows = self.edges[["source", "target", "partial_correlation"]].itertuples(index=False)
        edges = (Edge(a, b, abs(r), 1 if r > 0 else -1, directed=False) for a, b, r in rows)
        return Graph(tuple(self.q_values.index), tuple(edges))

    def summary(self) -> str:
        """The result in a sentence."""
        return (
            f"Found {len(self.edges):,} undirected edges among {len(self.q_values):,} variables, "
            f"at a false discovery rate of {self.fdr:g}."
        )

    __repr__ = summary


@one_blas_thread
def graphical_model(
    data: Any, fdr: float = 0.05, shrinkage: float | None = None, seed: int = 0, **options: Any
) -> GraphicalModel:
    """Fit an undirected Gaussian graphical model.

    An edge joins two variables whose partial correlation, given all the others and within
    conditions, is not zero. Each gets a t test, and Benjamini and Hochberg's procedure controls
    the false discovery rate. Time grows as the cube of the number of variables.

    Parameters
    ----------
    data
        Continuous data: the result of `read`, or anything that it takes.
    fdr
        The expected share of false edges among those reported.
    shrinkage
        From 0 to below 1: how far to shrink correlations towards zero. By default 0 if there are
        at least two rows per variable, and otherwise estimated (Schäfer and Strimmer 2005). Shrunk
        values have no exact test, so they are compared with the spread of the bulk of the pairs.
    **options
        ``genes`` and ``transform``, as for `learn`, and ``progress``.

    Examples
    --------
    >>> a, b, c = np.random.default_rng(0).normal(size=(3, 200)).cumsum(axis=0)
    >>> model = graphical_model(pd.DataFrame({"A": a, "B": b, "C": c}))
    >>> sorted(model.edges.source + model.edges.target)
    ['AB', 'BC']
    """
    given = Options(options)
    preparation = given.take(prepare)
    run = start_run(seed, **given.take(lambda *, progress: None))
    given.refuse_rest("an undirected graphical model")
    fdr = level("fdr", fdr)
    if shrinkage is not None and shrinkage != 0:
        shrinkage = level("shrinkage", shrinkage)
    prepared = prepare(as_dataset(data), run, **preparation)
    _check(prepared)
    ready, names = ready_to_test(prepared, run), list(prepared.variables)
    values, freedom = _within_conditions(ready)
    testable = allowed_edges(prepared)[: len(names), : len(names)]
    usable = testable.any(axis=0) & values.any(axis=0)
    testable &= np.outer(usable, usable)

    partial, p = np.eye(len(names)), np.ones(testable.shape)
    if usable.sum() > 1:
        block = np.ix_(usable, usable)
        partial[block], p[block], shrinkage = _test(values[:, usable], freedom, shrinkage, run)
    notes = (*ready.notes, *untestable_pairs(prepared)[1])
    if not usable.all():
        idle = [names[k] for k in np.flatnonzero(~usable)]
        notes += (f"Left isolated, as they have no variation of their own: {listing(idle)}.",)
    if shrinkage:
        notes += (
            f"Correlations were shrunk towards zero by {shrinkage:.2f}, so the false discovery "
            "rate is approximate.",
        )
    edges, q = _select(names, partial, p, testable, fdr)
    matrices = (pd.DataFrame(matrix, index=names, columns=names) for matrix in (partial, q))
    return GraphicalModel(edges, next(matrices), next(matrices), fdr, shrinkage or 0.0, notes)


def _check(data: Dataset) -> None:
    way_out = "Ignore them, or read them as continuous (discrete=False)."
    require_kind(data, "continuous", "A Gaussian graphical model", way_out)
    size, way_out = len(data.variables), "Keep fewer with the option genes."
    what, needed = f"A graphical model of {size:,} variables", _BYTES_PER_PAIR * size**2
    if size > MOST_VARIABLES:
        limit = f"the limit is {MOST_VARIABLES:,}"
        raise InputError(f"{what} needs about {needed / 1e9:.0f} GB, and {limit}. {way_out}")
    require_memory(needed, what, way_out)


def _within_conditions(data: Dataset) -> tuple[Floats, int]:
    """Columns of unit length, or of zeros, about the condition means; their degrees of freedom."""
    values, stratum = centre_by_condition(standardise(data.values)[0], data.condition_of_row)
    freedom = data.n_rows - len(np.unique(stratum))
    if freedom < FEWEST_DEGREES:
        raise InputError(
            f"The data have {data.n_rows} rows, and a graphical model needs at least "
            f"{FEWEST_DEGREES + 1}."
        )
    length = np.linalg.norm(values, axis=0)
    return values / np.where(length > 1e-8, length, np.inf), freedom


def _test(
    values: Floats, freedom: int, shrinkage: float | None, run: Run
) -> tuple[Floats, Floats, float]:
    """Partial correlations, their p-values, and the shrinkage that was used."""
    size = values.shape[1]
    if shrinkage is None:
        shrinkage = 0.0 if freedom + 1 >= 2 * size else _best_shrinkage(values)
    if shrinkage:
        partial = _partial_correlations(values, shrinkage)
        z = np.arctanh(partial - np.diag(partial.diagonal()))
        spread = _null_spread(z, freedom, shrinkage, run)
        return partial, special.erfc(np.abs(z) / spread * 0.5**0.5), shrinkage
    if freedom < size:
        raise InputError(
            f"Without shrinkage, {size:,} variables need more than {size:,} rows beyond one per "
            f"condition, and there are {freedom:,}. Leave the shrinkage to be estimated."
        )
    partial = _partial_correlations(values, 1e-12)
    return partial, special.betainc((freedom - size + 1) / 2, 0.5, (1 - partial**2).clip(0)), 0.0


def _best_shrinkage(values: Floats) -> float:
    """The weight with the least squared error: the correlations' variance over their squares."""
    rows, squares = len(values), values**2
    smaller = values.T @ values if rows > values.shape[1] else values @ values.T
    signal = (smaller**2).sum() - values.shape[1]
    fourth = (squares.sum(axis=1) ** 2).sum() - (squares**2).sum()
    return float(np.clip((rows * fourth - signal) / (rows - 1) / max(signal, 1e-12), 0.01, 0.99))


def _partial_correlations(values: Floats, shrinkage: float) -> Floats:
    size = values.shape[1]
    precision = np.linalg.inv((1 - shrinkage) * (values.T @ values) + shrinkage * np.eye(size))
    scale = precision.diagonal() ** -0.5
    partial = -(precision + precision.T) / 2 * np.outer(scale, scale)
    np.fill_diagonal(partial, 1)
    return partial


def _null_spread(z: Floats, freedom: int, shrinkage: float, run: Run) -> Floats:
    """The SD of a pair that has no edge: that of the bulk, but never below that of pure noise."""
    size = len(z)
    rng = np.random.default_rng(run.seeds("null spread", 1)[0])
    pairs, squares = np.triu_indices(size, 1), []
    for _ in range(-(-2000 // len(pairs[0]))):
        noise = rng.standard_normal((freedom, size))
        partial = _partial_correlations(noise / np.linalg.norm(noise, axis=0), shrinkage)
        squares.append(np.mean(np.arctanh(partial[pairs]) ** 2))
    bulk = np.median(np.abs(z[pairs])) / special.ndtri(0.75)
    return np.maximum(bulk, np.sqrt(np.mean(squares)))


def _select(
    names: list[str], partial: Floats, p: Floats, testable: Matrix, fdr: float
) -> tuple[pd.DataFrame, Floats]:
    q, pairs = np.full(p.shape, np.nan), np.triu(testable)
    q[pairs] = adjust_rows(p[pairs][None])[0]
    a, b = np.nonzero(q <= fdr)
    edges = pd.DataFrame(
        {
            "source": np.array(names, dtype=object)[a],
            "target": np.array(names, dtype=object)[b],
            "partial_correlation": partial[a, b],
            "p_value": p[a, b],
            "q_value": q[a, b],
            "directed": False,
        }
    )
    edges = edges.sort_values("partial_correlation", key=abs, ascending=False, ignore_index=True)
    return edges, np.fmin(q, q.T)
