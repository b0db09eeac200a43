"""The sampler against a list of every graph on three genes, cycles included."""

import itertools
from functools import cache

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from knockgraph.structure.screen.means.parents import ABSENT
from knockgraph.structure.screen.means.state import Evidence, Levels, Settings
from knockgraph.structure.screen.means.sweep import Sweeper
from knockgraph.structure.screen.means.wiring import attach, detach, make_wiring, spread

CANDIDATES = np.array([[1, 2], [0, 2], [0, 1]], dtype=np.int32)
SLAB = np.array([[np.log(0.6), 0.45, 0.01], [np.log(0.4), -0.35, 0.01]])
ODDS_BY_DEGREE = np.array([-0.5, 0.3, 0.0, 0.0])
LOADING_VARIANCE = 0.02
USUAL_GAIN = np.array([1.0, 1.2, 0.9])
TRUE = {
    "two genes in a loop": [[0, 0.5, 0], [0.45, 0, -0.35], [0, 0, 0]],
    "three genes in a loop": [[0, 0.5, 0], [0, 0, 0.5], [-0.4, 0, 0]],
}


@cache
def from_python(kernel):
    """An inner kernel has no entry from Python of its own."""
    return numba.njit(lambda *arguments: kernel(*arguments))


def small_screen(weights, unmeasured):
    """Each gene is knocked down once, and measured so roughly that many graphs are plausible."""
    rng = np.random.default_rng(0)
    change = (-np.linalg.inv(np.eye(3) - weights)).T + 0.1 * rng.normal(size=(3, 3))
    precision = rng.uniform(10, 25, (3, 3))
    precision[unmeasured] = 0
    evidence = Evidence(
        precision=precision.astype(np.float32),
        slack=(change**2 * (rng.random((3, 3)) < 0.7)).astype(np.float32),
        hit_start=np.arange(4),
        hit_condition=np.arange(3),
        hit_shift=np.tile([-1.0, 0.1], (3, 1)),
        hit_dose=np.full(3, -1.0),
        log_odds=np.full((3, 2), np.nan),
        explains=np.array([[1, 3], [0, 1], [2, 0]], dtype=np.uint64),
        rewards=np.tile([0.6, 0.3], (3, 1)),
    )
    return change, evidence


def enumerated(change, evidence, deviation):
    """Each edge's probability. The weights of each graph are integrated out by Monte Carlo."""
    rng, draws = np.random.default_rng(1), 3000
    variance = np.where(np.eye(3), 0.1, evidence.slack * (deviation / USUAL_GAIN[:, None]) ** 2).T
    noise = 1 / np.maximum(evidence.precision.T.ravel(), 1e-6)
    graphs = np.array(list(itertools.product([False, True], repeat=6))).reshape(-1, 3, 2)
    log_posterior = []
    for present in graphs:
        part = rng.choice(2, (draws, 3, 2), p=np.exp(SLAB[:, 0]))
        weights = np.zeros((draws, 3, 3))
        weights[:, CANDIDATES, np.arange(3)[:, None]] = present * rng.normal(SLAB[part, 1], 0.1)
        total = np.linalg.inv(np.eye(3) - weights)
        covariance = np.einsum("nij,ci,nik,cd->ncjdk", total, variance, total, np.eye(3))
        covariance = covariance.reshape(draws, 9, 9) + np.diag(noise)
        covariance += LOADING_VARIANCE * np.kron(np.ones((3, 3)), np.eye(3))
        miss = (change.T + total).reshape(draws, 9, 1)
        misfit = (miss * np.linalg.solve(covariance, miss)).sum(axis=(1, 2))
        value = special.logsumexp(-(misfit + np.linalg.slogdet(covariance)[1]) / 2)
        value += sum(ODDS_BY_DEGREE[:k].sum() for k in np.bincount(CANDIDATES[present]))
        explained = np.bitwise_or.reduce(evidence.explains * present, axis=1).astype(int)
        log_posterior.append(value + (evidence.rewards * (explained[:, None] >> [0, 1] & 1)).sum())
    return np.tensordot(special.softmax(log_posterior), graphs, axes=1)


@pytest.mark.parametrize("unmeasured", [[], [1]], ids=["all measured", "one unmeasured"])
@pytest.mark.parametrize("truth", TRUE)
def test_the_chain_gives_each_edge_its_exact_probability(truth, unmeasured):
    change, evidence = small_screen(np.array(TRUE[truth]), unmeasured)
    settings = Settings(
        ODDS_BY_DEGREE[None], np.zeros(6, int), SLAB, 0.4, 0.0, 0.0, considered=1.5, smallest=1e-6
    )
    wiring = make_wiring(CANDIDATES, np.full((3, 2), ABSENT, np.int8), np.zeros((3, 2)))
    levels = Levels(
        level=np.zeros((3, 3), np.float32),
        residual=np.ascontiguousarray(change, np.float32),
        activity=np.ones((1, 3), np.float32),
        loading=np.zeros((3, 1)),
        loading_variance=np.full((3, 1), LOADING_VARIANCE),
        reliability=np.ones(3),
        usual_gain=USUAL_GAIN.copy(),
    )
    rng, order, held = np.random.default_rng(0), np.tile(np.arange(3), 4), []
    sweep = Sweeper(wiring, levels, parts=2, slots=3)
    for _ in range(12_000):
        sweep(evidence, settings, order, rng)
        held.append(wiring.component != ABSENT)
    exact = enumerated(change, evidence, 0.4)
    assert ((exact > 0.15) & (exact < 0.9)).sum() >= 3
    assert np.mean(held, axis=0) == pytest.approx(exact, abs=0.02)


@given(st.integers(0, 10**6), st.integers(0, 5))
def test_a_change_spreads_as_the_inverse_says(seed, gene):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(-0.3, 0.3, (6, 6)) * (rng.random((6, 6)) < 0.5) * ~np.eye(6, dtype=bool)
    candidates = np.tile(np.arange(6, dtype=np.int32), (6, 1))
    component = np.where(weights.T != 0, 0, ABSENT).astype(np.int8)
    wiring = make_wiring(candidates, np.ascontiguousarray(component), weights.T.copy())
    from_python(detach)(wiring, (gene + 1) % 6)
    from_python(attach)(wiring, (gene + 1) % 6)
    assert wiring.out_degree[:6].tolist() == np.count_nonzero(weights, axis=1).tolist()

    from_python(detach)(wiring, gene)
    reach = np.empty(6)
    assert from_python(spread)(wiring, gene, 1e-9, reach, np.empty(6), np.empty(12, np.int32))
    total = np.linalg.inv(np.eye(6) - weights)[gene]
    assert reach == pytest.approx(total / total[gene], abs=1e-6)
