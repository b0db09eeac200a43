"""Random linear Gaussian networks, observed and with a hard intervention on every gene."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.peers.race import Case, Entrant

BIC = {"score": "bic", "penalty": 2}
SMALL_SIZES = (8, 12, 16, 20, 50)
ONE_SEARCH = {"method": "order", "restarts": 0}
"""Below 20 nodes our default proves its optimum or restarts, and the peers do neither."""


def linear_network(genes, seed, *, degree=4, rows=2000, per_target=0):
    """Erdős-Rényi, with weights of ±(0.25 to 1) and noise variances of 0.5 to 2; standardised."""
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.random((genes, genes)) < degree / (genes - 1), 1).astype(float)
    weights *= rng.uniform(0.25, 1, weights.shape) * rng.choice([-1, 1], weights.shape)
    target = np.concatenate([np.full(rows, -1), np.repeat(np.arange(genes), per_target)])
    values = np.zeros((len(target), genes), order="F")
    for gene in range(genes):
        parents = np.flatnonzero(weights[:, gene])
        noise = rng.normal(0, rng.uniform(0.5, 2) ** 0.5, len(target))
        values[:, gene] = values[:, parents] @ weights[parents, gene] + noise
        values[target == gene, gene] = rng.normal(-2, 0.5, per_target)
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    names = np.array([f"G{k}" for k in rng.permutation(genes)])
    frame = pd.DataFrame(values, columns=names)[[f"G{k}" for k in range(genes)]]
    if per_target:
        frame = frame.copy()
        frame.insert(0, "target", np.where(target < 0, "control", names[target]))
    return frame, names[np.argwhere(weights)].tolist()


UNIFORM = {**BIC, "prior": "uniform"}
OURS = [
    Entrant("knockgraph", "ours:search", UNIFORM),
    Entrant("knockgraph, no reading", "ours:search", {**UNIFORM, "timed_reading": False}),
    Entrant("knockgraph, sparse prior", "ours:search", BIC),
]
OBSERVED = [
    *OURS,
    Entrant("flopsearch", "gaussian:flop", {"penalty": 2, "restarts": 0}),
    Entrant("andrey-core GES", "gaussian:ges", {"penalty": 2}),
]
SMALL = [
    *OBSERVED,
    Entrant("knockgraph, one search", "ours:search", UNIFORM | ONE_SEARCH),
    Entrant("the same, no reading", "ours:search", UNIFORM | ONE_SEARCH | {"timed_reading": False}),
]
PERTURBED = [*OURS, Entrant("andrey-core GIES", "gaussian:gies", {"penalty": 2})]

CASES = [
    *(Case(f"gaussian-{p}", partial(linear_network, p), SMALL, BIC) for p in SMALL_SIZES),
    *(Case(f"gaussian-{p}", partial(linear_network, p), OBSERVED, BIC) for p in (100, 500, 1000)),
    *(
        Case(f"knockouts-{p}", partial(linear_network, p, rows=1000, per_target=20), PERTURBED, BIC)
        for p in (100, 400)
    ),
]
