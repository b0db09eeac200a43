"""A memory of family scores, for scores that cost a pass over the rows.

A family's key is a sum of 64-bit hashes, so the order of its parents does not matter and one
more parent is one more addition. A new entry replaces whatever held its slot.
"""

import numpy as np
from numpy.typing import NDArray

from knockgraph.compiled import lean_kernel
from knockgraph.scores.dispatch import Indices

ENTRY = np.dtype([("key", np.uint64), ("score", np.float64)])


def new_memory(nodes: int) -> NDArray[np.void]:
    """Room for some dozens of families per pair of nodes, up to 32 MB."""
    return np.zeros(1 << min(21, (32 * nodes**2).bit_length()), dtype=ENTRY)


@lean_kernel
def scramble(number: int) -> np.uint64:
    """The output function of SplitMix64."""
    bits = np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@lean_kernel
def family_key(child: int, parents: Indices) -> np.uint64:
    """Add ``scramble(parent)`` for the key of the family with that parent too."""
    key = scramble(child + (1 << 32))
    for parent in parents:
        key += scramble(np.int64(parent))
    return key
