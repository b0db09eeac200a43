"""Fits that have not seen some of the experiments, and what those experiments say of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from knockgraph._runtime.running import Run
from knockgraph.structure.numerics import Integers
from knockgraph.structure.screen.acyclic.correlation import Covariation
from knockgraph.structure.screen.acyclic.hints import with_hints
from knockgraph.structure.screen.graphs import Graphs, entries
from knockgraph.structure.screen.inference import Inference, Plan, infer_graphs, quicker
from knockgraph.structure.screen.means.knowledge import Knowledge
from knockgraph.structure.screen.observed import Flags, Observed
from knockgraph.structure.screen.own_experiments import BORNE_OUT, own_scores

FOLDS = 3

_LARGE_TABLE = 2_000_000
"""One fold of a table this large has tests enough."""


@dataclass(frozen=True, eq=False)
class Fold:
    """The ``graphs`` learned without the ``hidden`` conditions: all that target these ``genes``."""

    genes: Integers
    hidden: Flags
    graphs: Graphs


def default_folds(observed: Observed, run: Run) -> list[Integers]:
    """The measured targets in random groups; none if they are too few."""
    genes = np.unique(observed.hit_node[observed.alone & (observed.hit_node < observed.genes)])
    if len(genes) < FOLDS:
        return []
    genes = np.array(sorted(genes, key=lambda gene: observed.nodes[gene]))
    groups = np.array_split(
        np.random.default_rng(run.seeds("folds", 1)[0]).permutation(genes), FOLDS
    )
    return groups[:1] if observed.change.size > _LARGE_TABLE else groups


def hold_out(
    observed: Observed,
    covariation: Covariation | None,
    knowledge: Knowledge,
    groups: Sequence[Integers],
    plan: Plan,
    run: Run,
) -> tuple[tuple[Fold, ...], float]:
    """Each fit starts afresh, as any part of the full fit would carry the hidden experiments.

    Also gives the trust in indirect edges, by which the folds' own are already lowered. A fold
    that the time limit cut short is left out.
    """
    fits = []
    for number, genes in enumerate(groups):
        run.report("Hiding experiments", number, len(groups))
        hidden = np.zeros(observed.change.shape[1], dtype=bool)
        hidden[observed.hit_condition[np.isin(observed.hit_node, genes)]] = True
        folder = run.checkpoint and run.checkpoint / f"fold-{number + 1}"
        if run.out_of_time():
            break
        quiet = replace(run, checkpoint=folder, progress=None)
        found = infer_graphs(observed.without(hidden), covariation, knowledge, quicker(plan), quiet)
        if not run.out_of_time():
            fits.append((genes, hidden, found))
    kept = _indirect_trust(observed, [(genes, found.graphs) for genes, _, found in fits])
    folds = (
        Fold(genes, hidden, finished(found, observed.without(hidden), knowledge, kept, run))
        for genes, hidden, found in fits
    )
    return tuple(folds), kept


def finished(
    found: Inference, observed: Observed, knowledge: Knowledge, kept: float, run: Run
) -> Graphs:
    """The graphs with stand-ins discounted, and with the hints of untrusted covariation."""
    rng = np.random.default_rng(run.seeds("stand-ins", 1)[0])
    if found.acyclic is not None and found.trust is not None:
        kept += (1 - kept) * found.trust.share
    graphs = _discounted(found, observed, knowledge, kept, rng)
    if found.acyclic is None and found.covariation is not None:
        return with_hints(graphs, found.covariation, observed, knowledge, rng)
    return graphs


def _discounted(
    found: Inference,
    observed: Observed,
    knowledge: Knowledge,
    kept: float,
    rng: np.random.Generator,
) -> Graphs:
    """Lower each edge by the chance that its source only stands in for an unmeasured regulator.

    That is 1 − ``kept`` beforehand. The source's own experiment, if it has one, then tells: it
    moves the target if the edge is real, and not otherwise.
    """
    graphs = found.graphs
    edges: tuple[Integers, Integers] = graphs.probability.nonzero()
    if not len(edges[0]) or kept == 1:
        return graphs
    real = special.expit(special.logit(kept) + found.own_evidence)
    if knowledge.prior is not None:
        real[knowledge.named[edges]] = 1
    # An unmeasured target's response shows only in its children, which the fit has weighed.
    real[observed.tested[edges[0]] & ~observed.measured[edges[1]]] = 1
    return graphs.thinned(sparse.csr_array((real, edges), shape=graphs.probability.shape), rng)


def _indirect_trust(observed: Observed, fits: Sequence[tuple[Integers, Graphs]]) -> float:
    """How often an edge without its own experiment is borne out, over how often it should be.

    A gene that moves along with an unmeasured regulator stands in for it, and the model cannot
    tell. The prior is that of two edges in three.
    """
    found, expected = 2.0, 3.0
    for genes, graphs in fits:
        likely = (graphs.probability > 0.5).tocoo()
        hidden = np.isin(likely.row, genes)
        edges = likely.row[hidden], likely.col[hidden]
        probability = entries(graphs.probability, *edges)
        weight = entries(graphs.weight, *edges) / probability
        score, error = own_scores(observed, *edges)
        power = special.ndtr(np.abs(weight) / error - BORNE_OUT)
        found += float(power @ (score * np.sign(weight) > BORNE_OUT))
        expected += float(power @ (probability * power))
    return min(found / expected, 1.0)
