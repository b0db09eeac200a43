"""A drawing as a Matplotlib figure, made without pyplot."""

import io
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knockgraph._runtime.errors import choose
from knockgraph._runtime.files import FilePath, write_atomically
from knockgraph._runtime.options import positive
from knockgraph.graph.drawing import scene
from knockgraph.graph.drawing.diagram import Diagram
from knockgraph.graph.drawing.legend import with_legend
from knockgraph.graph.drawing.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MM_PER_INCH, POINTS_PER_INCH = 25.4, 72
WIDTHS = {"column": 89.0, "page": 183.0}
"""In millimetres: one column of a journal, and two."""
PAGE_HEIGHT = 170.0
TALLEST = 1.4
"""As a multiple of that height, the most that a journal's page holds."""
# The sizes of labels, in points. Journals refuse less than the first.
SMALLEST_TYPE, LEGIBLE_TYPE, LARGEST_TYPE = 5.0, 6.0, 7.0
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


def draw_graph(
    diagram: Diagram,
    path: FilePath | None = None,
    *,
    around: str | None = None,
    size: str | float | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw a network or a pathway in layers, with a legend.

    Parameters
    ----------
    diagram
        What to draw.
    path
        A file to save the figure in, ending in .svg, .png or .pdf.
    around
        Draw only the neighbourhood of this node.
    size
        The width: "column", "page" or millimetres. By default, the least with legible labels.
    ax
        Axes of your own to draw in. Text and lines are scaled to the size that they have now.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if path is not None:
        choose("The figure's file ending", Path(path).suffix.lower(), FORMATS)
    diagram = diagram if around is None else diagram.around(around)
    if ax is None:
        drawn, width = _fitted(diagram, size)
        ax = _new_axes(drawn.size * width / drawn.size.real / MM_PER_INCH)
    else:
        millimetres = complex(*ax.bbox.size) / ax.figure.dpi * MM_PER_INCH
        drawn = with_legend(diagram, millimetres * _pixels_per_mm(LARGEST_TYPE))
    _paint(drawn, ax)
    figure = ax.figure.figure
    if path is not None:
        save_figure(figure, path)
    return figure


def _pixels_per_mm(type_size: float) -> float:
    """The scale of a scene whose labels are printed at so many points."""
    return scene.FONT_SIZE / type_size * POINTS_PER_INCH / MM_PER_INCH


def _fitted(diagram: Diagram, size: str | float | None) -> tuple[Scene, float]:
    """The scene that suits a width, and that width in millimetres."""
    if size is None:
        widths = list(WIDTHS.values())
    else:
        widths = [choose("size", size, WIDTHS) if isinstance(size, str) else positive("size", size)]
    for width in widths:
        page = complex(width, PAGE_HEIGHT) * _pixels_per_mm(LEGIBLE_TYPE)
        drawn = with_legend(diagram, page, least_width=width * _pixels_per_mm(LARGEST_TYPE))
        if drawn.size.real <= page.real and (size or drawn.size.imag <= TALLEST * page.imag):
            return drawn, width
    needed = drawn.size.real / _pixels_per_mm(LEGIBLE_TYPE)
    if size is None:
        return drawn, needed
    if (points := LEGIBLE_TYPE * width / needed) < SMALLEST_TYPE:
        warnings.warn(
            f"At {width:g} mm the labels are {points:.1f} points high. Draw fewer genes, raise the "
            f"threshold, or give a size of {needed:.0f} mm.",
            stacklevel=3,
        )
    return drawn, width


def save_figure(figure: "Figure", path: FilePath, *, overwrite: bool = False) -> None:
    """A figure of ours is replaced, and another file only with ``overwrite``."""
    from matplotlib import rc_context

    file = Path(path).expanduser()
    width, height = figure.get_size_inches()
    dpi = min(300, (MOST_PNG_PIXELS / (width * height)) ** 0.5)
    suffix = file.suffix.lower()
    with rc_context(WHILE_SAVING):
        content = _content(figure, suffix[1:], dpi=dpi, metadata=FORMATS[suffix])
    write_atomically(file, content, signature=SIGNATURE, overwrite=overwrite)


def _new_axes(inches: complex) -> "Axes":
    from matplotlib.figure import Figure

    inches /= max(1, max(inches.real, inches.imag) / LONGEST_SIDE_INCHES)
    figure = Figure((inches.real, inches.imag), facecolor=scene.PAPER)
    figure.set_layout_engine("none")
    # A notebook displays a plain Figure only after pyplot has started its backend.
    vars(figure)["_repr_png_"] = partial(_content, figure, "png", dpi=150)
    return figure.add_axes((0, 0, 1, 1))


def _content(figure: "Figure", format: str, **options: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=format, **options)
    return content.getvalue()


def _paint(drawn: Scene, ax: "Axes") -> None:
    from matplotlib.collections import PathCollection, PolyCollection
    from matplotlib.patches import FancyBboxPatch
    from matplotlib.path import Path as Curve

    ax.set(xlim=(0, drawn.size.real), ylim=(drawn.size.imag, 0), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    points = ax.bbox.width / ax.figure.dpi * POINTS_PER_INCH / drawn.size.real

    def write(at: complex, text: str, size: float, colour: str, anchor: str) -> None:
        ax.text(
            *_xy(at), text, fontsize=size * points, color=colour, ha=anchor, va="center_baseline",
            parse_math=False, usetex=False,
        )  # fmt: skip

    curves, heads, head_colours = [], [], []
    for line in drawn.lines:
        route, ends = line.shapes()
        codes = [Curve.MOVETO] + [Curve.CURVE4] * (len(route) - 1)
        curves.append(Curve([_xy(point) for point in route], codes))
        heads += [[_xy(corner) for corner in end] for end in ends]
        head_colours += [line.colour] * len(ends)
    if curves:
        ax.add_collection(
            PathCollection(
                curves,
                facecolors="none",
                edgecolors=[line.colour for line in drawn.lines],
                linewidths=[line.width * points for line in drawn.lines],
                linestyles=[_dashes(line.dashes, line.width) for line in drawn.lines],
            )
        )
        ax.add_collection(PolyCollection(heads, facecolors=head_colours, linewidths=0))
    for box in drawn.boxes:
        ax.add_artist(
            FancyBboxPatch(
                _xy(box.centre - complex(box.width, box.height) / 2),
                box.width,
                box.height,
                boxstyle=f"round,pad=0,rounding_size={box.radius}",
                facecolor=box.fill,
                edgecolor=box.outline,
                linewidth=box.stroke * points,
                linestyle=_dashes((4, 3) * box.dashed, box.stroke),
            )
        )
        if box.label:
            write(box.centre, box.label, scene.FONT_SIZE, box.ink, "center")
    for at, text in drawn.notes:
        write(at, text, scene.NOTE_SIZE, scene.INK, "left")


def _dashes(lengths: tuple[float, ...], width: float) -> Any:
    """Matplotlib measures dashes in line widths."""
    return (0, tuple(length / width for length in lengths)) if lengths else "-"


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag
