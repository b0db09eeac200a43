import numpy as np
import pytest
from pytest import approx

from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Target
from knockgraph.structure.scores.mixed.missing_values import impute
from knockgraph.structure.scores.mixed.named import bdeu, cg
from tests.structure.scores.tables import (
    dataset,
    noisy_copy,
    with_columns,
    with_missing,
    with_values,
)

RUN = Run()


def chain(continuous, rows=6000, seed=0):
    """A → B → C → D, of which the last three may be continuous."""
    rng = np.random.default_rng(seed)
    columns = [rng.integers(0, 3, rows)]
    for _ in range(3):
        last = columns[-1]
        columns.append(last + rng.normal(0, 0.5, rows) if continuous else noisy_copy(rng, last))
    return dataset(dict(zip("ABCD", columns, strict=True)))


@pytest.mark.parametrize("continuous", [False, True])
def test_a_grandparent_does_not_stand_in_for_a_missing_parent(continuous):
    data = with_missing(chain(continuous), 0.2)
    score = (cg if continuous else bdeu)(data, RUN)
    assert score.local(2, [1]) > score.local(2, [0, 1])
    assert score.local(3, [2]) > score.local(3, [1, 2])
    assert "No row was dropped" in score.notes[0]


@pytest.mark.parametrize("continuous", [False, True])
def test_missing_values_that_depend_on_other_values_leave_no_bias(continuous):
    data = chain(continuous)
    values = data.values.copy()
    values[(values[:, 0] == 2) & (np.arange(len(values)) % 2 == 0), 1] = np.nan
    filled = impute(with_values(data, values), RUN).values
    assert np.nanmean(values[:, 1]) < data.values[:, 1].mean() - 0.1
    assert filled.mean(axis=0) == approx(data.values.mean(axis=0), abs=0.02)
    assert np.cov(filled.T) == approx(np.cov(data.values.T), abs=0.03)
    assert (filled == values)[~np.isnan(values)].all()


def test_a_forced_gene_is_filled_from_its_own_condition():
    rng = np.random.default_rng(1)
    labels, a = np.repeat([0, 1], 500), rng.integers(0, 3, 1000)
    columns = {"A": a, "B": np.where(labels, 0, noisy_copy(rng, a))}
    data = with_missing(dataset(columns, labels, [[Target("B", "hard")]]), 0.2)
    assert (impute(data, RUN).values[labels == 1, 1] == 0).mean() > 0.99


@pytest.mark.parametrize("continuous", [False, True])
def test_the_order_of_rows_and_columns_does_not_matter(continuous):
    data = with_missing(chain(continuous, rows=500), 0.1)
    order, rows = [2, 0, 3, 1], np.random.default_rng(2).permutation(500)
    first = impute(data, RUN).values[:, order]
    second = impute(with_columns(data.take(rows), order), RUN).values
    assert first[np.lexsort(first.T)] == approx(second[np.lexsort(second.T)])


def test_a_pair_never_observed_together_is_untestable():
    data = chain(False, rows=400)
    values = data.values.copy()
    values[:200, 1] = values[200:, 2] = np.nan
    score = bdeu(with_values(data, values), RUN)
    assert np.argwhere(~score.allowed & ~np.eye(4, dtype=bool)).tolist() == [[1, 2], [2, 1]]
    assert any("untestable" in note and "B with C" in note for note in score.notes)


def test_filling_ends_after_a_round_at_the_time_limit_unless_it_may_be_resumed(tmp_path):
    data = with_missing(chain(False, rows=300), 0.1)
    whole, hurried = impute(data, RUN).values, impute(data, Run(deadline=0.0)).values
    assert not np.isnan(hurried).any() and (hurried != whole).any()
    assert (impute(data, Run(deadline=0.0, checkpoint=tmp_path)).values == whole).all()
