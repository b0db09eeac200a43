from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import knockgraph as kg
from knockgraph._runtime.running import Run
from knockgraph.data import storage
from knockgraph.data.dataset import MemoryRows
from knockgraph.data.moments import group_moments
from knockgraph.data.preparation.prepare import prepare
from knockgraph.report.writing import report_html
from knockgraph.structure.scores.missing_values import complete
from tests.structure.screen.designs import learn, likely_edges, linear_screen


def labelled(values, labels):
    table = pd.DataFrame(values).rename(columns="G{}".format)
    return table.assign(target=labels)


def prepared(table, **options):
    return prepare(kg.read(table, "target"), Run(), **options)


def counts(genes=60, cells=1200):
    """G0 takes most reads and falls tenfold in its knock-down, which also raises G7 and G9."""
    rng = np.random.default_rng(0)
    labels = np.repeat(["control", "G0"], cells // 2)
    depth = np.exp(0.5 * rng.standard_normal(cells))
    rates = np.tile(rng.uniform(3, 12, genes), (cells, 1))
    rates[:, 0] = 2000
    rates[np.ix_(labels == "G0", [0, 7, 9])] *= [0.1, 2, 2]
    return labelled(rng.poisson(rates * depth[:, None]), labels)


def test_depth_is_removed_and_an_abundant_genes_fall_is_not_taken_for_it():
    data = prepared(counts())
    assert data.transform == "log1p"
    assert any("raw counts" in note for note in data.notes)
    idle = np.delete(data.values, [0, 7, 9], axis=1)
    assert abs(np.median(np.corrcoef(idle.T))) < 0.05
    assert abs(np.mean(idle[600:] - idle[:600])) < 0.03


@pytest.mark.parametrize(
    ("change", "transform"),
    [
        (np.exp, "log"),
        (lambda x: np.exp(1.5 * x + 3) * (x > -1), "log1p"),
        (lambda x: x, "none"),
        (lambda x: x + 10, "none"),
        (lambda x: np.maximum(x, 0), "none"),
        (lambda x: np.rint(20 * x + 1000), "none"),
    ],
    ids=["intensities", "with zeros", "centred", "logged", "censored", "rounded"],
)
def test_only_skewed_values_are_logged(change, transform):
    table = labelled(change(np.random.default_rng(0).standard_normal((2000, 5))), "control")
    assert prepared(table).transform == transform
    assert prepared(table, transform="none").transform == "none"


def test_a_transcriptome_is_cut_to_targets_and_responders():
    table = counts(genes=2100, cells=200)
    assert len(prepared(table).variables) == 301
    assert prepared(table, genes=2).variables == ("G0", "G7", "G9")
    assert prepared(table, genes=["G5"]).variables == ("G0", "G5")
    assert len(prepared(table, genes="all").variables) == 2100
    with pytest.raises(kg.InputError, match="Did you mean 'G5'"):
        prepared(table, genes=["g5"])


def test_sparse_counts_give_the_same_values_as_dense(monkeypatch):
    anndata, sparse = pytest.importorskip("anndata"), pytest.importorskip("scipy.sparse")
    table = counts()
    genes = table.drop(columns="target").rename(index=str)
    cells = anndata.AnnData(genes, obs=table[["target"]].rename(index=str))
    cells.X = sparse.csr_matrix(cells.X)
    expected = prepared(table, genes=5)
    monkeypatch.setattr(storage, "BLOCK_VALUES", 5000)
    monkeypatch.setattr("knockgraph.data.dataset.BLOCK_VALUES", 5000)
    found = prepared(cells, genes=5)
    assert found.variables == expected.variables
    np.testing.assert_allclose(found.values, expected.values)


def test_a_batch_that_tracks_a_perturbation_is_removed_and_the_effect_is_kept():
    table = linear_screen({("A", "B"): 0.8}, {"A": {"A": -3.0}}, genes="ABCD", rows=1000)
    late = np.random.default_rng(1).random(2000) < np.where(table.target == "A", 0.8, 0.2)
    table[["C", "D"]] += 3 * late[:, None]
    assert len(likely_edges(learn(table))) > 1
    table["day"] = np.where(late, "Tuesday", "Monday")
    network = kg.learn(kg.read(table, "target", batch="day"))
    assert likely_edges(network) == {("A", "B")}
    assert list(network.effects.change.iloc[0]) == pytest.approx([-3, -2.4, 0, 0], abs=0.2)


def test_moments_in_blocks_equal_those_of_the_whole(monkeypatch):
    monkeypatch.setattr(storage, "BLOCK_VALUES", 200)
    table = linear_screen({("A", "B"): 0.8}, {"B": {"B": -3.0}}).sample(frac=1, random_state=0)
    data = kg.read(table, "target")
    groups = pd.DataFrame(data.values).groupby(data.condition_of_row)
    far = replace(data, rows=MemoryRows(data.values + 1e9))
    summary = group_moments(far, far.condition_of_row, Run(threads=2))
    np.testing.assert_allclose(summary.means - 1e9, groups.mean(), atol=1e-5)
    np.testing.assert_allclose(summary.squares / 299, groups.var(), atol=1e-5)


def test_missing_values_that_depend_on_another_gene_leave_the_covariance_unbiased():
    table = linear_screen({("A", "B"): 0.8, ("B", "C"): 0.8}, {}, rows=20_000)[["A", "B", "C"]]
    incomplete = table.assign(B=table.B.mask(table.A > 0.6))
    filled = complete(kg.read(incomplete), Run()).values
    np.testing.assert_allclose(np.cov(filled.T), table.cov(), atol=0.04)
    shuffled = incomplete.sample(frac=1, random_state=0)[["C", "A", "B"]]
    again = complete(kg.read(shuffled.reset_index(drop=True)), Run()).values
    np.testing.assert_allclose(again[:, 2], filled[shuffled.index, 1])


def test_a_network_too_large_to_hold_is_refused():
    values = np.random.default_rng(0).standard_normal((4, 12_001))
    data = kg.read(labelled(values, "control"), "target")
    for options in ({"genes": "all"}, {"score": "bge"}):
        with pytest.raises(kg.InputError, match=r"12,001 genes.* GB; the limit is 12,000"):
            kg.learn(data, **options)


def test_a_twentieth_missing_costs_at_most_two_edges(screen):
    cells, truth = screen("clean-hard")
    genes = cells.columns[1:]
    lost = np.random.default_rng(0).random(cells[genes].shape) < 0.05
    incomplete = cells[genes].mask(lost).assign(target=cells.target)
    whole, with_missing = (kg.compare(learn(table), truth).shd for table in (cells, incomplete))
    assert with_missing <= whole + 2


@pytest.mark.parametrize(("genes", "normalised"), [(25, True), (10, True), (6, False)])
def test_the_methods_paragraph_claims_depth_only_where_it_was_estimated(genes, normalised):
    page = report_html(learn(counts(25, cells=200).iloc[:, -genes - 1 :].replace({"G0": "drug"})))
    assert ("divided by depth" in page) == normalised
