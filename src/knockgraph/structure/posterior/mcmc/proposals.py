"""What the chains propose. It is rebuilt as they learn, and affects only how fast they mix.

Every move is corrected against the true score, and any allowed edge can be proposed, so a parent
that is no candidate keeps its full probability. Once the chains have seen it, it becomes one.

A node's *menu* lists its plausible sets of parents with their weights. Block moves draw from it.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockgraph._runtime.compiled import kernel
from knockgraph._runtime.running import Run
from knockgraph.graph.dag import Matrix
from knockgraph.structure.numerics import Floats, Indices, Integers, Masks
from knockgraph.structure.search.objective import Weights, weigh
from knockgraph.structure.search.problem import Deadline, Problem, strongest

CANDIDATES = 12

_WORTH_LISTING = -5.0
"""A family stays off the menu if dropping parents raises its log weight by more than this."""

_SMALL_NETWORK = 16
_ALWAYS_SCORED, _ALWAYS_SCORED_IF_SMALL = 2, 4
"""Every set of so many candidates is scored, which finds parents that only act jointly."""

_ADJACENT = 0.02
"""Edges at least this probable decide which nodes are near each other."""

_MENUS_PER_TASK = 8


class Proposals(NamedTuple):
    """The proposals of a round, by child.

    Attributes
    ----------
    births
        Running sums of the chance that each node is proposed as a new parent.
    focus
        Running sums of the chance that a block starts at each node.
    candidates, nearness
        The parents that a block move can give or take, padded with -1, and the weight of each as
        the block's next member.
    menu_start, menu_masks, menu_weights
        The child's menu is ``menu_start[child]:menu_start[child + 1]`` of the other two: sets of
        candidates in increasing order, and their log weights beside the child's usual other
        parents.
    """

    births: Floats
    focus: Floats
    candidates: Indices
    nearness: Floats
    menu_start: Integers
    menu_masks: Masks
    menu_weights: Floats


class _Listing(NamedTuple):
    """All that a menu depends on: each family has the ``fixed`` parents, and some candidates.

    ``usual`` has a bit for each candidate that is more often a parent than not.
    """

    child: int
    fixed: tuple[int, ...]
    candidates: tuple[int, ...]
    usual: int


Menus = dict[_Listing, tuple[Masks, Floats]]


def make_proposals(
    problem: Problem, chances: Floats, errors: Floats, menus: Menus, run: Run
) -> Proposals | None:
    """Proposals for edges ``[child, parent]`` with these chances and errors, unless time runs out.

    ``menus`` is a cache, and is added to.
    """
    optional, association = problem.gains > -np.inf, np.log1p(problem.gains.clip(0), dtype=float)
    candidates, nearness = _choose_candidates(optional, chances, association)
    usual = chances > 0.5
    usual.T[tuple(problem.required.T)] = True
    listings = [_listing(child, own, usual[child]) for child, own in enumerate(candidates.tolist())]
    missing = [listing for listing in listings if listing not in menus]
    tasks = (missing[k : k + _MENUS_PER_TASK] for k in range(0, len(missing), _MENUS_PER_TASK))
    for found in run.map(partial(_make_menus, problem, Deadline(run)), tasks):
        if found is None:
            return None
        menus.update(found)
    masks, weights = zip(*(menus[listing] for listing in listings), strict=True)
    return Proposals(
        births=np.cumsum(_birth_rates(optional, chances, association), axis=1),
        focus=np.cumsum(_focus(chances, errors) * optional.any(axis=1)),
        candidates=candidates,
        nearness=nearness,
        menu_start=np.cumsum([0, *map(len, masks)]),
        menu_masks=np.concatenate(masks),
        menu_weights=np.concatenate(weights),
    )


def _focus(chances: Floats, errors: Floats) -> Floats:
    """Blocks go where edges are uncertain, and above all where the chains disagree."""
    uncertainty, error = chances * (1 - chances), np.maximum(errors.max(axis=0), errors.max(axis=1))
    return np.sqrt(0.02 + uncertainty.sum(axis=0) + uncertainty.sum(axis=1)) + 20 * error


def _birth_rates(optional: Matrix, chances: Floats, association: Floats) -> Floats:
    """How often each edge is proposed: an even mixture of four weightings, the last uniform.

    Metropolis-Hastings seldom drops an edge that it seldom proposes, so no rate may be tiny.
    """
    uncertainty, rates = np.minimum(chances, 1 - chances), np.zeros_like(chances)
    for weights in (uncertainty, np.sqrt(uncertainty), association, 1.0):
        allowed = weights * optional
        rates += allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1e-3)
    return rates / np.maximum(rates.sum(axis=1, keepdims=True), 1.0)


def _choose_candidates(
    optional: Matrix, chances: Floats, association: Floats
) -> tuple[Indices, Floats]:
    """Each node's neighbours, then the nodes that it needs as parents when an edge turns round.

    Those are its children's other parents and its parents' parents. Others two steps away follow,
    and last those that are merely associated with it.
    """
    parents = sparse.csr_array(np.where(chances >= _ADJACENT, chances, 0.0))
    adjacent = parents + parents.T
    on_reversal = (parents.T @ parents + parents @ parents).minimum(1.0)
    two_steps = (adjacent @ adjacent).minimum(1.0)
    near = np.sqrt(chances + chances.T) + (0.2 * on_reversal + 0.05 * two_steps).toarray()
    near = np.where(optional, near + 0.002 * association + 0.001, -1.0).astype(np.float32)
    best, nearness = strongest(near, min(CANDIDATES, len(near)))
    # In a fixed order with the padding last, so that the same candidates have the same menu.
    order = np.lexsort((best, nearness < 0), axis=0), np.arange(len(near))
    best, nearness = best[order].T, nearness[order].T.clip(0)
    candidates = np.where(nearness > 0, best, -1).astype(np.int32, order="C")
    return candidates, (nearness * np.take(optional.any(axis=1), best)).astype(float, order="C")


def _listing(child: int, padded: list[int], usual: Matrix) -> _Listing:
    candidates = tuple(node for node in padded if node >= 0)
    fixed = tuple(node for node in usual.nonzero()[0].tolist() if node not in candidates)
    mask = sum(1 << bit for bit, node in enumerate(candidates) if usual[node])
    return _Listing(child, fixed, candidates, mask)


def _make_menus(problem: Problem, deadline: Deadline, listings: list[_Listing]) -> Menus | None:
    """None if time runs out."""
    always = _ALWAYS_SCORED_IF_SMALL if problem.size <= _SMALL_NETWORK else _ALWAYS_SCORED
    menus, step = {}, max((1 << CANDIDATES) // problem.score.cost, 1)
    for listing in listings:
        fixed, candidates = (np.array(own, np.int32) for own in (listing.fixed, listing.candidates))
        family = listing.child, fixed, candidates, listing.usual, always
        values, best = np.empty((2, 1 << len(candidates)))
        for start in range(0, len(values), step):
            if deadline.run().out_of_time():
                return None
            _weigh_menu(problem.weights, *family, values[: start + step], best, start)
        masks = np.flatnonzero(np.isfinite(values))
        menus[listing] = masks.astype(np.int32), values[masks] - values.max()
    return menus


@kernel
def _weigh_menu(
    weights: Weights,
    child: int,
    fixed: Indices,
    candidates: Indices,
    usual: int,
    always: int,
    values: Floats,
    best: Floats,
    start: int,
) -> None:
    """From ``start`` on, weigh each set of candidates that is worth listing; the rest get -inf.

    A set is scored only if it has at most ``always`` members, lies within ``usual``, or extends a
    listed one by one parent. ``best`` keeps the greatest weight among each set's subsets.
    """
    parents = np.concatenate((fixed, candidates))
    for mask in range(start, len(values)):
        count, extends, best[mask] = len(fixed), False, -math.inf
        for bit in range(len(candidates)):
            if (mask >> bit) & 1:
                parents[count] = candidates[bit]
                count += 1
                extends |= values[mask ^ (1 << bit)] > -math.inf
                best[mask] = max(best[mask], best[mask ^ (1 << bit)])
        value = -math.inf
        if extends or count - len(fixed) <= always or mask & ~usual == 0:
            value = weigh(weights, child, parents[:count])
        listed = value - best[mask] > _WORTH_LISTING
        values[mask], best[mask] = value if listed else -math.inf, max(best[mask], value)
