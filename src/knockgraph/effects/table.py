"""The table of what each perturbation did to each gene."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph._runtime.options import one_or_many
from knockgraph._runtime.running import one_blas_thread
from knockgraph.data.dataset import Condition, phenotype_name
from knockgraph.effects import contrasts, plots, saving
from knockgraph.effects.cell_numbers import cell_number_table
from knockgraph.effects.power import plan
from knockgraph.effects.shrinkage import control_error, shrink
from knockgraph.effects.significance import FDR, Array, q_values
from knockgraph.effects.similarity import group_table, similarity_table
from knockgraph.effects.trends import trend_table
from knockgraph.effects.verdicts import changed_mix, verdict_table
from knockgraph.io.tables.reading import TableSource

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NULL_ROWS = 200
BY_GENE = "change", "se", "level", "sd", "control_se", "null_z"
_UNITS = {"log2": "log2 fold change", "log": "change in natural log", "log10": "change in log10"}


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """Perturbations in rows, genes in columns. A missing estimate is NaN in every matrix.

    Attributes
    ----------
    change
        For counts the log2 fold change; otherwise the difference, in the table's units.
    se
        Where nothing happened, ``change / se`` is standard normal.
    conditions
        What each row perturbs.
    rows
        For each row its ``context``, its ``cells`` and ``guides``, the share that ``escaped``
        and, if they are the independent units, its ``subjects``.
    level, sd, control_se
        Contexts in rows: each gene's control level, in the data's units; the SD of one cell or
        sample, in those of ``change``; and the part of ``se`` that all rows share, because it is
        the control mean's.
    null_z
        Rows of z-scores in which nothing happened, from control guides or control rows.
    scale
        What ``change`` is a difference of: "log2", "log", "log10", "linear", or None if unknown.
    counts
        Whether the data were counts.
    pseudocount
        1 if the values were log(1 + x).
    offset_sd, subject_sd
        How far control guides or conditions, and how far the wells of donors or animals, differ
        beyond sampling, in units of ``sd``.
    phenotypes
        A row per perturbation and score, or level of a category: the change in its mean or share.
    shared_response
        The genes that all targets move alike. That change has been taken out of their rows.
    guides
        A row per guide: its cells, knock-down, agreement with its siblings, and its weight.
    calibration
        What control guides did when they posed as targets.
    split_by
        What separates the ``halves``: "guide", "subject", "batch", "row", or None.
    """

    change: pd.DataFrame
    se: pd.DataFrame
    conditions: tuple[Condition, ...]
    rows: pd.DataFrame
    level: pd.DataFrame
    sd: pd.DataFrame
    control_se: pd.DataFrame
    null_z: pd.DataFrame
    scale: str | None = None
    counts: bool = False
    pseudocount: float = 0.0
    offset_sd: float = 0.0
    subject_sd: float = 0.0
    phenotypes: pd.DataFrame = field(default_factory=pd.DataFrame)
    shared_response: pd.DataFrame = field(default_factory=pd.DataFrame)
    guides: pd.DataFrame = field(default_factory=pd.DataFrame)
    calibration: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[str, ...] = ()
    split_by: str | None = None
    make_halves: Callable[[], Iterable[Effects]] | None = None

    def __repr__(self) -> str:
        return self.summary()

    @property
    def genes(self) -> tuple[str, ...]:
        return tuple(self.change.columns)

    @property
    def contexts(self) -> tuple[str, ...]:
        """The contexts' names; one empty name if none were given."""
        return tuple(self.level.index)

    @property
    def unit(self) -> str:
        """Words for the unit of ``change``."""
        return _UNITS.get(self.scale or "", "change, in the table's units")

    @cached_property
    def own_entries(self) -> tuple[Array, Array]:
        """The positions of the measured targets themselves: rows, and genes."""
        return own_entries(self.conditions, self.change.columns)

    @cached_property
    def q_value(self) -> pd.DataFrame:
        """The false discovery rate at which each change is called, within its row and over rows."""
        change, se, own = self.change.to_numpy(), self.se.to_numpy(), self.own_entries
        # The targets' own changes are nearly all real, and would buy false calls for other genes.
        q = q_values(change, se, apart=own)
        q[own] = q_values(change[own][None], se[own][None])[0]
        return self._like_change(q)

    @cached_property
    def shrunken(self) -> pd.DataFrame:
        """The best estimate of each true change: its posterior mean."""
        with one_blas_thread:
            means = shrink(*self.recentred(), self.own_entries, self.null_z.to_numpy())
        return self._like_change(means)

    def recentred(self) -> tuple[Array, Array]:
        """``change`` and ``se`` as arrays, once all rows have helped to locate the controls."""
        change, se = self.change.to_numpy(), self.se.to_numpy()
        if not (change.size and self.control_se.to_numpy().any()):
            return change, se
        context = self.control_se.index.get_indexer(self.rows["context"])
        shift, explained = self._control_error[:, context if len(self.contexts) > 1 else 0]
        variance = se**2
        variance -= explained
        return change - shift, np.sqrt(variance, out=variance)

    @cached_property
    def _control_error(self) -> Array:
        """Two matrices of contexts × genes. Unlike the recentred table, they are small to keep."""
        change, se = self.change.to_numpy(), self.se.to_numpy()
        found = np.zeros((2, *self.control_se.shape), change.dtype)
        for k, (context, control_se) in enumerate(self.control_se.iterrows()):
            if (rows := (self.rows["context"] == context).to_numpy()).any():
                found[:, k] = control_error(change[rows], se[rows], control_se.to_numpy())
        return found

    @cached_property
    def similarity(self) -> pd.DataFrame:
        """How alike each two perturbations act, from -1 to 1, allowing for noise."""
        return similarity_table(self)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A row per ``perturbation``: its ``group``, missing if it has none, and ``stability``."""
        return group_table(self)

    @cached_property
    def perturbations(self) -> pd.DataFrame:
        """A row per perturbation and target: percent knock-down, its interval, and a verdict."""
        table = verdict_table(self)
        if not len(self.phenotypes):
            return table
        mix = changed_mix(self.phenotypes)
        return table.assign(mix=[mix.get(label, "") for label in table["perturbation"]])

    @cached_property
    def trends(self) -> pd.DataFrame:
        """A row per treatment and gene: the slope over doses or times, and where it first shows."""
        return trend_table(self)

    @cached_property
    def phenotype_columns(self) -> tuple[str, ...]:
        """What ``with_phenotypes`` calls the phenotypes."""
        named = self.phenotypes.reindex(columns=["phenotype", "level"]).drop_duplicates()
        return tuple(phenotype_name(*pair) for pair in named.to_numpy())

    def with_phenotypes(self) -> Effects:
        """With each phenotype as one more column, beside the genes."""
        if not len(table := self.phenotypes):
            return self
        table = table.assign(column=list(map(phenotype_name, table["phenotype"], table["level"])))
        columns = pd.Index([*self.genes, *self.phenotype_columns], object)
        cut = {name: getattr(self, name).reindex(columns=columns) for name in BY_GENE}
        for name in ("change", "se", "level", "sd"):
            rows = "perturbation" if name in ("change", "se") else "context"
            values = "baseline" if name == "level" else name
            wide = table.groupby([rows, "column"])[values].first().unstack()
            cut[name] = cut[name].fillna(wide.astype(self.change.dtypes.iloc[0]))
        cut["control_se"] = cut["control_se"].fillna(0)
        return self.changed(methodcaller("with_phenotypes"), phenotypes=pd.DataFrame(), **cut)

    def cell_numbers(self, library: TableSource | None = None) -> pd.DataFrame:
        """Each single target's cells, as a log2 change from what is expected of it.

        That is the typical number for its guides or, with a ``library`` of guides or targets and
        their reads, for its share of those.
        """
        return cell_number_table(self, library)

    def power(
        self,
        change: float | Iterable[float] = -1.0,
        cells: int | Iterable[int] = (),
        guides: int | Iterable[int] = (),
        replicates: int | Iterable[int] = (),
        *,
        genes: Iterable[str] = (),
    ) -> pd.DataFrame:
        """The share of changes that a screen like this one would find, at 5% false discoveries.

        Parameters
        ----------
        change
            In the units of ``change``. A fall is negative. This and the next three may be lists,
            and each combination gets a row.
        cells
            Per target, over all its guides and replicates. By default, around this screen's.
        guides, replicates
            Guides, and donors, animals or wells, per target. By default, as in this screen.
        genes
            The genes to average over. By default, all.
        """
        chosen = _positions("gene", one_or_many(genes) or self.genes, self.change.columns)
        return plan(self, chosen, change, cells, guides, replicates)

    @cached_property
    def departures(self) -> Effects:
        """For each combination whose singles were tried, its change less the sum of theirs."""
        rows, change, se = contrasts.departures(self)
        tried = replace(self, split_by=None, make_halves=None).take(rows)
        return replace(tried, change=tried._like_change(change), se=tried._like_change(se))

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """A row per combination: the test of its departure from the sum of its singles."""
        return contrasts.interaction_table(self)

    @cached_property
    def context_differences(self) -> pd.DataFrame:
        """A row per perturbation, gene and pair of contexts in which the change differs."""
        return contrasts.context_table(self)

    @cached_property
    def halves(self) -> tuple[Effects, ...] | None:
        """The same table from each of two independent halves of the data."""
        return None if self.make_halves is None else tuple(self.make_halves()) or None

    def take(self, rows: Any) -> Effects:
        """These rows, given by label, by position or as a mask."""
        chosen = np.asarray(rows)
        if chosen.dtype.kind in "OU":
            chosen = _positions("perturbation", np.atleast_1d(chosen), self.change.index)
        kept = np.arange(len(self.change))[chosen if chosen.size else []]
        gone, tables = self.change.index.delete(kept), {}
        for name in ("guides", "phenotypes"):
            if len(table := getattr(self, name)):
                tables[name] = table[~table["perturbation"].isin(gone)].reset_index(drop=True)
        return self.changed(
            methodcaller("take", kept),
            conditions=tuple(self.conditions[k] for k in kept),
            **tables,
            **{name: getattr(self, name).iloc[kept] for name in ("change", "se", "rows")},
        )

    def drop(self, labels: Iterable[str]) -> Effects:
        """All rows but these."""
        gone = _positions("perturbation", one_or_many(labels), self.change.index)
        return self.take(np.delete(np.arange(len(self.change)), gone))

    def select(self, genes: Iterable[str]) -> Effects:
        """These genes alone."""
        names = one_or_many(genes)
        kept = _positions("gene", names, self.change.columns)
        cut = {name: getattr(self, name).iloc[:, kept] for name in BY_GENE}
        return self.changed(methodcaller("select", names), **cut)

    def in_context(self, context: str) -> Effects:
        """The rows of one context, under their plain labels."""
        position = _positions("context", [str(context)], self.level.index)
        part = self.take(self.rows["context"] == str(context))
        labels = row_labels(part.conditions, [""] * len(part.conditions), several=False)
        cut = {name: getattr(part, name).set_axis(labels) for name in ("change", "se", "rows")}
        cut |= {name: getattr(part, name).iloc[position] for name in ("level", "sd", "control_se")}
        for name in ("guides", "calibration", "phenotypes", "shared_response"):
            if len(table := getattr(part, name)):
                table = table[table["context"] == str(context)].reset_index(drop=True)
                plain = dict(zip(part.change.index, labels, strict=True))
                cut[name] = table.replace({"perturbation": plain})
        return self.changed(methodcaller("in_context", context), conditions=part.conditions, **cut)

    def to_anndata(self) -> Any:
        """An AnnData with ``change`` in X and the other matrices in layers.

        ``read_effects`` reads it back whole.
        """
        return saving.to_anndata(self)

    @classmethod
    def from_anndata(cls, adata: Any) -> Effects:
        """The inverse of ``to_anndata``."""
        return saving.from_anndata(cls, adata)

    def summary(self) -> str:
        """What the table holds, how the perturbations went and how far to trust its errors."""
        rows, genes = self.change.shape
        contexts = f", {len(self.contexts)} contexts" * (len(self.contexts) > 1)
        calls = self.q_value.to_numpy() <= FDR
        verdicts = self.perturbations["verdict"].value_counts()
        lines = [
            f"Effects of {rows:,} perturbations on {genes:,} genes{contexts} ({self.unit}).",
            f"{calls.sum():,} changes, in {calls.any(axis=1).sum():,} perturbations, are called "
            f"at a false discovery rate of {FDR:.0%}.",
            f"Targets: {_tally(verdicts)}.",
        ]
        if len(self.guides):
            lines.append(f"Guides: {_tally(self.guides['verdict'].value_counts())}.")
        if len(posed := self.calibration):
            rate = np.average(posed["below_0.01"], weights=posed["tests"])
            lines.append(
                f"Controls posed as {len(posed):,} targets: {posed['calls'].sum():,} false calls, "
                f"and {rate:.1%} of p-values under 0.01, where 1% is right."
            )
        if len(self.phenotypes):
            moved = self.phenotypes[self.phenotypes["q_value"] <= FDR]
            lines.append(
                f"Perturbations that change a phenotype: {moved['perturbation'].nunique():,}."
            )
            if len(mixed := changed_mix(self.phenotypes)):
                lines.append(
                    "These change the mix of cell states, which alone moves many genes: "
                    f"{listing(mixed.index)}."
                )
        return "\n".join(lines)

    def plot(self, most: int = 40, *, ax: Axes | None = None) -> Axes:
        """A clustered heat map of ``shrunken``, for the ``most`` responsive rows and genes."""
        return plots.heat_map(self, most, ax)

    def plot_similarity(self, most: int = 60, *, ax: Axes | None = None) -> Axes:
        """A heat map of ``similarity`` for ``most`` perturbations, with a box round each group."""
        return plots.similarity_plot(self, most, ax)

    def plot_guides(
        self, perturbations: Iterable[str] | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """Each target's guides side by side. By default, the 30 whose guides differ most."""
        return plots.guide_plot(self, perturbations, ax)

    def plot_trends(
        self, perturbation: str | None = None, genes: Iterable[str] = (), *, ax: Axes | None = None
    ) -> Axes:
        """Changes over one treatment's doses or times, with 95% intervals.

        By default, the treatment and the six genes with the clearest trends. Use ``in_context`` to
        choose a context.
        """
        return plots.trend_plot(self, perturbation, genes, ax)

    def plot_calibration(self, *, ax: Axes | None = None) -> Axes:
        """The p-values of single control guides, and of the perturbations, against chance."""
        return plots.calibration_plot(self, ax)

    def _repr_html_(self) -> str:
        top = self.perturbations.nlargest(10, "responders")
        shown = top.drop(columns=["context", "se"]).dropna(axis="columns", how="all")
        lines = "<br>".join(map(html.escape, self.summary().splitlines()))
        return f"<p>{lines}</p>{shown.to_html(index=False, float_format='%.3g', na_rep='')}"

    def _like_change(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self.change.index, self.change.columns, copy=False)

    def changed(self, likewise: Callable[[Effects], Effects], **fields: Any) -> Effects:
        """With other ``fields``, and with halves that are changed ``likewise``."""
        halves = None if self.make_halves is None else partial(_cut_halves, self, likewise)
        return replace(self, make_halves=halves, **fields)


def _cut_halves(uncut: Effects, cut: Callable[[Effects], Effects]) -> Iterable[Effects]:
    return map(cut, uncut.halves or ())


def _tally(counts: pd.Series) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in counts.items()) or "none"


def _positions(what: str, names: Iterable[str], known: pd.Index) -> Array:
    names = list(names)
    positions = known.get_indexer(names)
    if (positions < 0).any():
        name = str(names[positions.argmin()])
        raise InputError(f"The effects have no {what} {name!r}.{did_you_mean(name, known)}")
    return positions


def own_entries(conditions: Sequence[Condition], genes: pd.Index) -> tuple[Array, Array]:
    """Where each condition meets a gene that it targets."""
    row = np.repeat(np.arange(len(conditions)), [len(c.targets) for c in conditions])
    gene = genes.get_indexer([target.name for c in conditions for target in c.targets])
    return row[gene >= 0], gene[gene >= 0]


def row_labels(conditions: Sequence[Condition], contexts: Iterable[str], several: bool) -> pd.Index:
    """Each row's label, with its context where there are several."""
    pairs = zip(conditions, contexts, strict=True)
    return pd.Index([f"{c.label} @ {name}" if several else c.label for c, name in pairs], object)
