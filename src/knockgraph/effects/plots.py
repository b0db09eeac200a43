"""Figures of the effects, the guides and the calibration."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from knockgraph._runtime.errors import InputError, did_you_mean
from knockgraph._runtime.options import one_or_many, whole
from knockgraph.effects.clustering import clustered
from knockgraph.effects.significance import Z95
from knockgraph.effects.trends import find_series

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = {
    "agrees": "#0072b2",
    "weak": "#e69f00",
    "failed": "#d55e00",
    "side effect": "#cc79a7",
    "no response": "#777777",
    "alone": "#222222",
}
_INCHES_PER_LABEL = 0.16
_MEMBERS_FIRST_SHOWN = 8


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    from matplotlib import pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def _label(axis: Any, names: Sequence[str], rotation: int = 0) -> None:
    axis.set_ticks(range(len(names)), list(names), fontsize=8, parse_math=False, rotation=rotation)


def heat_map(effects: Any, most: int, ax: Axes | None) -> Axes:
    evidence = np.log1p(np.nan_to_num(effects.shrunken.to_numpy() / effects.se.to_numpy()) ** 2)
    rows = np.argsort(-evidence.sum(axis=1), kind="stable")[: whole("most", most, least=1)]
    genes = np.argsort(-evidence[rows].sum(axis=0), kind="stable")[:most]
    change = clustered(effects.shrunken.iloc[rows, genes])
    height, width = np.array(change.shape) * _INCHES_PER_LABEL
    ax = _axes(ax, width + 2.5, max(height + 1.3, 2.5))
    limit = np.quantile(np.abs(np.nan_to_num(change.to_numpy())), 0.99) or 1
    image = ax.imshow(change, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    _label(ax.xaxis, change.columns, rotation=90)
    _label(ax.yaxis, change.index)
    ax.set(xlabel="Gene", ylabel="Perturbation", facecolor="#bbbbbb")  # missing values
    ax.figure.colorbar(image, ax=ax, label=effects.unit, extend="both", fraction=0.05, pad=0.02)
    return ax


def similarity_plot(effects: Any, most: int, ax: Axes | None) -> Axes:
    """The groups in their order, and then the perturbations that are most like another."""
    from matplotlib.patches import Rectangle

    values, most = effects.similarity.to_numpy(), whole("most", most, least=2)
    nearest = [np.delete(row, k).max(initial=0) for k, row in enumerate(values)]
    ranked = effects.groups.assign(distance=np.negative(nearest)).sort_values(["group", "distance"])
    # A large group gives way to the others, so that one group cannot fill the figure.
    place = ranked.groupby("group").cumcount().fillna(most) // _MEMBERS_FIRST_SHOWN
    shown = ranked[place.rank(method="first") <= most]
    side = max(len(shown) * _INCHES_PER_LABEL, 1.5)
    ax = _axes(ax, side + 2.2, side + 1.2)
    values = values[np.ix_(shown.index, shown.index)]
    image = ax.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    _label(ax.xaxis, shown["perturbation"], rotation=90)
    _label(ax.yaxis, shown["perturbation"])
    corner = -0.5
    for size in shown.groupby("group").size():
        ax.add_patch(Rectangle((corner, corner), size, size, fill=False, lw=1.2, clip_on=False))
        corner += size
    ax.figure.colorbar(image, ax=ax, label="Similarity", fraction=0.04, pad=0.02)
    return ax


def guide_plot(effects: Any, perturbations: Iterable[str] | None, ax: Axes | None) -> Axes:
    """Each guide's change in its own target, with a 95% interval; or else its strength."""
    guides = (effects if perturbations is None else effects.take(perturbations)).guides
    if not len(guides):
        raise InputError("There are no guides to plot. Name them with read(..., guides=).")
    if perturbations is None:
        guides = guides.dropna(subset="change") if guides["change"].count() else guides
        spread = guides.groupby("perturbation")["strength"].std().fillna(0)
        guides = guides[guides["perturbation"].isin(spread.nlargest(30).index)]
    row, names = pd.factorize(guides["perturbation"])
    siblings = guides.groupby(row)["guide"]
    y = row + 0.7 * ((siblings.cumcount() + 0.5) / siblings.transform("size") - 0.5).to_numpy()
    measured = guides["change"].notna().any()
    x = guides["change" if measured else "strength"].to_numpy()
    error = Z95 * guides["se"].fillna(0).to_numpy()
    ax = _axes(ax, 5.5, 1.4 + 2 * _INCHES_PER_LABEL * len(names))
    for verdict, colour in _COLOURS.items():
        if (own := (guides["verdict"] == verdict).to_numpy()).any():
            ax.errorbar(x[own], y[own], None, error[own], "o", ms=3, lw=1, c=colour, label=verdict)
    for stripe in range(0, len(names), 2):
        ax.axhspan(stripe - 0.5, stripe + 0.5, color="#f2f2f2", lw=0, zorder=0)
    ax.axvline(0, color="#555555", lw=0.8)
    _label(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    own_change = f"The target's own {effects.unit}"
    ax.set_xlabel(own_change if measured else "Strength, relative to the target's")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize=8)
    return ax


def trend_plot(effects: Any, name: str | None, genes: Iterable[str], ax: Axes | None) -> Axes:
    """A line per gene, over the levels of one treatment."""
    if not (found := list(find_series(effects))):
        raise InputError("No treatment has several doses or times. Name them with dose= or time=.")
    names = [series.perturbation for series in found]
    if name is not None and name not in names:
        raise InputError(f"The effects have no trend for {str(name)!r}.{did_you_mean(name, names)}")
    z = (effects.trends["slope"] / effects.trends["se"]).abs().fillna(0).to_numpy()
    z = z.reshape(len(found), -1)
    best = int(np.where([name in (None, each) for each in names], z.max(axis=1), -1).argmax())
    shown = effects.select(one_or_many(genes) or effects.change.columns[np.argsort(-z[best])[:6]])
    series, ax = found[best], _axes(ax, 5.5, 3.6)
    for gene in shown.genes:
        y, error = shown.change[gene].iloc[series.rows], Z95 * shown.se[gene].iloc[series.rows]
        ax.errorbar(series.levels, y, error, fmt="o-", ms=4, lw=1.2, elinewidth=0.8, label=gene)
    ax.axhline(0, color="#555555", lw=0.8, zorder=0)
    ax.set(xscale="log" if series.along == "dose" else "linear")
    ax.set(xlabel=series.along.capitalize(), ylabel=effects.unit)
    other = "time" if series.along == "dose" else "dose"
    details = series.context, None if series.at is None else f"{other} {series.at:g}"
    ax.set_title(", ".join(filter(None, (series.perturbation, *details))), parse_math=False)
    legend = ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax


def calibration_plot(effects: Any, ax: Axes | None) -> Axes:
    """Seen against expected p-values. Honest errors put the controls on the diagonal."""
    if not effects.null_z.count().any():
        raise InputError("The calibration needs at least two control guides or conditions.")
    z, null_z = effects.change.to_numpy() / effects.se.to_numpy(), effects.null_z.to_numpy()
    ax, top = _axes(ax, 4, 3.8), 1.0
    for name, values, colour in (("perturbations", z, "#999999"), ("controls", null_z, "#0072b2")):
        values = np.sort(np.abs(values[np.isfinite(values)]))[::-1]
        ranks = np.unique(np.geomspace(1, len(values), 300).astype(int))
        expected = -np.log10((ranks - 0.5) / len(values))
        seen = -(special.log_ndtr(-values[ranks - 1]) + np.log(2)) / np.log(10)
        ax.plot(expected, seen, ".", ms=4, color=colour, label=name)
        top = max(top, expected[0])
    ax.axline((0, 0), slope=1, color="#555555", lw=0.8)
    ax.set(xlim=(0, 1.05 * top), ylim=(0, max(2 * top, 1.05 * seen[0])))
    ax.set(xlabel="Expected −log10 p", ylabel="Seen −log10 p")
    ax.legend(frameon=False, loc="lower right")
    return ax
