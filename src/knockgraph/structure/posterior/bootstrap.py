"""How often each edge is learned again from resampled rows, by any method."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.checkpoints import Checkpoint
from knockgraph._runtime.options import whole
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset, MemoryRows
from knockgraph.graph.dag import Matrix
from knockgraph.graph.equivalence import extend_to_dag
from knockgraph.structure.posterior.result import (
    SAMPLES,
    Edges,
    Posterior,
    pack_graphs,
    unpack_graphs,
)
from knockgraph.structure.search.problem import Deadline

Learner = Callable[[Dataset, Run], Matrix]
"""Gives a DAG or a pattern over the data's nodes. It must pickle."""


class Unfinished(Exception):
    """A learner ran out of time. The argument is what it had found."""


def bootstrap(
    data: Dataset, learn_one: Learner, run: Run, resamples: int, settings: object = ()
) -> Posterior:
    """The share of resamples in which each edge is learned; an undirected edge is half of each.

    Rows are drawn within their condition, so every resample has the design of the data.
    ``settings`` are what ``learn_one`` depends on, so that a checkpoint of others is refused.
    """
    resamples = whole("resamples", resamples, least=1)
    design = data.conditions, data.condition_of_row, data.covariates
    table = data.variables, data.states, data.transform, data.values
    checkpoint = Checkpoint(run, "bootstrap", table, design, resamples, settings)
    saved = checkpoint.load()
    patterns = [] if saved is None else unpack_graphs(saved["patterns"])
    seeds = run.seeds("bootstrap", resamples)
    # Read once here, so that workers need no access to the file.
    relearn = partial(
        _relearn, replace(data, rows=MemoryRows(data.values)), learn_one, Deadline(run)
    )
    try:
        for pattern, finished in run.map(relearn, seeds[len(patterns) :]):
            if not finished:
                break
            patterns.append(pattern)
            if checkpoint.due():
                checkpoint.save({"patterns": pack_graphs(patterns)})
            run.report("Resampling", len(patterns), resamples)
            if run.out_of_time():
                break
    finally:
        checkpoint.save({"patterns": pack_graphs(patterns)})
    notes = _notes(data, len(patterns), resamples)
    return _summarise(patterns or [pattern], len(data.nodes), run, notes)


def resample_rows(
    condition_of_row: NDArray[np.int32], rng: np.random.Generator
) -> NDArray[np.intp]:
    """For each row, a row of the same condition, drawn with replacement."""
    sizes = np.bincount(condition_of_row)
    first = np.cumsum(sizes) - sizes
    drawn = first[condition_of_row] + rng.integers(sizes[condition_of_row])
    return np.argsort(condition_of_row, kind="stable")[drawn]


def _relearn(
    data: Dataset, learn_one: Learner, deadline: Deadline, seed: np.random.SeedSequence
) -> tuple[Edges, bool]:
    rng = np.random.default_rng(seed)
    resampled = data.take(resample_rows(data.condition_of_row, rng))
    try:
        found, finished = learn_one(resampled, deadline.run(int(rng.integers(2**32)))), True
    except Unfinished as cut_short:
        found, finished = cut_short.args[0], False
    return np.argwhere(found).astype(np.int32), finished


def _summarise(patterns: list[Edges], size: int, run: Run, notes: tuple[str, ...]) -> Posterior:
    rng = np.random.default_rng(run.seeds("bootstrap directions", 1)[0])
    shares = np.zeros((size, size))
    samples: list[Edges] = []
    for edges in patterns:
        pattern = np.zeros((size, size), dtype=bool)
        pattern[tuple(edges.T)] = True
        shares += pattern - 0.5 * (pattern & pattern.T)
        if len(samples) < SAMPLES:
            # Shuffled, so that an unknown direction varies between the samples.
            order = rng.permutation(size)
            dag = extend_to_dag(pattern[np.ix_(order, order)])
            samples.append(np.unique(order[np.argwhere(dag)], axis=0).astype(np.int32))
    return Posterior("bootstrap", shares / len(patterns), tuple(samples), notes=notes)


def _notes(data: Dataset, done: int, resamples: int) -> tuple[str, ...]:
    notes = []
    if done < resamples:
        notes.append(f"The time limit ended the bootstrap after {done} of {resamples} resamples.")
    if single := int((np.bincount(data.condition_of_row) == 1).sum()):
        notes.append(
            f"{single} of {len(data.conditions)} conditions have one row, which every resample "
            "repeats. The bootstrap therefore overstates the certainty of what rests on them."
        )
    return tuple(notes)
