import time
from dataclasses import replace

import numpy as np
import pytest

import knockgraph as kg
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Target
from knockgraph.graph.dag import find_cycle
from knockgraph.graph.equivalence import pattern_of
from knockgraph.graph.graph import Graph
from knockgraph.structure.constraint.pc import constraint_pattern
from knockgraph.structure.scores.priors import make_prior
from knockgraph.structure.scores.testable import allowed_edges
from tests.structure.scores.tables import (
    dataset,
    noisy_copy,
    with_columns,
    with_missing,
    with_values,
)

RUN = Run()
BOTH = pytest.mark.parametrize("method", ["pc", "sgs"])


def learn(data, method="pc", knowledge=None, run=RUN, **options):
    prior = make_prior(data.nodes, allowed_edges(data), **(knowledge or {}))
    return constraint_pattern(data, method, prior, run, **options)


def edges(data, method="pc", knowledge=None, **options):
    """As "AB" for A → B; an undirected edge appears both ways."""
    pattern = learn(data, method, knowledge, **options).pattern
    return {data.nodes[a] + data.nodes[b] for a, b in np.argwhere(pattern)}


def linear(pairs, conditions=(), kind="soft", shift=-2.0, rows=1000, seed=0, hidden=""):
    """Data for edges such as "AB BC". Names are letters in causal order; lower case is a drug."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(conditions) + 1), rows)
    columns = {}
    for name in sorted(set(pairs) - {" "}, key=lambda name: (name.isupper(), name)):
        hit = np.isin(labels, [k + 1 for k, targets in enumerate(conditions) if name in targets])
        if name.islower():
            columns[name] = hit * 1.0
            continue
        pull = sum(0.8 * columns[a] for a, b in pairs.split() if b == name)
        columns[name] = pull * ~(hit & (kind == "hard")) + rng.normal(size=len(hit)) + shift * hit
    measured = {k: v for k, v in columns.items() if k.isupper() and k not in hidden}
    return dataset(measured, labels, [[Target(name) for name in names] for names in conditions])


@BOTH
def test_an_oracle_gives_the_true_class_of_500_random_dags(method):
    rng = np.random.default_rng(0)
    for _ in range(500):
        size = rng.integers(3, 10 if method == "pc" else 7)
        order = rng.permutation(size)
        dag = np.triu(rng.random((size, size)) < rng.uniform(0.1, 0.6), 1)[np.ix_(order, order)]
        targets = [rng.permutation(size)[: rng.integers(1, 3)] for _ in range(rng.integers(3))]
        data = dataset(
            {f"V{k}": np.arange(3.0) for k in range(size)},
            np.arange(3) % (len(targets) + 1),
            [[Target(f"V{k}") for k in members] for members in targets],
        )
        prior = make_prior(data.nodes, ~np.eye(size, dtype=bool))
        truth = Graph.from_matrix(dag, data.nodes)
        found = constraint_pattern(data, method, prior, RUN, test="oracle", truth=truth)
        assert (found.pattern == pattern_of(dag, data.targeted)).all()
        assert (pattern_of(found.has_edge, data.targeted) == found.pattern).all()


@BOTH
def test_a_collider_is_found_and_propagated(method):
    assert edges(linear("AC BC CD"), method) == {"AC", "BC", "CD"}


@BOTH
@pytest.mark.parametrize("kind", ["hard", "soft"])
def test_a_perturbation_directs_the_edges_at_its_target(method, kind):
    assert edges(linear("AB BC CD"), method) == {"AB", "BA", "BC", "CB", "CD", "DC"}
    assert edges(linear("AB BC CD", ["B"], kind), method) == {"AB", "BC", "CD"}


def test_a_knock_out_that_changes_only_the_variance_directs_an_edge():
    assert edges(linear("AB BC", ["B"], "hard", shift=0)) == {"AB", "BC"}


def test_pooling_would_join_genes_that_are_knocked_down_together():
    assert edges(linear("AC BD", ["AB"])) == {"AC", "BD"}


def test_a_failed_guide_leaves_the_direction_open():
    assert all(edges(linear("AB", ["A"], shift=0, seed=seed)) == {"AB", "BA"} for seed in range(20))


def test_a_hidden_common_cause_gives_no_edge_once_both_are_knocked_down():
    found = learn(linear("AB AC", ["B", "C"], hidden="A"))
    assert not found.pattern.any()
    assert "hidden cause" in found.notes[0]


def test_an_unmeasured_target_gets_its_children():
    assert edges(linear("uA AB BC", ["u"])) == {"uA", "AB", "BC"}


@pytest.mark.parametrize("rows", [1, 3])
def test_conditions_of_a_row_or_three(rows):
    data = linear("AB BC", ["B"], shift=-8, rows=200)
    assert edges(data.take(np.arange(200 + rows))) == {"AB", "BC"}


def test_a_gene_targeted_in_every_row_keeps_its_edges():
    data = linear("AB BC", ["B"])
    assert edges(data.take(np.arange(1000, 2000))) == {"AB", "BA", "BC", "CB"}


@BOTH
def test_discrete_data_with_a_knock_out_and_missing_values(method):
    rng = np.random.default_rng(1)
    labels, a = np.repeat([0, 1], 1500), rng.integers(0, 3, 3000)
    b = np.where(labels, 0, noisy_copy(rng, a))
    data = dataset({"A": a, "B": b, "C": noisy_copy(rng, b)}, labels, [[Target("B")]])
    assert edges(data, method) == edges(with_missing(data, 0.05), method) == {"AB", "BC"}


def test_mixed_data_in_which_a_middle_state_matters():
    rng = np.random.default_rng(2)
    a, b = rng.integers(0, 3, 2000), rng.normal(size=2000)
    c = (a == 1) + b + rng.normal(size=2000)
    data = dataset({"A": a, "B": b, "C": c, "D": c + rng.normal(size=2000)})
    assert edges(data) == {"AC", "BC", "CD"}


@pytest.mark.parametrize("network", ["random", "random-discrete"])
@pytest.mark.parametrize("knowledge", [{}, {"max_parents": 2}])
def test_the_order_of_the_columns_does_not_matter(network, knowledge):
    for seed in range(4):
        data = kg.simulate(network, genes=15, degree=4, rows=80, targets="none", seed=seed).data
        order = np.random.default_rng(seed).permutation(15)
        first, second = (
            learn(d, "pc", knowledge, alpha=0.1) for d in (data, with_columns(data, order))
        )
        assert (first.pattern[np.ix_(order, order)] == second.pattern).all()
        assert not find_cycle(first.has_edge) and (first.pattern >= first.has_edge).all()
        assert first.has_edge.sum(axis=0).max() <= knowledge.get("max_parents", 15)


@pytest.mark.parametrize(("scale", "offset"), [(1e8, 0), (1e-8, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    data = linear("AC BC CD DE", ["D"])
    assert edges(with_values(data, data.values * scale + offset)) == {"AC", "BC", "CD", "DE"}


@BOTH
@pytest.mark.parametrize("pairs", ["AB BC", "AB BC AC"])
def test_a_forbidden_pair_makes_no_false_collider(method, pairs):
    found = edges(linear(pairs), method, {"forbidden": [("A", "C"), ("C", "A")]})
    assert found == {"AB", "BA", "BC", "CB"}


@BOTH
@pytest.mark.parametrize(
    ("knowledge", "expected"),
    [
        ({"required": [("A", "D"), ("B", "A"), ("D", "C")]}, {"AD", "BA", "DC"}),
        ({"forbidden": [("A", "B")]}, {"BA", "CD", "DC"}),
        ({"tiers": [["B", "C"], ["A", "D"]]}, {"BA", "CD"}),
        ({"max_parents": 0}, set()),
    ],
)
def test_knowledge_is_honoured(method, knowledge, expected):
    assert edges(linear("AB CD"), method, knowledge) == expected


def test_knowledge_overrules_a_collider():
    assert edges(linear("AC BC"), knowledge={"required": [("C", "A")]}) == {"CA", "BC", "CB"}


def test_a_prior_probability_moves_the_level_of_its_pair():
    data = linear("AB CD EF", rows=40)
    assert not edges(data, alpha=1e-12)
    assert edges(data, knowledge={"edge_prior": {("A", "B"): 1 - 1e-10}}, alpha=1e-12) == {
        "AB",
        "BA",
    }
    assert edges(data, knowledge={"edge_prior": {("A", "B"): 1e-12}}) == {"CD", "DC", "EF", "FE"}


def test_a_pair_never_observed_together_is_untestable():
    values = (data := linear("AB BC")).values.copy()
    values[:500, 0] = values[500:, 1] = np.nan
    found = learn(with_values(data, values))
    assert not found.pattern[0, 1] and not found.pattern[1, 0]
    assert any("untestable" in note for note in found.notes)


def test_more_genes_than_rows_give_a_sparse_graph():
    values = np.random.default_rng(3).normal(size=(60, 8))
    assert len(edges(dataset({f"G{k}": column for k, column in enumerate(values)}))) < 60


@pytest.mark.parametrize("genes", [30, 2000])
def test_sgs_is_refused_past_its_limit(genes):
    data = dataset(
        {
            f"G{k}": column
            for k, column in enumerate(np.random.default_rng(4).normal(size=(genes, 50)))
        }
    )
    prior = make_prior(data.nodes, ~np.eye(genes, dtype=bool))
    with pytest.raises(kg.InputError, match=r"hours\. Use the method 'pc'"):
        constraint_pattern(data, "sgs", prior, RUN)


def test_pc_is_refused_as_soon_as_a_hub_is_all_that_is_left():
    rng = np.random.default_rng(5)
    hub = rng.normal(size=20_000)
    data = dataset({"H": hub} | {f"G{k}": hub + rng.normal(size=len(hub)) for k in range(40)})
    with pytest.raises(kg.InputError, match=r"40 neighbours.* hours\. Give a depth below 5"):
        learn(data, alpha=1e-6)
    assert len(edges(data, depth=2, alpha=1e-6)) == 2 * 40


def test_a_time_limit_returns_what_there_is():
    found = learn(linear("AB BC"), run=replace(RUN, deadline=time.monotonic()))
    assert not found.finished and "time limit" in found.notes[-1]


def test_an_unfinished_skeleton_keeps_few_neighbours_and_the_required_edges():
    values = np.random.default_rng(0).normal(size=(200, 50))
    data = dataset({f"G{k}": column for k, column in enumerate(values)}, np.zeros(50, int), [])
    found = learn(data, knowledge={"required": [("G198", "G199")]}, run=replace(RUN, deadline=0))
    assert found.has_edge[198, 199] and (found.pattern | found.pattern.T).sum(axis=0).max() <= 21


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 5}, "alpha is 5"),
        ({"depth": -1}, "depth is -1"),
        ({"test": "fisherz"}, "Did you mean 'fisher-z'"),
        ({"test": "g2"}, "for discrete variables"),
        ({"test": "oracle"}, "truth"),
        ({"truth": [("A", "B")]}, "oracle"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(kg.InputError, match=message):
        learn(linear("AB"), **options)
