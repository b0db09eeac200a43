"""``knockgraph predict``."""

from pathlib import Path
from typing import Any

from knockgraph._runtime.errors import InputError
from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.files import open_network, write_table
from knockgraph.cli.common.lists import assignments
from knockgraph.cli.common.options import (
    ContextOrMean,
    Interval,
    Out,
    SavedNetwork,
    Words,
    option_group,
)

MOST_SHOWN = 40


@option_group()
class Actions:
    """What is done."""

    knockout: Words = ()
    """GENE to remove. This and the next seven options take several values, or may be repeated."""
    knockdown: Words = ()
    """GENE=0.3 leaves 30% of the control level. GENE alone goes as far as the experiment did."""
    overexpress: Words = ()
    """GENE=2 doubles the control level. GENE alone goes as far as the experiment did."""
    give: Words = ()
    """DRUG as it was tried, or DRUG=DOSE in the units of the design."""
    level: Words = ()
    """GENE=VALUE holds a gene at a value or a state."""
    shift: Words = ()
    """GENE=AMOUNT adds to a gene, which still follows its parents."""


def predict(
    network: SavedNetwork,
    *,
    actions: Actions = Actions(),  # noqa: B008
    given: Words = (),
    do: Words = (),
    scale: str | None = None,
    interval: Interval = 0.9,
    context: ContextOrMean = None,
    out: Out[Path | None] = None,
) -> None:
    """Predict the effect of knock-outs, knock-downs and over-expression, all done at once.

    Parameters
    ----------
    given
        VARIABLE=STATE was observed. Gives the probability of every discrete state instead.
    do
        VARIABLE=STATE is forced. Gives those probabilities too, and combines with --given.
    scale
        linear, log, log2 or log10: what the values were, if learn was not told.
    out
        A CSV file for the whole table.
    """
    loaded, file = open_network(network, context)
    if given or do:
        if actions != Actions():
            raise InputError(
                "--given combines with --do alone. Write each action as --do GENE=STATE."
            )
        observed, forced = assignments(given, loaded.nodes), assignments(do, loaded.nodes)
        table = shown = loaded.query(given=observed, do=forced, interval=interval)
    else:
        discrete = [name for name, own in zip(loaded.nodes, loaded.states, strict=False) if own]
        requests: dict[str, Any] = {
            action: {
                name: text if action == "level" and name in discrete else _number(text)
                for name, text in assignments(texts, loaded.nodes).items()
            }
            for action, texts in vars(actions).items()
        }
        table = loaded.predict(**requests, scale=scale, interval=interval)
        moved = table[table["downstream"] >= (1 - interval) / 2]
        shown = moved.sort_values("change", key=abs, ascending=False, kind="stable")
    write_table(out, table.reset_index(), file)
    say(*table.attrs.get("notes", ()), f"Lower and upper enclose {interval:.0%}.\n")
    show_table(shown.reset_index(), most=MOST_SHOWN)
    if len(shown) < len(table):
        say(f"The other {len(table) - len(shown):,} of {len(table):,} are unlikely to be reached.")
    if out is not None:
        say(f"Wrote {out}.")


def _number(text: str | None) -> float | str | None:
    """Text that is no number stays text, for ``predict`` to refuse by name."""
    try:
        return text and float(text)
    except ValueError:
        return text
