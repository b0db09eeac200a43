"""How well untried perturbations are predicted.

python -m benchmarks.prediction held-out [--seeds 5] [--genes 50] [--scenarios cells]
python -m benchmarks.prediction dream4
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import knockgraph as kg

SHARED = Path(__file__).parents[2] / "shared"
HELD_OUT = 10


def true_effects(truth: pd.DataFrame, genes: pd.Index) -> pd.DataFrame:
    """The total effect of each gene on each other, sources in rows."""
    direct = truth.pivot(index="source", columns="target", values="effect")
    direct = direct.reindex(index=genes, columns=genes).fillna(0).to_numpy(float)
    total = np.linalg.inv(np.eye(len(genes)) - direct)
    return pd.DataFrame(np.where(np.abs(total) > 1e-12, total, 0), genes, genes)


def held_out(scenario: str, genes: int, seed: int) -> list[dict[str, float]]:
    """Learn without the perturbations of ten genes that have children, and predict each."""
    simulator = runpy.run_path(str(SHARED / "screens.py"))
    cells, truth = simulator["screen"](genes, seed=seed, **simulator["SCENARIOS"][scenario])
    chosen = np.random.default_rng(seed).permutation(sorted(set(truth["source"])))[:HELD_OUT]
    network = kg.learn(kg.read(cells[~cells["target"].isin(chosen)], targets="target"), threads=1)
    groups = cells.groupby("target")
    means, errors = groups.mean(), groups.sem()
    effects = true_effects(truth, means.columns)
    rows = []
    for gene in chosen:
        action = "knockout" if scenario == "clean-hard" else "knockdown"
        table = network.predict(**{action: [gene]}).drop(gene)
        observed = (means.loc[gene] - means.loc["control"]).drop(gene)
        reached = effects.loc[gene].drop(gene) != 0
        if scenario == "cells":
            # True changes are not known on this scale, so allow for the observed ones' error.
            actual = observed
            noise = special.ndtri(0.95) * np.hypot(errors.loc[gene], errors.loc["control"]).drop(
                gene
            )
        else:
            actual, noise = effects.loc[gene].drop(gene) * means.at[gene, gene], 0
        miss = actual - table["change"]
        room = (table["upper"] - table["change"]).where(miss > 0, table["change"] - table["lower"])
        covered = miss.abs() <= np.hypot(room, noise) + 1e-12
        rows.append(
            {
                "correlation": np.corrcoef(table["change"], observed)[0, 1],
                "true network": np.corrcoef(-effects.loc[gene].drop(gene), observed)[0, 1],
                "covered": covered[reached].sum(),
                "reached": reached.sum(),
                "covered of all": covered.mean(),
            }
        )
    return rows


def report_held_out(scenarios: list[str], genes: int, seeds: int) -> None:
    for scenario in scenarios:
        table = pd.DataFrame([r for seed in range(seeds) for r in held_out(scenario, genes, seed)])
        # A prediction of no change at all has no correlation, and counts as zero.
        correlation = table["correlation"].fillna(0)
        print(
            f"{scenario}: {len(table)} perturbations; correlation mean {correlation.mean():.3f}, "
            f"median {correlation.median():.3f} (truth: {table['true network'].mean():.3f}); "
            f"90% intervals cover {table['covered'].sum() / table['reached'].sum():.1%} of "
            f"{table['reached'].sum()} descendants, "
            f"{table['covered of all'].mean():.1%} of all genes",
            flush=True,
        )


def double_knockouts(folder: Path) -> dict[str, float]:
    """Root mean square errors in the levels of the genes that were not knocked out."""
    data = kg.read(folder / "expression.csv", targets="condition", design=folder / "design.csv")
    network = kg.learn(data, threads=1)
    singles = pd.read_csv(folder / "expression.csv", index_col="condition")
    misses = []
    for label, actual in pd.read_csv(folder / "double_knockouts.csv", index_col=0).iterrows():
        pair = label.split("+")
        table = network.predict(knockout=pair)
        summed = sum(singles.loc[f"{gene}_ko"] - table["control"] for gene in pair)
        guesses = {
            "network": table["predicted"],
            "nothing changes": table["control"],
            "sum of singles": table["control"] + summed,
        }
        misses.append(pd.DataFrame(guesses).sub(actual, axis=0).drop(pair))
    return dict((pd.concat(misses) ** 2).mean() ** 0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["held-out", "dream4"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--genes", type=int, default=50)
    parser.add_argument("--scenarios", nargs="+", default=["clean-hard", "clean-soft", "cells"])
    arguments = parser.parse_args()
    if arguments.which == "held-out":
        report_held_out(arguments.scenarios, arguments.genes, arguments.seeds)
    else:
        folders = sorted((SHARED / "data" / "dream4").iterdir())
        print(
            pd.DataFrame({folder.name: double_knockouts(folder) for folder in folders}).T.round(4)
        )
