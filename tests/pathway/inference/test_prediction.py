"""Leaving samples out, the variance explained, and the coefficients that predict."""

import numpy as np
import pytest
from pytest import approx

import knockgraph as kg
from benchmarks.pathway_checks import Scenario, explained, problem_of
from benchmarks.pathway_simulation import LIVER, expression, random_pathway
from knockgraph.io.saved_fit import Cell
from knockgraph.pathway.inference.averaging import fit_model
from knockgraph.pathway.model.design import build_design
from knockgraph.pathway.model.generalised import _Likelihood


@pytest.mark.parametrize("samples", [12, 40], ids=["wide", "narrow"])
def test_a_left_out_gaussian_sample_equals_the_dense_formulas(liver, samples):
    problem = problem_of(liver.head(samples), LIVER, covariates="dose")
    design, prior = (
        build_design(problem, random_edges=True),
        problem.pathway.prior(Cell(0.9, 0.5, 0.3)),
    )
    profile = fit_model(problem, design, prior)._profile(prior)
    ratios = np.array([0.02, 0.5])
    predicted, change = profile.leave_one_out(ratios)
    expected, evidence = [], []
    for ratio in ratios:
        total = np.eye(samples) + ratio * design.terms @ prior.times(design.terms.T)
        inverse, fixed, y = np.linalg.inv(total[1:, 1:]), design.fixed[1:], design.y[1:]
        information = fixed.T @ inverse @ fixed
        alpha = np.linalg.solve(information, fixed.T @ inverse @ y)
        rest = y - fixed @ alpha
        expected.append(design.fixed[0] @ alpha + total[0, 1:] @ inverse @ rest)
        log_det = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
        evidence.append(-(log_det + (samples - 3) * np.log(rest @ inverse @ rest)) / 2)
    assert predicted[:, 0] == approx(expected)
    assert np.diff(profile.reml(ratios)[0] + change[:, 0]) == approx(np.diff(evidence))


def test_a_left_out_binary_sample_is_near_the_refit(liver):
    problem = problem_of(liver.head(80), LIVER, response="y_binary")
    prior = problem.pathway.prior(Cell(0.9, 0, 0))
    model = fit_model(problem, build_design(problem), prior)
    whole = _Likelihood(model, model.projection, prior).at(1.0)
    mode = whole.mode(np.zeros(7))
    refitted = []
    for row in range(10):
        rest = np.arange(80) != row
        less = type(whole)(whole.family, whole.y[rest], whole.columns[rest], whole.variances, 1)
        refitted.append(whole.columns[row] @ less.mode(mode.effects).effects)
    assert whole.leave_one_out(mode, np.arange(10))[0] == approx(refitted, abs=0.03)
    assert np.abs(mode.eta[:10] - refitted).max() > 0.1


@pytest.mark.parametrize("noise", ["normal", "subjects", "binary"])
def test_the_variance_explained_is_that_of_new_samples(noise):
    stated, truth = explained(Scenario("", 200, 6, "smooth", noise, 12))
    assert truth > 0.1 and stated == approx(truth, abs=0.05)


def test_genes_that_could_fit_noise_exactly_explain_none_of_it():
    rng = np.random.default_rng(0)
    edges = random_pathway(60, rng)
    fit = kg.fit_pathway(expression(edges, 40, rng).assign(y=rng.standard_normal(40)), edges)
    assert fit.variance_explained < 0.05 and fit.share > 0.15


def test_predictions_lean_on_the_graph_only_as_far_as_it_helps():
    rng = np.random.default_rng(0)
    edges = random_pathway(20, rng)
    table = expression(edges, 1060, rng)

    def errors(signal):
        data = table.assign(y=signal / signal.std() + rng.standard_normal(len(table)))
        fit = kg.fit_pathway(data.head(60), edges)
        ridge = kg.fit_pathway(data.head(60), edges, model="proper", rho=0)
        return [np.square(each.predict(data) - data["y"]).iloc[60:].mean() for each in (fit, ridge)]

    ours, ridge = np.mean([errors(table @ rng.standard_normal(20)) for _ in range(15)], axis=0)
    assert ours < 1.01 * ridge
    ours, ridge = np.mean([errors(table["g19"]) for _ in range(3)], axis=0)
    assert ours < 0.9 * ridge
