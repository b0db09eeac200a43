"""The moves of a chain: on single edges, and on the parents of several nearby nodes at once.

The first are Metropolis-Hastings moves, and reach every DAG that the prior allows. The second is
the block Gibbs move of Goudie and Mukherjee (2016), with Tian and He's sum in place of a list of
the block's DAGs. It turns a path round or rebuilds a collider in one step, however improbable the
graphs between are, which is what a sharp posterior needs.
"""

import math
from typing import NamedTuple

import numpy as np

from knockgraph._runtime.compiled import lean_kernel
from knockgraph.structure.numerics import Floats, Indices, Masks, wide
from knockgraph.structure.posterior.mcmc.proposals import CANDIDATES, Proposals
from knockgraph.structure.posterior.subset_sums import (
    Lattice,
    draw_family,
    draw_layers,
    new_lattice,
    pick,
    sum_completions,
    sum_families,
)
from knockgraph.structure.scores.score import MOST_PARENTS
from knockgraph.structure.search.edits import (
    NOBODY,
    Dag,
    descends,
    edit,
    forget_sources,
    gain_of_edit,
    has_parent,
    mark_source,
    sources_above,
)
from knockgraph.structure.search.objective import Weights, weigh

_SIZE_CHANCES = np.array([0, 0, 0.2, 0.25, 0.25, 0.15, 0.1, 0.03, 0.02])
"""How often a block has each size. Its cost triples with each node."""

LARGEST = len(_SIZE_CHANCES) - 1


class Block(NamedTuple):
    """Scratch space, with a row for each member.

    ``held`` is the position on its menu of the member's present family. ``proposed[:, :degree]``
    begins as its parents that are not candidates, which the move leaves alone.
    """

    members: Indices
    held: Indices
    degree: Indices
    proposed: Indices
    needs: Masks
    weights: Floats
    scratch: Floats
    lattice: Lattice


def new_block() -> Block:
    members, held, degree = np.zeros((3, LARGEST), np.int32)
    proposed = np.zeros((LARGEST, MOST_PARENTS + CANDIDATES), np.int32)
    needs, weights = (
        np.empty((LARGEST, 1 << CANDIDATES), np.int32),
        np.empty((LARGEST, 1 << CANDIDATES)),
    )
    scratch = np.empty(LARGEST + (1 << CANDIDATES))
    return Block(members, held, degree, proposed, needs, weights, scratch, new_lattice(LARGEST))


@lean_kernel
def _draw_position(running_sums: Floats, uniform: float) -> int:
    """A position, in proportion to its step in ``running_sums``, whose total must be positive."""
    return wide(np.searchsorted(running_sums[:-1], uniform * running_sums[-1], side="right"))


@lean_kernel
def _choose_members(proposals: Proposals, block: Block, rng: np.random.Generator) -> int:
    """Grow a block outwards from one node. The choice must not depend on the present DAG."""
    wanted, size = pick(_SIZE_CHANCES, len(_SIZE_CHANCES), rng.random()), 1
    block.members[0] = _draw_position(proposals.focus, rng.random())
    for _ in range(6 * wanted):
        member = block.members[int(size * rng.random())]
        slot = pick(proposals.nearness[member], proposals.nearness.shape[1], rng.random())
        new = slot >= 0
        for k in range(size):
            new &= block.members[k] != proposals.candidates[member, slot]
        if new:
            block.members[size] = proposals.candidates[member, slot]
            size += 1
            if size == wanted:
                break
    return size


@lean_kernel
def _admit(proposals: Proposals, dag: Dag, block: Block, row: int, node: int) -> bool:
    """Make ``node`` the member in ``row``, unless its present family is not on its menu."""
    mask, kept = 0, 0
    for k in range(dag.degree[node]):
        parent, bit = dag.parents[node, k], 0
        for slot in range(proposals.candidates.shape[1]):
            bit |= (proposals.candidates[node, slot] == parent) << slot
        mask |= bit
        if bit == 0:
            block.proposed[row, kept] = parent
            kept += 1
    start = proposals.menu_start[node]
    for entry in range(start, proposals.menu_start[node + 1]):
        if proposals.menu_masks[entry] == mask:
            block.members[row], block.held[row], block.degree[row] = node, entry - start, kept
            return True
    return False


@lean_kernel
def _list_needs(proposals: Proposals, dag: Dag, block: Block, row: int, power: float) -> int:
    """Note which members must precede this one under each family on its menu; count those."""
    node, always = block.members[row], 0
    start, stop = proposals.menu_start[node], proposals.menu_start[node + 1]
    masks, weights = proposals.menu_masks[start:stop], proposals.menu_weights[start:stop]
    needs, powered = block.needs[row], block.weights[row]
    for k in range(block.degree[row]):
        always |= sources_above(dag, wide(block.proposed[row, k]))
    for k in range(len(masks)):
        needs[k], powered[k] = always, power * weights[k]
    for slot in range(proposals.candidates.shape[1]):
        candidate = wide(proposals.candidates[node, slot])
        above = sources_above(dag, candidate) if candidate >= 0 else 0
        if above != 0:
            for k in range(len(masks)):
                needs[k] |= above * ((masks[k] >> slot) & 1)
    return len(masks)


@lean_kernel
def _propose_block(
    proposals: Proposals, dag: Dag, block: Block, power: float, rng: np.random.Generator
) -> tuple[int, float]:
    """Draw a block's families from the menus, with their weights raised to ``power``.

    Returns the block's size, and the log chance of the way back over that of the way there.
    """
    size, lattice = wide(0), block.lattice
    forget_sources(dag)
    for k in range(_choose_members(proposals, block, rng)):
        node = wide(block.members[k])
        if _admit(proposals, dag, block, size, node):
            mark_source(dag, node, 1 << size)
            size += 1
    for row in range(size):
        count = _list_needs(proposals, dag, block, row, power)
        sum_families(lattice, size, row, block.needs[row, :count], block.weights[row, :count])
        block.scratch[row] = rng.random()
    sum_completions(lattice, size, wide(0), 1 << size)
    if not draw_layers(lattice, size, block.scratch):
        return 0, 0.0
    log_ratio = 0.0
    for row in range(size):
        node, weights = block.members[row], block.weights[row]
        start, stop = proposals.menu_start[node], proposals.menu_start[node + 1]
        needs = block.needs[row, : stop - start]
        chosen = draw_family(lattice, row, needs, weights, block.scratch, rng.random())
        log_ratio += weights[block.held[row]] - weights[chosen]
        for slot in range(proposals.candidates.shape[1]):
            if (proposals.menu_masks[start + chosen] >> slot) & 1:
                block.proposed[row, block.degree[row]] = proposals.candidates[node, slot]
                block.degree[row] += 1
    return size, log_ratio


@lean_kernel
def redraw_block(
    weights: Weights,
    dag: Dag,
    proposals: Proposals,
    block: Block,
    power: float,
    rng: np.random.Generator,
) -> None:
    """Propose a block, and accept or reject it. It is certain to pass where the menus are exact."""
    size, log_ratio = _propose_block(proposals, dag, block, power, rng)
    for row in range(size):
        node = wide(block.members[row])
        log_ratio += power * weigh(weights, node, block.proposed[row, : block.degree[row]])
        log_ratio -= power * weigh(weights, node, dag.parents[node, : dag.degree[node]])
    if math.log(rng.random()) < log_ratio:
        for row in range(size):
            dag.degree[block.members[row]] = block.degree[row]
            for k in range(block.degree[row]):
                dag.parents[block.members[row], k] = block.proposed[row, k]


@lean_kernel
def _rate(births: Floats, parent: int) -> float:
    return births[parent] - (births[parent - 1] if parent > 0 else 0.0)


@lean_kernel
def change_parent(
    weights: Weights, dag: Dag, child: int, births: Floats, rng: np.random.Generator
) -> None:
    """Propose, equally often, to add a parent, to drop one, or to do both."""
    degree, kind = dag.degree[child], int(3 * rng.random())
    added, dropped, ratio = NOBODY, NOBODY, 1.0
    if births[-1] == 0.0 or (kind != 0 and degree == 0):
        return
    if kind != 1:
        added = _draw_position(births, rng.random())
        if has_parent(dag, child, added):
            return
        ratio /= _rate(births, added)
    if kind != 0:
        dropped = wide(dag.parents[child, int(degree * rng.random())])
        ratio *= _rate(births, dropped)
    if kind != 2:
        ratio *= degree if kind == 1 else 1 / (degree + 1)
    accepted = math.log(rng.random() / ratio) < gain_of_edit(weights, dag, child, dropped, added)
    if accepted and (added == NOBODY or not descends(dag, added, child)):
        edit(dag, child, dropped, added)


@lean_kernel
def reverse_edge(weights: Weights, dag: Dag, rng: np.random.Generator) -> None:
    """Propose to turn an edge round. Its child is random: the way back starts at the other end."""
    child = int(len(dag.degree) * rng.random())
    if dag.degree[child] == 0:
        return
    parent = wide(dag.parents[child, int(dag.degree[child] * rng.random())])
    ratio = dag.degree[child] / (dag.degree[parent] + 1)
    gain = gain_of_edit(weights, dag, child, parent, NOBODY)
    gain += gain_of_edit(weights, dag, parent, NOBODY, child)
    if math.log(rng.random() / ratio) < gain:
        edit(dag, child, parent, NOBODY)
        if descends(dag, child, parent):
            edit(dag, child, NOBODY, parent)
        else:
            edit(dag, parent, NOBODY, child)
