"""The moves of a search over orders. Each keeps every node's parents the best that it can find."""

import math

from knockgraph._runtime.compiled import lean_kernel
from knockgraph.structure.numerics import Floats, Integers, Records, wide
from knockgraph.structure.search.order.families import (
    SHORTLIST,
    Ordering,
    assign,
    list_members,
    prepare_reversals,
    scan,
    settle,
)

KICK, SCAN, PREPARE_REVERSALS, REFIT, REINSERT = range(5)
"""The tasks of a round, in their order."""

DRAWS_PER_CHANGE = 3
MOST_SETBACKS = 2
"""A pass over the nodes slides each one until so many swaps in a row have lowered the score."""

_ON_A_PARENT = 0.7
"""The share of a kick's changes that concern a present parent, and not another candidate."""

_WITHOUT_REORDERING = 0.2
"""The share of those that drop the parent, and do not reverse its edge."""


@lean_kernel
def _refit(at: Ordering, child: int, parents: int, before: int) -> tuple[int, float]:
    """The best family near ``parents`` when the candidates ``before`` come earlier."""
    required = at.lists[child].required
    if required & ~before:
        return parents, -math.inf
    return settle(at, child, parents & before, before & ~required)


@lean_kernel
def _slide(at: Ordering, moved: int, stop: int, limit: int) -> tuple[int, float]:
    """Swap a node with its neighbour again and again, towards the position ``stop``.

    Returns the best position on the way and what it gains. The trial changes nothing, and ends
    after ``limit`` setbacks with no gain between; with a limit of 0 the node really goes all the
    way. A swap touches two families, and only if one of the nodes is on the other's shortlist.
    """
    node, commit = at.nodes[moved], limit == 0
    start, parents, before, value = wide(node.position), node.parents, node.before, node.value
    step = 1 if stop > start else -1
    best, best_gain, gain, setbacks = start, 0.0, 0.0, 0
    for position in range(start + step, stop + step, step):
        passed = wide(at.order[position])
        if commit:
            at.order[position - step], at.nodes[passed].position = passed, position - step
        own_bit, other_bit = at.bits[moved, passed, 0], at.bits[moved, passed, 1]
        if own_bit < 0 and other_bit < 0:
            continue
        change = -value
        if own_bit >= 0:
            before ^= 1 << own_bit
            parents, value = _refit(at, moved, parents, before)
        change += value
        if other_bit >= 0:
            other = at.nodes[passed]
            other_before = other.before ^ 1 << other_bit
            other_parents, other_value = _refit(at, passed, other.parents, other_before)
            change += other_value - other.value
            if commit:
                assign(at, passed, other_parents, other_value, other_before)
        gain += change
        if gain > best_gain + at.tolerance:
            best, best_gain = position, gain
        setbacks = 0 if change > at.tolerance else setbacks + (change < -at.tolerance)
        if not commit and (setbacks >= limit or gain == -math.inf):
            break
    if commit:
        at.order[stop], node.position = moved, stop
        assign(at, moved, parents, value, before)
    return best, best_gain


@lean_kernel
def _reinsert(at: Ordering, moved: int, limit: int) -> bool:
    """Move a node to the best position for it, and say whether that is a new one."""
    # Two trials and the move share one call, so that it is compiled in once.
    best, best_gain = -1, 0.0
    for attempt in range(3):
        stop = (0, len(at.order) - 1, best)[attempt]
        if stop >= 0:
            position, gain = _slide(at, moved, stop, limit if attempt < 2 else 0)
            if gain > best_gain + at.tolerance:
                best, best_gain = position, gain
    at.nodes[moved].dirty = 0
    return best >= 0


@lean_kernel
def _tuck(at: Ordering, first: int, last: int) -> None:
    """Move the node at ``last`` to the front of a stretch, with its ancestors in the stretch.

    The node at ``first`` is not among them, so the only edges to turn round are its own.
    """
    leading, parents = at.values, at.indices
    stretch = at.indices[SHORTLIST:]
    for position in range(first, last + 1):
        leading[position], stretch[position] = position == last, at.order[position]
    for position in range(last, first, -1):
        if leading[position]:
            child = wide(stretch[position])
            for k in range(list_members(at.lists, child, at.nodes[child].parents, parents)):
                place = at.nodes[parents[k]].position
                leading[place] = place > first
    place = first
    for group in (1.0, 0.0):
        for position in range(first, last + 1):
            if leading[position] == group:
                at.order[place], at.nodes[stretch[position]].position = stretch[position], place
                place += 1


@lean_kernel
def _earlier(at: Ordering, child: int) -> int:
    own, before = at.lists[child], 0
    for bit in range(own.length):
        before |= (at.nodes[own.candidates[bit]].position < at.nodes[child].position) << bit
    return before


@lean_kernel
def _disturb(at: Ordering, child: int, draw: Floats) -> int:
    """Add, drop or reverse the edge between a node and a random candidate, which is returned."""
    node, own = at.nodes[child], at.lists[child]
    listed = -1 if own.length == SHORTLIST else (1 << own.length) - 1
    among = node.parents if node.parents and draw[0] < _ON_A_PARENT else listed & ~node.parents
    count = list_members(at.lists, child, among & ~own.required, at.indices)
    if count == 0:
        return child
    other = wide(at.indices[int(draw[1] * count)])
    first, last = wide(at.nodes[other].position), wide(node.position)
    if first < last and (draw[2] < _WITHOUT_REORDERING or among != node.parents):
        flipped = 1 << at.bits[child, other, 0]
        free = node.before & ~own.required
        parents, _ = settle(at, child, node.parents ^ flipped, free & ~flipped)
        parents, value = settle(at, child, parents, free)
        assign(at, child, parents, value, node.before)
        return other
    first, last = min(first, last), max(first, last)
    _tuck(at, first, last)
    for position in range(first, last + 1):
        member = wide(at.order[position])
        before = _earlier(at, member)
        if before != at.nodes[member].before:
            parents, value = _refit(at, member, at.nodes[member].parents, before)
            assign(at, member, parents, value, before)
    return other


@lean_kernel
def _change(nodes: Records, saved: Records) -> float:
    total = 0.0
    for k in range(len(nodes)):
        total += nodes[k].value - saved[k].value
    return total


@lean_kernel
def _kick(at: Ordering, saved: Records, draws: Floats, repair: bool) -> None:
    """Make a chain of random changes, and keep or undo it.

    ``draws`` holds a uniform number that picks the first node, a few more for each change, and
    lastly the least gain to accept. With ``repair``, the disturbed nodes first find their best
    positions; as kicks are many, each slides only as far as its first setback.
    """
    for k in range(len(saved)):
        saved[k] = at.nodes[k]
    node = wide(at.order[int(draws[0] * len(saved))])
    for start in range(1, len(draws) - 1, DRAWS_PER_CHANGE):
        if start == 1 or _change(at.nodes, saved) > -math.inf:
            node = _disturb(at, node, draws[start:])
    moving = repair and _change(at.nodes, saved) > -math.inf
    while moving:
        moving = False
        for moved in range(len(saved)):
            if at.nodes[moved].dirty:
                moving |= _reinsert(at, moved, wide(1))
    if not _change(at.nodes, saved) > draws[-1] - at.tolerance:
        for k in range(len(saved)):
            at.nodes[k] = saved[k]
            at.order[saved[k].position] = k


@lean_kernel
def _next_task(at: Ordering, task: int) -> int:
    """Reinsertions and scans are repeated while any node needs one. KICK starts the next round."""
    if task < REINSERT:
        return task + 1
    dirty = unscanned = False
    for k in range(len(at.nodes)):
        dirty |= at.nodes[k].dirty != 0
        unscanned |= at.lists[k].scanned != at.nodes[k].parents
    return REINSERT if dirty else SCAN if unscanned else KICK


@lean_kernel
def advance(
    at: Ordering, saved: Records, place: Integers, draws: Floats, last: int, repair: bool, work: int
) -> bool:
    """Go on with a round for up to ``work`` kicks or nodes, and say whether it has ended.

    ``place`` holds the task, and the row of ``draws`` or the node that it has reached. The round
    leaves out the tasks after ``last``.
    """
    while work:
        task, k = place[0], place[1]
        place[1] += 1
        if k == (len(draws) if task == KICK else len(at.nodes)):
            place[0], place[1] = _next_task(at, task), 0
            if place[0] == KICK or place[0] > last:
                return True
            continue
        if task == KICK:
            _kick(at, saved, draws[k], repair)
        elif task == SCAN and at.lists[k].scanned != at.nodes[k].parents:
            scan(at, k)
        elif task == PREPARE_REVERSALS:
            prepare_reversals(at, k)
        elif task == REFIT:
            parents, value = _refit(at, k, at.nodes[k].parents, at.nodes[k].before)
            assign(at, k, parents, value, at.nodes[k].before)
        elif task == REINSERT and at.nodes[k].dirty:
            _reinsert(at, k, wide(MOST_SETBACKS))
        else:
            continue
        work -= 1
    return False
