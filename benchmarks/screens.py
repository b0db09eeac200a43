"""How right the default models are, on simulated and on real screens.

    python -m benchmarks.screens simulated [NAME ...] [--seeds 1 2 3]
    python -m benchmarks.screens real [NAME ...] [--seeds 1 2 3]

In a screen, a true edge is a route from a perturbed gene that passes no other perturbed gene. The
plain scenarios and DREAM4 are judged by their direct edges. docs/screens.md explains each figure.
"""

import argparse
import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd

import knockgraph as kg

SHARED = Path(__file__).parents[2] / "shared"
DATA = SHARED / "data"
SURE = 0.9
POOLED = ["pooled", "many-guides", "hidden-targets", "half-targeted", "no-arrows"]
TABLES = {"table-200": (200, 1.0), "table-60-of-400": (400, 0.15)}
PLAIN = ["clean-hard", "clean-soft", "clean-few-targets", "cells", "cells-half-targeted", "null"]

Figures = dict[str, Callable[[int], dict]]


def shared_module(name: str) -> ModuleType:
    """One of the independent simulators, or of the scripts that score a network."""
    if str(SHARED) not in sys.path:
        sys.path.append(str(SHARED))
    return importlib.import_module(name)


def by_routes(network: kg.Network, truth: pd.DataFrame) -> dict[str, float]:
    """The middle is the edges of probability 0.3 to 0.9: their sum, and how many are true."""
    found = shared_module("field_tests").against_truth(network, truth)
    found["middle said"], found["middle true"] = found.pop("middle")
    return found


def by_direct_edges(network: kg.Network, truth: pd.DataFrame) -> dict[str, float]:
    """Among the measured genes. The SHD is of the edges above 0.5, and a reversed one adds 1."""
    genes = list(network.variables)
    matrix = network.probabilities.loc[genes, genes].to_numpy()
    ends = [np.array(genes)[end] for end in matrix.nonzero()]
    chance = pd.Series(matrix[matrix > 0], ends)
    true = set(zip(truth["source"], truth["target"], strict=True))
    ranked = chance.sort_values(ascending=False, kind="stable").index.isin(true)
    precisions = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
    sure, wrong = set(chance.index[chance >= SURE]), set(chance.index[chance > 0.5]) ^ true
    return {
        "area": precisions[ranked].sum() / max(len(true), 1),
        "true": len(sure & true),
        "sure": len(sure),
        "SHD": len(set(map(frozenset, wrong))),
    }


def pooled(scenario: str, seed: int) -> dict[str, float]:
    simulator = shared_module("pooled_screens")
    made = simulator.screen(seed=seed, **simulator.SCENARIOS[scenario])
    network = kg.learn(shared_module("scorecard").read(made.cells))
    if made.truth.empty:
        return {"true": 0, "sure": (network.edges["probability"] >= SURE).sum()}
    return by_routes(network, made.truth)


def table(genes: int, targeted: float, seed: int) -> dict[str, float]:
    change, se, truth = shared_module("pooled_screens").effect_table(
        genes, seed=seed, targeted=targeted
    )
    return by_routes(kg.learn(kg.read_effects(change, se=se)), truth)


def plain(scenario: str, seed: int) -> dict[str, float]:
    simulator = shared_module("screens")
    cells, truth = simulator.screen(50, seed=seed, **simulator.SCENARIOS[scenario])
    return by_direct_edges(kg.learn(kg.read(cells, "target")), truth)


def dream4(number: int, seed: int) -> dict[str, float]:
    folder = DATA / "dream4" / f"size100_{number}"
    data = kg.read(folder / "expression.csv", "condition", folder / "design.csv")
    return by_direct_edges(kg.learn(data, seed=seed), pd.read_csv(folder / "truth.csv"))


def sachs_without_directions(seed: int) -> dict[str, float]:
    field, folder = shared_module("field_tests"), DATA / "sachs"
    data = kg.read(folder / "continuous.csv", "condition", folder / "continuous_design.csv")
    found = field.reported(kg.learn(data, seed=seed))
    true = field.known("sachs/graph_published_17.csv")
    return {
        "right": len(found & true),
        "SHD": len(set(map(frozenset, found ^ true))),
        "Raf-Mek": bool(found & {("Raf", "Mek"), ("Mek", "Raf")}),
    }


def simulated() -> Figures:
    return {
        **{name: partial(pooled, name) for name in POOLED},
        **{name: partial(table, *shape) for name, shape in TABLES.items()},
        **{name: partial(plain, name) for name in PLAIN},
        **{f"dream4-{number}": partial(dream4, number) for number in (1, 2, 3)},
    }


def real() -> Figures:
    figures = shared_module("field_tests").FIGURES["real"]
    return figures | {"sachs_without_directions": sachs_without_directions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["simulated", "real"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    given = parser.parse_args()
    figures = simulated() if given.which == "simulated" else real()
    if not figures.keys() >= set(given.names):
        parser.error(f"the names are: {', '.join(figures)}")
    for name in given.names or figures:
        found = pd.DataFrame([figures[name](seed) for seed in given.seeds], given.seeds)
        found.loc["mean"] = found.astype(float).mean()
        print(name, found.astype(float).round(2).to_string(), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
