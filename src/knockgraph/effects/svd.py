"""The leading components of a large matrix."""

import numpy as np

from knockgraph.effects.significance import Array


def truncated_svd(
    matrix: Array, rank: int, rng: np.random.Generator, rounds: int = 3, spare: int = 4
) -> tuple[Array, Array, Array]:
    """The first ``rank`` components, as ``numpy.linalg.svd`` gives them, by subspace iteration.

    This is the randomised method of Halko, Martinsson and Tropp (2011), with ``spare`` further
    directions. Each of the ``rounds`` reads the matrix twice, and it is never copied.
    """
    width = min(rank + spare, *matrix.shape)
    basis = matrix.T @ rng.standard_normal((len(matrix), width), np.float32)
    for _ in range(rounds):
        left = np.linalg.qr(matrix @ basis)[0]
        basis = matrix.T @ left
    right, values, rotation = np.linalg.svd(basis, full_matrices=False)
    return left @ rotation[:rank].T, values[:rank], right[:, :rank].T
