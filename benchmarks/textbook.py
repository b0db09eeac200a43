"""Accuracy of the discrete and mixed scores, of PC, and of the undirected model.

Run as ``python -m benchmarks.textbook [sachs] [gaps] [mixed] [pc] [undirected]``.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import knockgraph as kg
from knockgraph.data.dataset import MemoryRows

DATA = Path(__file__).parents[2] / "shared" / "data"
SEEDS = range(3)


def with_gaps(data, share, seed):
    lost = np.random.default_rng(seed).random(data.values.shape) < share
    return replace(data, rows=MemoryRows(np.where(lost, np.nan, data.values)))


def sachs():
    folder = DATA / "sachs"
    data = kg.read(folder / "discrete.csv", "condition", folder / "discrete_design.csv")
    published = kg.read_graph(folder / "graph_published_17.csv").has_edge(data.nodes)
    likely = kg.learn(data).probabilities.to_numpy() > 0.5
    yield {"published": (likely & published).sum(), "others": (likely & ~published).sum()}


def gaps():
    """SHD between classes, at 5,000 rows."""
    for name in ("child", "alarm"):
        for seed in SEEDS:
            drawn = kg.simulate(DATA / "bnlearn" / f"{name}.bif", rows=5000, seed=seed)
            row = {"case": name}
            for share in (0, 0.05, 0.2):
                found = kg.search(with_gaps(drawn.data, share, seed), threads=1)
                row[f"{share:.0%} missing"] = kg.compare(found.edges, drawn.truth).class_shd
            yield row


def mixed():
    """SHD on a 12-gene screen in which a discrete cell type shifts three genes."""
    for kind in ("hard", "soft"):
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            drawn = kg.simulate("random", genes=12, kind=kind, seed=seed)
            ends = [gene for gene in drawn.graph.nodes if gene not in set(drawn.truth.source)][:3]
            table = drawn.table.assign(type=rng.choice(["T", "B", "NK"], len(drawn.table)))
            for gene in ends:
                free = (table["condition"] != gene) | (kind == "soft")
                table[gene] += (table["type"] == "T") * free * table[gene].std()
            truth = [*drawn.truth[["source", "target"]].to_numpy().tolist()]
            truth += [["type", gene] for gene in ends]
            data = kg.read(table, "condition", discrete=["type"])
            yield {"case": kind} | {
                f"{share:.0%} missing": kg.compare(
                    kg.search(with_gaps(data, share, seed), threads=1).edges, truth
                ).shd
                for share in (0, 0.05)
            }


def pc():
    """SHD of PC's graph on 30 genes, each perturbed, with the labels and with the rows pooled."""
    for network in ("random", "random-discrete"):
        for kind in ("hard", "soft"):
            for seed in SEEDS:
                drawn = kg.simulate(network, genes=30, kind=kind, rows=2000, seed=seed)
                pooled = kg.read(drawn.table.drop(columns="condition"))
                yield {"case": f"{network}, {kind}", "arrows": len(drawn.truth)} | {
                    name: kg.compare(kg.search(data, "pc").edges, drawn.truth).shd
                    for name, data in (("labels", drawn.data), ("pooled", pooled))
                }


def undirected():
    """At a nominal false discovery rate of 0.05, against the moral graph."""
    for genes, rows in ((50, 1000), (100, 150), (200, 60)):
        for seed in range(10):
            drawn = kg.simulate("random", genes=genes, rows=rows, targets="none", seed=seed)
            arrows = drawn.graph.has_edge(drawn.data.nodes)
            moral = np.triu(arrows | arrows.T | arrows @ arrows.T, 1)
            found = np.triu(kg.graphical_model(drawn.data).q_values.to_numpy() <= 0.05, 1)
            yield {
                "case": f"{genes} genes, {rows} rows",
                "false share": (found & ~moral).sum() / max(found.sum(), 1),
                "arrows found": (found | found.T)[arrows].mean(),
            }


if __name__ == "__main__":
    for study in (sachs, gaps, mixed, pc, undirected):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            rows = pd.DataFrame(study())
            means = rows.groupby("case", sort=False).mean() if "case" in rows else rows
            print(f"{study.__name__}\n{means.round(3).to_string()}\n", flush=True)
