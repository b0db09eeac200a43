"""The choices that say how a network is learned, and the posterior that they lead to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from knockgraph._runtime.errors import InputError, choose
from knockgraph._runtime.options import Options, whole
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.effects.table import Effects
from knockgraph.graph.dag import Matrix, edge_pairs
from knockgraph.graph.equivalence import pattern_of
from knockgraph.structure.catalogue import ScoreBuilder, score_builder
from knockgraph.structure.constraint.pc import METHODS as TEST_METHODS
from knockgraph.structure.constraint.pc import constraint_pattern
from knockgraph.structure.dag_model.building import has_experiments, offset_score
from knockgraph.structure.numerics import Floats
from knockgraph.structure.posterior.bootstrap import Unfinished, bootstrap
from knockgraph.structure.posterior.inference import check_inference, infer
from knockgraph.structure.posterior.result import Posterior
from knockgraph.structure.scores.priors import PRIORS, Prior, known_directions, make_prior
from knockgraph.structure.scores.score import Score
from knockgraph.structure.search.methods import METHODS, best_dag, choose_method
from knockgraph.structure.search.problem import Method

RESAMPLES = 100
TIE = 0.1
"""Two directions whose probabilities differ by less than this share of their sum are equal."""


@dataclass(frozen=True)
class LearningOptions:
    """Each part with its options.

    ``method`` is a search, or the name of a method that uses ``tests``. With ``resamples`` the
    probabilities are bootstrap frequencies, and ``inference`` is empty.
    """

    builder: ScoreBuilder
    method: Method | str
    prior: str
    knowledge: Mapping[str, Any]
    tests: Mapping[str, Any]
    inference: Mapping[str, Any]
    resamples: int | None
    model: str = "auto"

    def checked_for(self, data: Dataset) -> "LearningOptions":
        """Refuse at once whatever can be refused from the names of the prepared data alone."""
        size = len(data.nodes)
        self.make_prior(data.nodes, ~np.eye(size, dtype=bool))
        return self.sized_for(size)

    def sized_for(self, nodes: int) -> "LearningOptions":
        """With the search that "auto" comes to."""
        if isinstance(self.method, str):
            return self
        return replace(self, method=self.method.for_size(nodes))

    def is_default(self, data: Dataset | Effects) -> bool:
        """Whether this is a default model, whose answers start from the experiments."""
        over_dags = self.resamples or self.inference.get("posterior") == "exact"
        if over_dags or self.builder.make is not offset_score:
            return False
        return isinstance(data, Effects) or has_experiments(data)

    def with_model(self, model: str, data: Dataset | Effects) -> "LearningOptions":
        choose("The model", model, dict.fromkeys(["auto", "screen", "dag"]))
        if model == "screen" and not self.is_default(data):
            raise InputError(
                "The screen model needs experiments on continuous values or counts, and takes no "
                "named score, bootstrap, pc, sgs or exact sum. Leave those out, or use model='dag'."
            )
        return replace(self, model=model)

    def make_prior(self, nodes: tuple[str, ...], allowed: Matrix) -> Prior:
        return make_prior(nodes, allowed, self.prior, **self.knowledge)


def _uncertainty(*, bootstrap: bool | int = False) -> int | None:
    if isinstance(bootstrap, bool):
        return RESAMPLES if bootstrap else None
    return whole("bootstrap", bootstrap, least=1)


def choose_options(
    data: Dataset | Effects,
    method: str,
    score: str,
    prior: str,
    options: Options,
    best_only: bool = False,
) -> LearningOptions:
    """Take and check each part's options, without reading any rows.

    With ``best_only`` no probabilities are wanted, so their options are not on offer.
    """
    choose("The method", method, dict.fromkeys([*METHODS, *TEST_METHODS]))
    choose("The prior", prior, PRIORS)
    resamples = None if best_only else _uncertainty(**options.take(_uncertainty))
    tests: dict[str, Any] = {}
    if method in TEST_METHODS:
        tests, resamples = options.take(constraint_pattern), resamples or RESAMPLES
    # Restarts guard the start of the chains. Any other search starts nothing.
    chains = not (best_only or resamples)
    search = choose_method if chains else partial(choose_method, fewest_restarts=0)
    inference = options.take(check_inference) if chains else {}
    if inference:
        check_inference(make_prior(["any"], np.zeros((1, 1), dtype=bool)), **inference)
    if not isinstance(data, Effects):
        builder = score_builder(data, score, options)
    elif score == "auto" and not resamples and inference.get("posterior") != "exact":
        builder = ScoreBuilder(score, offset_score, {}, None)
    else:
        raise InputError(
            "A table of effects has no rows for a named score, a bootstrap, pc, sgs or an exact "
            "sum. Leave those options out, or give the cells or samples themselves."
        )
    return LearningOptions(
        builder=builder,
        method=method if method in TEST_METHODS else search(method, options),
        prior=prior,
        knowledge=options.take(make_prior),
        tests=tests,
        inference=inference,
        resamples=resamples,
    )


def find_posterior(
    data: Dataset, score: Score, prior: Prior, chosen: LearningOptions, run: Run
) -> tuple[Posterior, tuple[str, ...]]:
    """The probabilities of edges, and notes on how they were found."""
    if not chosen.resamples:
        return sum_over_dags(score, prior, chosen, run), ()
    notes: tuple[str, ...] = ()
    if isinstance(chosen.method, str):
        # The whole data are tested first, for what they cannot test and for bad options.
        notes = constraint_pattern(
            data, chosen.method, prior, run.for_share(0.5), **chosen.tests
        ).notes
    # Prior knowledge is read once, so workers need none of its files.
    settled = replace(chosen, knowledge={})
    relearn = partial(_relearn, settled, prior)
    return bootstrap(data, relearn, run, chosen.resamples, (repr(settled), prior)), notes


def sum_over_dags(score: Score, prior: Prior, chosen: LearningOptions, run: Run) -> Posterior:
    """Exactly, or by chains that start from a search's best graph."""
    assert not isinstance(chosen.method, str)
    return infer(score, prior, chosen.method, run, **chosen.inference)


def reported_graph(probabilities: Floats, prior: Prior, ties: Floats) -> Matrix:
    """The DAG of the required edges and the adjacencies that are more probable than not.

    The clearest go first. Each points its more probable way, unless that would close a cycle or
    break the limit on parents. Of two equal edges, that from the node lower in ``ties`` wins.
    """
    # One direction of a likely adjacency has over half of its probability, so few pairs qualify.
    possible = set(edge_pairs((probabilities > 0.24) | prior.required))
    likely = []
    for a, b in possible | {(b, a) for a, b in possible}:
        chance, back = probabilities[a, b], probabilities[b, a]
        # Equivalent edges must tie, or the noise of sampling would choose between them.
        if abs(chance - back) < TIE * (chance + back):
            chance = back = (chance + back) / 2
        chance, back = np.round([chance, back], 9)
        if prior.required[a, b] or (chance + back > 0.5 and chance >= back):
            likely.append((not prior.required[a, b], back - chance, ties[a], ties[b], a, b))

    has_edge, reaches = np.zeros_like(prior.required), np.eye(len(probabilities), dtype=bool)
    for *_, a, b in sorted(likely):
        for parent, child in ((a, b), (b, a)):
            has_room = has_edge[:, child].sum() < prior.max_parents
            if has_room and not reaches[child, parent] and prior.log_odds[parent, child] > -np.inf:
                has_edge[parent, child] = True
                reaches[np.flatnonzero(reaches[:, parent])] |= reaches[child]
                break
    return has_edge


def _relearn(chosen: LearningOptions, prior: Prior, data: Dataset, run: Run) -> Matrix:
    """The pattern of one resample."""
    if isinstance(chosen.method, str):
        pattern = constraint_pattern(data, chosen.method, prior, run, **chosen.tests).pattern
    else:
        score = chosen.builder.build(data, run)
        # A variable that is nearly constant may be wholly so in a resample.
        log_odds = np.where(score.allowed, prior.log_odds, -np.inf)
        here = Prior(log_odds, prior.required & score.allowed, prior.max_parents)
        has_edge = best_dag(score, here, chosen.method, run).has_edge
        known = known_directions(prior)
        pattern = pattern_of(has_edge, data.targeted, known, causes=len(data.causes))
    if run.out_of_time():
        raise Unfinished(pattern)
    return pattern
