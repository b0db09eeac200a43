"""From the attributes of a row or a drawn line to the edges that they state.

Every format comes down to the same two things: a mark at each end of a line, and words or numbers
about it. There is an edge into each end that has a head. Its sign comes from the words or
numbers, or else from the shape of that head. If neither states one, the edge is unsigned.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from knockgraph._runtime.errors import InputError
from knockgraph.io.graphs import vocabulary
from knockgraph.io.graphs.edge_list import Edge
from knockgraph.io.graphs.vocabulary import BLANK, FLAGS, marks_of, number, roles, sign_of

Attributes = Mapping[str, str]
"""What `understood` gives. A format that draws its edges adds "drawn", such as "<-" or "-|"."""

Rows = list[dict[str, Any]]
"""For each edge that is written, its attributes as plain Python values."""

REASONS = ("experiment", "collider", "propagated", "knowledge")
DIRECTIONS = {
    **dict.fromkeys(("unknown", "undirected"), "--"),
    **dict.fromkeys(("reverse", "reversed", "backward"), "<-"),
    **dict.fromkeys(("both", "bidirectional", "mutual"), "<->"),
    **dict.fromkeys(("forward", "directed", *REASONS), ""),
}
"""Words for a direction, and the line that each stands for if it is not the usual one."""

_SIGN_SOURCES = ("sign", "interaction", "is_inhibition", "direction", "drawn")
_LONGEST_VALUE = 200


def understood(attributes: Mapping[Any, object]) -> dict[str, str]:
    """The attributes that matter, as text, under the names in `vocabulary.ATTRIBUTES`."""
    given = {
        str(name): "1" if value is True else str(value)[:_LONGEST_VALUE]
        for name, value in attributes.items()
        if value is not None
    }
    return {role: "; ".join(given[name] for name in names) for role, names in roles(given).items()}


def drawn(attributes: Attributes, tail: str, head: str, label: str) -> dict[str, str]:
    """The attributes of a line with these marks, each ">", "|" or "". Its label may give a sign."""
    # A positive number beside a line is more often a size, a rank or a p-value.
    is_sign = sign_of(label) == -1 or (
        sign_of(label) and number(label) is None and "|" not in tail + head
    )
    sign = {"sign": label} if is_sign and not sign_of(attributes.get("interaction", "")) else {}
    return {**sign, **attributes, "drawn": f"{tail.replace('>', '<')}-{head}"}


def mixed_graph_line(line: str) -> Attributes:
    """The attributes of a line such as "-->" in a mixed graph, where "<->" is a common cause."""
    return {"common_cause": "true"} if line == "<->" else {"drawn": line}


def flag(attributes: Attributes, name: str, default: bool = False) -> bool:
    text = attributes.get(name, "").strip().casefold()
    if text not in BLANK and text not in FLAGS:
        raise InputError(f"{name} is {attributes[name]!r}, but must be true or false.")
    return FLAGS.get(text, default)


def amount(attributes: Attributes, name: str) -> float | None:
    text = attributes.get(name, "")
    if (value := number(text)) is None and text.strip().casefold() not in BLANK:
        raise InputError(f"the {name} is {text!r}, but must be a number.")
    return value


def make_edges(source: str, target: str, attributes: Attributes) -> list[Edge]:
    """The edge between two nodes, or both edges if the line has a head at each end.

    >>> [(e.source, e.target, e.sign) for e in make_edges("A", "B", {"direction": "<-|"})]
    [('A', 'B', -1), ('B', 'A', 1)]
    """
    return [
        Edge(target, source, *fields) if backwards else Edge(source, target, *fields)
        for backwards, fields in _stated(tuple(attributes.items()))
    ]


@lru_cache(maxsize=1024)  # a database has many rows, of few kinds
def _stated(items: tuple[tuple[str, str], ...]) -> list[tuple[bool, tuple[Any, ...]]]:
    """For each edge, whether it runs backwards, and its fields after the two names."""
    attributes = dict(items)
    words = attributes.get("interaction", "").strip().casefold()
    direction = attributes.get("direction", "").strip().casefold()
    common_cause = words.startswith(("common-cause", "<->")) or flag(attributes, "common_cause")
    tail, head = ("", "") if common_cause else _marks(attributes, words, direction)
    weight, sign = _weight_and_sign(attributes, words, direction)

    directed = bool(tail or head)
    use_adjacency = not directed and "adjacency" in attributes
    probability = amount(attributes, "adjacency" if use_adjacency else "probability")
    if probability is not None and not 0 <= probability <= 1 + 1e-9:
        raise InputError(f"the probability is {probability:g}, but must be from 0 to 1.")
    probability = None if probability is None else min(probability, 1.0)
    fixed_by = direction if direction in REASONS else ""

    # Where marks are typed into a table, "->" is the opposite of "-|", and so activates.
    by_mark = {"|": -1, ">": int(bool(marks_of(direction) or marks_of(words)))}
    ends = [(backwards, mark) for backwards, mark in ((False, head), (True, tail)) if mark]
    edges = []
    for backwards, mark in ends or [(False, "")]:
        own = sign or by_mark.get(mark, 0)
        fields = weight, own or 1, directed, probability, common_cause, fixed_by, bool(own)
        edges.append((backwards, fields))
    return edges


def _marks(attributes: Attributes, words: str, direction: str) -> tuple[str, str]:
    """The marks at the source and at the target, by the most explicit statement of them."""
    line = attributes.get("drawn", "->")
    if vocabulary.is_undirected(words) and "|" not in line:
        line = "--"
    elif vocabulary.is_passive(words):
        line = "<-"
    # Among words, a lone "-" is a sign.
    statements = DIRECTIONS.get(direction, direction), "" if words == "-" else words, line
    tail, head = next(filter(None, map(marks_of, statements)))
    if "o" in (tail, head):
        raise InputError(
            "the circle marks of a PAG leave open whether this is a cause at all. Keep the edges "
            "without circles, or give a DAG or a CPDAG."
        )
    if not flag(attributes, "directed", bool(tail or head)):
        return "", ""
    tail, head = (tail, head) if tail or head else ("", ">")
    return (tail, head) if flag(attributes, "a_is_acting", True) else (head, tail)


def _weight_and_sign(attributes: Attributes, words: str, direction: str) -> tuple[float, int]:
    """The size of the weight, and the first sign that is stated, or 0."""
    if (sign := sign_of(attributes.get("sign", ""))) is None:
        raise InputError(
            f"the sign is {attributes['sign']!r}. Use 1 or -1, or a word such as activates or "
            "inhibits."
        )
    # The column of weights may hold words such as "inhibits". A weight of 0 states no sign.
    text = attributes.get("weight", "")
    weight = (number(text) is None and sign_of(text)) or amount(attributes, "weight") or 0
    signs = [sign, sign_of(words)]
    if number(direction) in (None, -1, 1) and not marks_of(direction):
        signs.append(sign_of(direction))
    # OmniPath flags what most of its sources say, and what any of them says.
    for kind in ("consensus", "is"):
        if f"{kind}_inhibition" in attributes:
            inhibits = flag(attributes, f"{kind}_inhibition")
            signs.append(flag(attributes, f"{kind}_stimulation", not inhibits) - inhibits)
    # Beside another way to give the sign, a positive weight is only a size.
    if weight < 0 or attributes.keys().isdisjoint(_SIGN_SOURCES):
        signs.append(-1 if weight < 0 else int(weight > 0))
    return float(abs(weight) or 1), next(filter(None, signs), 0)


def interaction_of(edge: Edge) -> str:
    """The word that is written for an edge, and that `make_edges` understands."""
    sign = edge.sign if edge.signed else 0
    if edge.directed:
        return {1: "activates", -1: "inhibits", 0: "regulates"}[sign]
    kind = "common-cause" if edge.common_cause else "undirected"
    return kind + {1: "-positive", -1: "-negative", 0: ""}[sign]
