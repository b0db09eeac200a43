"""Discrete networks, against enumeration of the joint distribution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from knockgraph import InputError
from knockgraph.network.responses import contraction
from knockgraph.structure.scores.families import TableFamily
from tests.network.builders import enumerate_joint, marginal, network_of, numbered, random_tables

seeds = st.integers(0, 10**6)


def random_case(seed, size=5):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 4, size).tolist()
    families = random_tables(sizes, rng)
    return rng, sizes, families, network_of(families, states=numbered(sizes))


def root(*counts):
    return TableFamily((), np.zeros((1, 0), np.int32), np.array([counts], dtype=float), 1.0)


def child_of(parents, configurations, counts):
    return TableFamily(parents, np.array(configurations, np.int32), np.array(counts, float), 1.0)


@given(seeds, st.integers(0, 3), st.integers(0, 2))
def test_queries_with_several_do_and_evidence_equal_enumeration(seed, forced, observed):
    rng, sizes, families, network = random_case(seed, 6)
    chosen = [(int(node), int(rng.integers(sizes[node]))) for node in rng.permutation(6)]
    do, evidence = dict(chosen[:forced]), dict(chosen[forced : forced + observed])
    joint = enumerate_joint(families, sizes, {node: (0, state) for node, state in do.items()})
    for node, state in evidence.items():
        joint *= np.indices(sizes)[node] == state
    table = network.query(
        network.variables,
        given={f"V{node}": state for node, state in evidence.items()},
        do={f"V{node}": str(state) for node, state in do.items()},
    )
    for node in range(6):
        assert table.loc[f"V{node}", "probability"].to_numpy() == pytest.approx(
            marginal(joint, node)
        )


@given(seeds)
def test_predictions_equal_enumeration(seed):
    _, sizes, families, network = random_case(seed)
    table = network.predict(knockout=["V0"], knockdown={"V1": 0.3}, overexpress={"V2": 4})
    before = enumerate_joint(families, sizes)
    after = enumerate_joint(families, sizes, {0: (0, 0), 1: (0.3, 0), 2: (0.25, sizes[2] - 1)})
    changes = [(marginal(after, k) - marginal(before, k)) @ range(sizes[k]) for k in range(5)]
    assert table["change"].to_numpy() == pytest.approx(changes, abs=1e-12)
    assert table.at["V0", "predicted"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_simulation_stands_in_for_a_sum_that_is_too_large(seed, monkeypatch):
    *_, network = random_case(seed)
    request = {"knockout": ["V0"], "knockdown": {"V3": 0.5}}
    exact = network.predict(**request)
    monkeypatch.setattr(contraction, "MOST_TABLES", 0)
    simulated = network.predict(**request)
    assert not simulated.equals(exact)
    for column, error in {"change": 0.03, "lower": 0.08, "upper": 0.08}.items():
        assert simulated[column].to_numpy() == pytest.approx(exact[column].to_numpy(), abs=error)


def test_forcing_a_child_leaves_its_parent_alone_while_seeing_it_does_not():
    network = network_of(
        [root(49, 49), child_of((0,), [[0], [1]], [[89, 9], [9, 89]])], states=numbered([2, 2])
    )
    assert network.query("V0", do={"V1": 1})["probability"].tolist() == pytest.approx([0.5, 0.5])
    assert network.query("V0", given={"V1": 1})["probability"].tolist() == pytest.approx([0.1, 0.9])
    assert network.predict(knockout="V1").loc["V0", ["change", "lower", "upper"]].eq(0).all()


def test_graphs_are_averaged():
    dependent = [root(49, 49), child_of((0,), [[0], [1]], [[89, 9], [9, 89]])]
    network = network_of(dependent, [root(49, 49), root(49, 49)], states=numbered([2, 2]))
    row = network.query("V1", do={"V0": 1}).loc["V1", "1"]
    assert row["probability"] == pytest.approx(0.7)
    assert row["lower"] < 0.5 < 0.9 < row["upper"]
    assert network.predict(level={"V0": 1}).at["V1", "downstream"] == 0.5


@pytest.mark.parametrize("most_cells", [contraction.MOST_CELLS, 100])
def test_an_interval_is_the_beta_distributions(most_cells, monkeypatch):
    monkeypatch.setattr(contraction, "MOST_CELLS", most_cells)
    row = network_of([root(29, 9)], states=numbered([2])).query().loc["V0", "1"]
    assert [row["lower"], row["upper"]] == pytest.approx(stats.beta.interval(0.9, 10, 30), abs=0.02)


def test_a_table_too_wide_to_sum_is_refused_by_query_and_simulated_by_predict():
    wide = child_of(tuple(range(20)), [[0] * 20], [[10**6, 0, 0]])
    network = network_of([*[root(10**6, 0, 0)] * 20, wide], states=numbered([3] * 21))
    with pytest.raises(InputError, match=r"tables of 1e\+10 cells.*use predict"):
        network.query("V20")
    assert network.predict(level={"V0": 2}).at["V20", "change"] == pytest.approx(1, abs=0.1)


def test_changes_are_in_the_numbers_that_name_the_states():
    network = network_of([root(49, 49)], states=[("10", "30")])
    assert network.predict(knockout="V0").loc["V0", ["change", "predicted"]].tolist() == [-10, 10]


def test_a_direct_effect_and_a_path_are_told_apart():
    """V2 is 1 with probability 0.1 + 0.3 V0 + 0.4 V1, and V1 with 0.2 + 0.5 V0."""
    chances = np.array([0.1, 0.5, 0.4, 0.8])
    both = child_of((0, 1), list(np.ndindex(2, 2)), 1e6 * np.column_stack([1 - chances, chances]))
    middle = child_of((0,), [[0], [1]], [[8e5, 2e5], [3e5, 7e5]])
    table = network_of([root(1e6, 1e6), middle, both], states=numbered([2] * 3)).explain("V0", "V2")
    assert table["effect"][:4].tolist() == pytest.approx([0.5, 0.3, 0.2, 0.2], abs=0.005)
    assert table.at[3, "path"] == "V0 → V1 → V2"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"given": {"V0": 7}}, "no state 7. Its states are '0', '1'"),
        ({"do": {"v0": 1}}, "Did you mean 'V0'"),
        ({"do": {"V0": 1}, "given": {"V0": 1}}, "in both given and do"),
        ({"given": ["V0"]}, "must map variables to their states"),
        ({"interval": 90}, "write 0.9 for 90%"),
    ],
)
def test_bad_queries_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        network_of([root(1, 1)], states=numbered([2])).query(**arguments)
