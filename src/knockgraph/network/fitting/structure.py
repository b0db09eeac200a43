"""From a score to the posterior, the graph that is reported, and the causal model."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.effects.estimation import estimate
from knockgraph.effects.table import Effects
from knockgraph.graph.dag import Matrix
from knockgraph.network.model.causal_model import FamilyModel, fit_ensemble
from knockgraph.network.model.families import slopes_of
from knockgraph.network.model.scale import Scale
from knockgraph.structure.dag_model.building import has_experiments
from knockgraph.structure.dag_model.draws import listed_edges
from knockgraph.structure.default_model import Fit
from knockgraph.structure.learning import LearningOptions, find_posterior, reported_graph
from knockgraph.structure.scores.priors import fixed_by_knowledge
from knockgraph.structure.scores.score import Score
from knockgraph.structure.screen.observed import Observed


def fitted_effects(data: Dataset, run: Run) -> Effects:
    """The effects on the very values that a score sees. Without experiments they have no row."""
    as_given = replace(data, scale="linear" if data.scale == "counts" else data.scale, shares=())
    if has_experiments(data):
        with suppress(InputError):
            return replace(estimate(as_given, run), make_halves=None, split_by=None)
    genes = pd.Index(data.variables, dtype=object)
    nothing = pd.DataFrame(index=pd.Index([], dtype=object), columns=genes, dtype=float)
    rows = pd.DataFrame(index=nothing.index, columns=["context", "cells", "guides", "escaped"])
    sd = pd.DataFrame(data.sample().values, columns=genes).std().to_frame("").T
    return Effects(nothing, nothing, (), rows, sd * np.nan, sd, sd * 0, nothing)


def fit_families(
    data: Dataset,
    score: Score,
    scale: Scale,
    doses: sparse.csr_array,
    chosen: LearningOptions,
    run: Run,
) -> tuple[Fit, FamilyModel]:
    """The posterior, and its draws and its reported graph with their parameters."""
    prior, count = chosen.make_prior(data.nodes, score.allowed), len(data.variables)
    posterior, notes = find_posterior(data, score, prior, chosen, run)
    ties, family = np.pad(scale.place_in_range, (0, len(data.causes))), cache(score.fit)
    reported = reported_graph(posterior.probabilities, prior, ties)
    parents = (tuple(np.flatnonzero(column).tolist()) for column in reported.T)
    model = FamilyModel(
        *(data.variables, data.states, data.causes, scale, run.seed),
        *fit_ensemble(family, posterior.samples, count, run),
        reported=tuple(map(family, range(count), parents)),
        signs=tuple(np.where(doses.sum(axis=0)[count:] < 0, -1, 1).tolist()),
    )

    def regress(child: int, parents: tuple[int, ...]) -> dict[int, tuple[float, float]]:
        found, mean, covariance = slopes_of(family(child, parents), child, model.units)
        return {p: (mean[k] * model.sign(p), covariance[k, k]) for k, p in enumerate(found)}

    known, named = map(sparse.csr_array, (fixed_by_knowledge(prior, score.allowed), prior.required))
    listed = listed_edges(regress, posterior.probabilities, reported)
    return Fit(posterior, listed, known, named, reported, notes), model


def reported_slopes(model: FamilyModel) -> sparse.csr_array:
    """The reported graph's direct effects, with discrete variables counted in levels."""
    step = [np.ptp(v) / (len(v) - 1) if len(v) > 1 else 1 for v in model.units.values]
    graph = sparse.lil_array((len(model.nodes),) * 2)
    for child, family in enumerate(model.reported):
        slopes = slopes_of(family, child, model.units)
        for parent, slope in zip(slopes.parents, slopes.mean, strict=True):
            graph[parent, child] = slope * model.sign(parent) * step[parent] / step[child]
    return graph.tocsr()


def doses_of(observed: Observed | None, nodes: int) -> sparse.csr_array:
    """[row of the effects, node]: how far each row moved its targets, where it clearly acted."""
    if observed is None:
        return sparse.csr_array((0, nodes))
    doses = sparse.csr_array(observed.doses.T * observed.unit)
    doses.eliminate_zeros()
    return doses


def ways_of(data: Dataset, score: Score, has_edge: Matrix) -> dict[tuple[str, str], dict]:
    """For each (condition, target), how probable the score finds each way of acting on it."""
    ways: dict[tuple[str, str], dict] = {}
    for gene in np.flatnonzero(data.targeted[:, : len(data.variables)].any(axis=0)).tolist():
        found = score.perturbation_evidence(gene, np.flatnonzero(has_edge[:, gene]).tolist())
        ways |= {(data.conditions[k].label, data.variables[gene]): found[k] for k in found}
    return ways
