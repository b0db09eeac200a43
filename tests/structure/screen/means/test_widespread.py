"""Large tables: the responses that many conditions share, and the hubs among them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import knockgraph as kg
from knockgraph.structure.screen.means import sampler
from knockgraph.structure.screen.means.hubs import find_hubs
from knockgraph.structure.screen.means.widespread import without_widespread
from knockgraph.structure.screen.observed import observe
from tests.structure.screen.designs import effect_table, likely_edges

GENES = [f"G{k}" for k in range(500)]
NOISE = 0.05
HUB = {("G0", child): 0.6 for child in GENES[100:200]} | {(g, "G0"): 0.7 for g in GENES[1:6]}


def programs(count, seed=0, genes=GENES):
    """So many shared responses, each of half of the genes in half of the conditions."""
    rng = np.random.default_rng(seed)
    shape = 2, count, len(genes)
    activity, loading = rng.choice([-1, 0, 0, 1], shape)
    return pd.DataFrame(0.1 * activity.T @ loading, genes, genes)


def observed(change, se):
    return observe(kg.read_effects(change, se=se))


def rest_of(change, se):
    return without_widespread(observed(change, se), np.random.default_rng(0))


def test_noise_holds_no_widespread_response():
    assert rest_of(*effect_table({}, GENES)) is None


@pytest.mark.parametrize("seed", range(3))
def test_only_noise_is_left_of_many_programs_despite_unequal_errors_and_missing_values(seed):
    rng = np.random.default_rng(seed)
    change, _ = effect_table({}, GENES, noise=0)
    se = 0 * change + NOISE * np.outer(*rng.lognormal(0, 0.4, (2, len(GENES))))
    change += programs(15, seed) + se * rng.standard_normal(se.shape)
    missing = rng.random(se.shape) < 0.02
    rest = rest_of(change.mask(missing), se)
    others = ~missing & ~np.eye(len(GENES), dtype=bool)
    assert (rest.change * np.sqrt(rest.precision)).T[others].std() == approx(1, abs=0.1)
    assert not rest.change.T[missing].any() and not rest.precision.T[missing & others].any()


def test_a_hub_is_not_subtracted_with_the_programs_and_then_shows():
    change, se = effect_table(HUB, GENES)
    rest = rest_of(change + programs(8), se)
    assert np.median(rest.change[100:200, 0]) * rest.unit[0] == approx(-0.6, abs=0.06)
    weights = find_hubs(rest, 1).outline.graph[[0]].toarray()[0]
    assert np.flatnonzero(np.abs(weights) > 0.35).tolist() == list(range(100, 200))


def test_a_gene_that_sets_off_a_broad_response_and_follows_it_is_no_hub_to_start_with():
    rng = np.random.default_rng(0)
    change, se = effect_table({}, GENES)
    activity, loading = rng.standard_normal((2, len(GENES))) * 0.5
    # Its own experiment looks just as the other conditions would have it.
    activity[0], loading[0] = -1, 1
    change += np.outer(activity, loading)
    change.iloc[0, 0] = -1
    assert not find_hubs(observed(change, se), 1).outline.graph.nnz


@pytest.mark.slow
def test_more_programs_than_the_sampler_holds_give_no_sure_false_edge():
    weights = {(GENES[k], GENES[k + 250]): 0.7 for k in range(100)}
    change, se = effect_table(weights, GENES)
    network = kg.learn(kg.read_effects(change + programs(25), se=se), max_sweeps=30)
    chances = network.probabilities.stack()
    assert len(set(chances[chances >= 0.9].index) - set(weights)) <= 2
    assert (chances[list(weights)] >= 0.4).mean() >= 0.95


@pytest.mark.slow
def test_two_views_give_one_answer_on_any_threads_and_after_a_stop(monkeypatch, tmp_path):
    monkeypatch.setattr(sampler, "_TWO_VIEWS_FROM", 0)
    weights, genes = {("G0", "G1"): 0.8, ("G1", "G2"): -0.7}, GENES[:200]
    change, se = effect_table(weights, genes)
    effects = kg.read_effects(change + programs(2, genes=genes), se=se)
    assert rest_of(effects.change, effects.se) is not None
    first = kg.learn(effects, threads=1, max_sweeps=20, checkpoint=tmp_path)
    assert likely_edges(first) == set(weights)
    for options in ({"threads": 2}, {"checkpoint": tmp_path}):
        assert kg.learn(effects, max_sweeps=20, **options).edges.equals(first.edges)
