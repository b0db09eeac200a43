"""knockgraph."""

from functools import partial


def search(frame, timed_reading=True, discrete=None, **options):
    """The time includes reading the DataFrame, unless ``timed_reading`` is false."""
    import knockgraph as kg

    labels = {"targets": "target", "kind": "hard"} if "target" in frame else {}
    read = partial(kg.read, frame, discrete=discrete, **labels)
    data = None if timed_reading else read()
    return (
        lambda: kg.search(data or read(), threads=1, **options),
        lambda result: result.edges.to_numpy().tolist(),
    )
