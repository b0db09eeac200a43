"""Prediction, and saved fits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import knockgraph as kg
from benchmarks.pathway_simulation import LIVER
from knockgraph.io.saved_fit import anonymised
from knockgraph.pathway.fit import parse_fit

SAVED = Path(__file__).parent / "saved" / "fit_version_1.json"
GENES = ["Lbp", "Tnfr.1", "Tnfr.2", "Jun.1", "Jun.2", "Apoc4"]
REPEATED = {"covariates": ["dose", "group"], "subject": "subject"}


@pytest.mark.parametrize(
    "options",
    [
        {"response": "y_group", "group": "group", "subject": "subject", "time": "time"},
        {"response": "y_binary", "model": "literal", "tests": True},
        {"response": "y_count", "select": "lasso", "model": "proper", "overdispersion": True},
        {"response": "y_subject", "model": "bayes", "draws": 20, **REPEATED},
    ],
    ids=lambda options: options["response"],
)
def test_a_saved_fit_is_restored_whole_and_predicts_its_fitted_values(liver, tmp_path, options):
    fit = kg.fit_pathway(liver, LIVER, **options)
    fit.save(tmp_path / "fit.json")
    fit.save(tmp_path / "fit.json")
    loaded = kg.load(tmp_path / "fit.json")
    assert loaded == anonymised(fit) and loaded.summary() == anonymised(fit).summary()
    assert loaded.genes.equals(fit.genes) and loaded.n_samples == 200
    assert fit.predict(liver).tolist() == approx(fit.residuals["fitted"].tolist())
    strangers = liver.drop(columns="subject")
    assert loaded.predict(liver).tolist() == approx(fit.predict(strangers).tolist())


@pytest.mark.parametrize("role", ["subject", "random", "covariates"])
def test_a_saved_fit_names_no_sample_or_subject_and_holds_no_outcome(liver, tmp_path, role):
    table = liver.head(60).rename(index="secret-{}".format)
    table["patient"] = table["subject"].map("secret person {}".format)
    table["site"] = ["north"] * 30 + ["south"] * 29 + ["secret site"]
    table.loc["secret-3", "y"] = np.nan
    options = {
        "covariates": ["site"],
        role: ["site", "patient"] if role == "covariates" else "patient",
    }
    fit = kg.fit_pathway([table[GENES], table.drop(columns=GENES).iloc[1:]], LIVER, **options)
    assert "secret-3" in fit.summary() and "secret-0" in fit.summary()
    fit.save(tmp_path / "fit.json")
    text = (tmp_path / "fit.json").read_text()
    assert "secret" not in text and "north" in text
    assert not any(f"{value:.7f}"[:-1] in text for value in fit.residuals.to_numpy().ravel())
    assert not any(part.values for part in kg.load(tmp_path / "fit.json").intercepts)


def test_a_subject_that_is_named_in_another_case_is_withheld_too(liver, tmp_path):
    table = liver.head(60).assign(Owner=lambda table: table["subject"].map("secret {}".format))
    fit = kg.fit_pathway(table, LIVER, covariates="Owner", subject="owner", residual="independent")
    fit.save(tmp_path / "fit.json")
    assert "secret" in fit.summary() and "secret" not in (tmp_path / "fit.json").read_text()


def test_a_fit_of_the_first_format_loses_its_samples_only_when_saved_again(tmp_path):
    fit = kg.load(SAVED)
    fit.save(tmp_path / "again.json")
    again = kg.load(tmp_path / "again.json")
    assert len(fit.residuals) == again.n_samples == 40 and again.residuals.empty


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_every_edge_of_a_released_fit_keeps_all_its_fields(folder):
    path = Path(__file__).parents[1] / folder / "pathway.json"
    saved = json.loads(path.read_bytes())["fit"]["connections"]
    for fields, edge in zip(saved, kg.load(path).connections, strict=True):
        assert {name: getattr(edge, name) for name in fields} == fields


def test_a_saved_fit_keeps_what_fixed_the_direction_of_a_learned_edge(liver, tmp_path):
    edges = {"source": ["Lbp", "Jun.1"], "target": ["Jun.1", "Apoc4"], "probability": 0.9}
    graph = pd.DataFrame(edges).assign(in_network=True, direction=["experiment", "collider"])
    kg.fit_pathway(liver, graph, model="proper").save(tmp_path / "fit.json")
    fixed_by = [edge.fixed_by for edge in kg.load(tmp_path / "fit.json").connections]
    assert fixed_by == ["experiment", "collider", ""]


def test_new_samples_are_scaled_as_the_old_ones_were(liver):
    fit = kg.fit_pathway(liver, LIVER, "y_subject", **REPEATED)
    one = liver.iloc[[17], ::-1].drop(columns="y_subject")
    assert fit.predict(one).to_dict() == approx({17: fit.samples[17].fitted})
    own = fit.intercepts[0].values[str(one["subject"].item())]
    for stranger in one.assign(subject=999), one.drop(columns="subject"):
        assert fit.predict(stranger).item() == approx(fit.samples[17].fitted - own)
    assert np.isnan(fit.predict(one.assign(dose=np.nan)).item())
    with pytest.raises(kg.InputError, match="never seen the level 'E'"):
        fit.predict(one.assign(group="E"))
    with pytest.raises(kg.InputError, match="lacks 'Lbp'"):
        fit.predict(one.drop(columns="Lbp"))


def test_the_first_format_still_opens(liver):
    fit = kg.load(SAVED)
    recorded = [sample["fitted"] for sample in json.loads(SAVED.read_bytes())["fit"]["samples"]]
    assert fit.predict(liver.iloc[::5]).tolist() == approx(recorded)
    assert set(fit.tables()) >= {"genes", "tests", "cross_validation", "selected_edges"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved.update(version=3), "newer knockgraph"),
        (lambda saved: saved.update(format="other"), "not a pathway fit"),
        (lambda saved: saved["fit"].pop("tau"), "missing required field"),
        (lambda saved: saved["fit"].update(family="gamma"), "damaged"),
        (lambda saved: saved["fit"]["gene_effects"].pop(), "damaged"),
        (lambda saved: saved["fit"]["fixed_effects"].pop(), "covariates"),
        (lambda saved: saved["fit"]["gene_effects"][0].update(sd=0), "genes"),
        (lambda saved: saved["fit"]["edge_effects"][0].update(source="?"), "interactions"),
        (lambda saved: saved["fit"]["groups"]["deviations"]["A"].pop(), "groups"),
    ],
)
def test_a_damaged_or_newer_fit_is_refused(damage, message):
    saved = json.loads(SAVED.read_bytes())
    damage(saved)
    with pytest.raises(kg.InputError, match=message):
        parse_fit(json.dumps(saved).encode(), "fit.json")


@pytest.mark.parametrize(
    "content", [b"", b"\xff\xfe", SAVED.read_bytes()[:900], b"[" * 10**6], ids=len
)
def test_what_is_not_whole_json_is_refused(content):
    with pytest.raises(kg.InputError, match="damaged"):
        parse_fit(content, "fit.json")


def test_saving_never_replaces_another_file(tmp_path):
    (tmp_path / "notes.json").write_text("mine")
    with pytest.raises(kg.InputError, match="already there"):
        kg.load(SAVED).save(tmp_path / "notes.json")
    assert (tmp_path / "notes.json").read_text() == "mine"
