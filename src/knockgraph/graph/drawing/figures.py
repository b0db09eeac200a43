"""A drawing as a Matplotlib figure, made without pyplot."""

import io
import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knockgraph._runtime.errors import choose
from knockgraph._runtime.files import FilePath
from knockgraph._runtime.options import positive
from knockgraph._runtime.stamps import stamped, write_stamped
from knockgraph.graph.drawing import engine
from knockgraph.graph.drawing.diagram import Diagram
from knockgraph.graph.drawing.looks import PAPER

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.path import Path as Curve

MM_PER_INCH, POINTS_PER_INCH = 25.4, 72
WIDTHS = {"column": 89.0, "page": 183.0}
"""In millimetres: one column of a journal, and two."""
# PDF readers show no page beyond 200 inches, and a PNG is held in memory whole.
LONGEST_SIDE_INCHES = 100
MOST_PNG_PIXELS = 40e6
SIGNATURE = "knockgraph figure"
# Each format's metadata, less the date, so that a figure's file changes only when the figure does.
FORMATS: dict[str, dict[str, str | None]] = {
    ".svg": {"Creator": SIGNATURE, "Date": None},
    ".png": {"Software": SIGNATURE},
    ".pdf": {"Creator": SIGNATURE, "CreationDate": None},
}
# Labels stay text that an illustrator can edit, in the kind of font that journals ask for.
WHILE_SAVING: dict[Any, object] = {
    "svg.fonttype": "none",
    "svg.hashsalt": SIGNATURE,
    "pdf.fonttype": 42,
}
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
"""A gene's name is never a formula."""


def draw_graph(
    diagram: Diagram,
    path: FilePath | None = None,
    *,
    around: str | None = None,
    size: str | float | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw a network or a pathway in layers, with a legend. The options are those of ``plot``.

    In axes of the user's own, text and lines are scaled to the size that the axes have now.
    """
    if path is not None:
        choose("The figure's file ending", Path(path).suffix.lower(), FORMATS)
    diagram = diagram if around is None else diagram.around([around], further=True)
    if ax is None:
        if size is not None:
            size = choose("size", size, WIDTHS) if isinstance(size, str) else positive("size", size)
        drawing = engine.draw(diagram, width=size, widen=True)
        width, height = (float(drawing.svg[1][side][:-2]) for side in ("width", "height"))
        ax = _new_axes(width / MM_PER_INCH, height / MM_PER_INCH)
        if drawing.warning:
            warnings.warn(drawing.warning, stacklevel=3)
    else:
        width, height = (float(side) / ax.figure.dpi * MM_PER_INCH for side in ax.bbox.size)
        drawing = engine.draw(diagram, width=width, height=height)
    _show(drawing.svg, ax)
    figure = ax.figure.figure
    if path is not None:
        save_figure(figure, path)
    return figure


def save_figure(figure: "Figure", path: FilePath, *, overwrite: bool = False) -> None:
    """An unedited figure of ours is replaced, and another file only with ``overwrite``."""
    from matplotlib import rc_context

    width, height = figure.get_size_inches()
    dpi = min(300, (MOST_PNG_PIXELS / (width * height)) ** 0.5)
    suffix = Path(path).suffix.lower()
    with rc_context(WHILE_SAVING):
        content = _content(figure, suffix[1:], dpi=dpi, metadata=FORMATS[suffix])
    write_stamped(path, stamped(content, suffix[1:]), suffix[1:], overwrite=overwrite)


def _new_axes(width: float, height: float) -> "Axes":
    from matplotlib.figure import Figure

    excess = max(1, max(width, height) / LONGEST_SIDE_INCHES)
    figure = Figure((width / excess, height / excess), facecolor=PAPER)
    figure.set_layout_engine("none")
    # A notebook displays a plain Figure only after pyplot has started its backend.
    vars(figure)["_repr_png_"] = partial(_content, figure, "png", dpi=150)
    return figure.add_axes((0, 0, 1, 1))


def _content(figure: "Figure", format: str, **options: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=format, **options)
    return content.getvalue()


def _show(svg: engine.Shape, ax: "Axes") -> None:
    """Hand the engine's rectangles, paths and texts to Matplotlib."""
    from matplotlib.patches import FancyBboxPatch, PathPatch

    width, height = map(float, svg[1]["viewBox"].split()[2:])
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    points = ax.bbox.width / ax.figure.dpi * POINTS_PER_INCH / width
    for (tag, look, *text), left, top in _flattened(svg, 0, 0):
        x, y = left + look.get("x", 0), top + look.get("y", 0)
        if tag == "text":
            anchor = {"middle": "center", "end": "right"}.get(look.get("text-anchor"), "left")
            font = {"fontsize": look["font-size"] * points, "weight": look.get("font-weight")}
            ax.text(x, y, text[0], color=look["fill"], ha=anchor, **font, **VERBATIM)
            continue
        stroke = look.get("stroke-width", 0)
        # Matplotlib measures dashes in line widths.
        dashes = [float(length) / stroke for length in look.get("stroke-dasharray", "").split()]
        style = {
            "facecolor": look["fill"],
            "edgecolor": look.get("stroke", "none"),
            "linewidth": stroke * points,
            "linestyle": (0, dashes) if dashes else "-",
        }
        if tag == "rect":
            corners = f"round,pad=0,rounding_size={look.get('rx', 0)}"
            ax.add_artist(FancyBboxPatch((x, y), look["width"], look["height"], corners, **style))
        else:
            ax.add_artist(PathPatch(_curve(look["d"], x, y), **style))


def _flattened(
    shape: engine.Shape, left: float, top: float
) -> Iterator[tuple[engine.Shape, float, float]]:
    """The visible shapes, each with the origin of its group."""
    tag, attributes, *children = shape
    if tag in ("rect", "path", "text"):
        yield shape, left, top
    elif tag != "title":
        right, down = _numbers(attributes.get("transform", "0 0"))
        for child in children:
            yield from _flattened(child, left + right, top + down)


def _curve(data: str, left: float, top: float) -> "Curve":
    from matplotlib.path import Path as Curve

    verbs = {"M": Curve.MOVETO, "L": Curve.LINETO, "C": Curve.CURVE4}
    codes, corners = [], []
    for verb, text in re.findall("([MLC])([^MLC]*)", data):
        for x, y in map(_numbers, text.split()):
            codes.append(verbs[verb])
            corners.append((left + x, top + y))
    return Curve(corners, codes)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"-?[\d.]+", text)]
