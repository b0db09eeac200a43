"""Views of the effects beside the network: checks of targets, routes, off-targets and feedback."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from knockgraph.effects.significance import FDR, p_values
from knockgraph.effects.table import Effects
from knockgraph.network.model.screen_model import row_of
from knockgraph.network.model.weighted_graphs import WeightedGraphs
from knockgraph.structure.numerics import Floats
from knockgraph.structure.screen.constants import DEVIATION, RESPONSE
from knockgraph.structure.screen.programs import Programs

ROUTES = ("unexplained", "program", "mediated", "direct", "target")
_UNEXPLAINED, _PROGRAM, _MEDIATED, _DIRECT, _TARGET = range(len(ROUTES))
CHECK_COLUMNS: dict[str, type] = {
    "condition": str,
    "target": str,
    "rows": int,
    **dict.fromkeys(["change", "se", "q_value", "change_in_sd"], float),
    "verdict": str,
    "responders": int,
    "note": str,
}
OFF_TARGET_COLUMNS = {"condition": str, "gene": str, "unexplained": float, "q_value": float}
FEEDBACK_COLUMNS = {"a": str, "b": str, "change_in_b": float, "change_in_a": float}

MOST_LISTED = 50_000
"""At most this many off-target effects, or pairs in feedback, are kept: the clearest."""
_ROWS_AT_ONCE = 256
_WITHIN_CONTROLS = 1.5
"""A change below this many control SDs leaves most rows within the controls' range."""
_NOTES = {
    "opposite": "The target moved against the design's direction.",
    "partial": "The target changed less than twofold.",
    "acts unseen": "The target's level is unchanged, but other genes responded.",
    "unclear": "The rows are too few, or the conditions too unlike, to tell whether it moved.",
    "failed": "Neither the target nor any other gene clearly moved.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """What the experiments show, beside what the network expects.

    Attributes
    ----------
    graph, own
        The reported graph's direct effects, [source, target]: what passes on the source's level,
        and what acts only where the source is the target.
    doses
        How far each row of the ``effects`` moved its targets, [row, node].
    programs
        What the rows share outside the graph.
    perturbations
        A row per condition and target: did the target move, and how far?
    """

    effects: Effects
    graph: sparse.csr_array
    own: sparse.csr_array
    doses: sparse.csr_array
    programs: Programs | None
    perturbations: pd.DataFrame

    @cached_property
    def conditions(self) -> tuple[str, ...]:
        return tuple(self.effects.change.index)

    @cached_property
    def control_sd(self) -> Floats:
        return control_sd(self.effects)

    @property
    def q_value(self) -> NDArray[np.floating]:
        return self.effects.q_value.to_numpy()

    @cached_property
    def off_targets(self) -> pd.DataFrame:
        """Responses that neither the gene's own parents nor the programs account for."""
        effects, change, called = self.effects, self.effects.change.to_numpy(), self.q_value <= FDR
        called[effects.own_entries] = False
        parts = [np.empty((4, 0))]
        for start in range(0, len(change), _ROWS_AT_ONCE):
            chunk = slice(start, start + _ROWS_AT_ONCE)
            inherited, variance = self.inflow(chunk)
            left = change[chunk] - inherited
            row, gene = found = np.nonzero(called[chunk] & (left * change[chunk] > 0))
            variance = variance[found] + (DEVIATION * change[chunk][found]) ** 2
            p = p_values(left[found] / np.sqrt(variance))
            parts.append(np.array([row + chunk.start, gene, left[found], p]))
        tests = np.hstack(parts)
        row, gene, left, p = tests[:, np.argsort(tests[3], kind="stable")[:MOST_LISTED]]
        # Benjamini and Hochberg's, with every entry of the table as a test.
        q = np.minimum.accumulate((p * change.size / np.arange(1, len(p) + 1))[::-1])[::-1]
        row, gene, left, q = (column[q <= FDR] for column in (row, gene, left, q))
        names = effects.change.index[row.astype(int)], effects.change.columns[gene.astype(int)]
        return table_of(list(zip(*names, left, q, strict=True)), OFF_TARGET_COLUMNS)

    @cached_property
    def feedback(self) -> pd.DataFrame:
        """Pairs that each respond to the other's perturbation.

        The false discovery rate is stricter than usual, since false calls would make false loops.
        """
        effects, change, q = self.effects, self.effects.change.to_numpy(), self.q_value
        rows, targets = effects.own_entries
        alone = np.array([len(effects.conditions[row].targets) == 1 for row in rows], dtype=bool)
        rows, targets = rows[alone], targets[alone]
        tried, place = np.unique(targets, return_inverse=True)
        moved = np.zeros((len(tried), len(tried)), change.dtype)
        for row, own in zip(rows.tolist(), place.tolist(), strict=True):
            clear = np.where(q[row, tried] <= FDR / 50, change[row, tried], 0)
            moved[own] = np.where(np.abs(clear) > np.abs(moved[own]), clear, moved[own])
        a, b = np.nonzero(np.triu((moved != 0) & (moved.T != 0), 1))
        kept = np.sort(np.argsort(-np.abs(moved[a, b] * moved[b, a]), kind="stable")[:MOST_LISTED])
        a, b, genes = a[kept], b[kept], effects.change.columns[tried]
        pairs = zip(genes[a], genes[b], moved[a, b], moved[b, a], strict=True)
        return table_of(list(pairs), FEEDBACK_COLUMNS)

    @cached_property
    def _graphs(self) -> WeightedGraphs:
        return WeightedGraphs.single(self.graph, self.own)

    def shared(self, rows: int | slice | NDArray) -> Floats:
        """What the programs add to each gene in these rows."""
        if self.programs is None:
            return np.zeros(self.effects.change.to_numpy()[rows].shape)
        loading, activity = self.programs
        return (activity[:, rows].T @ loading[: len(self.control_sd)].T).astype(float)

    def _passed_on(self, row: int) -> Floats:
        """The change of each node that the reported graph gives."""
        held, genes = row_of(self.doses, row), len(self.control_sd)
        unit = np.ones(self.graph.shape[0])
        unit[:genes] = np.where(self.control_sd > 0, self.control_sd, 1)
        seen = np.nanmax(np.abs(self.effects.change.to_numpy()[row]) / unit[:genes], initial=1)
        limit = unit * max([seen, *(abs(dose) / unit[node] for node, dose in held.items())])
        return self._graphs.propagate(held, limit=limit)[0]

    def _routes(self, row: int) -> NDArray[np.int8]:
        """How the reported graph leads from the row's targets to each node."""
        route, targets = np.zeros(self.graph.shape[0], np.int8), list(row_of(self.doses, row))
        children = [k for t in targets for m in (self.graph, self.own) for k in row_of(m, t)]
        for child in children:
            if not route[child] and self.graph.indptr[child] < self.graph.indptr[child + 1]:
                route[breadth_first_order(self.graph, child, return_predecessors=False)] = _MEDIATED
        rows, genes = self.effects.own_entries
        route[children], route[[*targets, *genes[rows == row]]] = _DIRECT, _TARGET
        return route

    def inflow(self, rows: slice | NDArray) -> tuple[Floats, Floats]:
        """What each gene's parents and the programs give it in these rows, and its variance.

        A target passes on its dose. That exceeds its measured change if, as after a frameshift,
        it loses its function and keeps its level.
        """
        genes, doses, shared = len(self.control_sd), self.doses[rows].tocoo(), self.shared(rows)
        level, variance = np.zeros((2, *doses.shape))
        level[:, :genes] = np.nan_to_num(self.effects.change.to_numpy()[rows] - shared)
        variance[:, :genes] = np.nan_to_num(self.effects.se.to_numpy()[rows]) ** 2
        level[doses.row, doses.col] = doses.data
        passed = (level @ self.graph + doses @ self.own)[:, :genes] + shared
        return passed, (variance @ self.graph.power(2) + variance)[:, :genes]

    def total_effects(self, fdr: float = FDR, *, expected: bool = True) -> pd.DataFrame:
        """Which perturbation moved which gene, at this false discovery rate, and by what route.

        ``expected=False`` leaves out the slowest column: what the graph and the programs give.
        """
        effects = self.effects
        found = rows, genes = np.nonzero(self.q_value <= fdr)
        change, se = (x.to_numpy()[found].astype(float) for x in (effects.change, effects.se))
        (shared, passed), route = np.zeros((2, len(rows))), np.zeros(len(rows), np.int8)
        for row in np.unique(rows).tolist():
            own = slice(*np.searchsorted(rows, [row, row + 1]))
            shared[own], route[own] = self.shared(row)[genes[own]], self._routes(row)[genes[own]]
            passed[own] = self._passed_on(row)[genes[own]] if expected else 0
        # A program must give most of the response, or a part of it and leave only noise.
        allowed = np.maximum(np.abs(change) / 2, np.minimum(RESPONSE * se, 0.75 * np.abs(change)))
        route[(route == _UNEXPLAINED) & (np.abs(change - shared) < allowed)] = _PROGRAM
        table = {
            "condition": effects.change.index.to_numpy(object)[rows],
            "gene": effects.change.columns.to_numpy(object)[genes],
            "change": change,
            "se": se,
            "q_value": self.q_value[found].astype(float),
            **({"expected": passed + shared} if expected else {}),
            "route": np.array(ROUTES, dtype=object)[route],
        }
        return pd.DataFrame(table, copy=False)


def control_sd(effects: Effects) -> Floats:
    """Each gene's SD in one cell or sample; 0 if it is constant, and 1 if the table has none."""
    sd = effects.sd.iloc[0].to_numpy(float)
    return np.nan_to_num(sd) if np.isfinite(sd).any() else np.ones(len(sd))


def perturbation_checks(
    effects: Effects, ways: Mapping[tuple[str, str], Mapping[str, float]] | None = None
) -> pd.DataFrame:
    """The effects' verdicts. A score may add the probable ``ways`` of each (condition, target)."""
    if not effects.conditions:
        return table_of([], CHECK_COLUMNS)
    table = effects.perturbations.rename(columns={"perturbation": "condition", "cells": "rows"})
    sd = pd.Series(control_sd(effects), effects.change.columns)
    sd = table["target"].map(sd[sd > 0]).astype(float)
    # Without a scale there is no percentage, so a failure is judged against the controls' spread.
    still = (table["change"].abs() + 2 * table["se"]) / sd <= _WITHIN_CONTROLS
    still &= (table["verdict"] == "unclear") & table["knockdown"].isna()
    verdict = table["verdict"].mask(still & effects.sd.notna().any(axis=None), "failed")
    verdict = verdict.mask(
        (verdict == "unmeasured") & table["target"].isin(effects.genes), "unclear"
    )
    table = table.assign(rows=table["rows"].fillna(0), change_in_sd=table["change"] / sd)
    note = verdict.map(_NOTES).fillna("")
    weak = (verdict == "moved") & (table["change_in_sd"].abs() < _WITHIN_CONTROLS)
    note = note.mask(weak & effects.sd.notna().any(axis=None), "Most rows stay like controls.")
    table = table.assign(verdict=verdict, note=note)
    table = table[[*CHECK_COLUMNS, "knockdown", "lower", "upper"]].astype(CHECK_COLUMNS)
    keys = zip(table["condition"], table["target"], strict=True)
    return table.join(pd.DataFrame([(ways or {}).get(key, {}) for key in keys]).add_prefix("p_"))


def table_of(rows: Sequence[tuple], kinds: Mapping[str, Any]) -> pd.DataFrame:
    """A table with these columns and types, even if it has no row."""
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
