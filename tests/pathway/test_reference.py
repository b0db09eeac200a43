"""The fits against nlme and lme4. Each folder's R script made its expected.json."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import knockgraph as kg
from knockgraph import pathway

HERE = Path(__file__).parent
FOLDERS = [HERE / "reference", HERE / "signed"]
EXPECTED = {folder: json.loads((folder / "expected.json").read_text()) for folder in FOLDERS}
CASES = [
    pytest.param(folder, case, id=f"{folder.name}-{case['name']}")
    for folder, expected in EXPECTED.items()
    for case in expected["cases"]
]


def fit_case(folder, case):
    names = ("rho", "a", "e", "group", "random", "laplacian", "overdispersion")
    options = {name: case[name] for name in names if name in case}
    if case.get("method") in ("REML", "ML"):
        options["method"] = case["method"]
    if case.get("residual", "independent") != "independent":
        options |= {"residual": case["residual"], "subject": "subject"}
    if case.get("residual") == "ar1":
        options["time"] = "time"
    files = folder / "data.csv", folder / "edges.csv"
    return kg.fit_pathway(
        *files, case["response"], ["dose"], case["family"], case["model"], **options
    )


@pytest.mark.parametrize(("folder", "case"), CASES)
def test_fit_matches_r(folder, case):
    fit, expected, tolerance = fit_case(folder, case), case["expected"], case["tolerance"]
    edges = fit.edges.set_axis(fit.edges["source"] + ":" + fit.edges["target"])
    terms = pd.concat([fit.fixed, edges])
    variances = fit.variances["variance"]
    found = {
        "loglik": ("loglik", fit.loglik),
        "log_evidence": ("loglik", fit.log_evidence),
        "tau": ("variance", fit.tau),
        "sigma2": ("variance", fit.sigma2),
        "phi": ("variance", fit.phi),
        "subject_variance": ("variance", variances.get("subject")),
        "batch_variance": ("variance", variances.get("batch")),
        "sample_variance": ("variance", variances.get("overdispersion")),
        "tau_group": ("variance", variances.get("pathway by group")),
        "fixed": ("effect", terms["effect"]),
        "fixed_se": ("se", terms["se"]),
        "gene_effects": ("effect", fit.genes["effect"]),
        "gene_se": ("se", fit.genes["se"]),
        "edge_effects": ("effect", edges["effect"]),
        "subject_effects": ("effect", {p.column: p.values for p in fit.intercepts}.get("subject")),
    }
    assert fit.converged
    for name in found.keys() & expected.keys():
        kind, value = found[name]
        if isinstance(expected[name], dict):
            value = {term: value[term] for term in expected[name]}
        margin = {"rel" if kind in ("variance", "se") else "abs": tolerance[kind]}
        assert value == approx(expected[name], **margin), name
    for group, deviations in expected.get("group_deviations", {}).items():
        assert fit.group_deviations[group].to_dict() == approx(deviations, abs=tolerance["effect"])
    if "cell_weights" in expected:
        weights = pd.DataFrame(expected["cell_weights"])
        assert fit.cells.to_numpy() == approx(weights.to_numpy(), abs=tolerance["effect"])


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_laplacian_matches_r(folder):
    expected = EXPECTED[folder]["graph"]
    genes = expected["genes"]
    edges = pd.read_csv(folder / "edges.csv").query("target != 'X'")
    found = pathway.laplacian(edges).loc[genes, genes]
    assert found.to_numpy() == approx(np.array(expected["laplacian"]), abs=1e-8)
