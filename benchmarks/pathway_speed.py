"""One REML fit beside nlme and the default fit, at 1,000 samples and 200 genes; then large jobs.

Run as ``python -m benchmarks.pathway_speed``. The comparison needs Rscript with nlme. Our times
are of the whole call, from a DataFrame and a list of edges, but for "its numerics", which is handed
the same finished design as nlme.
"""

import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import knockgraph as kg
from benchmarks.pathway_simulation import expression, random_pathway, smooth_effects
from knockgraph._runtime.running import one_blas_thread
from knockgraph.pathway import laplacian
from knockgraph.pathway.model.design import ModelMatrices
from knockgraph.pathway.model.families import Gaussian
from knockgraph.pathway.model.gaussian import GaussianModel
from knockgraph.pathway.model.priors import EffectPrior
from knockgraph.pathway.model.problem import Problem

NLME = """
library(nlme)
values <- as.matrix(read.table(commandArgs(TRUE)[1]))
frame <- data.frame(y = values[, 1], all = factor(1)); frame$F <- values[, -1]
seconds <- sapply(1:3, function(i) system.time(
  fit <<- lme(y ~ 1, frame, list(all = pdIdent(~ 0 + F)), control = lmeControl(apVar = FALSE))
)[["elapsed"]])
cat(min(seconds), format(logLik(fit), digits = 12))
"""


def best_time(call, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def time_nlme(y, random_design):
    with tempfile.TemporaryDirectory() as folder:
        script, values = Path(folder, "fit.R"), Path(folder, "values.txt")
        script.write_text(NLME)
        np.savetxt(values, np.column_stack([y, random_design]))
        output = subprocess.run(["Rscript", script, values], capture_output=True, check=True)
    return map(float, output.stdout.split())


def fit_finished_design(y, random_design):
    n, p = random_design.shape
    design = ModelMatrices(y, np.ones((n, 1)), ("intercept",), random_design, np.eye(1 + p, 1), 1)
    problem = Problem(None, random_design, Gaussian(), y, design.fixed, design.names)
    prior = EffectPrior(np.ones(p))
    with one_blas_thread:
        return GaussianModel.fit(problem, design, prior).maximum(prior).loglik


def simulated(samples=1000, genes=200):
    rng = np.random.default_rng(0)
    edges = random_pathway(genes, rng)
    table = expression(edges, samples, rng)
    matrix = laplacian(edges).loc[table.columns, table.columns].to_numpy()
    signal = table.to_numpy() @ smooth_effects(matrix, rng)
    y = signal / signal.std() + rng.standard_normal(samples)
    covariance = np.linalg.inv(0.1 * np.eye(genes) + 0.9 * matrix)
    random_design = table.to_numpy() @ np.linalg.cholesky(covariance / np.diag(covariance).mean())
    return table.assign(y=y, binary=y > 0), edges, random_design


def main():
    table, edges, random_design = simulated()
    ours, fit = best_time(lambda: kg.fit_pathway(table, edges, model="proper", threads=1), 30)
    print(f"one REML fit    {ours:7.3f} s   log-likelihood {fit.loglik:.5f}")
    core, loglik = best_time(lambda: fit_finished_design(table["y"].to_numpy(), random_design), 30)
    print(f"  its numerics  {core:7.3f} s   log-likelihood {loglik:.5f}")
    if shutil.which("Rscript"):
        theirs, loglik = time_nlme(table["y"], random_design)
        print(f"nlme            {theirs:7.3f} s   log-likelihood {loglik:.5f}", end="   ")
        print(f"{theirs / ours:.0f} and {theirs / core:.0f} times as long")
    for label, options in {
        "default": {},
        "default, 1 core": {"threads": 1},
        "with both tests": {"tests": True},
        "binary outcome": {"response": "binary"},
    }.items():
        seconds, _ = best_time(lambda given=options: kg.fit_pathway(table, edges, **given), 1)
        print(f"{label:15} {seconds:7.3f} s")
    for label, call in large_jobs():
        cpu = time.process_time()
        seconds, _ = best_time(call, 1)
        print(f"{label:40} {seconds:6.1f} s, {time.process_time() - cpu:6.1f} s of CPU", flush=True)


def large_jobs():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((500, 10_000))).add_prefix("g")
    table["y"] = table.iloc[:, :20].mean(axis=1) * 4 + rng.standard_normal(500)
    table["binary"] = table["y"] > 0
    graphs = {}
    for number in range(300):
        size = rng.integers(20, 101)
        names = {f"g{k}": f"g{gene}" for k, gene in enumerate(rng.permutation(10_000)[:size])}
        graphs[f"p{number}"] = [(names[a], names.get(b, b)) for a, b in random_pathway(size, rng)]
    # In the second graph early genes are hubs, and its moral graph has no sparse factor.
    hubs = [(f"g{rng.integers(k) ** 2 // k}", f"g{k}") for k in range(1, 5000) for _ in range(3)]
    for response in "y", "binary":
        rank = partial(kg.rank_pathways, table, graphs, response)
        yield f"300 pathways of 20 to 100 genes, {response}", rank
        for name, graph in {"local": random_pathway(5000, rng), "with hubs": hubs}.items():
            fit = partial(kg.fit_pathway, table.head(300), graph, response)
            yield f"5,000 genes {name}, {response}", fit


if __name__ == "__main__":
    main()
