import math
from dataclasses import replace

import numpy as np
import pytest

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import MemoryRows
from knockgraph.graph.dag import find_cycle
from knockgraph.structure.posterior.inference import infer
from knockgraph.structure.posterior.mcmc import proposals, sampler
from knockgraph.structure.scores.gaussian.named import BGe
from tests.structure.posterior.problems import (
    SCORES,
    as_matrix,
    enumerated,
    plain_prior,
    random_data,
    random_score,
)


def sample(score, prior, run=None, **options):
    """From the emptiest graph allowed, which is a harder start than a search's."""
    return infer(score, prior, prior.required, run or Run(), posterior="mcmc", **options)


def error(posterior, score, prior):
    exact = infer(score, prior, prior.required, Run(), posterior="exact")
    return np.abs(posterior.probabilities - exact.probabilities).max()


def assert_same(first, second):
    assert np.array_equal(first.probabilities, second.probabilities)
    assert first.convergence == second.convergence
    assert [dag.tolist() for dag in first.samples] == [dag.tolist() for dag in second.samples]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "name"), list(enumerate(SCORES)))
def test_defaults_are_within_three_hundredths_of_exact_at_twelve_nodes(seed, name):
    score = random_score(name, 12, seed, rows=(3000, 200)[seed % 2], targets=seed % 3)
    prior = plain_prior(score, -math.log(12))
    posterior = sample(score, prior, Run(seed=seed))
    assert posterior.convergence.stopped_by == "agreement"
    assert posterior.convergence.disagreement <= posterior.convergence.tolerance
    assert error(posterior, score, prior) < 0.03


def test_parents_that_are_not_candidates_keep_their_probability(monkeypatch):
    monkeypatch.setattr(proposals, "CANDIDATES", 1)
    score = random_score("bge", 5, seed=1, rows=25)
    prior = plain_prior(score)
    posterior = sample(score, prior, tolerance=0.002)
    assert posterior.probabilities == pytest.approx(enumerated(score, prior), abs=0.01)


@pytest.mark.slow
def test_equivalent_dags_get_equal_weight_however_sharp_the_posterior():
    """A path of 20 nodes has 20 equivalent DAGs, and its k-th edge points forwards in k."""
    data, _ = random_data(20, seed=0, rows=50_000, targets=0, degree=0)
    values = data.values.copy()
    for node in range(1, 20):
        values[:, node] += 0.8 * values[:, node - 1]
    score = BGe(replace(data, rows=MemoryRows(values)), Run())
    forwards = np.diag(sample(score, plain_prior(score, -12.0), tolerance=0.008).probabilities, 1)
    assert forwards == pytest.approx(np.arange(1, 20) / 20, abs=0.04)


def test_prior_knowledge_is_honoured():
    score = random_score("bge", 8, seed=4, rows=100, cause=True)
    odds = np.random.default_rng(0).normal(-1, 1, (9, 9))
    prior = plain_prior(score, odds, required=[(7, 0), (2, 5)], forbidden=[(0, 1)], max_parents=2)
    posterior = sample(score, prior, tolerance=0.007)
    assert error(posterior, score, prior) < 0.03
    assert (posterior.probabilities[prior.required] == 1).all()
    assert not posterior.probabilities[np.isinf(prior.log_odds)].any()
    for edges in posterior.samples:
        dag = as_matrix(edges, 9)
        assert dag[prior.required].all() and np.isfinite(prior.log_odds[dag]).all()
        assert dag.sum(axis=0).max() <= 2 and not find_cycle(dag)


def test_a_node_with_more_parents_than_candidates_keeps_them_all():
    data, _ = random_data(25, seed=0, rows=3000, targets=0, degree=0)
    values = data.values.copy()
    values[:, 24] += values[:, :20].sum(axis=1)
    score = BGe(replace(data, rows=MemoryRows(values)), Run())
    start = as_matrix(np.array([(parent, 24) for parent in range(17)]), 25)
    posterior = infer(score, plain_prior(score, -3.0), start, Run(), max_sweeps=160)
    assert posterior.probabilities[:20, 24].min() > 0.9


def test_probabilities_too_small_to_count_are_still_right():
    score = random_score("bge", 8, seed=1, rows=2000, targets=8, degree=2)
    prior = plain_prior(score, -10.0)
    exact = infer(score, prior, prior.required, Run()).probabilities
    faint = (exact > 1e-8) & (exact < 1e-5)
    assert faint.sum() > 10
    assert sample(score, prior).probabilities[faint] == pytest.approx(exact[faint], rel=0.3, abs=0)


def test_a_budget_that_is_too_small_is_reported():
    score = random_score("bge", 12, seed=0, targets=0)
    posterior = sample(score, plain_prior(score), max_sweeps=16)
    convergence = posterior.convergence
    assert (convergence.stopped_by, convergence.steps) == ("budget", 16)
    assert convergence.disagreement == convergence.trace[-1][1] > 0.05
    assert "before they agreed" in posterior.notes[0] and "max_sweeps" in posterior.notes[0]


@pytest.fixture(scope="module")
def problem():
    score = random_score("bge", 20, seed=5, rows=200)
    return score, plain_prior(score, -2.0)


@pytest.fixture(scope="module")
def uninterrupted(problem):
    return sample(*problem, max_sweeps=160)


def test_the_seed_decides_the_answer_and_threads_do_not(problem, uninterrupted):
    assert_same(sample(*problem, Run(threads=3), max_sweeps=160), uninterrupted)
    other = sample(*problem, Run(seed=1), max_sweeps=160)
    assert not np.array_equal(other.probabilities, uninterrupted.probabilities)


def test_the_order_of_the_columns_does_not_change_a_chain(uninterrupted):
    data, _ = random_data(20, seed=5, rows=200)
    order = np.random.default_rng(0).permutation(20)
    names = tuple(data.variables[k] for k in order)
    score = BGe(replace(data, variables=names, rows=MemoryRows(data.values[:, order])), Run())
    permuted = sample(score, plain_prior(score, -2.0), max_sweeps=160).probabilities
    assert permuted == pytest.approx(uninterrupted.probabilities[np.ix_(order, order)], abs=1e-8)


@pytest.mark.parametrize("stop_at", [10, 40, 50, 160])
def test_a_run_resumed_after_ctrl_c_gives_the_same_answer(
    problem, uninterrupted, tmp_path, stop_at
):
    def interrupt(stage, done, total):
        if done == stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sample(*problem, Run(checkpoint=tmp_path, progress=interrupt), max_sweeps=160)
    reported = []
    run = Run(checkpoint=tmp_path, progress=lambda *report: reported.append(report))
    assert_same(sample(*problem, run, max_sweeps=160), uninterrupted)
    sampled = [done for stage, done, _ in reported if stage == "Sampling networks" and done]
    assert min(sampled) == min(stop_at + 10, 160)


def test_a_checkpoint_of_other_settings_is_refused_and_kept(problem, tmp_path):
    score, prior = problem
    sample(score, prior, Run(checkpoint=tmp_path), max_sweeps=4)
    saved = (tmp_path / "chains.npz").read_bytes()
    for other in [(score, plain_prior(score)), (random_score("bge", 20, seed=6, rows=200), prior)]:
        with pytest.raises(InputError, match="other data, settings or seed"):
            sample(*other, Run(checkpoint=tmp_path), max_sweeps=4)
    assert (tmp_path / "chains.npz").read_bytes() == saved


def test_with_no_time_the_start_is_returned_with_a_warning():
    data, truth = random_data(20, seed=5, rows=3000)
    score = BGe(data, Run())
    posterior = infer(score, plain_prior(score, -8.0), truth, Run(deadline=0.0))
    assert np.array_equal(posterior.probabilities > 0.5, truth)
    assert np.array_equal(as_matrix(posterior.samples[0], 20), truth)
    assert posterior.convergence.stopped_by == "time limit"
    assert "before any sampling" in posterior.notes[0]


def test_a_round_that_the_time_limit_interrupts_is_dropped(
    problem, uninterrupted, tmp_path, monkeypatch
):
    run_segment, calls = sampler.run_segment, []

    def run_out_in_the_third_round(*arguments):
        calls.append(None)
        if len(calls) == 10:
            monkeypatch.setattr(Run, "out_of_time", lambda run: True)
        return run_segment(*arguments)

    monkeypatch.setattr(sampler, "run_segment", run_out_in_the_third_round)
    stopped = sample(*problem, Run(checkpoint=tmp_path), max_sweeps=160).convergence
    assert (stopped.stopped_by, stopped.steps) == ("time limit", 20)
    monkeypatch.undo()
    assert_same(sample(*problem, Run(checkpoint=tmp_path), max_sweeps=160), uninterrupted)
