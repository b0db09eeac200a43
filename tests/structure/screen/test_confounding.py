"""Links that a hidden regulator of both genes makes."""

import numpy as np
from pytest import approx

from knockgraph.structure.screen import chain
from knockgraph.structure.screen.confounding import unconfounded_share
from tests.structure.screen.designs import effect_table, learn_effects


def test_children_of_a_hidden_gene_lose_their_links_and_true_edges_stay(monkeypatch):
    """In each family five targets move H, which is neither perturbed nor measured."""
    weights, true, false = {}, [], []
    for k in range(10):
        above, siblings = [f"P{k}{j}" for j in range(5)], [f"C{k}{j}" for j in range(3)]
        weights |= {(gene, f"H{k}"): 1.5 for gene in above} | {(f"H{k}", f"B{k}"): 1}
        weights |= {(f"H{k}", gene): 0.35 for gene in siblings}
        true += [(gene, f"B{k}") for gene in above]
        false += [(f"B{k}", gene) for gene in siblings]
    genes = sorted({gene for pair in weights for gene in pair})
    tables = effect_table(weights, genes, [g for g in genes if g[0] in "PB"], noise=0.1, seed=1)
    measured = [table.filter(regex="^[^H]") for table in tables]

    tested = learn_effects(*measured).probabilities.stack()
    monkeypatch.setattr(chain, "unconfounded_share", lambda source, *_: np.ones(len(source)))
    untested = learn_effects(*measured).probabilities.stack()
    assert tested[false].sum() < 0.8 * untested[false].sum()
    assert tested[true].sum() > 0.98 * untested[true].sum() > 0.8 * len(true)


def test_the_shares_are_calibrated_where_sources_differ():
    rng = np.random.default_rng(0)
    source = np.repeat(np.arange(400), 20)
    real = rng.random(len(source)) < rng.beta(3, 1, 400)[source]
    seen = 2 * real + rng.standard_normal(len(source))
    share = unconfounded_share(source, np.ones(len(source)), 2 * (seen - 1))
    for lowest, highest in [(0, 0.3), (0.3, 0.9), (0.9, 1)]:
        within = (lowest < share) & (share <= highest)
        assert real[within].mean() == approx(share[within].mean(), abs=0.06)


def test_without_evidence_no_link_is_confounded():
    assert unconfounded_share(np.arange(5), np.ones(5), np.zeros(5)) == approx(1, abs=0.01)
