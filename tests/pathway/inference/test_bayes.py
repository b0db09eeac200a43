"""The sampler, and its diagnostics."""

from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy.signal import lfilter
from scipy.special import exp1

import knockgraph as kg
from benchmarks.pathway_checks import sampler_drift
from benchmarks.pathway_simulation import LIVER
from knockgraph.pathway.inference.bayes import diagnose
from knockgraph.pathway.inference.sampler import SHAPE, ChainState, Wiring, _draw_factors


@pytest.mark.parametrize("rho", [0.0, 0.9, 1.0])
def test_each_edge_is_accepted_exactly_as_the_dense_posterior_says(rho):
    """A balanced component, an unbalanced one and an isolated gene."""
    rng = np.random.default_rng(0)
    upper = np.zeros((8, 8))
    upper[[0, 0, 1, 2, 4, 4, 5], [1, 2, 2, 3, 5, 6, 6]] = 2, -1, -0.5, 1, 1, 3, -1
    wiring, beta = Wiring(upper + upper.T, rho), rng.standard_normal(8)

    def log_density(factors):
        precision = wiring.precision(factors)
        log_det = np.log(np.linalg.eigvalsh(precision)[8 - wiring.rank :]).sum()
        prior = SHAPE * (np.log(factors) - factors).sum()
        return log_det / 2 - beta @ precision @ beta / (2 * 0.7) + prior

    start, moves, wanted = rng.gamma(2, 0.5, 7), rng.standard_normal(7), np.arange(7) % 3 != 1
    factors, thresholds = start, []
    for edge in range(7):
        proposal = factors * np.exp(moves * (np.arange(7) == edge))
        margin = 1e-9 if wanted[edge] else -1e-9
        thresholds.append(log_density(proposal) - log_density(factors) - margin)
        factors = proposal if wanted[edge] else factors
    fixed = SimpleNamespace(
        standard_normal=lambda _: moves, exponential=lambda size: -np.array(thresholds)
    )
    state = ChainState(beta, 0.7, 1.0, start.copy())
    assert wiring.rank == (7 if rho == 1 else 8)
    assert _draw_factors(wiring, state, np.ones(7), fixed).tolist() == wanted.tolist()
    assert state.factors == approx(factors)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_sampler_keeps_the_joint_distribution(family):
    assert max(map(abs, sampler_drift(family, 300, sweeps=5).values())) < 3.5


def test_the_joint_distribution_check_catches_a_wrong_prior():
    assert max(map(abs, sampler_drift("gaussian", 300, 5, assumed_rho=0.2).values())) > 4


@pytest.mark.parametrize("response", ["y", "y_binary", "y_count"])
def test_with_many_samples_the_posterior_is_near_the_proper_fit(liver, response):
    fit = kg.fit_pathway(
        liver, LIVER, response, "dose", model="bayes", chains=2, draws=600, threads=1
    )
    proper = kg.fit_pathway(liver, LIVER, response, "dose", model="proper")
    for table, expected in (fit.genes, proper.genes), (fit.fixed, proper.fixed):
        assert (abs(table["effect"] - expected["effect"]) < 0.35 * expected["se"]).all()
        assert table["se"].tolist() == approx(expected["se"].tolist(), rel=0.3)
    assert fit.converged and len(fit.edge_weights) == 9
    assert fit.edge_weights["factor"].tolist() == approx([1] * 9, abs=0.4)


@pytest.mark.parametrize("response", ["y_binary", "y_count"])
def test_one_gene_s_posterior_equals_quadrature(liver, response):
    data = liver.head(25)
    gene, y = (data["Lbp"] - data["Lbp"].mean()) / data["Lbp"].std(), data[response].to_numpy()
    alpha, beta = np.linspace(-4, 4, 81), np.linspace(-3.99, 3.99, 400)
    eta = alpha[:, None, None] + beta[:, None] * gene.to_numpy()
    cumulant = np.logaddexp(0, eta) if response == "y_binary" else np.exp(eta)
    horseshoe = np.exp(beta**2 / 2) * exp1(beta**2 / 2)
    posterior = np.exp((y * eta - cumulant).sum(axis=2)).sum(axis=0) * horseshoe
    mean = np.average(beta, weights=posterior)
    sd = np.sqrt(np.average((beta - mean) ** 2, weights=posterior))
    fit = kg.fit_pathway(data, [("Lbp", "Y")], response, model="bayes", chains=2, threads=1)
    assert fit.genes["effect"].item() == approx(mean, abs=0.15 * sd)
    assert fit.genes["se"].item() == approx(sd, rel=0.1)


def test_short_chains_are_flagged_and_threads_change_nothing(liver):
    one, two = (kg.fit_pathway(liver, LIVER, model="bayes", draws=20, threads=n) for n in (1, 2))
    assert one == two and not one.converged and "more draws" in one.warnings[-1]


def test_the_residual_variance_does_not_collapse_when_genes_outnumber_samples(liver):
    fit = kg.fit_pathway(liver.head(6), LIVER, model="bayes", chains=2, draws=400, threads=1)
    assert fit.sigma2 > 0.01 * liver["y"].head(6).var()


def test_diagnostics_know_an_autoregression_and_chains_that_disagree():
    noise = np.random.default_rng(0).standard_normal((4, 5000))
    r_hat, size = diagnose(lfilter([1], [1, -0.6], noise))
    assert r_hat == approx(1, abs=0.01) and size == approx(20_000 * 0.4 / 1.6, rel=0.12)
    assert diagnose(noise + np.c_[[0, 0, 0, 1]])[0] > 1.05
    assert diagnose(noise * np.c_[[1, 1, 1, 4]])[0] > 1.05
