"""How right the default score is, on simulated and on real screens.

python -m benchmarks.screens simulated [--seeds 5] [--plot docs/images/reliability.png]
python -m benchmarks.screens real
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import knockgraph as kg

SHARED = Path(__file__).parents[2] / "shared"


def true_arrows(network: kg.Network, truth: pd.DataFrame) -> np.ndarray:
    return kg.read_graph(truth[["source", "target"]]).has_edge(network.nodes)


def figures(network: kg.Network, truth: pd.DataFrame) -> dict[str, float]:
    """Of the arrows above 0.5. A reversed arrow adds 1 to the SHD."""
    true, found = true_arrows(network, truth), network.posterior.probabilities > 0.5
    targeted, differs = network.targeted.any(axis=0), true != found
    return {
        "arrows": found.sum(),
        "right": (found & true).sum(),
        "precision": true[found].mean() if found.any() else np.nan,
        "recall": found[true].mean() if true.any() else np.nan,
        "recall, targeted": found[targeted][true[targeted]].mean()
        if true[targeted].any()
        else np.nan,
        "SHD": np.triu(differs | differs.T).sum(),
    }


def simulated(seeds: int, plot: Path | None) -> None:
    simulator = runpy.run_path(str(SHARED / "screens.py"))
    rows, outcomes = [], []
    for scenario, settings in simulator["SCENARIOS"].items():
        for seed in range(seeds):
            cells, truth = simulator["screen"](50, seed=seed, **settings)
            data = kg.read(cells, "target")
            network = kg.learn(data)
            row = {"scenario": scenario, **figures(network, truth)}
            if scenario.startswith("clean"):
                row["SHD of BGe"] = figures(kg.learn(data, score="bge"), truth)["SHD"]
            rows.append(row)
            given, true = network.posterior.probabilities, true_arrows(network, truth)
            outcomes.append(pd.DataFrame({"given": given.ravel(), "true": true.ravel()}))
    print(pd.DataFrame(rows).groupby("scenario", sort=False).mean().round(3).to_string())
    arrows = pd.concat(outcomes)
    bins = pd.cut(arrows.given, [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1.01], right=False)
    table = arrows.groupby(bins, observed=True).agg(
        given=("given", "mean"), true=("true", "mean"), arrows=("true", "size")
    )
    print(table.round(4).to_string())
    if plot:
        draw_reliability(table, plot)


def draw_reliability(table: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(4.6, 4.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linestyle="--", label="perfect calibration")
    error = 2 * np.sqrt(table.true * (1 - table.true) / table.arrows)
    axes.errorbar(
        table.given, table.true, error, fmt="o-", color="#0072B2", label="default, ± 2 SE"
    )
    axes.set(xlabel="Probability given to an arrow", ylabel="Share of such arrows that are true")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(path)


def real() -> None:
    sachs = SHARED / "data" / "sachs"
    table, design = pd.read_csv(sachs / "continuous.csv"), sachs / "continuous_design.csv"
    truth = pd.read_csv(sachs / "graph_published_17.csv")
    parts = [table, *(table.sample(frac=0.8, random_state=seed) for seed in range(10))]
    found = pd.DataFrame(
        figures(kg.learn(kg.read(part, "condition", design)), truth) for part in parts
    )
    print(f"Sachs: SHD {found.SHD[0]}, {found.right[0]} of {found.arrows[0]} arrows right")
    print(f"Sachs, ten draws of 80% of the cells: SHD {sorted(found.SHD[1:])}")

    for size in (100, 10):
        areas = []
        for number in (1, 2, 3):
            folder = SHARED / "data" / "dream4" / f"size{size}_{number}"
            network = kg.learn(
                kg.read(folder / "expression.csv", "condition", folder / "design.csv")
            )
            areas.append(kg.compare(network, folder / "truth.csv").aupr)
        print(f"DREAM4, {size} genes: AUPR {np.round(areas, 3)}, mean {np.mean(areas):.3f}")

    network = kg.learn(kg.read(SHARED / "data" / "papalexi_eccite" / "cells.csv.gz", "target"))
    pathway = ["IFNGR1", "IFNGR2", "JAK2", "STAT1"]
    print("Papalexi:", network.probabilities.loc[pathway, pathway].round(2), sep="\n")
    idle = network.evidence.perturbations.query("responders == 0").target
    most = network.probabilities.loc[idle].to_numpy().max()
    print(f"The {len(idle)} perturbations that move no other gene: likeliest child {most:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["simulated", "real"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    if arguments.which == "real":
        real()
    else:
        simulated(arguments.seeds, arguments.plot)
