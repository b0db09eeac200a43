"""A prediction's clearest changes, and their figure."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.options import whole
from knockgraph.graph.drawing.looks import DOWN, NEUTRAL, UP
from knockgraph.network.model.scale import Scale
from knockgraph.network.result import Learned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ESTIMATES = ["change", "lower", "upper"]
BASES = {
    "tried": "Observed in its own experiment, shrunken",
    "another dose": "Scaled from an experiment at another dose",
    "untried": "Not tried: the best guess, mostly the average response",
    "combination": "Predicted from the single perturbations",
}
PREDICTED = "Predicted by the network"
_LEAST_LEFT = 2.0**-10
"""A gene that is removed has no finite fold change, and is shown at this one."""


def unit_of(scale: Scale) -> str:
    """Words for the unit of `clearest_changes`."""
    if scale.transform != "none" or scale.values == "log2":
        return "log2 fold change"
    return "change, in the table's units"


def clearest_changes(prediction: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    """The `ESTIMATES`, with the intervals furthest from zero first; ``clear`` if they miss it."""
    values = prediction[ESTIMATES].to_numpy(float)
    if scale.transform != "none":
        control = prediction[["control"]].to_numpy(float)
        with np.errstate(all="ignore"):
            values = np.log2(np.maximum(1 + values / control, _LEAST_LEFT))
    change, lower, upper = values.T
    distance = np.maximum(np.maximum(lower, -upper), 0)
    table = pd.DataFrame(values, prediction.index, ESTIMATES).assign(clear=distance > 0)
    order = np.lexsort([-np.abs(change), -distance])
    return table.iloc[order[np.isfinite(values[order]).all(axis=1) & (change[order] != 0)]]


def plot_prediction(
    network: Learned, prediction: pd.DataFrame, most: int = 20, *, ax: "Axes | None" = None
) -> "Axes":
    """The ``most`` clear changes in a result of `predict`, with their intervals."""
    from matplotlib import pyplot as plt

    if not {*ESTIMATES, "control"} <= set(getattr(prediction, "columns", ())):
        raise InputError("plot_prediction takes the table that predict returned.")
    scale = network.model.scale
    shown = clearest_changes(prediction, scale).head(whole("most", most, least=1))
    shown = shown.sort_values("change", kind="stable")
    if ax is None:
        ax = plt.subplots(figsize=(3.5, 1.1 + 0.17 * len(shown)), layout="constrained")[1]
    rows = np.arange(len(shown))
    colours = np.where(shown["clear"], np.where(shown["change"] > 0, UP, DOWN), NEUTRAL).tolist()
    ax.axvline(0, color=NEUTRAL, lw=0.8)
    ax.hlines(rows, shown["lower"], shown["upper"], colors=colours, lw=1.2)
    ax.scatter(shown["change"], rows, c=colours, s=14, zorder=3)
    ax.set_yticks(rows, list(shown.index), parse_math=False)
    ax.set_ylim(len(shown) - 0.3, -0.8)
    ax.set_xlabel(f"{unit_of(scale)}, with its interval", fontsize=8)
    ax.set_title(BASES.get(prediction.attrs.get("basis", ""), PREDICTED), fontsize=9)
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
