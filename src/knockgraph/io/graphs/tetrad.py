"""The text in which Tetrad and causal-learn print a graph."""

import re
from itertools import accumulate

from knockgraph._runtime.errors import InputError, placed
from knockgraph.io.graphs.attributes import make_edges, mixed_graph_line
from knockgraph.io.graphs.edge_list import EdgeList

NODES = re.compile(r'^"?Graph Nodes:[\s",;]*+(.*)', re.MULTILINE | re.IGNORECASE)
_EDGES = re.compile(r'^"?Graph Edges:', re.MULTILINE | re.IGNORECASE)
_EDGE = re.compile(r"(?:\d+\.\s)?(.+?)\s([-<o]-[->o])\s(.+)")
_MOST_WORDS = 20


def parse_tetrad(text: str) -> EdgeList:
    """Read "Graph Nodes:" and "Graph Edges:", wherever they are in a program's output."""
    listed, start = NODES.findall(text), _EDGES.search(text)
    if len(listed) != 1 or not start:
        raise InputError("Tetrad's text must have one 'Graph Nodes:' and one 'Graph Edges:'.")
    names = (name.strip(' "\t') for name in listed[0].split(";" if ";" in listed[0] else ","))
    # A latent variable is in parentheses.
    nodes = dict.fromkeys(re.sub(r"^\((.+)\)$", r"\1", name) for name in names if name)
    edges = []
    first = text.count("\n", 0, start.end()) + 1
    for number, line in enumerate(text[start.end() :].split("\n"), first):
        if not (line := line.strip(' "\t,;')):
            continue
        if not (found := _EDGE.fullmatch(line)) and not line[0].isdigit():
            break  # the next section
        with placed(f"line {number}"):
            # Properties, such as "dd nl" or bootstrap frequencies, may follow the second name.
            starts = accumulate(found[3].split()[:_MOST_WORDS] if found else (), "{} {}".format)
            targets = [name for name in starts if name in nodes]
            if not found or not targets or found[1].strip() not in nodes:
                raise InputError(f"{line[:80]!r} is not an edge between two of the Graph Nodes.")
            edges += make_edges(found[1].strip(), targets[-1], mixed_graph_line(found[2]))
    return EdgeList.from_edges(edges, nodes)
