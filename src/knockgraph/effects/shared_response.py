"""The response that all targeting guides share, as to a cut in the DNA, and the controls lack."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import listing
from knockgraph.data.preparation.groups import ENOUGH_CELLS
from knockgraph.effects.significance import FDR, MAD_TO_SD, Array, median, p_values
from knockgraph.effects.table import Effects

_FEWEST_TARGETS = 8
_VISIBLE = 1.5
"""In errors of one target. A smaller response makes no calls, and may be that of some targets."""
_ALIKE, _NEARLY_ALL = 1.3, 0.9


def without_shared_response(effects: Effects) -> Effects:
    """In a screen of single cells. It is reported once, and not for every target."""
    is_gene = [len(c.targets) == 1 and not c.targets[0].is_drug for c in effects.conditions]
    usable = np.array(is_gene) & (
        (effects.rows["guides"] > 0) | (effects.rows["cells"] >= ENOUGH_CELLS)
    )
    parts = []
    for context, control_se in effects.control_se.iterrows():
        rows = (usable & (effects.rows["context"] == context)).to_numpy()
        change, se = (table.to_numpy()[rows] for table in (effects.change, effects.se))
        found = _find_shared(change, se, control_se.to_numpy(), effects.change.columns)
        if len(found) > 1:  # a single gene is likelier the readout that the screen was built on
            parts.append(found.assign(context=context))
    if not parts:
        return effects
    shared = pd.concat(parts, ignore_index=True)
    note = (
        "All targets share a response that the controls lack, as to cutting the DNA. It is in "
        f"shared_response, and not in each target's row: {listing(shared['gene'].unique())}."
    )
    return _less(replace(effects, notes=(*effects.notes, note)), shared)


def _less(effects: Effects, shared: pd.DataFrame) -> Effects:
    change = effects.change.copy()
    has_gene = [not all(t.is_drug for t in c.targets) for c in effects.conditions]
    for context, part in shared.groupby("context"):
        rows = np.array(has_gene) & (effects.rows["context"] == context)
        change.loc[rows, part["gene"]] -= part["change"].to_numpy(change.dtypes.iloc[0])
    return effects.changed(partial(_less, shared=shared), change=change, shared_response=shared)


def _find_shared(change: Array, se: Array, control_se: Array, genes: pd.Index) -> pd.DataFrame:
    """The genes that nearly every row moves, and by the same amount, with that change."""
    if len(change) < _FEWEST_TARGETS:
        return pd.DataFrame()
    chosen = np.flatnonzero(np.abs(np.nansum(np.sign(change), axis=0)) > 0.6 * len(change))
    change, se, control_se = change[:, chosen], se[:, chosen], control_se[chosen]
    shared, typical_se = median(change, axis=0), median(se, axis=0)
    own = np.sqrt(np.maximum(se**2 - control_se**2, se**2 / 10))
    # Guides differ in how well they cut, so a strong response may vary by a share of itself.
    distance = np.abs(change - shared) / np.hypot(own, shared / 5)
    alike = (MAD_TO_SD * median(distance, axis=0) < _ALIKE) & (
        (distance < 3).mean(0) >= _NEARLY_ALL
    )
    error = np.sqrt(control_se**2 + np.pi / 2 * median(own, axis=0) ** 2 / len(change))
    clear = (p_values(shared / error) < FDR / len(genes)) & (np.abs(shared) > _VISIBLE * typical_se)
    table = pd.DataFrame({"gene": genes[chosen], "change": shared, "se": error})
    return table[alike & clear]
