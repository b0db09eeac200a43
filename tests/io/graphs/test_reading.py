import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from knockgraph import InputError, read_graph
from knockgraph.io.graphs.bif import parse_bif
from tests.io.graphs import samples


def claims(graph):
    """The edges as text, with -| for a negative edge."""
    return {
        " ".join(edge.key).replace("->", "-|")
        if edge.sign < 0 and edge.directed
        else " ".join(edge.key)
        for edge in graph.edges
    }


@pytest.fixture
def read(tmp_path):
    def read_content(content, name="graph.txt", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return read_graph(path)

    return read_content


@pytest.mark.parametrize(
    "text",
    [
        "source,target,sign\nNA,7124,1\n7124,IFN-γ,-1\n",
        "To;From;Effect\n7124;NA;Activation\nIFN-γ;7124;Inhibition\n",
        "My pathway\n\nSource Node\tTarget Node\tweight\nNA\t7124\t1\n\n7124\tIFN-γ\t-1.0\n",
        "TF,Target gene,mor,source\nNA,7124,1,TRRUST\n7124,IFN-γ,-1,TRRUST\n",
        "gene1,gene2,weight\nNA,7124,+\n7124,IFN-γ,-\n",
        "source;target;weight\nNA;7124;0,5\n7124;IFN-γ;-1,5\n",
        "source,target,weight\nNA,7124,0\n7124,IFN-γ,-1\n",
        "source,target,weight\nNA,7124,0.5\n7124,IFN-γ,-2\nNA,IFN-γ,0\n",
        '"","from","to","type"\n"1","NA","7124","upregulates"\n"2","7124","IFN-γ","inactivates"\n',
        "NA,7124,1\n7124,IFN-γ,-1\n",
        "NA 1 7124\n7124 -1 IFN-γ\n",
        "NA\tactivates\t7124\n7124\trepresses\tIFN-γ\n",
        ",NA,7124,IFN-γ\nNA,0,1,0\n7124,0,0,-1\nIFN-γ,0,0,0\n",
    ],
)
def test_edge_tables_as_people_save_them(read, text):
    assert claims(read(text)) == {"NA -> 7124", "7124 -| IFN-γ"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A,B\n", {"A -> B"}),
        ("A,B\nTF,ALB\nSRC,C\n", {"A -> B", "TF -> ALB", "SRC -> C"}),
        ("gene1,gene2\ngene2,gene3\n", {"gene1 -> gene2", "gene2 -> gene3"}),
        ("G1\tG2\t1\nG2\tG1\t0\n", {"G1 -> G2"}),
        ("source,target\n", set()),
        ("source,target,sign\nA,B,-1\nA,B,1\nA,B,-1\n", {"A -> B"}),
        (samples.TABLE, {"A -| B", "B -- C"}),
    ],
)
def test_what_is_an_edge(read, text, expected):
    assert claims(read(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "A pd B C\nC -1 D\n",
        "A\tpd\tB\t\nA pd C\n\nC\tInhibits\tD",
        '"A";"1";"B";"C"\n"C";"-1";"D";\n',
        "Pathway\nSource,Interaction,Target\nA,1,B\nA,1,C\nC,-1,D\n",
    ],
)
def test_sif_as_people_save_it(read, text):
    graph = read(text, "PATHWAY.SIF")
    assert claims(graph) == {"A -> B", "A -> C", "C -| D"} and len(graph.nodes) == 4


def test_a_folder_stands_for_the_network_in_it(read, tmp_path):
    assert read(samples.NETWORK_JSON, "network.json") == read_graph(tmp_path)


def test_a_weight_that_is_a_sign_leaves_the_size_at_one(read):
    graph = read("source,target,weight\nA,B,-1\nB,C,0\nC,D,1\n")
    assert [(edge.weight, edge.sign) for edge in graph.edges] == [(1, -1), (1, 1), (1, 1)]
    assert "signs" in graph.notes[0]


@pytest.mark.pandas
def test_python_objects_and_excel(tmp_path):
    frame = pd.DataFrame({"from": [1.0, 2.0], "to": [2, 3], "weight": [0.5, -2]})
    frame.to_excel(tmp_path / "edges.xlsx", index=False)
    matrix = pd.DataFrame([[0, 0.5, 0], [0, 0, -2], [0, 0, 0]], [1, 2, 3], [1, 2, 3])
    triples = [(1, 2, 0.5), (2, 3, -2)]
    network = nx.DiGraph([(1, 2, {"weight": 0.5}), (2, 3, {"weight": 2, "sign": -1})])
    for source in (frame, tmp_path / "edges.xlsx", matrix, triples, pd.DataFrame(triples), network):
        edges = [(e.source, e.target, e.weight, e.sign) for e in read_graph(source).edges]
        assert edges == [("1", "2", 0.5, 1), ("2", "3", 2, -1)]


FORMATS = {
    "DOT": {
        *("EGF -> EGFR", "EGFR -> KRAS", "EGFR -> PI3K", "PTEN -| HLA-A", "NF1 -| HLA-A"),
        *('KRAS -- say "hi"', "KRAS -> RAF"),
    },
    "DAGITTY": {"X -> M", "X -> Y", "M -> Y", "Z 1 -> Y", "X <-> Z 1"},
    "BIF": {"power -> dial", "power -> lamp", "dial -> lamp"},
    "SIF": {"EGF -> EGFR", "EGFR -- KRAS", "EGFR -- PI3 kinase", "PTEN -| PI3 kinase"},
    "MODEL_STRING": {"A -> B", "A -> C", "B -> C"},
    "GRAPHML": {"EGF -> EGFR", "EGF -- PTEN"},
    "KGML": {
        *("1956 -> 207", "1956 -> 208", "2064 -> 207", "2064 -> 208", "1956 -- 2064"),
        *("207 -| 2309", "208 -| 2309", "207 -> 208", "208 -> 207"),
    },
    "GPML": {"BAX -> CYCS", "BAK1 -> CYCS", "BCL2 -| CYCS", "BAX -> DIABLO", "BAK1 -> DIABLO"},
    "NETWORK_JSON": {"A -| B"},
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_plain_and_as_windows_saves_it(read, name):
    text, file = getattr(samples, name), "graph.sif" if name == "SIF" else "graph.txt"
    graph = read(text, file)
    assert claims(graph) == FORMATS[name]
    assert ("lonely" in graph.nodes) == ("lonely" in text)
    assert read(gzip.compress(text.replace("\n", "\r\n").encode("utf-16")), f"{file}.gz") == graph


def test_ids_match_data_named_either_way(read):
    kegg = read(samples.KGML)
    assert kegg.matched_to(["207", "2309"]) == kegg
    assert {"AKT1 -| FOXO3", "208 -| FOXO3"} < claims(kegg.matched_to(["AKT1", "FOXO3", "ERBB"]))
    assert "1956" in kegg.matched_to(["ERBB"]).nodes
    assert "hsa:208" in kegg.matched_to(["hsa:208"]).nodes
    assert "581 -> CYCS" in claims(read(samples.GPML).matched_to(["581"]))
    omnipath = read("source,target,source_genesymbol,target_genesymbol,is_inhibition\nP1,P2,A,B,1")
    assert claims(omnipath.matched_to("AB")) == {"A -| B"}


def test_every_gene_of_a_kegg_box_is_found_by_its_symbol(read):
    matched = read(samples.KGML).matched_to(["AKT1", "AKT2", "FOXO3"])
    assert {"AKT1 -| FOXO3", "AKT2 -| FOXO3"} < claims(matched)


def test_the_data_decide_whether_letter_case_matters(read):
    graph = read("source,target\nEGFR,kras\nKRAS,Raf1\n")
    assert "'kras / KRAS'" in graph.notes[0]
    assert claims(graph.matched_to(["KRAS", "RAF1"])) == {"EGFR -> KRAS", "KRAS -> RAF1"}
    assert graph.matched_to(["KRAS", "kras"]) == graph


def test_in_the_fly_two_genes_may_differ_in_case_alone():
    graph = read_graph("dl -> sna -> Dl")
    assert graph.matched_to(["Dl", "sna", "CG1234"]) == graph


@pytest.mark.parametrize("name", ["a.graphml", "a.kgml", "a.gpml", "a.dot"])
def test_an_empty_file_is_called_so(read, name):
    with pytest.raises(InputError, match=f"{name} is empty"):
        read("", name)


@pytest.mark.parametrize("name", ["GRAPHML", "GPML", "DOT"])
def test_accents_as_a_mac_stores_them(read, name):
    text = getattr(samples, name).replace("PTEN", "Prote\u0301ine").replace("BAX", "Prote\u0301ine")
    assert "Prot\u00e9ine" in read(text).nodes


def test_the_three_ways_to_write_a_bif_table():
    network = parse_bif(samples.BIF)
    assert network.states["dial"] == ("<5", "5-12", "12+")
    np.testing.assert_allclose(network.tables["dial"], [[0.1, 0.2, 0.7], [0.5, 0.25, 0.25]])
    np.testing.assert_allclose(network.tables["lamp"][..., 1], [[0, 0, 0], [0, 0.6, 0.9]])


def _names(count):
    return " ".join(f"g{k}" for k in range(count))


WIDE_BIF = "".join(f"variable g{k} {{ type discrete [2] {{a, b}}; }}" for k in range(30))

REFUSED = {
    "line 3: the sign is 'maybe'": ("a.csv", "source,target,sign\nA,B,1\nB,C,maybe\n"),
    "line 2: the weight is 'big'": ("a.csv", "source,target,weight\nA,B,big\n"),
    "line 2: the mark in '1,500'": ("a.tsv", "source\ttarget\tweight\nA\tB\t1,500\n"),
    "from 0 to 1": ("a.csv", "source,target,probability\nA,B,80\n"),
    "line 2: the edge to 'B' has no source": ("a.csv", "source,target\n,B\n"),
    "no columns named source and target": ("a.csv", "sorce,target\nA,B\n"),
    "it starts with 'x', 'y', 'score'": ("a.csv", "x,y,score\nA,B,0.4\n"),
    "a zero byte": ("a.sif", "A pp B\0\n"),
    "is empty": ("a.sif", "\n"),
    "line 2: 'B C' has two fields": ("a.sif", "A pp B\nB C\n"),
    "line 2: expected a name": ("a.dot", "digraph {\nA -> }"),
    "found the end of the file": ("a.dot", "digraph { A -> B"),
    "circle marks": ("a.txt", "pag { A @-> B }"),
    "braces are nested more than 100": ("a.dot", "digraph " + "{" * 5000),
    "more than 2,000,000 edges": (
        "a.dot",
        f"digraph {{ {{{_names(1500)}}} -> {{{_names(1500)}}} }}",
    ),
    "XML is nested more than 100": ("a.xml", "<graphml>" * 5000),
    "declares entities": ("a.xml", '<!DOCTYPE g [<!ENTITY a "b">]><graphml>&a;</graphml>'),
    "damaged or cut short": ("a.xml", samples.KGML[:300]),
    "<sbml> is not read": ("a.xml", "<sbml/>"),
    "GML is not read": ("a.gml", "graph [\n node [ id 0 ]\n]"),
    "only a picture": ("a.gpml", "<Pathway><Line><Graphics><Point/></Graphics></Line></Pathway>"),
    "no relation between genes": ("a.xml", "<pathway/>"),
    "needs a newer knockgraph": ("a.json", samples.NETWORK_JSON.replace(": 1,", ": 99,")),
    "not a saved network": ("a.json", '{"elements": []}'),
    "sum to 1.3, not 1": ("a.bif", samples.BIF.replace("0.3, 0.7", "0.6, 0.7")),
    r"given \(off, <5\) are missing": ("a.bif", samples.BIF.replace("default 1, 0;", "")),
    "'On' is not among the states": ("a.bif", samples.BIF.replace("(on, 12+)", "(On, 12+)")),
    "passes the limits": ("a.bif", f"{WIDE_BIF} probability ({_names(30)}) {{default .5 .5;}}"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_with_its_name_and_cause(read, message):
    name, text = REFUSED[message]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(text, name)


def test_an_external_entity_is_never_read(read, tmp_path):
    (tmp_path / "other.txt").write_text("PRIVATE")
    entity = f'<!ENTITY x SYSTEM "{(tmp_path / "other.txt").as_uri()}">'
    with pytest.raises(InputError, match="declares entities"):
        read(f"<!DOCTYPE graphml [{entity}]>" + samples.GRAPHML.replace("EGF<", "&x;<"))


@pytest.mark.parametrize(
    "source", [("AB", "CD"), [("A",)], [("A", None)], {"A": "B"}, 3, np.eye(3)]
)
def test_what_is_not_a_list_of_pairs_is_refused(source):
    with pytest.raises(InputError, match="pairs"):
        read_graph(source)


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [
        ("dagitty/M-bias.txt", 3, 3),
        ("dagitty/Sebastiani_2005.txt", 36, 60),
        ("dot/ActivityNetwork_model_Nr0_Uniprot.dot", 155, 177),
        ("dot/interactiongraphs_topology.dot", 15, 22),
        ("gpml/WP248_2010a.gpml", 85, 143),
        ("graphml/atted.graphml", 41, 118),
        ("graphml/exptest.graphml", 41, 118),
        ("graphml/yFilesSample.xml", 3, 3),
        ("kgml/hsa04010.xml", 270, 891),
        ("kgml/hsa04012.xml", 91, 213),
        ("kgml/hsa04210.xml", 85, 173),
        ("sif/LiverPKNDREAM.sif", 40, 58),
        ("sif/ToyPKNMMB.sif", 15, 16),
        ("sif/galFiltered.sif", 330, 358),
        ("tsv/collectri.tsv", 6894, 42410),
        ("tsv/omnipath_carnival.tsv", 6124, 19806),
    ],
)
def test_public_files_load(shared_data, name, nodes, edges):
    graph = read_graph(shared_data / "graph_files" / name)
    assert (len(graph.nodes), len(graph.edges)) == (nodes, edges)


def test_public_diagrams_have_the_textbook_edges(shared_data):
    erbb = read_graph(shared_data / "graph_files/kgml/hsa04012.xml")
    assert {"1950 -> 1956", "207 -| 572"} < claims(erbb)
    assert "EGF -> EGFR" in claims(erbb.matched_to(["EGF", "EGFR"]))
    assert "CASP9 -> CASP3" in claims(read_graph(shared_data / "graph_files/gpml/WP248_2010a.gpml"))


def test_loose_lines_give_the_edges_of_the_same_diagram_with_attached_ones(shared_data):
    folder = shared_data / "graph_files/gpml"
    loose = claims(read_graph(folder / "Hs_Apoptosis.gpml"))
    assert {"FASLG -> FAS", "MDM2 -| TP53", "DIABLO -| BIRC5"} < loose and len(loose) > 60
    assert loose < claims(read_graph(folder / "WP248_2010a.gpml"))
