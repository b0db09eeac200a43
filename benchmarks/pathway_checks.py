"""Simulations that the pathway model must pass.

    python -m benchmarks.pathway_checks [size] [power] [sampler] [paths] [coverage] [competitive]
        [explained] [ridge]

The exit status is 1 if a test's size is above 0.07, the sampler drifts, the group lasso differs
from the enumeration of paths, the variance explained is off by 5 points, or ridge predicts better
by more than 1%.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit
from scipy.stats import false_discovery_control

import knockgraph as kg
from benchmarks.pathway_simulation import expression, modules, random_pathway, smooth_effects
from knockgraph._runtime.running import Run, one_blas_thread
from knockgraph.pathway import laplacian
from knockgraph.pathway.inference.competitive import Competitors
from knockgraph.pathway.inference.penalties import (
    GroupLasso,
    PathLasso,
    Regression,
    covariates_alone,
)
from knockgraph.pathway.inference.sampler import SHAPE, ChainState, PosteriorDensity, Wiring, sweep
from knockgraph.pathway.inference.significance import pathway_test, wiring_test
from knockgraph.pathway.inputs.matching import match_pathway
from knockgraph.pathway.inputs.options import read_options
from knockgraph.pathway.inputs.pathways import read_pathway
from knockgraph.pathway.inputs.study import Study
from knockgraph.pathway.model.design import build_design
from knockgraph.pathway.model.families import FAMILIES
from knockgraph.pathway.model.spectrum import Projection

PARTS = ["size", "power", "sampler", "paths", "coverage", "competitive", "explained", "ridge"]
RESAMPLES = 99


@dataclass(frozen=True)
class Scenario:
    """A design, its genes' true effects, and its noise. The dose follows the first gene."""

    test: str
    samples: int
    genes: int
    effects: str
    noise: str
    runs: int = 1000
    rewirings: int = 0


NULLS = [
    Scenario("pathway", 40, 6, "none", "normal"),
    Scenario("pathway", 40, 50, "none", "t3"),
    Scenario("pathway", 80, 6, "none", "subjects"),
    Scenario("pathway", 80, 6, "none", "ar1", 500),
    Scenario("pathway", 80, 20, "none", "binary"),
    Scenario("pathway", 120, 6, "none", "binary subjects", 500),
    Scenario("pathway", 80, 20, "none", "overdispersed"),
    Scenario("wiring", 40, 6, "independent", "normal"),
    Scenario("wiring", 150, 50, "independent", "t3"),
    Scenario("wiring", 150, 50, "parents", "normal"),
    Scenario("wiring", 120, 20, "independent", "subjects", 500),
    Scenario("wiring", 150, 50, "independent", "binary"),
    Scenario("wiring", 150, 50, "independent", "overdispersed"),
    Scenario("wiring", 100, 20, "independent", "normal", 500, rewirings=10),
]
ALTERNATIVES = [
    Scenario("pathway", 40, 6, "smooth", "normal", 200),
    Scenario("pathway", 80, 20, "smooth", "binary", 200),
    Scenario("wiring", 150, 6, "smooth", "normal", 200),
    Scenario("wiring", 150, 50, "smooth", "normal", 200),
    Scenario("wiring", 150, 50, "smooth", "binary", 200),
]
EXPLAINED = [
    Scenario("", 40, 6, "smooth", "normal", 60),
    Scenario("", 60, 50, "none", "normal", 30),
    Scenario("", 60, 50, "smooth", "normal", 200),
    Scenario("", 150, 50, "parents", "normal", 30),
    Scenario("", 120, 20, "smooth", "subjects", 30),
    Scenario("", 150, 20, "smooth", "binary", 30),
    Scenario("", 200, 20, "smooth", "overdispersed", 20),
]
WRONG_GRAPHS = [
    Scenario("", 40, 6, "independent", "normal", 30),
    Scenario("", 60, 50, "wrong", "normal", 15),
    Scenario("", 150, 50, "independent", "normal", 10),
    Scenario("", 150, 20, "wrong", "binary", 10),
]


def draw(scenario, edges, matrix, rng):
    """A table, the options that describe it, and the true effects. The signal's variance is 1."""
    n = scenario.samples
    table = expression(edges, n, rng)
    subject = np.arange(n) // 4
    if "subjects" in scenario.noise or scenario.noise == "ar1":
        table = table + rng.standard_normal(table.shape)[subject]
        table /= table.std()
    effects = {
        "none": np.zeros(scenario.genes),
        "independent": rng.standard_normal(scenario.genes),
        "smooth": smooth_effects(matrix.loc[table.columns, table.columns], rng),
        "wrong": rng.permutation(smooth_effects(matrix, rng)) if scenario.effects == "wrong" else 0,
        "parents": np.array([(gene, "Y") in edges for gene in table.columns], dtype=float),
    }[scenario.effects]
    effects /= (table @ effects).std() or 1
    dose = 0.5 * table.iloc[:, 0] + rng.standard_normal(n)
    eta, options = table @ effects + 0.5 * dose, {"covariates": ["dose"]}
    if "subjects" in scenario.noise:
        eta, options = eta + rng.standard_normal(n)[subject], options | {"subject": "subject"}
    errors = rng.standard_t(3, n) if scenario.noise == "t3" else rng.standard_normal(n)
    if scenario.noise == "ar1":
        lags = np.abs(np.subtract.outer(range(4), range(4)))
        errors = (errors.reshape(-1, 4) @ np.linalg.cholesky(0.7**lags).T).ravel()
        options |= {"subject": "subject", "time": "time"}
    if "binary" in scenario.noise:
        y = rng.random(n) < expit(eta)
    elif scenario.noise == "overdispersed":
        y, options = rng.poisson(np.exp(1 + eta + 0.5 * errors)), options | {"family": "poisson"}
    else:
        y = eta + errors
    return table.assign(y=y, dose=dose, subject=subject, time=np.arange(n) % 4), options, effects


def problem_of(table, edges, **options):
    given = {"response": "y", "covariates": (), "family": "auto", **options}
    options, graph = read_options(0, 1, **given)[0], read_pathway(edges)
    return match_pathway(Study(table, [graph], options), graph).problem


def data_sets(scenario):
    rng = np.random.default_rng(list(repr(scenario).encode()))
    edges = random_pathway(scenario.genes, rng)
    matrix = laplacian(edges)
    for _ in range(scenario.runs):
        yield edges, *draw(scenario, edges, matrix, rng)


def rejection_rate(scenario):
    rejected = 0
    for seed, (edges, table, options, _) in enumerate(data_sets(scenario)):
        problem = problem_of(table, edges, **options)
        if scenario.test == "pathway":
            result = pathway_test(problem, RESAMPLES, Run(seed))
        else:
            result = wiring_test(problem, RESAMPLES, scenario.rewirings, Run(seed))
        rejected += result.p_value <= 0.05
    return rejected / scenario.runs


def coverage(scenario):
    """The share of true gene effects inside the default model's 95% intervals."""
    inside = []
    for edges, table, options, effects in data_sets(scenario):
        genes = kg.fit_pathway(table, edges, threads=1, **options).genes
        genes = genes.loc[table.columns[: scenario.genes]]
        inside.append(((genes["lower"] <= effects) & (effects <= genes["upper"])).mean())
    return np.mean(inside)


def explained(scenario):
    """The mean stated variance explained, and the mean of that on 2,000 new samples."""
    found, n = [], scenario.samples
    for edges, table, options, _ in data_sets(replace(scenario, samples=n + 2000)):
        known, new = table.iloc[:n], table.iloc[n:]
        fit = kg.fit_pathway(known, edges, threads=1, **options)
        intercept, slope = covariates_alone(problem_of(known, edges, **options))
        without = FAMILIES[fit.family].mean(intercept + slope * new["dose"].to_numpy())
        errors = [np.square(new["y"] - each).sum() for each in (fit.predict(new), without)]
        found.append((fit.variance_explained, 1 - errors[0] / errors[1]))
    return np.mean(found, axis=0)


def against_ridge(scenario):
    """The default's cross-validated loss over ridge's. Each data set has its own split."""
    losses = [
        kg.fit_pathway(table, edges, folds=5, seed=seed, threads=1, **options).cross_validation[
            "loss"
        ]
        for seed, (edges, table, options, _) in enumerate(data_sets(scenario))
    ]
    return sum(losses)["pathway"] / sum(losses)["ridge"]


def competitive_p_values(driver, seed, correlation=0.5):
    """Of 200 random sets, each within a module, and last of a planted pathway.

    The response follows no genes, "all modules" a little each, or half the "genes" each in its
    own way. The planted genes rise or fall with it by a standard deviation.
    """
    rng = np.random.default_rng(seed)
    table, factors = modules(100, rng, correlation=correlation)
    y = rng.standard_normal(100)
    if driver == "all modules":
        y = 0.5 * y + factors[:, :-1] @ rng.normal(0, 0.1, 99)
    elif driver == "genes":
        table += np.outer(y, rng.normal(0, 0.3, 2000) * (rng.random(2000) < 0.5))
    table.iloc[:, -20:] += np.outer(y / y.std(), rng.choice([-1, 1], 20))
    problem = problem_of(table[["g0"]].assign(y=y), [("g0", "Y")])
    competitors = Competitors(problem, table.columns, table.to_numpy())
    sets = [20 * rng.integers(99) + rng.permutation(20)[: rng.integers(5, 21)] for _ in range(200)]
    return np.array([competitors.test(table.columns[s]).p_value for s in (*sets, range(-20, 0))])


def sampler_drift(family, chains, sweeps=10, assumed_rho=0.9):
    """z-scores of the change in some statistics, as data draws alternate with sweeps (Geweke).

    Each chain starts from the prior with ρ = 0.9, and a right sampler keeps that distribution.
    """
    rng = np.random.default_rng(0)
    matrix = np.zeros((5, 5))
    matrix[[0, 0, 1, 2, 2], [1, 2, 2, 3, 4]] = 1, -2, 0.5, 1, -1
    truth, assumed = (Wiring(matrix + matrix.T, rho) for rho in (0.9, assumed_rho))
    columns, steps = rng.standard_normal((8, 5)), np.full(5, 1.8)

    def statistics(state):
        precision = truth.precision(state.factors)
        return {
            "log|Q|": np.linalg.slogdet(precision)[1],
            "log g": np.log(state.factors).mean(),
            "log τ": np.log(state.tau),
            "log β'β/τ": np.log(state.effects @ state.effects / state.tau),
            "β'Qβ/τ": state.effects @ precision @ state.effects / state.tau,
        } | ({"log σ²": np.log(state.sigma2)} if family == "gaussian" else {})

    changes = []
    for _ in range(chains):
        factors, tau = rng.gamma(SHAPE, 1 / SHAPE, 5), 0.2 * rng.standard_cauchy() ** 2
        root = np.linalg.cholesky(truth.precision(factors)).T
        effects = np.sqrt(tau) * np.linalg.solve(root, rng.standard_normal(5))
        state = ChainState(effects, tau, 2 / rng.gamma(3) if family == "gaussian" else 1.0, factors)
        before = statistics(state)
        for _ in range(sweeps):
            eta = columns @ state.effects
            if family == "gaussian":
                y = eta + np.sqrt(state.sigma2) * rng.standard_normal(8)
            else:
                y = 1.0 * (rng.random(8) < expit(eta))
            target = PosteriorDensity(FAMILIES[family], y, columns, assumed, 0.2, y - 0.5, 3.0, 2.0)
            sweep(target, state, steps, rng)
        changes.append([after - before[name] for name, after in statistics(state).items()])
    z = np.mean(changes, axis=0) / np.std(changes, axis=0, ddof=1) * np.sqrt(chains)
    return dict(zip(before, z, strict=True))


def all_paths(has_edge, node):
    """Every path from a founder to a parent of the node."""
    for parent in np.flatnonzero(has_edge[:, node]).tolist():
        yield from ((*path, parent) for path in list(all_paths(has_edge, parent)) or [()])


def path_lasso_error(genes, noise, fractions=(0.6, 0.3, 0.1)):
    """The number of paths, and how far the active set's effects are from theirs."""
    [(edges, table, options, _)] = data_sets(Scenario("", 100, genes, "smooth", noise, 1))
    problem = problem_of(table, edges, **options)
    smooth = Regression.of(Projection(build_design(problem)), problem.family)
    smooth = Regression(smooth.family, smooth.y, smooth.columns, smooth.k, 0.05 * np.eye(genes))
    solver = PathLasso(smooth, problem.pathway)
    paths = list(all_paths(problem.pathway.directed.toarray() != 0, genes))
    listed, errors = GroupLasso(smooth, paths), []
    for penalty in smooth.largest_penalty() * np.array(fractions):
        copies = listed.minimise(penalty, np.zeros(len(listed.columns)), 1e-10)
        errors.append(np.abs(solver.solve(penalty, 1e-10) - listed.effects(copies)).max())
    return len(paths), max(errors)


def describe(scenario):
    against = f", {scenario.rewirings} rewirings" if scenario.rewirings else ""
    size = f"{scenario.samples} x {scenario.genes}"
    return f"{scenario.test:8} {size:9} {scenario.effects:12} {scenario.noise + against:21}"


def main(parts):
    passed = []
    for family in ("gaussian", "binomial") * ("sampler" in parts):
        z = sampler_drift(family, 2000)
        passed.append(max(map(abs, z.values())) < 3)
        print(f"sampler {family}:", *(f"{name} z = {value:.1f};" for name, value in z.items()))
    if "sampler" in parts:
        z = sampler_drift("gaussian", 500, assumed_rho=0.5)
        print(f"sampler given a wrong rho: largest |z| = {max(map(abs, z.values())):.1f}")
    for genes, noise in [(6, "normal"), (16, "normal"), (16, "binary")] * ("paths" in parts):
        count, error = path_lasso_error(genes, noise)
        passed.append(error < 1e-6)
        print(f"paths   {genes} genes, {noise}: {count} paths, largest difference {error:.0e}")
    for scenario in NULLS * ("size" in parts):
        rate = rejection_rate(scenario)
        passed.append(rate <= 0.07)
        print(f"size    {describe(scenario)} {rate:.3f}", flush=True)
    for scenario in ALTERNATIVES * ("power" in parts):
        print(f"power   {describe(scenario)} {rejection_rate(scenario):.2f}", flush=True)
    for noise in ("normal", "subjects", "binary", "overdispersed") * ("coverage" in parts):
        scenario = Scenario("", 100, 20, "smooth", noise, 25)
        print(f"covered {describe(scenario)} {coverage(scenario):.2f}", flush=True)
    for driver in ("none", "all modules", "genes") * ("competitive" in parts):
        p = np.array([competitive_p_values(driver, seed) for seed in range(20)])
        size, first = (p[:, :-1] < 0.05).mean(), (p.argmin(axis=1) == 200).mean()
        false = (false_discovery_control(p[:, :-1], axis=1) < 0.05).any(axis=1).mean()
        passed.append(size <= 0.07)
        print(f"sets    {driver:12} size {size:.3f}, any q {false:.2f}, planted first {first:.2f}")
    for scenario in EXPLAINED * ("explained" in parts):
        stated, truth = explained(scenario)
        passed.append(abs(stated - truth) < 0.05)
        print(f"explain {describe(scenario)} {stated:.3f} stated, {truth:.3f} true", flush=True)
    for scenario in WRONG_GRAPHS * ("ridge" in parts):
        ratio = against_ridge(scenario)
        passed.append(ratio <= 1.01)
        print(f"ridge   {describe(scenario)} {ratio:.3f}", flush=True)
    return int(not all(passed))


if __name__ == "__main__":
    with one_blas_thread:
        sys.exit(main(sys.argv[1:] or PARTS))
