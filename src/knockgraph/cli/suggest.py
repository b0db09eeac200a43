"""``knockgraph suggest``."""

from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.files import open_network, write_table
from knockgraph.cli.common.options import ContextOrShared, Count, SavedNetwork, TableOut
from knockgraph.cli.common.targets import ALL_TARGETS, TargetOptions


def suggest(
    network: SavedNetwork,
    *,
    count: Count = 3,
    feasible: TargetOptions = ALL_TARGETS,
    rows: int | None = None,
    context: ContextOrShared = None,
    out: TableOut = None,
) -> None:
    """Rank the next experiments by what they would reveal. Each is chosen given those above it.

    Parameters
    ----------
    count
        How many experiments to propose.
    rows
        For a DAG: samples per new experiment. By default as many as past ones had, or 100.
    """
    from knockgraph.network.findings import model_of

    loaded, file = open_network(network, context)
    table = loaded.suggest(count, targets=feasible.among(loaded.nodes), rows=rows)
    write_table(out, table, file, feasible.targets_file)
    if model_of(loaded) == "screen":
        say("Gain is the number of edges that it is expected to find or settle.\n")
    else:
        say("Gain is the expected fall in uncertainty about the edges, in bits.\n")
    show_table(table.round({"gain": 2}))
    if not table["gain"].all():
        say("A gain of 0 means that no open question is left which that experiment would settle.")
    if out is not None:
        say(f"Wrote {out}.")
