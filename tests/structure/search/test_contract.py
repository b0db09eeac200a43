"""What every search owes its caller, with every score."""

import numpy as np
import pytest
from pytest import approx

import knockgraph as kg
from knockgraph.graph.dag import find_cycle
from knockgraph.structure.scores.priors import make_prior
from knockgraph.structure.search.methods import METHODS
from knockgraph.structure.search.objective import Objective, weigh, weigh_additions
from tests.structure.posterior.problems import build_score
from tests.structure.search.problems import (
    EVERY_SCORE,
    LOCAL_METHODS,
    edge_set,
    problem,
    read,
    table,
)

KNOWLEDGE = {
    "required": [("G0", "G4")],
    "forbidden": [("G1", "G2"), ("G2", "G1")],
    "tiers": [["G3"], ["G1", "G2"]],
    "max_parents": 2,
    "edge_prior": {("G3", "G4"): 0.9},
}


@pytest.mark.parametrize("knowledge", [{}, KNOWLEDGE], ids=["free", "knowledge"])
@pytest.mark.parametrize(("score", "kind"), EVERY_SCORE)
def test_every_search_finds_the_best_dag_that_the_prior_allows(score, kind, knowledge):
    data = problem(kind)
    best = kg.search(data, "exhaustive", score, threads=1, **knowledge)
    assert best.log_marginal == approx(kg.score(data, best.edges, score))
    for method in METHODS:
        result = kg.search(data, method, score, threads=1, **knowledge)
        assert result.log_score == approx(best.log_score, abs=1e-5), method
        assert result.stopped_by == "finished"
        assert result.proven_optimal == (method not in LOCAL_METHODS)
        assert not find_cycle(result.has_edge)
        found = edge_set(result)
        if knowledge:
            assert ("G0", "G4") in found
            assert not found & {("G1", "G2"), ("G2", "G1"), ("G1", "G3"), ("G2", "G3")}
            assert result.has_edge.sum(axis=0).max() <= 2
            counted = len(found - {("G0", "G4"), ("G3", "G4")})
            expected = np.log(9) * (("G3", "G4") in found) - counted * np.log(5)
        else:
            assert found
            expected = -len(found) * np.log(5)
        assert result.log_prior == approx(expected)


@pytest.mark.parametrize(("score", "kind"), EVERY_SCORE)
def test_a_weight_is_the_score_and_the_prior_of_the_renumbered_family(score, kind):
    built = build_score(problem(kind), score)
    knowledge = {"required": [("G0", "G1")], "forbidden": [("G2", "G1")], "max_parents": 2}
    prior = make_prior(built.nodes, built.allowed, **knowledge)
    labels = np.int32([built.nodes.index(name) for name in ("G4", "G3", "G2", "G1", "G0")])
    objective, out = Objective(built, prior, labels), np.empty(3)
    assert weigh(objective.weights, 3, np.int32([4])) == built.local(labels[3], labels[[4]])
    weigh_additions(objective.weights, 3, np.int32([4]), np.int32([0, 2, 1]), out)
    added = [built.local(labels[3], labels[[extra, 4]]) - np.log(5) for extra in (0, 1)]
    assert out == approx([added[0], -np.inf, added[1]])
    for ruled_out in ([0], [4, 2], [4, 0, 1]):
        assert weigh(objective.weights, 3, np.int32(ruled_out)) == -np.inf


@pytest.mark.parametrize(("score", "kind"), EVERY_SCORE)
def test_a_score_cannot_be_edited(score, kind):
    built = build_score(problem(kind), score)
    with pytest.raises(AttributeError):
        built.notes = ()
    with pytest.raises(ValueError, match="read-only"):
        built.allowed[0, 0] = True


@pytest.mark.parametrize(
    ("method", "genes"), [("exhaustive", 5), ("exact", 9), *((m, 24) for m in LOCAL_METHODS)]
)
@pytest.mark.parametrize(("score", "kind"), [("bge", "continuous"), ("bdeu", "discrete")])
def test_names_column_order_and_threads_do_not_matter(method, genes, score, kind):
    frame = table(kind, genes)
    restarts = {"restarts": 2} if method in LOCAL_METHODS else {}
    found = edge_set(kg.search(read(frame), method, score, threads=1, **restarts))
    rng = np.random.default_rng(1)
    new = {f"G{k}": f"gene {j}" for k, j in enumerate(rng.permutation(genes))}
    other = frame[rng.permutation(frame.columns)].rename(columns=new).replace({"condition": new})
    again = edge_set(kg.search(read(other), method, score, threads=3, **restarts))
    assert again == {(new[a], new[b]) for a, b in found}


@pytest.mark.parametrize("method", [*METHODS, "pc"])
def test_a_required_edge_between_independent_genes_and_an_isolated_gene_are_kept(method):
    frame = kg.simulate("dag { A -> B; C; D; E }", rows=300).table.drop(columns="condition")
    result = kg.search(frame, method, "bge", required=[("C", "D")], forbidden=[("B", "A")])
    assert edge_set(result) == {("A", "B"), ("C", "D")}
    assert result.directions == ("knowledge", "knowledge")
    assert "E" in result.nodes
    assert result.log_marginal == approx(kg.score(frame, result.edges, "bge"))


@pytest.mark.parametrize("method", METHODS)
def test_nothing_to_choose(method):
    frame = table("continuous").drop(columns="condition")
    assert kg.search(frame[["G0"]], method, "bge").edges.shape == (0, 2)
    assert kg.search(frame, method, "bge", max_parents=0).edges.empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "ordre"}, "Did you mean 'order'"),
        ({"restart": 2}, "Did you mean 'restarts'"),
        ({"method": "order", "tabu": 5}, "'tabu' does not apply"),
        ({"method": "exact", "restarts": 1}, "'restarts' does not apply"),
        ({"method": "pc", "patience": 1}, "'patience' does not apply"),
        ({"alpha": 0.05}, "'alpha' does not apply"),
        ({"method": "anneal", "temperature": -1}, "above zero"),
        ({"method": "hill-climb", "restarts": 1.5}, "whole number"),
    ],
)
def test_a_misspelt_or_inapplicable_option_is_an_error(options, message):
    with pytest.raises(kg.InputError, match=message):
        kg.search(problem("continuous"), score="bge", **options)
