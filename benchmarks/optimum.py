"""How often each local search reaches the optimum that exact search proves, on 15 nodes.

python -m benchmarks.optimum [PROBLEMS_OF_EACH_KIND]
"""

import sys

import knockgraph as kg

NODES = 15
METHODS = ("order", "anneal", "hill-climb")
OBSERVED = {"targets": "none"}
KINDS = {
    "BIC, degree 2, 200 rows": ("random", {"degree": 2, "rows": 200, **OBSERVED}, {"score": "bic"}),
    "BIC, degree 4, 2,000 rows": (
        "random",
        {"degree": 4, "rows": 2000, **OBSERVED},
        {"score": "bic"},
    ),
    "BGe, degree 4, 100 rows, uniform prior": (
        "random",
        {"degree": 4, "rows": 100, **OBSERVED},
        {"score": "bge", "prior": "uniform"},
    ),
    "BGe, degree 6, 1,000 rows, 3 parents at most": (
        "random",
        {"degree": 6, "rows": 1000, **OBSERVED},
        {"score": "bge", "max_parents": 3},
    ),
    "BGe, degree 4, knock-downs": ("random", {"degree": 4, "per_target": 20}, {"score": "bge"}),
    "default, degree 3, knock-downs": ("random", {"degree": 3, "per_target": 50}, {}),
    "BDeu, degree 3, 1,000 rows": (
        "random-discrete",
        {"degree": 3, "rows": 1000, "states": 2, **OBSERVED},
        {"score": "bdeu"},
    ),
}


def main(problems):
    print(f"{f'Optima reached, of {problems}':<48}" + "".join(f"{m:>12}" for m in METHODS))
    for kind, (network, design, options) in KINDS.items():
        reached = dict.fromkeys(METHODS, 0)
        for seed in range(problems):
            data = kg.simulate(network, genes=NODES, seed=seed, **design).data
            optimum = kg.search(data, "exact", threads=1, **options).log_score
            for method in METHODS:
                found = kg.search(data, method, threads=1, **options).log_score
                reached[method] += found > optimum - 1e-4
        print(f"{kind:<48}" + "".join(f"{count:>12}" for count in reached.values()), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
