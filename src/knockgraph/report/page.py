"""Filling a template, with its style and scripts inlined under a content security policy."""

import base64
import gzip
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

import knockgraph
from knockgraph._runtime import wording
from knockgraph._runtime.stamps import stamped
from knockgraph.graph.drawing import engine
from knockgraph.graph.drawing.diagram import Diagram
from knockgraph.graph.drawing.svg import graph_svg
from knockgraph.report.charts import Axis

STYLES = ("page.css", "tables.css", "charts.css", "findings.css", "panel.css", "explorer.css")
SCRIPTS = ("dom.js", "tables.js", "viewport.js", "canvas.js", "explorer.js")
PANEL_SCRIPTS = {
    "network": ("responses.js", "network.js"),
    "pathway": ("pathway.js",),
    "ranking": ("pathway.js",),
}
MOST_PLAIN_BYTES = 500_000


@dataclass(frozen=True)
class Answer:
    """A card that says how far to believe a result.

    ``tone`` is "good", "caution" or "unknown". A bar is a label, a length and its text, and
    the ``full`` length is by default that of the longest.
    """

    question: str
    tone: str
    verdict: str
    detail: str
    bars: tuple[tuple[str, float, str], ...] = ()
    full: float | None = None


def render(page: str, diagram: Diagram, **context: Any) -> str:
    """Fill ``templates/<page>.html``. The ``diagram`` is for readers whose scripts are off."""
    style = _joined(STYLES)
    script = Markup(engine.source()) + _joined((*SCRIPTS, *PANEL_SCRIPTS[page]))
    context["still"] = Markup(graph_svg(diagram))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    template = _environment().get_template(f"{page}.html")
    text = template.render(context, style=style, script=script, policy=Markup(policy))
    return stamped(text.encode(errors="backslashreplace"), "html").decode()


def _joined(names: tuple[str, ...]) -> Markup:
    folder = files("knockgraph.report") / "assets"
    return Markup("\n".join((folder / name).read_text("utf-8") for name in names))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _script_json(value: object) -> Markup:
    """JSON that cannot end its script element. What is not finite becomes null.

    Much of it is packed into one string: gzip, in base 64.
    """
    encoded = msgspec.json.encode(value, enc_hook=lambda number: number.item())
    if len(encoded) > MOST_PLAIN_BYTES:
        encoded = b'"%b"' % base64.b64encode(gzip.compress(encoded, 6, mtime=0))
    return Markup(encoded.decode().replace("<", "\\u003c"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("knockgraph.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(version=knockgraph.__version__, Axis=Axis)
    environment.tests["finite"] = wording.is_finite
    environment.filters["script_json"] = _script_json
    for name in "number", "signed", "chance", "p_value", "percent", "knockdown", "count", "series":
        environment.filters[name] = getattr(wording, name)
    return environment
