"""Rows drawn from the standard discrete networks, and from small random ones."""

from functools import partial

import numpy as np
import pandas as pd

import knockgraph as kg
from benchmarks.peers.cases.gaussian import ONE_SEARCH, SMALL_SIZES
from benchmarks.peers.race import SHARED, Case, Entrant

NETWORKS = SHARED / "data" / "bnlearn"
BDEU = {"score": "bdeu"}


def as_numbers(drawn, seed):
    """States as numbers, and columns shuffled, since the files list parents first."""
    codes = {gene: pd.factorize(drawn.table[gene], sort=True)[0] for gene in drawn.graph.nodes}
    varying = [gene for gene, column in codes.items() if column.any()]
    frame = pd.DataFrame(codes)[np.random.default_rng(seed).permutation(varying)]
    return frame, drawn.truth[drawn.truth.isin(varying).all(axis=1)]


def standard_network(name, rows, seed):
    return as_numbers(kg.simulate(NETWORKS / f"{name}.bif", rows=rows, seed=seed), seed)


def random_network(genes, seed):
    drawn = kg.simulate("random-discrete", genes=genes, rows=5000, targets="none", seed=seed)
    return as_numbers(drawn, seed)


SPARSE = {**BDEU, "discrete": True, "timed_reading": False}
UNIFORM = {**SPARSE, "prior": "uniform"}
OURS = [
    Entrant("knockgraph", "ours:search", UNIFORM),
    Entrant("knockgraph, with reading", "ours:search", {**UNIFORM, "timed_reading": True}),
    Entrant("knockgraph, sparse prior", "ours:search", SPARSE),
]
ALL = [
    *OURS,
    Entrant("pyAgrum", "discrete:agrum"),
    Entrant("pyAgrum, with reading", "discrete:agrum", {"timed_reading": True}),
    Entrant("bnlearn", "discrete:bnlearn", r_package="bnlearn"),
]
SMALL = [
    *ALL,
    Entrant("knockgraph, one search", "ours:search", UNIFORM | ONE_SEARCH),
    Entrant(
        "the same, with reading", "ours:search", UNIFORM | ONE_SEARCH | {"timed_reading": True}
    ),
]
SIZES = [
    *((name, 5000, SMALL) for name in ("asia", "sachs")),
    *((name, 5000, ALL) for name in ("alarm", "andes", "pigs")),
    *((name, 20_000, ALL) for name in ("child", "insurance", "alarm", "hepar2")),
    ("munin", 5000, OURS[-1:]),
]

CASES = [
    *(Case(f"discrete-{p}", partial(random_network, p), SMALL, BDEU) for p in SMALL_SIZES),
    *(
        Case(f"{name}-{rows}", partial(standard_network, name, rows), entrants, BDEU)
        for name, rows, entrants in SIZES
        if NETWORKS.is_dir()
    ),
]
