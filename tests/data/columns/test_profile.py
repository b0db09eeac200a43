"""Each column's profile, from sparse rows and from dense ones."""

import numpy as np
import pytest
from scipy import sparse

from knockgraph.data.columns.profile import profile
from knockgraph.data.storage import Sliced


@pytest.mark.parametrize("seed", range(20))
def test_sparse_rows_give_the_profile_of_dense_ones(seed, monkeypatch):
    monkeypatch.setattr("knockgraph.data.storage.BLOCK_VALUES", 1)
    rng = np.random.default_rng(seed)
    values = rng.integers(-3, 4, (200, 12)) * (rng.random((200, 12)) < rng.random(12)) * 1.0
    values[:, 0], values[:, 1], values[:, 2] = 0, rng.integers(1, 5, 200), -rng.integers(1, 5, 200)
    values[rng.integers(200), 3] = 0.5
    values[:, 6], values[:, 7] = rng.poisson(14, 200), rng.integers(0, 17, 200)  # small and large
    values[rng.random(200) < 0.1, 4], values[:, 5] = np.nan, np.nan
    stored = sparse.csr_array(values)
    stored.data[::7] *= stored.indices[::7] < 8  # zeros that are stored
    found, expected = profile(Sliced(stored)), profile(Sliced(stored.toarray()))
    for name in expected.dtype.names:
        kept = expected.whole if name in ("at_high", "squares", "variance") else slice(None)
        np.testing.assert_allclose(found[name][kept], expected[name][kept], err_msg=name)
