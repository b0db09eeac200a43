"""``knockgraph export``."""

from pathlib import Path

from knockgraph._runtime.errors import InputError, choose
from knockgraph._runtime.files import write_atomically
from knockgraph.cli.common.console import say
from knockgraph.cli.common.files import as_csv, open_network
from knockgraph.cli.common.options import Out, SavedNetwork, Switch, Words, given, option_group


@option_group("Figures")
class FigureOptions:
    """What a figure shows."""

    threshold: float | None = None
    """The least probability of an edge; 0.5, the reported network, by default."""
    support: Words = ()
    """Only edges that rest on these: experiment, indirect, covariation or knowledge."""
    replicated: Switch = False
    """Only edges that show in both halves of the data."""
    genes: Words = ()
    """Draw only these genes."""
    neighbours: int | None = None
    """And all within so many edges of them."""
    around: str | None = None
    """Draw only the neighbourhood of this gene."""
    colours: Path | None = None
    """A table with a row per gene, whose numbers or words colour the genes."""
    colour_by: str | None = None
    """Its column, if it has several."""
    size: float | str | None = None
    """The width: column (89 mm), page (183 mm) or a number of millimetres."""


def export(
    network: SavedNetwork,
    *,
    out: Out[Path],
    format: str | None = None,
    context: str | None = None,
    overwrite: Switch = False,
    figure: FigureOptions = FigureOptions(),  # noqa: B008
) -> None:
    """Write a learned network for another program, or as a figure.

    Parameters
    ----------
    out
        The file to write. One that ends in .svg, .png or .pdf is a figure.
    format
        graphml, sif, dot, dagitty, modelstring, bif, html, csv (the edges), genes, or decoupler,
        which takes --threshold and --support too. By default, the output's ending.
    context
        Write the network of this context, and not the shared one.
    overwrite
        Replace a file that is already there. Without it, only an unedited figure is replaced.
    """
    from knockgraph.graph.drawing import figures
    from knockgraph.network.views.exports import EXPORTS, format_of
    from knockgraph.report.writing import report_html

    choices = given(figure)
    if format is None and out.suffix.lower() in figures.FORMATS:
        drawn = open_network(network, context)[0].plot(**choices)
        figures.save_figure(drawn, out, overwrite=overwrite)
    else:
        format = format or format_of(out)
        choose("The format", format, dict.fromkeys([*EXPORTS, "html"]))
        for name in choices:
            if format != "decoupler" or name not in ("threshold", "support"):
                raise InputError(
                    f"--{name.replace('_', '-')} applies to figures. End the output in .svg, .png "
                    "or .pdf."
                )
        loaded, file = open_network(network, context)
        if format == "decoupler":
            content = as_csv(loaded.to_decoupler(**choices))
        else:
            content = report_html(loaded) if format == "html" else loaded.to_text(format)
        write_atomically(out, content, inputs=[file], overwrite=overwrite)
    say(f"Wrote {out}.")
