"""knockgraph compare"""

import math

import msgspec

import knockgraph as kg
from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.experiments import NO_EXPERIMENTS, ExperimentOptions
from knockgraph.cli.common.options import Switch


def compare(
    network: str,
    reference: str,
    /,
    *,
    shared_nodes: Switch = False,
    differences: Switch = False,
    json: Switch = False,
    experiments: ExperimentOptions = NO_EXPERIMENTS,
) -> None:
    """Compare a network with a reference graph.

    Parameters
    ----------
    network
        The folder that learn wrote, its network.json or edges.csv, or any graph file.
    reference
        Any graph file.
    shared_nodes
        Compare only on the genes that both have.
    differences
        List the pairs on which they differ.
    json
        Print the figures as JSON.
    """
    found, truth = kg.read_graph(network), kg.read_graph(reference)
    result = kg.compare(
        found, truth, shared_nodes=shared_nodes, **experiments.as_keywords(found, truth)
    )
    if json:
        figures = vars(result) | {"differences": result.differences.to_dict("records")}
        say(msgspec.json.format(msgspec.json.encode(figures)).decode())
        return

    def share(value: float | None) -> str:
        return "undefined" if value is None or math.isnan(value) else f"{value:.3f}"

    def both(edges: float, adjacencies: float) -> str:
        return f"{share(edges)} ({share(adjacencies)} ignoring direction)"

    lines = {
        "SHD": f"{result.shd} ({result.extra} extra, {result.missing} missing, "
        f"{result.reversed} reversed, {result.undecided} undecided in direction)",
        "SHD of classes": "undefined" if result.class_shd is None else result.class_shd,
        "Right": result.right,
        "Precision": both(result.precision, result.adjacency_precision),
        "Recall": both(result.recall, result.adjacency_recall),
        "AUPR": share(result.aupr),
    }
    for name, value in lines.items():
        say(f"{name:<16}{value}")
    say(*result.notes)
    if differences and result.shd:
        say("")
        show_table(result.differences)
