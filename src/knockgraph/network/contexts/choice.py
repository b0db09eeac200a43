"""The contexts' networks, side by side."""

from collections.abc import Mapping

import pandas as pd


def edges_by_context(edges: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One table, whose first column is the ``context``."""
    return pd.concat(edges, names=["context"]).reset_index(level=0)
