import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import knockgraph as kg
from knockgraph._runtime.running import Run
from knockgraph.structure.posterior.bootstrap import bootstrap, resample_rows
from tests.structure.posterior.problems import as_matrix, random_data


def by_correlation(data, run):
    """Joins the first two variables, in no direction, if their correlation is above zero."""
    pattern = np.zeros((len(data.nodes),) * 2, dtype=bool)
    pattern[0, 1] = pattern[1, 0] = np.corrcoef(data.values.T)[0, 1] > 0
    return pattern


@pytest.fixture(scope="module")
def unrelated():
    return random_data(2, seed=0, rows=200, targets=0, degree=0)[0]


@given(labels=st.lists(st.integers(0, 5), min_size=1), seed=st.integers(0, 100))
def test_rows_stay_in_their_condition(labels, seed):
    labels = np.array(labels)
    assert np.array_equal(labels[resample_rows(labels, np.random.default_rng(seed))], labels)


def test_frequencies_follow_the_sampling_distribution(unrelated):
    from scipy.stats import norm

    posterior = bootstrap(unrelated, by_correlation, Run(), 600)
    expected = norm.cdf(np.corrcoef(unrelated.values.T)[0, 1] * 200**0.5)
    assert posterior.probabilities[0, 1] == posterior.probabilities[1, 0]
    assert posterior.probabilities.sum() == pytest.approx(expected, abs=0.06)
    directions = np.mean([as_matrix(edges, 2) for edges in posterior.samples], axis=0)
    assert directions == pytest.approx(posterior.probabilities, abs=0.1)


@pytest.mark.parametrize("method", ["exact", "pc"])
def test_a_knock_out_orients_its_edge_in_every_resample(method):
    data = kg.simulate([("A", "B")], targets=["A"], kind="hard").data
    network = kg.learn(data, method, score="bge" if method == "exact" else "auto", bootstrap=20)
    assert network.posterior.method == "bootstrap"
    assert network.probabilities.loc["A", "B"] == 1


def test_a_run_stopped_by_the_time_limit_resumes_to_the_same_answer(unrelated, tmp_path):
    stopped = bootstrap(unrelated, by_correlation, Run(deadline=0.0, checkpoint=tmp_path), 30)
    assert "after 1 of 30 resamples" in stopped.notes[0]
    reported = []
    run = Run(threads=2, checkpoint=tmp_path, progress=lambda _, done, __: reported.append(done))
    resumed = bootstrap(unrelated, by_correlation, run, 30)
    whole = bootstrap(unrelated, by_correlation, Run(), 30)
    assert reported == list(range(2, 31))
    assert np.array_equal(resumed.probabilities, whole.probabilities)
    with pytest.raises(kg.InputError, match="other data, settings or seed"):
        bootstrap(unrelated, by_correlation, run, 30, settings={"alpha": 0.1})


@pytest.mark.parametrize("change", ["rows", "design"])
def test_a_checkpoint_of_other_data_is_refused(tmp_path, change):
    data, run = random_data(4, 0)[0], Run(checkpoint=tmp_path)
    others = {"rows": data.take([1, *range(1, 400)]), "design": random_data(4, 0, kind="soft")[0]}
    first = bootstrap(data, by_correlation, run, 2)
    again = bootstrap(random_data(4, 0)[0], by_correlation, run, 2)
    assert np.array_equal(again.probabilities, first.probabilities)
    for other, other_run in ((others[change], run), (data, Run(seed=1, checkpoint=tmp_path))):
        with pytest.raises(kg.InputError, match="other data, settings or seed"):
            bootstrap(other, by_correlation, other_run, 2)


def test_conditions_of_one_row_are_flagged():
    data, _ = random_data(4, seed=0, rows=6, targets=4)
    assert "4 of 5 conditions have one row" in bootstrap(data, by_correlation, Run(), 2).notes[0]


@pytest.mark.parametrize("method", ["order", "pc"])
def test_a_resample_keeps_to_the_time_limit_and_is_not_saved(method, tmp_path):
    data = random_data(6, seed=0, targets=0)[0]
    options = {"score": "bge", "bootstrap": 3}
    hurried = kg.learn(data, method, checkpoint=tmp_path, time_limit=1e-6, **options)
    assert "after 0 of 3 resamples" in hurried.posterior.notes[0]
    resumed = kg.learn(data, method, checkpoint=tmp_path, **options)
    assert resumed.probabilities.equals(kg.learn(data, method, **options).probabilities)
