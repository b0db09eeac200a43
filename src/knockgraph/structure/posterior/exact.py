"""Exact probabilities of edges, and independent draws from the posterior, for small networks."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from knockgraph._runtime.running import Run
from knockgraph.structure.numerics import Floats, Masks
from knockgraph.structure.posterior.result import SAMPLES, Edges, Posterior
from knockgraph.structure.posterior.subset_sums import (
    Lattice,
    draw_family,
    draw_layers,
    new_lattice,
    sum_beginnings,
    sum_completions,
    sum_families,
)
from knockgraph.structure.scores.priors import Prior
from knockgraph.structure.search.exact import weigh_families
from knockgraph.structure.search.problem import Deadline, Problem

_TERMS_PER_SLICE = 2e7
_NEVER_ABANDONED = 2**14
"""A sum over so few families ignores the time limit, as MCMC would take longer."""

_NEVER_DRAWN = -60.0
"""A family whose log weight is so far below that of its subsets has no chance worth drawing."""


class Workload(NamedTuple):
    """The size of an exact sum. ``nodes`` leaves out those that can have no parent."""

    nodes: int
    families: int


class _Families(NamedTuple):
    """Every family of one child. Bit k of a position stands for ``optional[k]``, a label."""

    child: int
    optional: list[int]
    needs: Masks
    weights: Floats


def workload(prior: Prior) -> Workload:
    optional = prior.optional.sum(axis=0)[np.isfinite(prior.log_odds).any(axis=0)]
    return Workload(len(optional), sum(2 ** int(count) for count in optional))


def exact_posterior(problem: Problem, run: Run) -> Posterior | None:
    """The posterior, or None if time ran out. Time grows as 3^p and memory as p 2^p."""
    if workload(problem.prior).families * problem.score.cost <= _NEVER_ABANDONED:
        run = replace(run, deadline=math.inf)
    if (tables := _score_families(problem, run)) is None or not (sums := _sum_dags(tables, run)):
        return None
    (lattice, free), probabilities = sums, problem.prior.required.astype(np.float64)
    for node, families in enumerate(tables):
        shares = _edge_shares(families, lattice.within[node], free[node])
        probabilities[families.optional, families.child] = shares
    return Posterior("exact", probabilities, _draw_dags(problem, tables, lattice, run))


def _score_families(problem: Problem, run: Run) -> list[_Families] | None:
    labels, tables = problem.labels, []
    children = np.flatnonzero(np.isfinite(problem.prior.log_odds[:, labels]).any(axis=0)).tolist()
    bits = np.zeros_like(labels)
    bits[children] = 1 << np.arange(len(children))
    weighed = run.map(partial(weigh_families, problem, Deadline(run)), children)
    for child, weights in zip(children, weighed, strict=True):
        if weights is None:
            return None
        required, optional = problem.choices(child)
        needs = np.array([bits[required].sum()], dtype=np.int32)
        for parent in optional:
            needs = np.concatenate([needs, needs | bits[parent]])
        weights -= weights.max()
        tables.append(_Families(int(labels[child]), labels[optional].tolist(), needs, weights))
        run.report("Scoring families", len(tables), len(children))
    return tables


def _sum_dags(tables: list[_Families], run: Run) -> tuple[Lattice, Floats] | None:
    size = len(tables)
    lattice = new_lattice(size)
    for node, families in enumerate(tables):
        sum_families(lattice, size, node, families.needs, families.weights)
    closed, free = np.zeros(1 << size), np.zeros((size, 1 << size))
    closed[0] = 1.0
    terms = np.cumsum(2.0 ** (size - np.bitwise_count(np.arange(1 << size))))
    cuts = np.searchsorted(terms, np.arange(0, terms[-1], _TERMS_PER_SLICE))
    slices = list(pairwise([*map(int, cuts), 1 << size]))
    steps = [partial(sum_completions, lattice, size, *part) for part in reversed(slices)]
    steps += [partial(sum_beginnings, lattice, size, *part, closed, free) for part in slices]
    for done, step in enumerate(steps):
        if run.out_of_time():
            return None
        step()
        run.report("Summing over networks", done + 1, len(steps))
    return lattice, free


def _edge_shares(families: _Families, within: Floats, free: Floats) -> Floats:
    """The probability of each optional parent.

    Given the non-descendants S, a family has its share of ``within[S]``. Summing families, and
    not subtracting sums, keeps small probabilities apart.
    """
    possible = free > 0
    rate = np.full(len(free), -np.inf)
    rate[possible] = np.log(free[possible]) - within[possible]
    for without, with_node in _halves(rate):
        np.logaddexp(without, with_node, out=without)
    share = np.exp(families.weights + rate[families.needs])
    return np.minimum([with_parent.sum() / share.sum() for _, with_parent in _halves(share)], 1.0)


def _halves(table: Floats) -> Iterator[tuple[Floats, Floats]]:
    """For each bit in turn, views of the entries whose position lacks it and has it."""
    for bit in range(len(table).bit_length() - 1):
        pairs = table.reshape(-1, 2, 1 << bit)
        yield pairs[:, 0], pairs[:, 1]


def _draw_dags(
    problem: Problem, tables: list[_Families], lattice: Lattice, run: Run
) -> tuple[Edges, ...]:
    rng, size = np.random.default_rng(run.seeds("exact", 1)[0]), len(tables)
    plausible = []
    for within, (_, _, needs, weights) in zip(lattice.within, tables, strict=True):
        kept = np.flatnonzero(weights > within[needs] + _NEVER_DRAWN)
        plausible.append((kept.tolist(), needs[kept], weights[kept]))
    scratch = np.empty(max((len(masks) for masks, _, _ in plausible), default=0))
    required = problem.labels[problem.required].tolist()
    dags: list[Edges] = []
    while len(dags) < SAMPLES:
        if not draw_layers(lattice, size, rng.random(size)):
            continue
        edges, uniforms = list(required), rng.random(size)
        for node, (child, optional, _, _) in enumerate(tables):
            masks, needs, weights = plausible[node]
            mask = masks[draw_family(lattice, node, needs, weights, scratch, uniforms[node])]
            edges += [[parent, child] for bit, parent in enumerate(optional) if mask >> bit & 1]
        dags.append(np.array(sorted(edges), dtype=np.int32).reshape(-1, 2))
    return tuple(dags)
