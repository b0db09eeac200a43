import numpy as np
import pytest

from knockgraph.effects.svd import truncated_svd


@pytest.mark.parametrize("rank", [0, 3])
def test_the_leading_components_are_those_of_the_full_svd(rank):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(90, 3)) @ rng.normal(size=(3, 60))
    matrix = (signal + rng.normal(size=signal.shape)).astype(np.float32)
    left, values, right = truncated_svd(matrix, rank, rng)
    u, s, v = np.linalg.svd(matrix)
    assert left.dtype == values.dtype == right.dtype == np.float32
    np.testing.assert_allclose(values, s[:rank], rtol=1e-4)
    np.testing.assert_allclose(left * values @ right, u[:, :rank] * s[:rank] @ v[:rank], atol=0.01)
