"""The competitive test of direction, against sampling and against its textbook form."""

import numpy as np
import pytest
from pytest import approx
from scipy import special

from knockgraph.data.groupings import membership
from knockgraph.pathway.inference.set_shifts import _quantile_among_drawn, set_shifts


@pytest.mark.parametrize("size", [5, 20, 100])
@pytest.mark.parametrize("tails", ["normal", "heavy", "sparse"])
def test_the_saddlepoint_gives_the_tails_of_drawn_sets(size, tails):
    rng = np.random.default_rng(0)
    scores = rng.standard_t(2 if tails == "heavy" else 100, 2000).clip(-8, 8)
    scores[:40] += 6 * (tails == "sparse")
    scores -= scores.mean()
    means = rng.choice(scores, (100_000, size)).mean(axis=1)
    chances = np.array([0.001, 0.01, 0.2, 0.8, 0.99, 0.999])
    found = special.ndtr(_quantile_among_drawn(scores, np.quantile(means, chances), size))
    tail = np.minimum(chances, 1 - chances)
    assert np.minimum(found, 1 - found) == approx(tail, rel=0.35)


def test_the_shift_is_a_two_sample_statistic_without_the_missing_genes():
    scores = np.random.default_rng(0).normal(0, 2, (1, 200))
    scores[0, [0, 100]] = np.nan
    own, others = scores[0, 1:10], np.delete(scores[0, 10:], 90)
    shifts = set_shifts(scores, membership([range(10)], range(200)))
    assert shifts.genes.item() == 9
    assert shifts.shift.item() == approx((own.mean() - others.mean()) / (1 / 9 + 1 / 189) ** 0.5)
    assert shifts.spread.item() == approx(others.var(ddof=1))
