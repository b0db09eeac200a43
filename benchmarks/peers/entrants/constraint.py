"""Implementations of PC."""

from benchmarks.peers.entrants.gaussian import andrey_pairs


def ours(frame, alpha):
    """The time includes reading the DataFrame."""
    import knockgraph as kg

    def pairs(result):
        arrows = result.edges.to_numpy().tolist()
        reasons = zip(arrows, result.directions, strict=True)
        return arrows + [arrow[::-1] for arrow, reason in reasons if reason == "unknown"]

    return lambda: kg.search(frame, method="pc", alpha=alpha, threads=1), pairs


def andrey_pc(frame, alpha):
    import andrey

    values = frame.to_numpy()
    return (
        lambda: andrey.pc(values, alpha=alpha),
        lambda result: andrey_pairs(frame.columns, result),
    )
