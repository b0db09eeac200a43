"""Which edges a table can say anything about."""

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.dataset import Dataset
from knockgraph.structure.numerics import Floats


def require_kind(data: Dataset, kind: str, what: str, way_out: str) -> None:
    """Raise unless every variable is "discrete", or "continuous", as ``what`` needs."""
    if len(others := np.flatnonzero(data.continuous != (kind == "continuous"))):
        named = listing(data.variables[k] for k in others)
        raise InputError(f"{what} is for {kind} variables, and these are not: {named}. {way_out}")


def untestable_pairs(data: Dataset) -> tuple[NDArray[np.bool_], tuple[str, ...]]:
    """Which pairs of nodes are never observed together, and a note that names them, if any."""
    size = len(data.variables)
    apart = np.zeros((len(data.nodes),) * 2, dtype=bool)
    together = np.zeros((size, size), dtype=bool)
    for block in data.rows.blocks():
        if not np.isnan(block[0]).any() or (seen := ~np.isnan(block)).all(axis=1).any():
            return apart, ()
        together |= seen.T.astype(np.float32) @ seen.astype(np.float32) > 0
    apart[:size, :size] = ~together & ~np.eye(size, dtype=bool)
    if not apart.any():
        return apart, ()
    pairs = (f"{data.nodes[a]} with {data.nodes[b]}" for a, b in np.argwhere(np.triu(apart)))
    return apart, (
        f"These pairs are never observed together, so an edge between them is untestable and none "
        f"is learned: {listing(pairs)}.",
    )


def allowed_edges(data: Dataset) -> NDArray[np.bool_]:
    """``allowed[parent, child]``: both vary, they are seen together, and the child is no root."""
    varies = _varies(data.values[:100])  # which settles most columns
    varies[~varies] = _varies(data.values[:, ~varies])
    usable = np.append(varies, ~data.targeted[:, len(varies) :].all(axis=0))
    usable &= ~np.isin(data.nodes, data.inert)
    allowed = np.outer(usable, usable) & ~untestable_pairs(data)[0]
    allowed[:, len(data.variables) :] = False
    allowed[:, np.isin(data.nodes, data.roots)] = False
    np.fill_diagonal(allowed, False)
    return allowed


def _varies(values: Floats) -> NDArray[np.bool_]:
    return np.fmax.reduce(values) > np.fmin.reduce(values)
