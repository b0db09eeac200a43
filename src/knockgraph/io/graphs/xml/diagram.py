"""What KGML and GPML share: a line joins boxes, and a box may hold several genes or other boxes.

A line becomes an edge from every gene at one end to every gene at the other.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from knockgraph._runtime.errors import InputError
from knockgraph.io.graphs.building import listed_graph
from knockgraph.io.graphs.edge_list import Edge, EdgeList, check_edge_count

MAX_GROUP_MEMBERS = 1_000_000


class Diagram:
    def __init__(self) -> None:
        self.genes_in: dict[str, list[str]] = defaultdict(list)
        self.boxes_in: dict[str, list[str]] = defaultdict(list)
        self.aliases: dict[str, dict[str, None]] = {}
        self.edges: list[Edge] = []
        self.lines = self.loose_lines = self.members_seen = 0

    def add_gene(self, box: str, gene: str, aliases: Sequence[str]) -> None:
        if box:
            self.genes_in[box].append(gene)
        self.aliases.setdefault(gene, {}).update(dict.fromkeys(filter(None, aliases)))

    def genes(self, box: str) -> list[str]:
        """The genes in a box and in the boxes within it."""
        boxes, seen = [box], {box}
        for outer in boxes:
            self.members_seen += len(self.boxes_in[outer]) + len(self.genes_in[outer])
            boxes += (inner for inner in dict.fromkeys(self.boxes_in[outer]) if inner not in seen)
            seen.update(self.boxes_in[outer])
        if self.members_seen > MAX_GROUP_MEMBERS:
            raise InputError(f"Its lines end at over {MAX_GROUP_MEMBERS:,} members, the limit.")
        return list(dict.fromkeys(gene for inner in boxes for gene in self.genes_in[inner]))

    def add_line(self, start: str, end: str, sign: int, directed: bool) -> None:
        """Join two boxes. ``sign`` is 0 if the line states none."""
        sources, targets = self.genes(start), self.genes(end)
        self.lines += 1
        self.loose_lines += not (sources and targets)
        check_edge_count(len(self.edges) + len(sources) * len(targets))
        pairs = product(sources, targets)
        self.edges += (
            Edge(a, b, 1.0, sign or 1, directed, signed=bool(sign)) for a, b in pairs if a != b
        )

    def graph(self, title: str, naming: str, words: Iterable[str] = ()) -> EdgeList:
        notes = [f"{naming} A line to a group or a family of genes is an edge to each member."]
        if self.loose_lines:
            notes.append(
                f"Left out {self.loose_lines} of {self.lines} lines, which do not have a gene or "
                "a compound at both ends."
            )
        aliases = {gene: tuple(others) for gene, others in self.aliases.items()}
        return listed_graph(self.edges, aliases, words, notes, aliases=aliases, title=title)
