"""What every graph file becomes, and is written from: named nodes and labelled edges."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

from knockgraph._runtime.errors import InputError, listing

# Whole regulatory databases are far below these.
MAX_EDGES = 2_000_000
MAX_NESTING = 100


@dataclass(frozen=True)
class Edge:
    """An edge. If not ``directed``, its direction is unknown or it stands for a common cause.

    ``fixed_by`` says what settles the direction of a learned edge. If not ``signed``, its source
    states no sign, or both, and ``sign`` is 1 only for want of one.
    """

    source: str
    target: str
    weight: float = 1.0
    sign: int = 1
    directed: bool = True
    probability: float | None = None
    common_cause: bool = False
    fixed_by: str = ""
    signed: bool = field(default=True, compare=False)

    @property
    def key(self) -> tuple[str, str, str]:
        """The same for edges that make the same claim, such as (A, --, B) and (B, --, A)."""
        if self.directed:
            return self.source, "->", self.target
        first, second = sorted((self.source, self.target))
        return first, "<->" if self.common_cause else "--", second


@dataclass(frozen=True, repr=False)
class EdgeList:
    """Nodes, isolated ones included, and edges. It may have cycles and self-loops.

    Attributes
    ----------
    notes
        How a file was understood.
    aliases
        Other names that the file gives a node, such as the symbol of an Entrez id.
    probabilities
        Of each edge (source, target) that a table lists, whether in its network or not.
    title
        The name that a pathway diagram gives itself.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    notes: tuple[str, ...] = ()
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)
    probabilities: Mapping[tuple[str, str], float] = field(default_factory=dict, compare=False)
    title: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.nodes):,} nodes, {len(self.edges):,} edges)"

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Edge],
        nodes: Iterable[str] = (),
        notes: Iterable[str] = (),
        **fields: Any,
    ) -> Self:
        """The graph of these edges, each kept once, and of any further nodes.

        Of an edge that is listed again, a stated sign is kept over none, and then the greater
        weight. Opposite signs of the same weight leave it unsigned. Order plays no part.
        """
        names, notes = dict.fromkeys(nodes), list(notes)
        listed: dict[tuple[str, str, str], list[Edge]] = defaultdict(list)
        for count, edge in enumerate(edges, 1):
            check_edge_count(count)
            names[edge.source] = names[edge.target] = None
            listed[edge.key].append(edge)
        kept, disputed = [], []
        for key, (edge, *again) in listed.items():
            if again:
                stated = [one for one in (edge, *again) if one.signed] or [edge, *again]
                edge = max(stated, key=lambda one: (one.weight, one.sign))
                claims = {(one.weight, one.sign) for one in stated}
                if len(claims) > 1:
                    disputed.append(" ".join(key))
                if (edge.weight, -edge.sign) in claims:
                    edge = replace(edge, signed=False)
            kept.append(edge)
        if disputed:
            notes.append(
                "Edges given twice with different signs or weights keep the greater weight or, "
                f"at equal weights, have no sign: {listing(disputed, 3)}."
            )
        return cls(tuple(names), tuple(kept), tuple(notes), **fields)

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def isolated(self) -> list[str]:
        joined = {node for edge in self.edges for node in (edge.source, edge.target)}
        return [node for node in self.nodes if node not in joined]


def check_edge_count(count: int) -> None:
    """Refuse a graph with too many edges, which a small file can imply through its groups."""
    if count > MAX_EDGES:
        raise InputError(
            f"The graph has more than {MAX_EDGES:,} edges, which is the limit. "
            "Use the part that concerns your genes."
        )


def cycle_in(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """The nodes of a cycle, with the first one again at the end; empty if there is none."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for parent, child in pairs:
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except CycleError as error:
        return error.args[1]
    return []
