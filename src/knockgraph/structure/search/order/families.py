"""The families of a search over orders: shortlists of parents, and a cache of their weights.

Each node has a shortlist of up to 64 candidate parents, so a set of them is one integer with a
bit per candidate. The cache remembers, for each family met, its weight and which single changes
improve it. So asking for the best parents under another order seldom needs the score at all.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from knockgraph._runtime.compiled import lean_kernel
from knockgraph.structure.numerics import Floats, Indices, Integers, Records, wide
from knockgraph.structure.scores.discrete.kernels import scramble
from knockgraph.structure.search.objective import Weights, weigh, weigh_additions

SHORTLIST = 64
NEW_PER_SCAN = 3
UNLISTED, FORBIDDEN = -1, -2

NODE = np.dtype(
    [
        ("value", "f8"),  # the family's weight
        ("parents", "i8"),
        ("before", "i8"),  # the candidates that come earlier in the order
        ("position", "i4"),
        ("dirty", "i4"),  # whether it must be reinserted, as its neighbourhood has changed
    ]
)
LIST = np.dtype(
    [
        ("required", "i8"),
        ("scanned", "i8"),  # the parents when every other node was last tried as a further one
        ("length", "i8"),
        ("evictions", "i8"),
        ("candidates", "i4", SHORTLIST),
    ]
)
FAMILY = np.dtype(
    [
        ("key", "u8"),  # a hash of the child, its parents and its shortlist's evictions
        ("value", "f8"),
        ("tried", "i8"),  # the candidates whose addition or removal has been scored
        ("better", "i8"),  # those of them that improve the family
    ]
)


class Ordering(NamedTuple):
    """An order of the nodes, each node's parents under it, and scratch space.

    ``bits[a, b]`` holds b's place on a's shortlist and a's place on b's, or is negative.
    """

    order: Indices
    nodes: Records
    lists: Records
    bits: NDArray[np.int8]
    cache: Records
    indices: Indices
    values: Floats
    weights: Weights
    max_parents: int
    tolerance: float


@lean_kernel
def list_members(lists: Records, child: int, members: int, out: Indices) -> int:
    """Write out the candidates whose bits are set, and return how many there are."""
    count = 0
    while members:
        out[count] = lists[child].candidates[trailing_zeros(members)]  # type: ignore[call-arg]
        count, members = count + 1, members & (members - 1)
    return count


@lean_kernel
def _find(cache: Records, lists: Records, child: int, parents: int) -> np.uint64:
    """The slot of a family. If it is new to the cache, its value is NaN."""
    owner = scramble(np.uint64(child + len(lists) * lists[child].evictions))
    key = scramble(owner + np.uint64(parents))
    slot = key & np.uint64(len(cache) - 1)
    entry = cache[slot]
    if entry.key != key:
        entry.key, entry.value, entry.tried, entry.better = key, math.nan, 0, 0
    return slot


@lean_kernel
def _weigh(at: Ordering, child: int, parents: int) -> float:
    count = list_members(at.lists, child, parents, at.indices)
    return weigh(at.weights, child, at.indices[:count])


@lean_kernel
def _try_additions(at: Ordering, child: int, parents: int, new: int, to_beat: float) -> int:
    """Weigh each of ``new`` as a further parent; cache and return those that are worth having."""
    members = at.indices[: list_members(at.lists, child, parents, at.indices)]
    candidates, better = at.indices[SHORTLIST:], 0
    candidates = candidates[: list_members(at.lists, child, new, candidates)]
    weigh_additions(at.weights, child, members, candidates, at.values)
    for k, candidate in enumerate(candidates):
        if at.values[k] > to_beat:
            flag = 1 << at.bits[child, candidate, 0]
            better |= flag
            entry = at.cache[_find(at.cache, at.lists, child, parents | flag)]
            if math.isnan(entry.value):
                entry.value = at.values[k]
    return better


@lean_kernel
def _best_step(at: Ordering, child: int, parents: int, free: int) -> tuple[int, float]:
    """The best family within one addition or removal of a ``free`` candidate, and its value."""
    entry = at.cache[_find(at.cache, at.lists, child, parents)]
    value = _weigh(at, child, parents) if math.isnan(entry.value) else entry.value
    tried, better, untried = entry.tried, entry.better, free & ~entry.tried
    if untried & ~parents:
        better |= _try_additions(at, child, parents, untried & ~parents, value + at.tolerance)
    best, best_value, changes = parents, value, better & free | untried & parents
    while changes:
        flag = changes & -changes
        changes ^= flag
        other = at.cache[_find(at.cache, at.lists, child, parents ^ flag)]
        if math.isnan(other.value):
            other.value = _weigh(at, child, parents ^ flag)
        if other.value > value + at.tolerance:
            better |= flag
        if other.value > best_value + at.tolerance:
            best, best_value = parents ^ flag, other.value
    entry = at.cache[_find(at.cache, at.lists, child, parents)]
    entry.value, entry.tried, entry.better = value, tried | untried, better
    return best, best_value


@lean_kernel
def _is_full(at: Ordering, parents: int) -> bool:
    count = 0
    while parents:
        parents, count = parents & (parents - 1), count + 1
    return count >= at.max_parents


@lean_kernel
def settle(at: Ordering, child: int, parents: int, free: int) -> tuple[int, float]:
    """Add or remove ``free`` candidates while that helps; give the parents and their value."""
    while True:
        entry = at.cache[_find(at.cache, at.lists, child, parents)]
        best, best_value = parents, entry.value
        if free & (entry.better | ~entry.tried) or math.isnan(best_value):
            best, best_value = _best_step(at, child, parents, free)
        # In a full family, a newcomer has to take another's place.
        leaving = parents & free if best == parents and _is_full(at, parents) else 0
        while leaving:
            flag = leaving & -leaving
            leaving ^= flag
            other, value = _best_step(at, child, parents ^ flag, free & ~parents)
            if value > best_value + at.tolerance:
                best, best_value = other, value
        if best == parents:
            return parents, best_value
        parents = best


@lean_kernel
def assign(at: Ordering, child: int, parents: int, value: float, before: int) -> None:
    """Record a family. If it is a new one, mark its old and new members for reinsertion."""
    node = at.nodes[child]
    if parents != node.parents:
        node.dirty = 1
        for k in range(list_members(at.lists, child, parents | node.parents, at.indices)):
            at.nodes[at.indices[k]].dirty = 1
    node.parents, node.value, node.before = parents, value, before


@lean_kernel
def _offer(at: Ordering, child: int, candidate: int) -> None:
    """Put a node on a shortlist. From a full one, non-parents are evicted in rotation."""
    own, node = at.lists[child], at.nodes[child]
    if at.bits[child, candidate, 0] != UNLISTED or node.parents == -1:
        return
    bit = own.length
    if bit < SHORTLIST:
        own.length += 1
    else:
        own.evictions += 1
        while (node.parents >> own.evictions % SHORTLIST) & 1:
            own.evictions += 1
        bit = own.evictions % SHORTLIST
        at.bits[child, own.candidates[bit], 0] = at.bits[own.candidates[bit], child, 1] = UNLISTED
    own.candidates[bit] = candidate
    at.bits[child, candidate, 0] = at.bits[candidate, child, 1] = bit
    node.before &= ~(1 << bit)
    node.before |= (at.nodes[candidate].position < node.position) << bit
    node.dirty = at.nodes[candidate].dirty = 1


@lean_kernel
def scan(at: Ordering, child: int) -> None:
    """Try every other node as a further parent or, in a full family, in each parent's place."""
    own, parents = at.lists[child], at.nodes[child].parents
    own.scanned = parents
    if not _is_full(at, parents):
        _shortlist_best(at, child, parents)
        return
    for bit in range(own.length):
        if ((parents & ~own.required) >> bit) & 1:
            _shortlist_best(at, child, parents ^ 1 << bit)


@lean_kernel
def _shortlist_best(at: Ordering, child: int, parents: int) -> None:
    """Shortlist the nodes that improve the family most when added to ``parents``.

    A few are taken from those later in the order, and a few from those earlier.
    """
    node, candidates, size, kept = at.nodes[child], at.indices[SHORTLIST:], 0, 0
    members = at.indices[: list_members(at.lists, child, parents, at.indices)]
    for other in range(len(at.nodes)):
        candidates[size] = other
        size += at.bits[child, other, 0] == UNLISTED
    weigh_additions(at.weights, child, members, candidates[:size], at.values)
    for k in range(size):
        candidates[kept], at.values[kept] = candidates[k], at.values[k] - node.value
        kept += at.values[kept] > 0
    for turn in range(2 * NEW_PER_SCAN):
        best, best_gain = -1, 0.0
        for k in range(kept):
            earlier = at.nodes[candidates[k]].position < node.position
            if earlier == (turn >= NEW_PER_SCAN) and at.values[k] > best_gain + at.tolerance:
                best, best_gain = k, at.values[k]
        if best >= 0:
            at.values[best] = 0
            _offer(at, child, wide(candidates[best]))
            _offer(at, wide(candidates[best]), child)


@lean_kernel
def prepare_reversals(at: Ordering, child: int) -> None:
    """Shortlist the parents that the ends of each edge into ``child`` need to reverse it."""
    parents, grandparents = at.indices, at.indices[SHORTLIST:]
    count = list_members(at.lists, child, at.nodes[child].parents, parents)
    for k in range(count):
        parent = wide(parents[k])
        _offer(at, parent, child)
        for other in parents[:count]:
            _offer(at, parent, wide(other))
        for g in range(list_members(at.lists, parent, at.nodes[parent].parents, grandparents)):
            _offer(at, child, wide(grandparents[g]))


@lean_kernel
def start_lists(at: Ordering, required: Indices, children: Integers, candidates: Integers) -> None:
    """Give the nodes their required parents; shortlist each child and candidate for each other."""
    for k in range(len(required)):
        parent, child = wide(required[k, 0]), wide(required[k, 1])
        at.bits[child, parent, 0] = UNLISTED
        _offer(at, child, parent)
        at.nodes[child].parents |= 1 << at.bits[child, parent, 0]
        at.lists[child].required = at.nodes[child].parents
    for k in range(len(children)):
        _offer(at, children[k], candidates[k])
        _offer(at, candidates[k], children[k])
