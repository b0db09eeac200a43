"""The pathway diagrams of WikiPathways and PathVisio."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from knockgraph._runtime.errors import InputError
from knockgraph.io.graphs.edge_list import MAX_NESTING, EdgeList
from knockgraph.io.graphs.vocabulary import number, sign_of
from knockgraph.io.graphs.xml.diagram import Diagram

MAX_LOOSE_BOXES = 2_000
_NO_HEAD = ("", "line", "undirected", "binding", "mim-binding", "mim-covalent-bond", "mim-gap")
_BRANCHES = ("mim-branching-left", "mim-branching-right")
_ACTIVATING = ("arrow", "directed", "catalysis", "conversion", "production", "translation")


class _End(NamedTuple):
    """The id that an end of a line is attached to, and the name of its arrowhead, if any."""

    box: str
    head: str

    @property
    def sign(self) -> int:
        return sign_of(self.head) or int(self.head.endswith(_ACTIVATING))


def read_gpml(root: Element) -> EdgeList:
    """A WikiPathways or PathVisio diagram. Nodes are named by their labels."""
    diagram = Diagram()
    for element in (*root.iter("DataNode"), *root.iter("Group"), *root.iter("State")):
        # A group has two ids: its members refer to one, and lines to the other.
        box = _id(element)
        if element.tag == "Group" and element.get("groupid"):
            diagram.boxes_in[box].append(element.attrib["groupid"])
        if element.tag == "State":
            diagram.boxes_in[box] += filter(None, [_reference(element)])
        elif element.get("groupref"):
            diagram.boxes_in[element.attrib["groupref"]].append(box)
        for state in element.iterfind("States/State"):
            diagram.boxes_in[_id(state)].append(box)
        if element.get("aliasref"):
            diagram.boxes_in[box].append(element.attrib["aliasref"])
        label = " ".join(element.get("textlabel", "").split())
        if element.tag == "DataNode" and label and element.get("type") not in ("Pathway", "Alias"):
            ids = [xref.get("id", xref.get("identifier", "")) for xref in element.findall("Xref")]
            diagram.add_gene(box, label, ids)

    lines = [e for e in (*root.iter("Line"), *root.iter("Interaction")) if e.findall("*/Point")]
    naming = "Nodes are the diagram's labels, with their database ids as aliases."
    if not any(_reference(point) for line in lines for point in line.iterfind("*/Point")):
        _attach_by_position(root, lines, diagram)
        naming += " No line is attached, so each end is given to the box beside it: check them."
    ends = list(map(_ends, lines))
    anchored = {
        _id(anchor): pair
        for line, pair in zip(lines, ends, strict=True)
        for anchor in line.iterfind("*/Anchor")
    }
    for start, end in ends:
        if start.head and end.head:
            _follow(end, start, anchored, diagram)
        elif not end.head and start.box in anchored:  # a plain line joins the one that it meets
            start, end = end, start
        _follow(start, end, anchored, diagram)
    if not diagram.edges:
        raise InputError(
            f"None of the {len(lines)} lines in this diagram is attached to a node at both ends, "
            "so it is only a picture. Connect them in PathVisio, or use a newer version of it."
        )
    return diagram.graph(root.get("name") or root.get("title", ""), naming)


def _follow(
    start: _End, end: _End, anchored: dict[str, tuple[_End, _End]], diagram: Diagram
) -> None:
    """Add a line, either end of which may be anchored on another line.

    If it starts on a line, it has that line's source. If it ends on one, it has that line's target.
    """
    heads = [end]
    for _ in range(MAX_NESTING):
        if start.box in anchored:
            start = anchored[start.box][0]
        elif heads[-1].box in anchored:
            heads.append(anchored[heads[-1].box][1])
    signs = [one.sign for one in heads if one.head]
    diagram.add_line(start.box, heads[-1].box, math.prod(signs) if signs else 0, bool(signs))


def _ends(line: Element) -> tuple[_End, _End]:
    """The tail and the head of a line."""
    first, *_, last = line.findall("*/Point") * 2
    # Until 2008 the head was named at the first point, though it is drawn at the last.
    shapes = first.get("arrowhead", ""), last.get("arrowhead") or first.get("head", "")
    tail, head = ("" if s.lower() in _NO_HEAD + _BRANCHES else s.lower() for s in shapes)
    start, end = _End(_reference(first), tail), _End(_reference(last), head)
    return (end, start) if tail and not head else (start, end)


def _attach_by_position(root: Element, lines: list[Element], diagram: Diagram) -> None:
    """Attach each end to the nearest thing drawn, if that is a gene within its own height.

    Diagrams that predate attached lines have no groups either, and stack their boxes instead.
    """
    things = [e for tag in ("DataNode", "Label", "Shape") for e in root.iter(tag)]
    if not 0 < len(things) <= MAX_LOOSE_BOXES or len(lines) > MAX_LOOSE_BOXES:
        return
    frames = np.array(
        [_numbers(e.find("Graphics"), "centerx centery width height") for e in things]
    )
    centre, half = frames[:, :2], frames[:, 2:] / 2
    is_gene = np.array([e.tag == "DataNode" for e in things])
    is_outline = np.array([e.tag == "Shape" for e in things])
    for k in np.flatnonzero(is_gene):
        touches = (abs(centre - centre[k]) <= 1.02 * (half + half[k])).all(axis=1) & is_gene
        diagram.boxes_in[_id(things[k])] += (_id(things[j]) for j in np.flatnonzero(touches))
    for point in (point for line in lines for point in line.iterfind("*/Point")):
        outside = abs(centre - _numbers(point, "x y")) - half
        distance = np.hypot(*outside.clip(0).T) - is_outline * outside.max(axis=1).clip(max=0)
        nearest = np.nan_to_num(distance, nan=np.inf).argmin()
        if distance[nearest] <= 2 * half[nearest, 1]:
            point.set("graphref", _id(things[nearest]))


def _numbers(element: Element | None, names: str) -> list[float]:
    values = (number(element.get(n, "")) if element is not None else None for n in names.split())
    return [math.nan if value is None or abs(value) > 1e9 else value for value in values]


def _id(element: Element) -> str:
    return element.get("graphid") or element.get("elementid") or f"unnamed {id(element)}"


def _reference(element: Element) -> str:
    return element.get("graphref") or element.get("elementref", "")
