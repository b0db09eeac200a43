"""The peers for linear Gaussian data."""

import numpy as np


def named_pairs(names, linked):
    return [(names[a], names[b]) for a, b in np.argwhere(linked)]


def andrey_pairs(names, result):
    marks = result.structure.to_numpy()
    return named_pairs(names, marks == 1)  # a tail at the source


def flop(frame, penalty, restarts):
    import flopsearch

    values = np.ascontiguousarray(((frame - frame.mean()) / frame.std()).to_numpy())
    return (
        lambda: flopsearch.flop(values, float(penalty), restarts=restarts),
        lambda pattern: named_pairs(frame.columns, pattern != 0),
    )


def ges(frame, penalty):
    import andrey

    values = frame.to_numpy()
    return (
        lambda: andrey.ges(values, lambda_value=penalty),
        lambda result: andrey_pairs(frame.columns, result),
    )


def gies(frame, penalty):
    import andrey

    genes = frame.drop(columns="target")
    values = genes.to_numpy()
    forced = frame["target"].to_numpy(str)[:, None] == genes.columns.to_numpy(str)
    return (
        lambda: andrey.gies(values, forced, lambda_value=penalty),
        lambda result: andrey_pairs(genes.columns, result),
    )
