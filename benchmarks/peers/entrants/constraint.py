"""Implementations of PC."""

from benchmarks.peers.entrants.gaussian import andrey_pairs, named_pairs


def ours(frame, alpha):
    """The time includes reading the DataFrame."""
    import knockgraph as kg

    return (
        lambda: kg.search(frame, method="pc", alpha=alpha, threads=1),
        lambda result: named_pairs(result.nodes, result.pattern),
    )


def andrey_pc(frame, alpha):
    import andrey

    values = frame.to_numpy()
    return (
        lambda: andrey.pc(values, alpha=alpha),
        lambda result: andrey_pairs(frame.columns, result),
    )
