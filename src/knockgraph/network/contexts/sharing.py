"""A fit for each context: the shared one, except on the edges that differ."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import listing
from knockgraph._runtime.running import Run
from knockgraph.effects.table import Effects
from knockgraph.network.contexts.differences import difference_probabilities
from knockgraph.network.contexts.levels import Levels, Shared, levels_of
from knockgraph.network.contexts.own_edges import own_edge_table, own_graphs
from knockgraph.network.contexts.pooling import pool_contexts
from knockgraph.structure.numerics import Integers
from knockgraph.structure.screen.fitting import ScreenFit, ScreenOptions, fit_screen, knowledge_of
from knockgraph.structure.screen.graphs import entries
from knockgraph.structure.screen.means.knowledge import Knowledge
from knockgraph.structure.screen.observed import Observed, observe
from knockgraph.structure.screen.screen import Screen

_MOST_DIFFERING, _FEW_EDGES = 0.15, 10
"""If more than this share of the edges differ, and so many besides, the mean effects follow no
sparse network, and sharing loses more than it gains."""


class Fitted(NamedTuple):
    screen: Screen
    fit: ScreenFit


class ContextFits(NamedTuple):
    """The fit to the contexts' mean effects, each context's, and the edges that differ."""

    shared: Fitted
    contexts: dict[str, Fitted]
    differences: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class _Part(Screen):
    """Some of the contexts, with the nodes of all. ``rows`` are its places in the shared table."""

    causes: tuple[str, ...] = ()
    pooled: Effects | None = None

    @cached_property
    def observed(self) -> Observed:
        return observe(self.effects, self.inert, self.causes)

    @cached_property
    def rows(self) -> Integers:
        return (self.pooled or self.effects).change.index.get_indexer(self.effects.change.index)


def fit_contexts(
    screen: Screen, options: ScreenOptions, run: Run, hide: Sequence[Sequence[int]] | None = None
) -> ContextFits:
    """`fit_screen`, for any number of contexts."""
    effects, tried = screen.effects, set(screen.effects.rows["context"])
    if len(effects.contexts) == 1:
        return ContextFits(Fitted(screen, fit_screen(screen, options, run, hide)), {}, None)
    tables = {name: effects.in_context(name) for name in effects.contexts if name in tried}
    pooled = replace(screen, effects=pool_contexts(list(tables.values())))
    fit = fit_screen(pooled, options, run, hide)

    shared, knowledge = Shared(fit, pooled.observed.unit), knowledge_of(pooled.observed, options)[0]
    causes = fit.nodes[len(effects.genes) :]
    parts = {
        name: _Part(table, None, screen.inert, screen.notes, causes, pooled.effects)
        for name, table in tables.items()
    }
    levels = {name: levels_of(part.observed, shared, part.rows) for name, part in parts.items()}
    differs = _compare(parts, levels, shared, knowledge, run)
    notes, contexts = _notes(effects.contexts, parts), {}
    edges = fit.graphs.probability.maximum(differs).sum()
    if differs.sum() > _MOST_DIFFERING * edges + _FEW_EDGES and not run.out_of_time():
        notes.append("So many edges differ that each context's network is learned on its own.")
        for number, (name, part) in enumerate(parts.items()):
            turn = _turn(run, number, len(parts))
            contexts[name] = Fitted(part, fit_screen(part, options, turn, hide))
        shared = Shared(_with_mean_weights(fit, contexts.values()), shared.unit)
        differs = _compare(parts, levels, shared, knowledge, run)
    else:
        rng = np.random.default_rng(run.seeds("contexts", 1)[0])
        for name, part in parts.items():
            own = _own_fit(part, levels[name], shared, differs, knowledge, rng)
            contexts[name] = Fitted(part, own)
    pooled = replace(pooled, notes=(*screen.notes, *notes))
    return ContextFits(Fitted(pooled, fit), contexts, _difference_table(differs, contexts))


def _turn(run: Run, number: int, count: int) -> Run:
    """With a fair share of the time that is left, and a checkpoint of its own."""
    folder = run.checkpoint and run.checkpoint / f"context-{number + 1}"
    return replace(run.for_share(1 / (count - number)), checkpoint=folder)


def _with_mean_weights(fit: ScreenFit, contexts: Collection[Fitted]) -> ScreenFit:
    """Its edges are those of the contexts' own fits, for comparing them afresh."""
    means: dict[str, Any] = {
        name: sum(getattr(own.fit.graphs, name) for own in contexts) / len(contexts)
        for name in ("probability", "weight", "weight_square")
    }
    return replace(fit, graphs=replace(fit.graphs, **means))


def _compare(
    parts: dict[str, _Part],
    levels: dict[str, Levels],
    shared: Shared,
    knowledge: Knowledge,
    run: Run,
) -> sparse.csr_array:
    """Each edge's probability of differing between some context and the mean of the others."""
    differs = sparse.csr_array(shared.fit.graphs.probability.shape)
    # Two contexts make one comparison, and more make one each.
    compared = list(parts) if len(parts) > 2 else list(parts)[:-1]
    for number, name in enumerate(compared):
        run.report("Comparing the contexts", number, len(compared))
        others = [other for other in parts if other != name]
        rest, theirs = parts[others[0]], levels[others[0]]
        if len(others) > 1:
            rest = replace(rest, effects=pool_contexts([parts[other].effects for other in others]))
            theirs = levels_of(rest.observed, shared, rest.rows)
        _, here, there = np.intersect1d(parts[name].rows, rest.rows, return_indices=True)
        if len(here):
            sides = levels[name].take(here), theirs.take(there)
            found = difference_probabilities(*sides, shared, knowledge, len(compared))
            differs = differs.maximum(found)
    return differs


def _own_fit(
    part: _Part,
    levels: Levels,
    shared: Shared,
    differs: sparse.csr_array,
    knowledge: Knowledge,
    rng: np.random.Generator,
) -> ScreenFit:
    """Its folds are the shared fit's, which hid their genes' experiments in every context."""
    fit, observed = shared.fit, part.observed
    absent = ~observed.measured & ~observed.tested & (np.arange(len(fit.nodes)) < observed.genes)
    graphs = own_graphs(levels, shared, differs, absent, knowledge, rng)
    probabilities = graphs.probability.astype(fit.posterior.probabilities.dtype).toarray()
    samples = tuple(np.column_stack([e["source"], e["target"]]) for e in graphs.each_drawn)
    doses = observed.dose * observed.unit[observed.hit_node]
    return replace(
        fit,
        posterior=replace(
            fit.posterior,
            probabilities=probabilities.clip(0, 1, out=probabilities),
            samples=samples,
        ),
        graphs=graphs,
        edges=own_edge_table(fit.edges, graphs, differs, observed),
        doses=sparse.csr_array((doses, observed.hits), shape=observed.change.shape),
        shared=(fit.shared[0], levels.activity),
        folds=tuple(replace(fold, hidden=fold.hidden[part.rows]) for fold in fit.folds),
    )


def _notes(contexts: Sequence[str], parts: dict[str, _Part]) -> list[str]:
    notes = [
        f"This network is learned from the mean effects of the contexts {listing(parts)}. Each "
        "of them has its own too."
    ]
    if idle := [name for name in contexts if name not in parts]:
        notes.append(f"Nothing was perturbed in {listing(idle)}, so there is no network there.")
    times = np.bincount(np.concatenate([part.rows for part in parts.values()]))
    if alone := [name for name, part in parts.items() if (times[part.rows] == 1).all()]:
        notes.append(
            f"No perturbation of {listing(alone)} was tried in another context, so no edge can be "
            "shown to differ there."
        )
    return notes


def difference_columns(contexts: Iterable[str]) -> dict[str, type]:
    effects = {f"effect_{name}": float for name in contexts}
    return {"source": str, "target": str, "probability": float, **effects}


def _difference_table(differs: sparse.csr_array, fits: dict[str, Fitted]) -> pd.DataFrame:
    """The edges that more probably differ than not, with their expected effect in each context."""
    edges, columns = (differs > 0.5).nonzero(), difference_columns(fits)
    names = np.array(next(iter(fits.values())).fit.nodes, dtype=object)
    effects = (entries(fit.graphs.weight, *edges) for _, fit in fits.values())
    values = names[edges[0]], names[edges[1]], entries(differs, *edges), *effects
    table = pd.DataFrame(dict(zip(columns, values, strict=True))).astype(columns)
    return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
