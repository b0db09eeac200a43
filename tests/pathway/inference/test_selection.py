"""Selection and cross-validation."""

import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import Lasso, LogisticRegression

import knockgraph as kg
from benchmarks.pathway_checks import path_lasso_error, problem_of
from benchmarks.pathway_simulation import LIVER, expression, random_pathway
from knockgraph.pathway import laplacian
from knockgraph.pathway.inference.cross_validation import assign_folds
from knockgraph.pathway.inference.penalties import Regression
from knockgraph.pathway.model.design import build_design
from knockgraph.pathway.model.matrices import upstream
from knockgraph.pathway.model.spectrum import Projection


def interacting(edges, samples, pairs):
    rng = np.random.default_rng(3)
    table = expression(edges, samples, rng)
    signal = table.iloc[:, -1] + sum(0.7 * table[a] * table[b] for a, b in pairs)
    return table.assign(y=signal + rng.standard_normal(samples))


def reduced(fit):
    return fit.selected_edges.query("kept")[["source", "target"]]


@pytest.mark.parametrize(
    ("method", "model", "genes"),
    [("gbic", "average", 6), ("bic", "average", 6), ("bic", "literal", 6), ("gbic", "average", 20)],
)
def test_edges_that_interact_stay_and_every_gene_reaches_the_response(method, model, genes):
    edges = random_pathway(genes, np.random.default_rng(0))
    active = [edges[1], edges[3]]
    fit = kg.fit_pathway(interacting(edges, 200, active), edges, model=model, select=method)
    kept = kg.read_graph(reduced(fit))
    assert set(active) <= {(edge.source, edge.target) for edge in kept.edges}
    assert len(fit.selection.deleted) >= (len(edges) - genes) / 2
    assert upstream(kept.has_edge(fit.nodes), genes).all()


def test_a_change_in_bic_is_that_between_two_fits():
    table = interacting(LIVER, 200, [])
    fit = kg.fit_pathway(table, LIVER, model="literal", method="ML", select="bic")
    first = fit.selection.deleted[0]
    assert first.target != "Tnfr.1"  # or the refit would have a new founder
    less = [edge for edge in LIVER if edge != (first.source, first.target)]
    refit = kg.fit_pathway(table, less, model="literal", method="ML")
    assert first.change == approx(2 * (fit.loglik - refit.loglik) - np.log(200))


def test_the_l1_penalty_equals_a_lasso_on_stacked_data(liver):
    fit = kg.fit_pathway(liver, LIVER, model="proper", select="lasso", penalty=0.2)
    genes, n = liver[fit.genes.index].to_numpy(), len(liver)
    smooth = np.linalg.inv(0.1 * np.eye(6) + 0.9 * laplacian(LIVER).to_numpy())
    precision = np.linalg.inv(smooth / np.diag(smooth).mean()) * fit.sigma2 / fit.tau
    stacked = np.vstack([genes, np.linalg.cholesky(precision).T])
    lasso = Lasso(0.2 * n / (n + 6), fit_intercept=False, tol=1e-12)
    expected = lasso.fit(stacked, np.append(liver["y"] - liver["y"].mean(), np.zeros(6))).coef_
    assert 0 < np.count_nonzero(expected) < 6
    assert fit.selected_genes["effect"].to_numpy() == approx(expected, abs=1e-6)
    predicted = fit.predict(liver, selected=True).to_numpy()
    assert predicted == approx(liver["y"].mean() + genes @ expected, abs=1e-5)


@pytest.mark.parametrize("noise", ["normal", "binary", "overdispersed"])
def test_the_group_lasso_equals_the_enumeration_of_paths(noise):
    paths, error = path_lasso_error(10, noise, [0.5, 0.15])
    assert paths > 5 and error < 1e-7


def test_the_group_lasso_finds_the_path_that_acts():
    edges = [(f"{arm}{k}", f"{arm}{k + 1}") for arm in "abc" for k in (1, 2)]
    edges += [(f"{arm}3", "Y") for arm in "abc"]
    table = expression(edges, 200, np.random.default_rng(0))
    table["y"] = table[["b1", "b3"]].sum(axis=1) + np.random.default_rng(1).standard_normal(200)
    table = table.drop(columns="b2")
    assert kg.fit_pathway(table, edges, select="paths").selection.paths[0] == ("b1", "b2", "b3")
    fit = kg.fit_pathway(table, edges, select="paths", penalty=0.2)
    assert fit.selection.paths == (("b1", "b2", "b3"),)
    assert reduced(fit).to_numpy().tolist() == [["b1", "b2"], ["b2", "b3"], ["b3", "y"]]
    assert fit.selected_genes.query("effect != 0").index.tolist() == ["b1", "b3"]


def test_selection_refuses_what_it_cannot_do(liver):
    with pytest.raises(kg.InputError, match="without cycles"):
        kg.fit_pathway(liver, [*LIVER, ("Apoc4", "Lbp")], select="paths")
    with pytest.raises(kg.InputError, match="too many for 15 samples"):
        kg.fit_pathway(liver.head(15), LIVER, select="bic")


def test_the_rival_ridge_equals_scikit_learn_s(liver):
    problem = problem_of(liver, LIVER, response="y_binary")
    projection = Projection(build_design(problem))
    [effects] = Regression.of(projection, problem.family).ridge_path([0.05])
    expected = LogisticRegression(C=0.05, tol=1e-10).fit(problem.genes, problem.y)
    found = projection.from_regression(effects)[:7]
    assert found == approx(np.append(expected.intercept_, expected.coef_), abs=1e-5)


def test_cross_validation_equals_refitting_by_hand(liver):
    options = {"response": "y_group", "covariates": "dose", "group": "group", "model": "proper"}
    data = liver.head(200).groupby("group").head(10).reset_index()
    data["subject"] = data.index % 4
    apart = {"subject": "subject", "residual": "independent"}
    fit = kg.fit_pathway(data, LIVER, folds=4, **options, **apart)
    errors = []
    for subject, test in data.groupby("subject"):
        train = kg.fit_pathway(data[data["subject"] != subject], LIVER, **options)
        errors += ((train.predict(test) - test["y_group"]) ** 2).tolist()
    assert fit.cross_validation.loc["pathway", "loss"] == approx(np.mean(errors))


def test_nothing_beats_the_mean_on_noise():
    rng = np.random.default_rng(0)
    edges = random_pathway(40, rng)
    table = expression(edges, 40, rng).assign(y=rng.standard_normal(40))
    losses = kg.fit_pathway(table, edges, folds=4, model="proper").cross_validation["loss"]
    assert (losses > 0.85 * losses["no genes"]).all()


def test_folds_spread_a_rare_class(liver):
    problem = problem_of(liver.assign(y=liver.index < 10), LIVER)
    fold = assign_folds(problem, 10, np.random.SeedSequence(0))
    assert sorted(fold[:10]) == list(range(10)) and set(np.bincount(fold)) == {20}
