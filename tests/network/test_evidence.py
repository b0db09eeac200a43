import numpy as np
import pandas as pd
import pytest
from scipy import stats

import knockgraph as kg
from knockgraph.effects.significance import adjust_rows
from tests.structure.screen.designs import learn, linear_screen

CHAIN = {("A", "B"): 0.8, ("B", "C"): 0.8, ("C", "D"): 0.8}


def test_verdicts_tell_moved_from_failed():
    table = linear_screen(CHAIN, {"B": {"B": ("set", -3)}, "C": {"C": 3.0}, "D": {}})
    checks = learn(table).evidence.perturbations.set_index("target")
    assert checks.verdict.to_dict() == {"B": "moved", "C": "moved", "D": "failed"}
    assert list(checks.change) == pytest.approx([-3, 3, 0], abs=0.35)
    assert list(checks.responders) == [2, 1, 0]


def test_two_cells_are_kept_apart_and_not_called_a_failure():
    table = linear_screen(CHAIN, {"D": {}}).iloc[:302]
    checks = learn(table).evidence.perturbations
    assert (checks.rows[0], checks.verdict[0]) == (2, "unclear")


def test_total_effects_are_direct_or_mediated_and_match_the_products_of_slopes():
    effects = (
        learn(linear_screen(CHAIN, {"B": {"B": -3.0}})).evidence.total_effects().set_index("gene")
    )
    assert effects.route.to_dict() == {"B": "target", "C": "direct", "D": "mediated"}
    for column in ("change", "expected"):
        assert list(effects[column]) == pytest.approx([-3, -2.4, -1.92], abs=0.4)


def test_total_effects_can_leave_out_what_the_network_expects():
    evidence = learn(linear_screen(CHAIN, {"B": {"B": -3.0}})).evidence
    whole = evidence.total_effects().drop(columns="expected")
    pd.testing.assert_frame_equal(evidence.total_effects(expected=False), whole)


def test_a_response_to_only_one_of_two_guides_is_listed_as_off_target():
    guides = {"A_1": {"A": -3.0}, "A_2": {"A": -3.0, "E": 2.0}}
    table = linear_screen(CHAIN, guides, genes="ABCDE")
    design = pd.DataFrame({"condition": ["control", *guides], "target": ["", "A", "A"]})
    listed = kg.learn(kg.read(table, "target", design=design)).evidence.off_targets
    assert list(zip(listed.condition, listed.gene, strict=True)) == [("A_2", "E")]


def test_a_loop_is_reported_with_both_its_edges():
    rng = np.random.default_rng(0)
    labels = np.repeat(["control", "A", "B"], 400)
    pushes = rng.standard_normal((1200, 2)) - 3 * (labels[:, None] == np.array(["A", "B"]))
    settled = pushes @ np.linalg.inv(np.eye(2) - np.array([[0, 0.6], [0.4, 0]]))
    network = learn(pd.DataFrame(settled, columns=["A", "B"]).assign(target=labels))
    assert len(network.evidence.feedback) == 1
    assert network.edges.query("in_network").feedback.all()
    assert network.probabilities.to_numpy().sum() > 1.8


def test_false_discoveries_are_controlled(screen):
    false = found = 0
    for seed in range(3):
        cells, truth = screen("cells", 20, seed=seed)
        graph = kg.read_graph(truth[["source", "target"]]).has_edge([f"G{k}" for k in range(20)])
        reaches = np.linalg.inv(np.eye(20) - graph) > 0.5
        effects = learn(cells).evidence.total_effects().query("route != 'target'")
        false += sum(
            not reaches[int(r.condition[1:]), int(r.gene[1:])] for r in effects.itertuples()
        )
        found += len(effects)
    assert found > 100
    assert false / found < 0.08


def test_q_values_are_benjamini_and_hochbergs():
    p_values = np.random.default_rng(0).random((7, 9)) ** 3
    assert adjust_rows(p_values) == pytest.approx(stats.false_discovery_control(p_values, axis=1))
