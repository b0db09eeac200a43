"""A context's graphs: the shared ones, with its own estimates on the edges that may differ."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from knockgraph.network.contexts.levels import (
    LEAST_PARENT,
    Levels,
    Shared,
    clearly_moved,
    normal_equations,
)
from knockgraph.structure.numerics import Floats, Integers
from knockgraph.structure.screen.fitting import LEAST_LISTED
from knockgraph.structure.screen.graphs import Graphs, drawn_edges, entries
from knockgraph.structure.screen.means.chain import WEIGHTS
from knockgraph.structure.screen.means.knowledge import Knowledge
from knockgraph.structure.screen.means.shortlist import DEVIATION
from knockgraph.structure.screen.observed import Flags, Observed
from knockgraph.structure.screen.own_experiments import moved_by_own_experiment

_LEAST_WEIGHT = np.abs(WEIGHTS).min()


def own_graphs(
    levels: Levels,
    shared: Shared,
    differs: sparse.csr_array,
    absent: Flags,
    knowledge: Knowledge,
    rng: np.random.Generator,
) -> Graphs:
    """In the effects' units. The ``absent`` genes, which the context lacks, get no edges."""
    graphs, slab = shared.graphs, shared.slab
    target, source = (differs.T > LEAST_LISTED).tocsr().nonzero()
    chance = entries(differs, source, target)
    precision, pull = np.zeros((2, len(source)))
    for gene in np.unique(target).tolist():
        own = slice(*np.searchsorted(target, [gene, gene + 1]))
        precision[own], pull[own] = _likelihoods(levels, shared, gene, source[own], chance[own])

    # An edge that differs is as likely to be there as not, before the context's own evidence.
    variance = 1 / (precision + 1 / slab)
    mean = pull * variance
    sizeable = _log_sizeable(mean, variance) - _log_sizeable(0.0, slab)
    present = special.expit((pull * mean + np.log(variance / slab)) / 2 + sizeable)
    if knowledge.prior is not None:
        present[knowledge.prior.required[source, target]] = 1
    # Where the context has no evidence, the shared edge is the best guess.
    taken = chance * (1 - variance / slab)

    def matrix(values: Floats) -> sparse.csr_array:
        return sparse.csr_array((values, (source, target)), shape=differs.shape)

    def mixed(common: sparse.csr_array, own: Floats) -> sparse.csr_array:
        both = common - common * matrix(taken) + matrix(taken * present * own)
        return sparse.csr_array(both * ~absent * ~absent[:, None])

    luck, drawn = rng.random((graphs.count, len(absent))), graphs.drawn
    replaced = entries(matrix(taken), drawn["source"], drawn["target"])
    kept = drawn[luck[drawn["draw"], drawn["target"]] >= replaced]
    draw, edge = np.nonzero(luck[:, target] < taken * present)
    weights = rng.normal(mean[edge], np.sqrt(variance[edge]))
    drawn = np.concatenate([kept, drawn_edges(draw, source[edge], target[edge], weights)])
    return Graphs(
        mixed(graphs.probability, np.ones(len(mean))),
        mixed(graphs.weight, mean),
        mixed(graphs.weight_square, mean**2 + variance),
        drawn[~absent[drawn["source"]] & ~absent[drawn["target"]]],
        graphs.count,
    ).in_units(shared.unit)


def _log_sizeable(mean: Floats | float, variance: Floats | float) -> Floats:
    """The log probability that a normal weight is large enough to be an edge, as in any fit."""
    tails = (special.log_ndtr((sign * mean - _LEAST_WEIGHT) / variance**0.5) for sign in (1, -1))
    return np.logaddexp(*tails)


def _likelihoods(
    levels: Levels, shared: Shared, gene: int, sources: Integers, chance: Floats
) -> tuple[Floats, Floats]:
    """Of each source's weight w, as (h, g) in g·w − h·w² / 2, with the others' integrated out."""
    moments = shared.into(gene)
    parents = np.setdiff1d(np.flatnonzero(moments[0] > LEAST_PARENT), sources)
    nodes = np.concatenate([[gene], sources, parents])
    _, weight, square = moments[:, nodes[1:]]
    variance = levels.variance[nodes].astype(float)
    moved = clearly_moved(levels.level[nodes], variance) | levels.hit[nodes]
    level = np.where(moved, levels.level[nodes], levels.expected[nodes])
    noise = variance[0] + (DEVIATION * level[0]) ** 2 + square @ np.where(moved, variance, 0)[1:]
    residual = levels.level[gene] - weight @ level[1:]
    precision = ~levels.hit[gene] / noise
    gram, pull = normal_equations(level[1:], residual, precision, levels.control_variance[gene])

    spread = (square - weight**2).clip(0) + np.pad(chance, (0, len(parents))) * shared.slab
    found = np.empty((2, len(sources)))
    for k in range(len(sources)):
        others = np.where(np.arange(len(spread)) == k, 0, spread)
        explained = np.linalg.solve(others[:, None] * gram + np.eye(len(gram)), others * gram[k])
        own = max(gram[k, k] - explained @ gram[k], 0)
        found[:, k] = own, pull[k] - explained @ pull + own * weight[k]
    return found[0], found[1]


def own_edge_table(
    shared: pd.DataFrame, graphs: Graphs, differs: sparse.csr_array, observed: Observed
) -> pd.DataFrame:
    """As `ScreenFit.edges`. The shared fit's support holds for an edge that does not differ."""
    edges: tuple[Integers, Integers] = (graphs.probability >= LEAST_LISTED).nonzero()
    probability, weight, square = (
        entries(matrix, *edges)
        for matrix in (graphs.probability, graphs.weight, graphs.weight_square)
    )
    effect = weight / probability
    table = shared.set_index(["source", "target"]).reindex(
        pd.MultiIndex.from_arrays(edges, names=["source", "target"])
    )
    agrees = table["support"].notna().to_numpy() & (entries(differs, *edges) <= 0.5)
    support = np.where(moved_by_own_experiment(observed, *edges, effect), "experiment", "indirect")
    return table.reset_index().assign(
        probability=probability.clip(max=1),
        effect=effect,
        effect_sd=np.sqrt((square / probability - effect**2).clip(0)),
        support=np.where(agrees, table["support"], support),
        halves=np.where(agrees, table["halves"], -1).astype(int),
    )
