"""Predictions that start from a screen's own experiments, and their check."""

import itertools

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import knockgraph as kg
from knockgraph.network.model.saturation import fit_ceiling
from tests.network.builders import learned, screen_of

SLOPES = {("A", "B"): 0.8, ("B", "C"): -0.7, ("D", "C"): 0.6, ("E", "F"): 0.8}


@pytest.fixture(scope="module")
def table():
    """E is never perturbed. A and D together also move G, which neither does alone."""
    table = screen_of(SLOPES, "ABDCEFGH", ["A", "B", "D", "F", "G", "A+D"], rows=300)
    table.loc[table["target"] == "A+D", "G"] += 2
    return table


@pytest.fixture(scope="module")
def network(table):
    return learned(table, reading={"scale": "log2"})


@pytest.mark.pandas
@pytest.mark.parametrize("genes", ["A", "AD"])
def test_what_was_tried_is_answered_with_what_it_did(network, table, genes):
    means = table.groupby("target").mean()
    seen, predicted = means.loc["+".join(genes)] - means.loc["control"], network.predict([*genes])
    assert predicted.attrs["basis"] == "tried"
    assert predicted["change"].tolist() == approx(seen.tolist(), abs=0.15)
    assert (predicted["lower"] <= predicted["change"]).all()


def test_a_column_of_names_is_taken_like_a_list_and_one_of_amounts_like_a_mapping(network):
    for asked in (["A", "B"], {"A": -1.0}):
        action = "knockout" if isinstance(asked, list) else "shift"
        from_series = network.predict(**{action: pd.Series(asked)})
        pd.testing.assert_frame_equal(from_series, network.predict(**{action: asked}))


def test_another_dose_scales_the_response(network):
    tried, half = network.predict(knockdown="A"), network.predict(shift={"A": -1.5})
    assert half.attrs["basis"] == "another dose"
    ratio = -1.5 / tried.at["A", "change"]
    assert half["change"].tolist() == approx((ratio * tried["change"]).tolist(), abs=0.03)
    assert network.predict(shift={"A": 0})["change"].abs().max() == 0


def test_an_untried_gene_is_predicted_by_the_network(network):
    predicted = network.predict(shift={"E": -2})
    assert predicted.attrs["basis"] == "untried"
    assert predicted.at["F", "lower"] < -1.6 < predicted.at["F", "upper"] < 0
    assert predicted["change"].drop(["E", "F"]).abs().max() < 0.15


def test_the_screen_model_says_that_it_cannot_tell_what_an_untried_gene_does(table):
    network = learned(table, reading={"scale": "log2"}, model="screen")
    predicted = network.predict(shift={"E": -2})
    assert predicted.attrs["basis"] == "untried" and "cannot tell" in predicted.attrs["notes"][0]
    assert predicted["downstream"].drop("E").max() == 0
    assert network.probabilities.loc[list("CEH")].to_numpy().sum() == 0


def test_an_experiment_whose_target_stayed_put_answers_for_one_direction_only():
    change = pd.DataFrame(-2 * np.eye(3, 6), [*"ABC"], [*"ABCDEF"])
    change.loc["C", ["C", "D", "E"]] = 0, 0.35, 0.35
    network = kg.learn(kg.read_effects(change, se=change * 0 + 0.1), threads=1)
    assert network.evidence.perturbations["verdict"].iloc[2] == "acts unseen"
    assert network.predict(knockdown="C").attrs["basis"] == "tried"
    assert network.predict(overexpress="C").attrs["basis"] != "tried"


def test_a_knockout_below_another_is_not_counted_twice_but_a_knockdown_adds(network):
    held, shifted = network.predict(["A", "B"]), network.predict(knockdown=["A", "B"])
    assert held.attrs["basis"] == "combination"
    assert held["change"][["B", "C"]].tolist() == approx([-3, 2.1], abs=0.25)
    assert shifted["change"][["B", "C"]].tolist() == approx([-5.4, 3.78], abs=0.3)


def test_pairs_that_meet_in_a_gene_are_ranked_first_and_tried_ones_not_at_all(network):
    pairs = [a + b for a, b in network.rank_pairs(20)[["a", "b"]].to_numpy()]
    assert set(pairs[:2]) == {"AB", "BD"} and "AD" not in pairs and len(pairs) == 9


def test_the_check_is_made_unasked_and_said(network):
    errors = network.validation
    assert set(errors["condition"]) == {"A", "B", "D", "F", "G", "A+D"}
    assert (errors["borne_out"] <= errors["sure"]).all()
    summary = " ".join(network.summary().split())
    assert "simple guess" in summary and "expected to be false" in summary
    assert network.expected_false_edges == approx((1 - network.reported["probability"]).sum())


def test_too_few_experiments_to_check_are_said_to_be():
    network = learned(screen_of({("A", "B"): 0.8}, "AB", "A"))
    assert network.validation is None and "was not tested" in network.summary()


def test_a_response_that_all_share_and_no_network_explains_is_what_the_untried_get():
    rng, genes = np.random.default_rng(0), [f"G{k}" for k in range(40)]
    shared = rng.normal(size=40) * (np.arange(40) >= 25)
    change = np.outer(rng.uniform(0.7, 1.3, 24), shared) + 0.1 * rng.normal(size=(24, 40))
    change = pd.DataFrame(change - 2 * np.eye(24, 40), genes[:24], genes)
    network = kg.learn(kg.read_effects(change, se=change * 0 + 0.1), threads=1)
    predicted = network.predict(knockdown="G24")["change"]
    assert predicted[25:].tolist() == approx(shared[25:].tolist(), abs=0.35)
    errors = (network.validation[["network", "no_change", "mean_response"]] ** 2).mean()
    assert errors["network"] <= 1.1 * errors["mean_response"] < errors["no_change"]


@pytest.fixture(scope="module")
def drugs():
    """Responses that saturate strongly, so that a pair does much less than its singles' sum."""
    rng, names = np.random.default_rng(0), [f"drug {k}" for k in "abcdefgh"]
    singles = dict(zip(names, 1.5 + rng.normal(size=(8, 30)), strict=True))
    pairs = {f"{a}+{b}": singles[a] + singles[b] for a, b in itertools.combinations(names, 2)}
    change = np.tanh(pd.DataFrame(singles | pairs).T.add_prefix("P"))
    hidden = list(pairs)[::5]
    seen = change.drop(index=hidden)
    return change, hidden, kg.learn(kg.read_effects(seen, se=seen * 0 + 0.02), threads=1)


@pytest.mark.slow
def test_untried_pairs_of_drugs_learn_from_those_that_were_tried(drugs):
    change, hidden, network = drugs
    ours = [network.predict(knockdown=h.split("+"))["change"] - change.loc[h] for h in hidden]
    added = [change.loc[h.split("+")].sum() - change.loc[h] for h in hidden]
    assert np.std(ours) < 0.5 * np.sqrt(np.mean(np.square(added)))


@pytest.mark.slow
def test_a_drug_is_dosed_by_its_level(drugs):
    change, _, network = drugs
    half = network.predict(level={"drug a": 0.5})["change"]
    assert half.corr(change.loc["drug a"]) > 0.95
    assert half.abs().sum() < 0.9 * change.loc["drug a"].abs().sum()
    with pytest.raises(kg.InputError, match="give a level"):
        network.predict(knockdown={"drug a": 0.5})


def test_a_table_of_effects_has_no_rows_for_a_named_score(network):
    with pytest.raises(kg.InputError, match="no rows for a named score"):
        kg.learn(network.effects, score="bge")


@pytest.mark.parametrize("ceiling", [1.0, np.inf])
def test_saturation_is_found_where_it_is(ceiling):
    rng, doses = np.random.default_rng(0), np.linspace(-3, 3, 60)
    child = doses if np.isinf(ceiling) else np.tanh(doses)
    found = fit_ceiling(0.5 * doses, child + 0.03 * rng.normal(size=60), np.full(60, 0.03**2))
    assert np.isinf(found) == np.isinf(ceiling)


def test_an_unmeasured_gene_that_was_knocked_down_counts_minus_one_in_every_model():
    table = screen_of({("TP53", "B"): 0.8, ("B", "C"): 0.8}, ["TP53", *"BC"], ["TP53", "B"])
    for score in ("auto", "bge"):
        network = learned(table.drop(columns="TP53"), score=score)
        effect = network.reported.set_index(["source", "target"])["effect"]
        assert effect["TP53", "B"] == approx(2.4, abs=0.3)
        assert network.explain("TP53", "C")["effect"][0] == approx(1.9, abs=0.3)
        assert network.predict("TP53").at["B", "change"] == approx(-2.4, abs=0.3)


@pytest.mark.pandas
def test_annotate_follows_the_anndatas_own_order_and_names(network):
    anndata = pytest.importorskip("anndata")
    var = pd.DataFrame({"symbol": ["other", "C", "B"]}, index=["id0", "id1", "id2"])
    adata = anndata.AnnData(np.zeros((1, 3)), var=var)
    network.annotate(adata)
    assert np.argwhere(adata.varp["knockgraph_in_network"].toarray()).tolist() == [[2, 1]]
    assert adata.varp["knockgraph_effect"][2, 1] == approx(-0.7, abs=0.06)
    assert adata.var["knockgraph_regulators"].tolist() == [0, 2, 1]
    with pytest.raises(kg.InputError, match="none of the network's genes"):
        network.annotate(adata[:, :1].copy())
