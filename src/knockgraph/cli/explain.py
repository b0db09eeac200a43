"""``knockgraph explain``."""

from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.files import open_network
from knockgraph.cli.common.options import ContextOrShared, Interval, SavedNetwork


def explain(
    network: SavedNetwork,
    source: str,
    target: str,
    *,
    paths: int = 5,
    interval: Interval = 0.9,
    context: ContextOrShared = None,
) -> None:
    """Split one gene's effect on another into direct and mediated parts.

    Parameters
    ----------
    source
        The gene that is changed.
    target
        The gene that responds.
    paths
        How many of the strongest indirect paths to list.
    """
    loaded, _ = open_network(network, context)
    table = loaded.explain(source, target, paths=paths, interval=interval)
    scale = loaded.model.scale
    logs = {"none": f"{scale.values}(x)", "log": "log(x)", "log1p": "log(1 + x)"}
    units = f", both as {logs.get(scale.transform, 'log2(x)')}" if scale.log_base else ""
    say(f"The change in {target} per unit of {source}{units}.")
    say(f"Lower and upper enclose {interval:.0%}.\n")
    show_table(table)
