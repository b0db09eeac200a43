"""Tables, graphs and options as users bring them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import knockgraph as kg
from benchmarks.pathway_simulation import LIVER
from knockgraph.graph.graph import Edge, Graph

pytestmark = pytest.mark.pandas

GENES = ["Lbp", "Tnfr.1", "Tnfr.2", "Jun.1", "Jun.2", "Apoc4"]


def quick(data, graph=LIVER, **options):
    return kg.fit_pathway(data, graph, **{"model": "proper", **options})


def same(fit, other):
    return fit.genes.to_numpy() == approx(other.genes.to_numpy())


def said(fit):
    return " ".join((*fit.notes, *fit.warnings))


@pytest.fixture
def named(liver):
    return liver.set_axis(pd.Index([f"rat {k}" for k in liver.index], name="sample"))


@pytest.mark.parametrize("genes_in_rows", [False, True])
def test_expression_and_phenotype_are_joined_by_name(named, tmp_path, genes_in_rows):
    expression = named[GENES].T.assign(note="text").iloc[:, ::-1] if genes_in_rows else named[GENES]
    expression.to_csv(tmp_path / "expression.csv", sep=";", decimal=",")
    phenotype = named[["dose", "y"]].sample(frac=1, random_state=0).iloc[1:].rename(index=str.upper)
    phenotype.to_csv(tmp_path / "phenotype.csv")
    files = [tmp_path / "expression.csv", tmp_path / "phenotype.csv"]
    fit = quick(files, covariates="dose")
    absent = named.index.difference(phenotype.index.str.lower()).item()
    assert same(fit, quick(named.drop(absent), covariates="dose"))
    assert repr(absent) in said(fit)
    assert same(fit, quick(files[::-1], covariates="dose"))
    assert same(fit, quick([expression, phenotype], covariates="dose"))


def test_tables_are_never_joined_by_position(liver, tmp_path):
    liver[GENES].to_csv(tmp_path / "genes.csv")
    liver[["y"]].to_csv(tmp_path / "outcome.csv")
    for tables in [liver[GENES], liver[["y"]]], sorted(tmp_path.iterdir()):
        with pytest.raises(kg.InputError, match="never joined by position"):
            quick(tables)


def test_a_join_refuses_repeated_samples_and_disagreeing_columns(named):
    with pytest.raises(kg.InputError, match="'rat 3' is there twice"):
        quick([named[GENES], pd.concat([named[["y"]], named[["y"]].iloc[[3]]])])
    with pytest.raises(kg.InputError, match="both have a column 'y'"):
        quick([named, -named[["y"]]])


def test_the_names_may_be_in_the_last_column(named):
    genes = named[GENES].T.assign(gene=GENES).reset_index(drop=True)
    outcome = named[["dose", "time", "subject", "y"]].assign(rat=named.index).reset_index(drop=True)
    assert same(quick([genes, outcome]), quick(named))


def test_the_response_may_be_a_row_among_the_genes(named):
    assert same(quick(named[[*GENES, "y"]].T), quick(named))


@pytest.mark.parametrize(
    "coding",
    [
        ("no", "yes"), ("control", "case"), (False, True), (1, 2), ("Healthy", "ALS"),
        ("resistant", "sensitive"), ("non-responder", "Responder"), ("unexposed", "exposed"),
    ],
)  # fmt: skip
def test_binary_outcomes_as_users_code_them(liver, coding):
    fit = quick(liver.assign(y=[coding[value] for value in liver["y_binary"]]))
    assert fit.family == "binomial" and fit.outcomes == tuple(map(str, coding))
    assert fit.genes.loc["Tnfr.1", "lower"] > 0


def test_the_event_can_be_named_and_its_spelling_may_vary(liver):
    spelt = [("no", "No ", "yes", " YES")[2 * y + k % 2] for k, y in enumerate(liver["y_binary"])]
    fit, usual = quick(liver.assign(y=spelt), event="no"), quick(liver, response="y_binary")
    assert fit.genes["effect"].tolist() == approx((-usual.genes["effect"]).tolist(), abs=1e-5)


def test_whole_numbers_are_counts_only_if_they_reach_down_to_zero(liver):
    assert quick(liver, response="y_count").family == "poisson"
    assert quick(liver.assign(y=liver["y_count"] + 70)).family == "gaussian"


def test_categorical_covariates_equal_their_indicators(liver):
    indicators = pd.get_dummies(liver["dose"], prefix="dose", dtype=float).iloc[:, 1:]
    expected = quick(liver.join(indicators), covariates=indicators.columns)
    fit = quick(liver, categorical="dose")
    assert fit.fixed.index.tolist() == ["intercept", "dose[1]", "dose[2]", "dose[3]"]
    assert fit.fixed.to_numpy() == approx(expected.fixed.to_numpy())
    assert same(quick(liver.astype({"dose": "category"}), covariates="dose"), expected)
    assert same(
        quick(liver.assign(dose=liver["dose"].map("d{}".format)), covariates="dose"), expected
    )


def test_missing_values_are_reported_and_a_gene_s_lose_no_sample(liver):
    data = liver.copy()
    data.loc[:9, "Jun.1"] = data.loc[20, "y"] = np.nan
    data.loc[21, "group"] = None
    fit = quick(data, covariates="group")
    assert len(fit.samples) == 198
    assert (
        "10 missing values" in said(fit)
        and "'y': samples '21'" in said(fit)
        and "'22'" in said(fit)
    )
    whole = quick(liver, covariates="group").genes["effect"]
    assert fit.genes["effect"].tolist() == approx(whole.tolist(), abs=0.05)


def test_the_response_node_is_its_name_or_y_or_implied(liver):
    expected = quick(liver)
    assert same(quick(liver, [*LIVER[:-1], ("Apoc4", "y")]), expected)
    assert same(quick(liver.rename(columns={"y": "ALT"}), response="alt"), expected)
    implied = quick(liver, LIVER[:-1])
    assert same(implied, expected) and "end genes point at the response: 'Apoc4'" in said(implied)


def test_a_cycle_is_fitted_with_a_warning_even_at_the_end_of_a_pathway(liver):
    fit = quick(liver, "Lbp -> Jun.1 -> Jun.2 -> Apoc4 -> Jun.1")
    assert "Jun.1 -> Jun.2 -> Apoc4 -> Jun.1" in fit.warnings[0]
    assert [gene.role for gene in fit.gene_effects] == ["founder", "parent", "parent", "parent"]


def test_barren_genes_are_dropped_before_they_can_marry_others(liver):
    fit = quick(liver.assign(X=liver["y"]), [*LIVER, ("Lbp", "X"), ("Apoc4", "X")])
    assert fit.dropped == ("X",) and same(fit, quick(liver))


def test_unmeasured_empty_and_ignored_genes_are_alike(liver):
    fit = quick(liver.drop(columns="Apoc4"), a=0.5)
    assert fit.unmeasured == ("Apoc4",) and "stand in: 'Jun.1', 'Jun.2'" in said(fit)
    assert same(quick(liver.assign(Apoc4=np.nan), a=0.5), fit)
    assert same(quick(liver.assign(Apoc4=0), a=0.5, ignore="Apoc4"), fit)


def test_numeric_names_prefixes_and_letter_case_are_matched(liver):
    data = liver.rename(columns={"Lbp": 3929, "Apoc4": "APOC4"})
    edges = [("hsa:3929" if a == "Lbp" else a, b) for a, b in LIVER]
    fit = quick(data, edges)
    assert same(fit, quick(liver)) and fit.symbols["3929"] == "LBP"
    assert fit.predict(data).tolist() == approx(fit.residuals["fitted"].tolist())


def test_names_that_r_or_excel_changed_are_reported_and_not_guessed(liver):
    data = liver.rename(columns={"Lbp": "X3929", "Jun.1": "1-Mar"})
    fit = quick(data, "3929 -> MARCH1 -> Apoc4")
    assert fit.unmeasured == ("3929", "MARCH1")
    assert "3929 as X3929" in said(fit) and "Excel" in said(fit)


def test_a_learned_network_that_holds_the_response_is_a_pathway(liver):
    edges = (
        Edge("Lbp", "Apoc4", probability=0.9),
        Edge("y", "Apoc4", directed=False, probability=0.9),
        Edge("y", "Jun.1", probability=0.8),
    )
    fit = quick(liver, Graph.from_edges(edges))
    assert same(fit, quick(liver, "Lbp -> Apoc4 -> Y")) and fit.dropped == ("Jun.1",)


def test_the_folders_of_the_data_stay_out_of_a_fit(named, tmp_path):
    named[GENES].to_csv(tmp_path / "genes.tsv", sep="\t")
    fit = quick([tmp_path / "genes.tsv", named[["y"]]])
    assert "genes.tsv" in said(fit) and str(tmp_path) not in said(fit)


def test_sample_names_that_r_rewrote_still_join(liver):
    names = [f"{k}h-rat" for k in liver.index]
    genes = liver[GENES].set_axis([f"X{k}h.rat" for k in liver.index])
    assert same(quick([genes, liver["y"].set_axis(names).iloc[::-1]]), quick(liver))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"Jun.1": 3.7}, {}, "'Jun.1' is constant"),
        ({}, {"graph": [("7124", "207")]}, "shares no gene names.*Entrez"),
        ({}, {"graph": [*LIVER, ("Y", "Lbp")]}, "Y -> Lbp leaves the response"),
        ({}, {"graph": [(gene, "Y") for gene in range(5001)]}, "limits are 5,000"),
        ({}, {"graph": []}, "no edges"),
        ({"y": 1}, {}, "'1' in every sample"),
        ({"y": np.nan}, {}, "0 samples"),
        ({"y": np.nan}, {"covariates": "group"}, "0 samples with a value for 'y'"),
        ({"y": lambda d: d["group"]}, {}, "has 4 values"),
        ({"y": lambda d: 2 * d["dose"] + 0.5}, {"covariates": "dose"}, "exact combination"),
        ({"Lbp": lambda d: d["Lbp"].where(d.index != 4, "high")}, {}, "row 5, column 'Lbp'"),
        ({"Lbp": lambda d: d["Lbp"] * 1e200}, {}, "Change their units"),
        ({"id": lambda d: d.index.map("s{}".format)}, {"covariates": "id"}, "another value in"),
        ({"time": 1}, {"subject": "subject", "time": "time"}, "two samples at time 1"),
        ({"y": lambda d: d["subject"] % 2}, {"subject": "subject"}, "never varies within"),
        ({}, {"select": "lasso", "a": 1}, "nothing to select"),
        ({"y": lambda d: d.index == 0}, {"folds": 3}, "three samples of each"),
        ({}, {"response": "y_binry"}, "Did you mean 'y_binary'"),
        ({}, {"covariates": "y"}, "cannot also explain itself"),
        ({}, {"covariates": "Lbp"}, "both a gene"),
        ({}, {"ignore": "Lpb"}, "no gene 'Lpb'"),
        ({}, {"family": "poisson"}, "is not a count"),
        ({}, {"family": "binomal"}, "Did you mean 'binomial'"),
        ({}, {"response": "y_binary", "event": "yes"}, "not a value"),
        ({}, {"subjet": "subject"}, "Did you mean 'subject'"),
        ({}, {"rho": 1}, "literal model"),
        ({}, {"e": "0.3"}, "must be a number"),
        ({}, {"model": "average", "rho": 0.5}, "proper model takes one value"),
        ({}, {"model": "literal", "a": 0}, "does not apply"),
        ({}, {"model": "average", "method": "ML"}, "does not apply"),
        ({}, {"time": "time"}, "needs a subject"),
        ({}, {"resamples": 99}, "needs the tests"),
        ({}, {"folds": 500}, "too few to cross-validate"),
        ({}, {"response": "y_binary", "subject": "subject", "time": "time"}, "gaussian response"),
        (
            {},
            {"subject": "subject", "random": "subject", "residual": "compound_symmetry"},
            "random intercept already",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(liver, change, options, message):
    with pytest.raises(kg.InputError, match=message):
        quick(liver.assign(**change), **options)
