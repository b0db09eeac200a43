"""The default search on the standard discrete networks, and the cost of exact search.

python -m benchmarks.search standard [SEEDS]
python -m benchmarks.search exact [NODES]
"""

import sys
import time
from pathlib import Path

import knockgraph as kg

NETWORKS = Path(__file__).parents[2] / "shared" / "data" / "bnlearn"


def standard(seeds=5):
    for name in ("alarm", "andes", "pigs"):
        distances, margins = [], []
        for seed in range(seeds):
            drawn = kg.simulate(NETWORKS / f"{name}.bif", rows=5000, seed=seed)
            result = kg.search(drawn.data, threads=1)
            distances.append(kg.compare(result, drawn.graph).class_shd)
            margins.append(round(result.log_marginal - kg.score(drawn.data, drawn.graph)))
        print(f"{name}: SHD {distances}, score above the true graph's {margins}", flush=True)


def exact(nodes=24):
    data = kg.simulate("random", genes=nodes, degree=4, rows=2000, targets="none").data
    kg.search(data.select(data.variables[:5]), "exact", "bic")  # compiles
    start = time.process_time()
    result = kg.search(data, "exact", "bic", threads=1)
    print(f"{result}: {time.process_time() - start:.0f} CPU seconds")
    print(kg.search(data, "order", "bic", threads=1))


if __name__ == "__main__":
    {"standard": standard, "exact": exact}[sys.argv[1]](*map(int, sys.argv[2:]))
