"""network.json, and the exports."""

import base64
import dataclasses
import gzip
import json
import zlib
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import knockgraph as kg
from knockgraph.io import network_json
from knockgraph.io.graphs.formats import read_bif
from knockgraph.network import loading
from knockgraph.report.writing import report_html
from tests.network.builders import (
    drug_screen,
    learned,
    phenotype_screen,
    places,
    program_screen,
    screen_of,
)

pytestmark = pytest.mark.pandas

FIXTURES = Path(__file__).parent / "fixtures"
SAVED = sorted(FIXTURES.glob("*.json"))
NAMES = [
    "<img src=x onerror=alert(1)>",
    "</script>",
    "=1+1",
    "NA",
    "p44/42",
    "IFN-γ",
    "7124",
    'a"b',
]


@pytest.fixture(scope="module")
def awkward():
    """Awkward names, an isolated gene, an unknown direction and an unmeasured cause."""
    slopes = {(NAMES[a], NAMES[b]): 0.8 for a, b in [(0, 1), (1, 2), (2, 3), (4, 5)]}
    table = screen_of({("drug", NAMES[6]): 0.8} | slopes, ["drug", *NAMES], ["drug", *NAMES[:3]])
    return learned(table.drop(columns="drug"), validate=2, posterior="mcmc", max_parents=3)


def assert_identical(a, b):
    if dataclasses.is_dataclass(a):
        assert type(a) is type(b)
        for field in dataclasses.fields(a):
            if field.name not in ("split_by", "make_halves"):  # the halves are not saved
                assert_identical(getattr(a, field.name), getattr(b, field.name))
    elif sparse.issparse(a):
        assert_identical(a.toarray(), b.toarray())
    elif isinstance(a, pd.DataFrame):
        pd.testing.assert_frame_equal(
            a,
            b,
            check_exact=True,
            check_dtype=False,
            check_index_type=False,
            check_column_type=False,
        )
    elif isinstance(a, np.ndarray) and a.dtype.names:  # drawn edges, whose order means nothing
        np.testing.assert_array_equal(np.sort(a), np.sort(b), strict=True)
    elif isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    elif isinstance(a, tuple):
        for pair in zip(a, b, strict=True):
            assert_identical(*pair)
    else:
        assert a == b


def test_a_network_comes_back_whole(awkward, tmp_path):
    awkward.save(tmp_path / "network.json")
    loaded = kg.load(tmp_path)
    assert loaded.variables == tuple(NAMES)
    assert_identical(awkward, loaded)
    assert_identical(awkward.predict(NAMES[0]), loaded.predict(NAMES[0]))
    assert_identical(awkward.suggest(2), loaded.suggest(2))


def own_edge_screen():
    """B's experiment lowers C, but B's level, which A lowers as far, does not."""
    table = screen_of({("A", "B"): 1}, "ABCD", "ABD", rows=300)
    table.loc[table["target"] == "B", "C"] -= 3
    return learned(table, model="screen")


@pytest.mark.parametrize(
    ("build", "holds"),
    [
        (own_edge_screen, lambda network: network.evidence.own[1, 2] > 0.8),
        (program_screen, lambda network: len(network.programs) and network.evidence.programs),
        (phenotype_screen, lambda network: network.model.scale.phenotypes == (4,)),
        (drug_screen, lambda network: network.experiments.drugs == {"aspirin", "statin"}),
    ],
    ids=["own edges", "programs", "phenotypes", "drugs"],
)
def test_each_part_of_a_screen_comes_back(build, holds, tmp_path):
    network = build()
    network.save(tmp_path / "network.json")
    loaded = kg.load(tmp_path)
    assert holds(loaded)
    assert_identical(network, loaded)
    assert_identical(network.evidence.total_effects(), loaded.evidence.total_effects())
    for name in (network.nodes[0], network.nodes[-1]):
        assert_identical(network.predict(knockdown=name), loaded.predict(knockdown=name))


@pytest.mark.parametrize("discrete", [True, ["A", "B"]])
def test_discrete_and_mixed_networks_come_back_whole(discrete, tmp_path):
    table = screen_of(
        {("A", "B"): 0.8, ("B", "C"): 0.8, ("drug", "B"): 1}, ["drug", *"ABC"], ["A", "drug"]
    )
    columns = list("ABC") if discrete is True else discrete
    table[columns] = table[columns].gt(0).astype(int)
    network = learned(table.drop(columns="drug"), reading={"discrete": discrete})
    network.save(tmp_path / "saved.json")
    loaded = kg.load(tmp_path / "saved.json")
    assert_identical(network, loaded)
    assert loaded.predict("drug").at["B", "change"] == pytest.approx(-0.45, abs=0.1)


def test_files_of_the_first_version_still_open():
    """Both hold A -> B -> C with slopes 0.8 and -0.7; the mixed one has A and B in two states."""
    continuous, mixed = (kg.load(FIXTURES / f"{kind}_v1.json") for kind in ("continuous", "mixed"))
    changes = continuous.predict(shift={"A": 1})["change"]
    assert changes.tolist() == pytest.approx([1, 0.8, -0.56], abs=0.1)
    assert mixed.states == (("0", "1"), ("0", "1"), None)
    assert np.sign(mixed.predict("A")["change"]).tolist() == [-1, -1, 1]
    assert all("<html" in report_html(network) for network in (continuous, mixed))


@pytest.mark.parametrize("kind", ["screen", "mixed"])
def test_a_file_of_the_third_version_is_written_again_field_for_field(kind):
    path = FIXTURES / f"{kind}_v3.json"
    saved, again = json.loads(path.read_bytes()), json.loads(kg.load(path).to_json())
    assert inflated(again) == inflated(saved)


def inflated(document):
    """With its arrays unpacked, since zlib's builds compress the same bytes differently."""
    for container, key in places(document):
        with suppress(TypeError, ValueError, zlib.error):
            container[key] = zlib.decompress(base64.b64decode(container[key]))
    return document


def test_saving_replaces_a_network_and_nothing_else(awkward, tmp_path):
    kg.load(SAVED[0]).save(tmp_path / "a.json")
    awkward.save(tmp_path / "a.json")
    assert kg.load(tmp_path / "a.json").nodes == awkward.nodes
    (tmp_path / "data.csv").write_text("precious")
    for write in (awkward.save, awkward.export):
        with pytest.raises(kg.InputError, match="already there"):
            write(tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "precious"


def edited(change, path=FIXTURES / "continuous_v1.json"):
    document = json.loads(path.read_bytes())
    change(document)
    return json.dumps(document).encode()


def make_a_cycle(document):
    family = document["parameters"]["families"][document["parameters"]["reported"][0]]
    family.update(parents=[2], slopes=[1], covariance=[0])


BOMB = base64.b64encode(zlib.compress(bytes(10**7))).decode()
DAMAGE = {
    "empty": (lambda: b"", "not a saved network"),
    "a table": (lambda: b"source,target\nA,B\n", "not a saved network"),
    "other JSON": (lambda: b'{"nodes": []}', "not a saved network"),
    "cut short": (lambda: SAVED[0].read_bytes()[:-200], "damaged"),
    "newer": (lambda: edited(lambda d: d.update(version=4, nodes=7)), "Upgrade knockgraph"),
    "nested": (lambda: b'{"a":' + b"[" * 10**6, "nested too deeply"),
    "a field missing": (lambda: edited(lambda d: d.pop("scale")), "scale"),
    "a wrong cell": (
        lambda: edited(lambda d: d["edges"][0].update(effect="NA")),
        "the column 'effect' of edges",
    ),
    "a cycle": (lambda: edited(make_a_cycle), "cycle"),
    "an expanding array": (lambda: edited(lambda d: d.update(known=BOMB)), "wrong size"),
    "an expanding file": (lambda: gzip.compress(b"{" + b" " * 10**7), "expands"),
    "too many nodes": (lambda: edited(lambda d: d.update(nodes=["x"] * 40_001)), "40000"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_file_is_refused_by_name(kind, tmp_path):
    content, message = DAMAGE[kind]
    (tmp_path / "bad.json").write_bytes(content())
    with pytest.raises(kg.InputError, match=f"bad.json.*{message}"):
        kg.load(tmp_path / "bad.json")


def test_an_oversized_file_is_refused(monkeypatch):
    monkeypatch.setattr(network_json, "MOST_BYTES", 1000)
    with pytest.raises(kg.InputError, match="the limit"):
        kg.load(SAVED[0])


@pytest.fixture(scope="module")
def every_format(awkward, tmp_path_factory):
    awkward.save(path := tmp_path_factory.mktemp("saved") / "network.json")
    return [*SAVED, path]


def test_a_large_table_of_effects_keeps_three_digits(awkward, tmp_path, monkeypatch):
    monkeypatch.setattr(network_json, "HALF_PRECISION_FROM", 10)
    awkward.save(tmp_path / "network.json")
    loaded = kg.load(tmp_path).effects.change.to_numpy()
    assert loaded.dtype == np.float32
    np.testing.assert_allclose(loaded, awkward.effects.change, rtol=1e-3)


@settings(max_examples=60)
@given(data=st.data())
def test_any_one_wrong_value_is_refused_or_harmless(every_format, data):
    def damage(document):
        container, key = data.draw(st.sampled_from(list(places(document))))
        container[key] = data.draw(st.sampled_from([None, -1, 0, 1, 99, 0.5, "", "A", [], [0], {}]))

    content = edited(damage, data.draw(st.sampled_from(every_format)))
    with suppress(kg.InputError):
        network = loading.parse(content, "edited")
        assert len(network.predict(network.nodes[0])) == len(network.variables)
        assert set(network.to_networkx()) == set(network.nodes)


@pytest.mark.parametrize("ending", ["graphml", "sif", "dot", "gv", "dagitty", "json"])
def test_exports_keep_every_name_and_unknown_directions(awkward, ending, tmp_path):
    path = tmp_path / f"network.{ending}"
    (awkward.save if ending == "json" else awkward.export)(path)
    graph = kg.read_graph(path)
    assert set(graph.nodes) == {*NAMES, "drug"}
    assert {edge.key for edge in graph.edges} == {edge.key for edge in awkward.graph.edges}
    assert (NAMES[5], "--", NAMES[4]) in {edge.key for edge in graph.edges}


def test_the_table_keeps_a_formula_as_text(awkward, tmp_path):
    awkward.export(tmp_path / "edges.csv")
    cells = pd.read_csv(tmp_path / "edges.csv", keep_default_na=False)
    assert "'=1+1" in set(cells["source"])
    graph = kg.read_graph(tmp_path / "edges.csv")
    assert {edge.key for edge in graph.edges} == {edge.key for edge in awkward.graph.edges}


def test_networkx_gets_the_columns_of_the_edges(awkward, tmp_path):
    awkward.export(tmp_path / "network.graphml")
    row = awkward.reported.set_index(["source", "target"]).loc[NAMES[0], NAMES[1]]
    for graph in (awkward.to_networkx(), nx.read_graphml(tmp_path / "network.graphml")):
        assert set(graph) == set(awkward.nodes)
        assert graph.edges[NAMES[0], NAMES[1]].items() >= row.dropna().to_dict().items()


def test_bif_holds_the_fitted_tables(tmp_path):
    table = screen_of({("A", "B"): 0.8, ("A", "C"): -1, ("B", "C"): 1}, "ABC", "AB")
    table[list("ABC")] = table[list("ABC")].gt(0).astype(int)
    network = learned(table, required=[("A", "B"), ("A", "C"), ("B", "C")])
    network.export(tmp_path / "network.bif")
    exported = read_bif(tmp_path / "network.bif")
    assert exported.parents["C"] == ("A", "B")
    observed = table.groupby(["A", "B"])["C"].mean().unstack().to_numpy()
    assert exported.tables["C"][..., 1] == pytest.approx(observed, abs=0.01)


def test_what_cannot_be_exported_is_refused(awkward, tmp_path):
    with pytest.raises(kg.InputError, match="only discrete"):
        awkward.export(tmp_path / "network.bif")
    with pytest.raises(kg.InputError, match="Did you mean 'graphml'"):
        awkward.export(tmp_path / "network.grapml")
    assert not list(tmp_path.iterdir())


def test_figures_show_names_as_text(awkward, tmp_path):
    awkward.export(tmp_path / "network.svg")
    for picture in ((tmp_path / "network.svg").read_text(), awkward._repr_svg_()):
        assert "&lt;/script&gt;" in picture and "<img" not in picture


def test_a_figure_replaces_another_programs_file_only_if_asked(awkward, tmp_path):
    (path := tmp_path / "network.svg").write_text("mine")
    with pytest.raises(kg.InputError, match="already there"):
        awkward.export(path)
    assert path.read_text() == "mine"
    awkward.export(path, overwrite=True)
    assert "<svg" in path.read_text()
