"""Graphviz's DOT language, and dagitty's dialect of it."""

import re
from collections.abc import Iterator
from itertools import product

from knockgraph.io.graphs.attributes import Rows, drawn, understood
from knockgraph.io.graphs.building import Line, drawn_graph
from knockgraph.io.graphs.edge_list import MAX_NESTING, EdgeList, check_edge_count
from knockgraph.io.graphs.names import escape
from knockgraph.io.graphs.tokens import COMMENT, Tokens

DOT_KINDS = ("digraph", "graph")
DAGITTY_KINDS = ("dag", "pdag", "mag", "pag")
OPENING = re.compile(
    rf"(?:\s+|{COMMENT}|#[^\n]*)*+(?:strict\s+)?(?:{'|'.join(DOT_KINDS + DAGITTY_KINDS)})\b"
    r'\s*+(?:"[^"]*"|[\w.-]*+)\s*+\{',
    re.DOTALL | re.IGNORECASE,
)
_TAG = "<(?:[^<>]|<[^<>]*+>)*+>"
# Graphviz would cut a bare HLA-A in two. Whoever typed it meant one gene.
_GRAMMAR = re.compile(
    rf'(?P<skip>\s+|{COMMENT}|#[^\n]*)|(?P<quoted>"(?:[^"\\]|\\.)*+")'
    rf"|(?P<operator><->|->|<-|--|@-[>@]?|-@)|(?P<html><(?:[^<>]|{_TAG})*+>)"
    r"|(?P<word>-?(?:[\w.]|[^\x00-\x7f\s]|-(?=\w))++)|(?P<mark>.)",
    re.DOTALL,
)

Attributes = dict[str, str]


def parse_dot(text: str) -> EdgeList:
    """Read the text of a DOT or dagitty file."""
    return _Parser(text).graph()


def _meaning(operator: str, attributes: Attributes) -> Attributes:
    """What an edge states, by the marks that Graphviz draws: ``dir`` says which ends have one."""
    pointing = {"->": "forward", "<-": "back", "<->": "both"}.get(operator, "none")
    pointing = attributes.get("dir", pointing).lower()
    shapes = [
        attributes.get(end, "normal").lower() if pointing in (way, "both") else "none"
        for end, way in (("arrowtail", "back"), ("arrowhead", "forward"))
    ]
    tail, head = ("|" if "tee" in s else ">" if s.replace("none", "") else "" for s in shapes)
    meaning = drawn(understood(attributes), tail, head, attributes.get("label", ""))
    # causal-learn and Tetrad name both shapes, and mean by them the marks of a mixed graph.
    named = pointing == "both" and attributes.keys() >= {"arrowtail", "arrowhead"}
    if named and "odot" in shapes and set(shapes) <= {"odot", "normal", "none"}:
        meaning["drawn"] = "o-o"
    elif operator == "<->" or (named and shapes == ["normal", "normal"]):
        meaning["common_cause"] = "true"
    return meaning


class _Parser(Tokens):
    def __init__(self, text: str) -> None:
        super().__init__(text, _GRAMMAR)
        self.labels: dict[str, str] = {}
        self.lines: list[Line] = []
        self.dagitty = False

    def graph(self) -> EdgeList:
        self.accept("strict")
        self.dagitty = self.expect(*DOT_KINDS, *DAGITTY_KINDS) in DAGITTY_KINDS
        if self.text != "{":
            self.name()
        self.block({}, depth=1)
        self.accept(";")
        if self.kind != "end":
            self.unexpected("one graph only")
        return drawn_graph(self.labels, self.lines)

    def name(self) -> str:
        if self.text == "<":
            self.fail("this '<' is never closed.")
        if self.kind == "html":
            return re.sub(_TAG, "", self.take()[1:-1]).strip()
        if self.kind == "word":
            return self.take()
        parts: list[str] = []
        while not parts or self.accept("+"):
            if self.kind != "quoted":
                self.unexpected("a name (in double quotes, if it has odd characters)")
            parts.append(re.sub(r"\\\r?\n", "", self.take()[1:-1]).replace(r"\"", '"'))
        return "".join(parts)

    def attributes(self) -> Attributes:
        attributes = {}
        while self.accept("["):
            while not self.accept("]"):
                key = self.name()
                attributes[key] = self.name() if self.accept("=") else ""
                self.accept(",", ";")
        return attributes

    def block(self, inherited: Attributes, depth: int) -> list[str]:
        """Read statements in braces, and return the nodes that they mention."""
        if depth > MAX_NESTING:
            self.fail(f"braces are nested more than {MAX_NESTING} deep, which is the limit.")
        self.expect("{")
        edge_defaults = dict(inherited)
        mentioned: dict[str, None] = {}
        while not self.accept("}"):
            if self.kind == "end":
                self.unexpected("'}'")
            if keyword := self.accept("graph", "node", "edge"):
                defaults = self.attributes()
                if keyword == "edge":
                    edge_defaults |= _relevant(defaults)
            elif not self.accept(";", ","):
                mentioned |= dict.fromkeys(self.statement(edge_defaults, depth))
        return list(mentioned)

    def statement(self, edge_defaults: Attributes, depth: int) -> list[str]:
        ends, operators = [self.operand(edge_defaults, depth)], []
        while self.kind == "operator":
            if "@" in self.text:
                self.fail("the circle marks of a PAG have no meaning in a causal graph.")
            operators.append(self.take())
            ends.append(self.operand(edge_defaults, depth))
        attributes = self.attributes()
        if not operators and attributes.get("label", r"\N") != r"\N":
            self.labels |= dict.fromkeys(ends[0], attributes["label"].strip())
        attributes = edge_defaults | _relevant(attributes)
        if "invis" in attributes.get("style", ""):  # such an edge only steers the layout
            operators = []
        for sources, operator, targets in zip(ends, operators, ends[1:], strict=False):
            check_edge_count(len(self.lines) + len(sources) * len(targets))
            self.lines += product(sources, targets, [_meaning(operator, attributes)])
        return [node for end in ends for node in end]

    def operand(self, edge_defaults: Attributes, depth: int) -> list[str]:
        """The nodes on one side of an operator; none for a setting of the graph."""
        if self.accept("subgraph") and self.text != "{":
            self.name()
        if self.text == "{":
            return self.block(edge_defaults, depth + 1)
        nodes: list[str] = []
        while not nodes or (not self.dagitty and self.accept(",")):
            node = self.name()
            if self.accept("="):
                self.name()
                break
            while not self.dagitty and self.accept(":"):
                self.name()  # A port says only where the line meets the box.
            self.labels.setdefault(node, "")
            nodes.append(node)
        return nodes


def _relevant(attributes: Attributes) -> Attributes:
    drawing = ("dir", "arrowhead", "arrowtail", "label", "style")
    return understood(attributes) | {key: attributes[key] for key in drawing if key in attributes}


def _quoted(value: object) -> str:
    # Graphviz has no escape for a final backslash, and keeps names that start with % for itself.
    return '"' + escape(str(value), r"\\|^%").replace('"', r"\"") + '"'


def dot_lines(graph: EdgeList, attributes: Rows) -> Iterator[str]:
    yield "digraph {"
    for node in graph.nodes:
        # When it draws, Graphviz expands backslashes and HTML entities.
        shown = node if node.isprintable() else escape(node)
        label = shown.replace("\\", "\\\\").replace("&", "&amp;").replace('"', r"\"")
        plain = f'"{label}"' == _quoted(node)
        yield f"  {_quoted(node)};" if plain else f'  {_quoted(node)} [label="{label}"];'
    for edge, row in zip(graph.edges, attributes, strict=True):
        # To Graphviz, "weight" is a hint for the layout.
        values = {"strength" if key == "weight" else key: value for key, value in row.items()}
        if not edge.directed:
            values |= {"dir": "both" if edge.common_cause else "none", "style": "dashed"}
        elif edge.sign < 0:
            values["arrowhead"] = "tee"
        listed = ", ".join(f"{_quoted(key)}={_quoted(value)}" for key, value in values.items())
        yield f"  {_quoted(edge.source)} -> {_quoted(edge.target)} [{listed}];"
    yield "}"


def dagitty_lines(graph: EdgeList, _: Rows) -> Iterator[str]:
    yield "pdag {" if any(edge.key[1] == "--" for edge in graph.edges) else "dag {"
    # To dagitty these are keywords, even in quotes.
    name = {node: '"' + escape(node, r'["\\]|^(?=(graph|node)$).') + '"' for node in graph.nodes}
    yield from name.values()
    for edge in graph.edges:
        sign = ' [sign="-1"]' if edge.sign < 0 else ""
        yield f"{name[edge.source]} {edge.key[1]} {name[edge.target]}{sign}"
    yield "}"
