"""Linear networks at their steady state, which is how one with feedback gives data.

The levels x solve x = Bx + u, where B holds the effects and u is all else that acts on each gene.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from knockgraph._runtime.errors import InputError, listing

Slopes = Mapping[str, Mapping[str, float]]
"""``effects[gene][parent]``, for every gene."""

MAX_FEEDBACK_GENES = 2_000


def _matrix(effects: Slopes) -> sparse.csc_array:
    position = {gene: k for k, gene in enumerate(effects)}
    matrix = sparse.dok_array((len(position), len(position)))
    for gene, own in effects.items():
        for parent, effect in own.items():
            matrix[position[gene], position[parent]] = effect
    return matrix.tocsc()


def feedback_groups(effects: Slopes) -> list[list[str]]:
    """The sets of genes that all act on each other, and none in a DAG."""
    genes = np.array(list(effects), dtype=object)
    for gene in (gene for gene in genes if gene in effects[gene]):
        raise InputError(f"The graph has the cycle {gene} -> {gene}. Leave out such self-loops.")
    _, group_of = connected_components(_matrix(effects), connection="strong")
    sizes = np.bincount(group_of)
    if sizes.max() > MAX_FEEDBACK_GENES:
        raise InputError(
            f"Feedback joins {sizes.max():,} genes, and the limit is {MAX_FEEDBACK_GENES:,}."
        )
    return [list(genes[group_of == group]) for group in np.flatnonzero(sizes > 1)]


class Equilibrium:
    """The steady states of a network. Arrays have a row per sample and a column per gene."""

    def __init__(self, effects: Slopes) -> None:
        self._effects, self._groups = effects, feedback_groups(effects)
        self._refuse_runaway(held=())
        self._solver = splu(sparse.eye_array(len(effects), format="csc") - _matrix(effects))

    def levels(self, inputs: NDArray[np.float64]) -> NDArray[np.float64]:
        return self._solver.solve(inputs.T).T

    def holding(
        self, levels: NDArray[np.float64], held: Sequence[int], at: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """These steady states with some genes held at given levels, whatever their parents do."""
        genes = list(self._effects)
        self._refuse_runaway([genes[k] for k in held])
        # Holding a gene is the same as adding to its input just what brings it there.
        responses = self.levels(np.equal.outer(held, range(len(genes))).astype(float))
        needed = np.linalg.solve(responses[:, held].T, (at - levels[:, held]).T).T
        return levels + needed @ responses

    def _refuse_runaway(self, held: Sequence[str]) -> None:
        """dx/dt = Bx + u - x settles only if each eigenvalue of B has a real part below 1."""
        for group in self._groups:
            free = dict.fromkeys(gene for gene in group if gene not in held)
            inner = {g: {p: e for p, e in self._effects[g].items() if p in free} for g in free}
            gain = max((sum(map(abs, own.values())) for own in inner.values()), default=0)
            if gain >= 1 and np.linalg.eigvals(_matrix(inner).toarray()).real.max() > 1 - 1e-9:
                raise InputError(
                    f"The feedback among {listing(free)} runs away, and has no steady state to "
                    "draw from. Make its effects weaker."
                )
