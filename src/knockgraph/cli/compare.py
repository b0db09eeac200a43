"""knockgraph compare"""

from typing import Annotated

from cyclopts import Parameter

from knockgraph.cli.console import say, show_table
from knockgraph.cli.experiments import NO_EXPERIMENTS, ExperimentOptions

Switch = Annotated[bool, Parameter(negative=())]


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
        network.json, edges.csv or any graph file.
    reference
        Any graph file.
    shared_nodes
        Compare only on the genes that both have.
    differences
        List the pairs on which they differ.
    json
        Print the figures as JSON.
    """
    import orjson

    from knockgraph.graphs import comparison
    from knockgraph.graphs.reading import read_graph

    found, truth = read_graph(network), read_graph(reference)
    result = comparison.compare(
        found, truth, shared_nodes=shared_nodes, **experiments.as_keywords(found, truth)
    )
    if json:
        listed = result.differences.to_dict("records")
        say(
            orjson.dumps(
                vars(result) | {"differences": listed}, option=orjson.OPT_INDENT_2
            ).decode()
        )
        return

    def share(value: float) -> str:
        return f"{value:.3f}" if value >= 0 else "undefined"

    lines = {
        "SHD": f"{result.shd} ({result.extra} extra, {result.missing} missing, "
        f"{result.reversed} reversed, {result.undecided} undecided in direction)",
        "SHD of classes": "undefined for cycles and common causes"
        if result.class_shd is None
        else result.class_shd,
        "Right": result.right,
        "Precision": f"{share(result.precision)} ({share(result.adjacency_precision)} ignoring direction)",
        "Recall": f"{share(result.recall)} ({share(result.adjacency_recall)} ignoring direction)",
        "AUPR": "needs probabilities, and edges in the reference"
        if result.aupr is None
        else share(result.aupr),
    }
    for name, value in lines.items():
        say(f"{name:<16}{value}")
    for note in result.notes:
        say(note)
    if differences and result.shd:
        say()
        show_table(result.differences)
