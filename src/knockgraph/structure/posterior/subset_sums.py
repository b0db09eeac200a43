"""Summing over all DAGs on a few nodes, and drawing one of them (Tian and He 2009).

Sets of nodes are bit masks. A family *needs* the nodes that must come before its child. With
``within[v, S]`` the log weight of all families of ``v`` that need only nodes of ``S``, the weight
of all ways to complete a DAG in which ``S`` comes first is, by inclusion and exclusion over the
nodes ``T`` that could come next,

    rest(S) = Σ_T (−1)^(|T| + 1) rest(S ∪ T) Π_{v ∈ T} within(v, S).

Every term is the weight of some of the DAGs that the sum counts, so none exceeds the sum. Scaled
by the largest term, it therefore neither overflows nor cancels to nothing, however many nats lie
between families.
"""

import math
from typing import NamedTuple

import numpy as np

from knockgraph._runtime.compiled import lean_kernel
from knockgraph.structure.numerics import Floats, Masks, wide

_NEGLIGIBLE = -45.0
"""The log of a share that a sum of doubles would not notice, even taken many times."""


class Lattice(NamedTuple):
    """Tables over the subsets of some nodes, and the layers of the last DAG drawn.

    A node is in the first layer at which its needs are met: they lie within ``above[v]``, the
    nodes of all earlier layers, but not within ``further[v]``, which lacks the last of those
    layers and is -1 for the first layer.
    """

    within: Floats
    rest: Floats
    terms: Floats
    sets: Masks
    above: Masks
    further: Masks


def new_lattice(size: int) -> Lattice:
    """Room for up to ``size`` nodes."""
    subsets = 1 << size
    return Lattice(
        within=np.empty((size, subsets)),
        rest=np.zeros(subsets),
        terms=np.empty(subsets),
        sets=np.empty(subsets, dtype=np.int32),
        above=np.empty(size, dtype=np.int32),
        further=np.empty(size, dtype=np.int32),
    )


@lean_kernel
def pick(weights: Floats, count: int, uniform: float) -> int:
    """A position below ``count`` in proportion to its positive weight; -1 if there is none."""
    total = 0.0
    for k in range(count):
        total += max(weights[k], 0.0)
    left, chosen = uniform * total, -1
    for k in range(count):
        if weights[k] > 0.0:
            chosen = k
            left -= weights[k]
            if left < 0.0:
                break
    return chosen


@lean_kernel
def sum_families(lattice: Lattice, size: int, node: int, needs: Masks, weights: Floats) -> None:
    """Fill ``within[node]`` from the needs and log weights of that node's families."""
    within, sums = lattice.within[node], lattice.terms
    for subset in range(1 << size):
        within[subset], sums[subset] = -math.inf, 0.0
    for k in range(len(needs)):
        within[needs[k]] = max(within[needs[k]], weights[k])
    for k in range(len(needs)):
        if weights[k] - within[needs[k]] > _NEGLIGIBLE:
            sums[needs[k]] += math.exp(weights[k] - within[needs[k]])
    for subset in range(1 << size):
        if sums[subset] > 1.0:
            within[subset] += math.log(sums[subset])
    for other in range(size):
        for subset in range(1 << size):
            if (subset >> other) & 1 and not (subset >> node) & 1:
                a, b = within[subset], within[subset ^ (1 << other)]
                ratio = -abs(a - b)
                within[subset] = max(a, b)
                if ratio > _NEGLIGIBLE:
                    within[subset] += math.log1p(math.exp(ratio))


@lean_kernel
def _next_shares(lattice: Lattice, size: int, placed: int) -> tuple[int, float]:
    """List each ``placed ∪ T`` in ``sets``, and in ``terms`` its signed term over the largest.

    Bit k of a position says whether T has the k-th node outside ``placed``. Returns how many
    there are, and the log of the largest term.
    """
    terms, sets, count, largest = lattice.terms, lattice.sets, 1, -math.inf
    terms[0], sets[0] = 0.0, placed
    for node in range(size):
        if not (placed >> node) & 1:
            own = lattice.within[node, placed]
            largest = max(largest, own + lattice.rest[placed | (1 << node)])
            for k in range(count):
                terms[count + k], sets[count + k] = terms[k] + own, sets[k] | (1 << node)
            count *= 2
    for k in range(1, count):
        share = terms[k] + lattice.rest[sets[k]] - largest
        terms[k] = _sign(k) * math.exp(share) if share > _NEGLIGIBLE else 0.0
    return count, largest


@lean_kernel
def _sign(members: int) -> float:
    """1 for a set of odd size, and -1 for one of even size."""
    for shift in (16, 8, 4, 2, 1):
        members ^= members >> shift
    return 2.0 * (members & 1) - 1.0


@lean_kernel
def sum_completions(lattice: Lattice, size: int, start: int, stop: int) -> None:
    """Fill ``rest`` from ``stop - 1`` down to ``start``. ``rest[0]`` is the whole sum's log."""
    for placed in range(stop - 1, start - 1, -1):
        count, largest = _next_shares(lattice, size, placed)
        total = 0.0
        for k in range(1, count):
            total += lattice.terms[k]
        lattice.rest[placed] = 0.0 if count == 1 else largest + math.log(total)


@lean_kernel
def sum_beginnings(
    lattice: Lattice, size: int, start: int, stop: int, closed: Floats, free: Floats
) -> None:
    """Pass probability forward from the sets ``start`` to ``stop - 1``, once ``rest`` is known.

    ``closed[S]``, which starts as 1 for the empty set and 0 elsewhere, becomes the probability
    that S has no parent outside itself. ``free[v, S]`` becomes the probability that S is exactly
    the nodes that do not descend from v.
    """
    terms = lattice.terms
    for placed in range(start, stop):
        if closed[placed] > 0.0:
            count, largest = _next_shares(lattice, size, placed)
            scale = closed[placed] * math.exp(largest - lattice.rest[placed])
            for k in range(1, count):
                closed[lattice.sets[k]] += scale * terms[k]
            for node in range(size - 1, -1, -1):
                if not (placed >> node) & 1:
                    count //= 2
                    for k in range(count):
                        free[node, placed] += scale * terms[count + k]
                        terms[k] += terms[count + k]


@lean_kernel
def draw_layers(lattice: Lattice, size: int, uniforms: Floats) -> bool:
    """Draw a DAG's layers, roots first. False if rounding led to a dead end, which is rare."""
    terms, further, placed = lattice.terms, -1, wide(0)
    for layer in range(size):
        if placed == (1 << size) - 1:
            break
        count, _ = _next_shares(lattice, size, placed)
        for k in range(count):
            terms[k] = abs(terms[k])
        bit = 1
        for node in range(size):
            if not (placed >> node) & 1:
                # From "T can come next" to "exactly T can", given that none could come earlier.
                late = 1.0
                if further >= 0:
                    late = -math.expm1(lattice.within[node, further] - lattice.within[node, placed])
                for k in range(count):
                    if k & bit:
                        terms[k ^ bit] -= terms[k]
                        terms[k] *= late if late > 0.0 else 0.0
                bit *= 2
        terms[0] = 0.0
        chosen = pick(terms, count, uniforms[layer])
        if chosen < 0:
            return False
        for node in range(size):
            if ((lattice.sets[chosen] ^ placed) >> node) & 1:
                lattice.above[node], lattice.further[node] = placed, further
        further, placed = placed, lattice.sets[chosen]
    return True


@lean_kernel
def draw_family(
    lattice: Lattice, node: int, needs: Masks, weights: Floats, scratch: Floats, uniform: float
) -> int:
    """The position of a family that puts ``node`` in the layer drawn for it."""
    above, further, greatest = lattice.above[node], lattice.further[node], -math.inf
    for k in range(len(needs)):
        fits = needs[k] & ~above == 0 and (further < 0 or needs[k] & ~further != 0)
        scratch[k] = weights[k] if fits else -math.inf
        greatest = max(greatest, scratch[k])
    for k in range(len(needs)):
        share = scratch[k] - greatest
        scratch[k] = math.exp(share) if share > _NEGLIGIBLE else 0.0
    return pick(scratch, len(needs), uniform)
