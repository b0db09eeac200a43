"""knockgraph. Its time includes reading the DataFrame."""


def search(frame, **options):
    import knockgraph as kg

    labels = {"targets": "target", "kind": "hard"} if "target" in frame else {}
    return (
        lambda: kg.search(kg.read(frame, **labels), threads=1, **options).edges,
        lambda edges: edges.to_numpy().tolist(),
    )
