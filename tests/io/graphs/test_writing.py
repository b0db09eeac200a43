import json
import shutil
import subprocess
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockgraph import InputError, equivalent, read_graph
from knockgraph.graph.graph import Edge, Graph
from knockgraph.graph.writing import FORMATS, graph_text, to_networkx
from knockgraph.io.graphs.bif import DiscreteNetwork, bif_text, parse_bif
from knockgraph.io.graphs.names import escape, unescape

ODD_NAMES = (
    *("<img src=x onerror=alert(1)>", "</script>", "=1+1", "NA", "HLA-A", "p44/42", "chr1:5"),
    *("7124", "IFN-γ", 'say "hi"', "back\\", "\\N", "a|b[c]", "&amp;", "#1", "%3", "node"),
    *("table", "_x0041_", "two words", "a,b;c", "x inhibits y"),
)
CHAIN = Graph(
    ODD_NAMES,
    tuple(Edge(ODD_NAMES[k], ODD_NAMES[k + 1], sign=(-1) ** k) for k in range(len(ODD_NAMES) - 2)),
)
PAIRS = {(edge.source, edge.target) for edge in CHAIN.edges}

names = st.sampled_from(ODD_NAMES) | st.text(min_size=1, max_size=6)


@st.composite
def graphs(draw, format):
    # The table reader trims names and composes their accents.
    usable = st.sampled_from(ODD_NAMES) if format == "csv" else names
    nodes = draw(st.lists(usable, min_size=1, max_size=6, unique=True))
    ends = st.sampled_from(nodes)
    marks = st.sampled_from([(True, False), (False, False), (False, True)])
    rows = draw(st.lists(st.tuples(ends, ends, st.sampled_from([1, -1]), marks), max_size=8))
    if format == "modelstring":
        return Graph.from_edges((Edge(a, b) for a, b, *_ in rows if a < b), nodes)
    edges = (Edge(a, b, sign=s, directed=d, common_cause=c) for a, b, s, (d, c) in rows)
    return Graph.from_edges({edge.key: edge for edge in edges}.values(), nodes)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


def saved(folder, text, suffix):
    path = folder / f"graph.{suffix}"
    path.write_text(text, encoding="utf-8")
    return path


def content(graph):
    return set(graph.nodes), {(edge.key, edge.sign) for edge in graph.edges}


@pytest.mark.parametrize("format", FORMATS)
@given(data=st.data())
def test_any_graph_comes_back(folder, format, data):
    graph = data.draw(graphs(format))
    assert content(read_graph(saved(folder, graph_text(graph, format), format))) == content(graph)


@pytest.mark.parametrize("format", ["graphml", "sif", "dot", "dagitty", "modelstring"])
def test_separate_accents_come_back(folder, format):
    graph = read_graph([("e\u0301", "\u0338x"), ("\u212b", "\u00e9")])
    assert content(read_graph(saved(folder, graph_text(graph, format), format))) == content(graph)


@given(st.text("_x0A1: \n😀"))
def test_the_escape_is_reversible(name):
    assert unescape(escape(name, "[:😀]")) == name


@pytest.mark.parametrize("format", ["csv", "graphml", "dot"])
def test_numbers_and_reasons_come_back(folder, format):
    graph = Graph(("A", "B"), (Edge("A", "B", 0.25, -1, probability=0.875, fixed_by="collider"),))
    assert read_graph(saved(folder, graph_text(graph, format), format)).edges == graph.edges


def test_a_model_string_holds_one_dag_of_a_class():
    assert equivalent(graph_text(read_graph("A -- B -- C"), "modelstring"), "A -> B -> C")
    with pytest.raises(InputError, match="cycle A -> B -> A"):
        graph_text(read_graph("A -> B -> A"), "modelstring")


def discrete_network(nodes, rng):
    states = {name: ("1", "<5", "very high")[: 2 + k % 2] for k, name in enumerate(nodes)}
    parents = {name: tuple(nodes[max(0, k - 2) : k]) for k, name in enumerate(nodes)}
    parents[nodes[-1]] = ()
    tables = {
        name: rng.dirichlet(np.ones(len(own)), [len(states[p]) for p in parents[name]])
        for name, own in states.items()
    }
    return DiscreteNetwork(states, parents, tables)


DISCRETE = discrete_network(ODD_NAMES, np.random.default_rng(0))


@given(st.lists(names, min_size=1, max_size=5, unique=True))
def test_any_bif_comes_back(nodes):
    network = discrete_network(nodes, np.random.default_rng(0))
    back = parse_bif(bif_text(network))
    assert (back.states, back.parents) == (network.states, network.parents)
    for name in nodes:
        np.testing.assert_allclose(back.tables[name], network.tables[name], rtol=1e-12)


@pytest.mark.pandas
def test_networkx_reads_graphml(folder):
    further = pd.DataFrame({"effect": np.r_[np.nan, 1 : len(PAIRS)], "feedback": False})
    network = nx.read_graphml(saved(folder, graph_text(CHAIN, "graphml", further), "graphml"))
    assert set(network) == set(ODD_NAMES) - {"_x0041_"} | {"_x005F_x0041_"}
    assert {(unescape(a), unescape(b)) for a, b in network.edges} == PAIRS
    attributes = network.edges["</script>", "=1+1"]
    assert attributes == to_networkx(CHAIN, further).edges["</script>", "=1+1"]
    assert (attributes["effect"], attributes["sign"], attributes["feedback"]) == (1.0, -1, False)


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, check=False)


def test_graphviz_reads_dot_and_draws_each_name_as_it_is(folder):
    path = saved(folder, graph_text(CHAIN, "dot"), "dot")
    layout = json.loads(run("dot", "-Tjson0", path).stdout)
    nodes = [unescape(node["name"]) for node in layout["objects"]]
    assert {(nodes[edge["tail"]], nodes[edge["head"]]) for edge in layout["edges"]} == PAIRS
    drawn = run("dot", "-Tsvg", path)
    texts = ElementTree.fromstring(drawn.stdout).findall(".//{*}text")
    assert {text.text for text in texts} == set(ODD_NAMES) and not drawn.stderr


def test_pyagrum_reads_bif(folder):
    agrum = pytest.importorskip("pyagrum")
    network = agrum.loadBN(str(saved(folder, bif_text(DISCRETE), "bif")))
    written = {unescape(name): name for name in network.names()}
    assert written.keys() == set(ODD_NAMES)
    for name, table in DISCRETE.tables.items():
        family = [written[member] for member in (*DISCRETE.parents[name], name)]
        for index in np.ndindex(table.shape):
            theirs = network.cpt(written[name])[dict(zip(family, index, strict=True))]
            assert theirs == pytest.approx(table[index], abs=1e-6)


def run_r(package, code, path):
    if run("Rscript", "-e", f"library({package}); library(jsonlite)").returncode:
        pytest.skip(f"R's {package} is not installed")
    start = f"library({package}); path <- commandArgs(TRUE)[1];"
    text = "text <- paste(readLines(path, encoding='UTF-8'), collapse='\\n');"
    done = run(
        "Rscript", "-e", f"{start} {text} cat(jsonlite::toJSON({{{code}}}, digits=12))", path
    )
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


def test_bnlearn_reads_the_model_string(folder):
    path = saved(folder, graph_text(CHAIN, "modelstring"), "txt")
    nodes, arcs = run_r("bnlearn", "g <- model2network(text); list(nodes(g), arcs(g))", path)
    assert set(map(unescape, nodes)) == set(ODD_NAMES)
    assert {(unescape(a), unescape(b)) for a, b in arcs} == PAIRS


def test_bnlearn_reads_bif(folder):
    path = saved(folder, bif_text(DISCRETE), "bif")
    tables = run_r("bnlearn", "lapply(read.bif(path), function(node) c(node$prob))", path)
    assert set(map(unescape, tables)) == set(ODD_NAMES)
    for name, values in tables.items():
        ours = np.moveaxis(DISCRETE.tables[unescape(name)], -1, 0)
        np.testing.assert_allclose(values, ours.ravel(order="F"), atol=1e-9)


def test_dagitty_reads_its_format(folder):
    path = saved(folder, graph_text(CHAIN, "dagitty"), "txt")
    nodes, edges = run_r("dagitty", "g <- dagitty(text); list(names(g), edges(g))", path)
    assert set(map(unescape, nodes)) == set(ODD_NAMES)
    assert {(unescape(edge["v"]), unescape(edge["w"])) for edge in edges} == PAIRS
