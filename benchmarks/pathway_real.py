"""Cross-validated log loss of the default pathway model on public data, beside ridge and lasso.

Run as ``python -m benchmarks.pathway_real``. The exit status is 1 if the model is worse than the
better of the two by more than one standard error of their difference.
"""

import sys
from pathlib import Path

import knockgraph as kg

DATA = Path(__file__).parents[2] / "shared" / "data"
STUDIES = [
    ("als", "graph.csv", "als"),
    ("breast_loi", "graph_insulin.csv", "tamoxifen_sensitive"),
    ("breast_loi", "graph_nk_cytotoxicity.csv", "tamoxifen_sensitive"),
]


def main():
    worse = False
    for folder, graph, response in STUDIES:
        files = DATA / folder / "data.csv", DATA / folder / graph
        fit = kg.fit_pathway(*files, response, tests=True, folds=10)
        print(f"\n{folder}, {graph}: {len(fit.samples)} samples, {len(fit.genes)} genes")
        print(fit.cross_validation.round(3), fit.tests["p_value"].to_dict(), sep="\n", flush=True)
        rival = fit.cross_validation.loc[["ridge", "lasso"]].nsmallest(1, "loss").squeeze()
        worse |= -rival["difference"] > rival["difference_se"]
    return int(worse)


if __name__ == "__main__":
    sys.exit(main())
