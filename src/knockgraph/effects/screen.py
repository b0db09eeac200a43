"""All that is kept of the data after the pass, and the estimate in one context from that."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import listing
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.effects.calibration import calibrate
from knockgraph.effects.design import CONTROL, Design
from knockgraph.effects.noise import Noise, fit_noise
from knockgraph.effects.pooling import pool
from knockgraph.effects.regression import Regression
from knockgraph.effects.significance import Array
from knockgraph.effects.sums import Sums, choose_measure, compact, sum_rows
from knockgraph.effects.table import own_entries
from knockgraph.effects.wells import Wells

Weights = dict[str, pd.Series]
"""In each context, the weight of each unit."""


class ScreenSums:
    """A design, and its sums in each context and half. Making it is the pass over the data.

    ``weights`` are given if other variables have settled them.
    """

    def __init__(self, data: Dataset, design: Design, run: Run, weights: Weights) -> None:
        self.genes, self.contexts = pd.Index(data.variables, object), data.contexts or ("",)
        self.weights, self.threads = weights, run.threads
        self.measure = measure = choose_measure(data, design)
        self.wells = wells = None if design.well is None else Wells(data, design, measure, run)
        self.design = design = wells.design if wells else design
        entries = own_entries(design.conditions, self.genes)
        shape = len(design.conditions) + 1, len(self.genes)
        self.targeted = sparse.csr_array((np.ones(len(entries[0])), entries), shape)
        """Perturbations × genes, with an empty last row for CONTROL."""

        self._used = used = np.diff(design.carried.indptr) > 0
        # Where most rows have one unit, the intercept's sums are nearly those of all units. The
        # pass then adds up only the difference, which is zero in those rows.
        self._by_difference = design.carried.nnz < 1.5 * data.n_rows
        intercept = used - self._by_difference * design.carried.sum(axis=1)
        terms = design.nuisance[:, 1:].multiply(used[:, None])
        parts = design.carried, intercept[:, None], terms
        columns = sparse.hstack(list(map(sparse.csr_array, parts)), "csr")
        # Each context and half gets its own copy of the columns.
        first = (2 * design.context.astype(np.int64) + design.half) * columns.shape[1]
        copies = columns.indices + first.repeat(np.diff(columns.indptr))
        present, split = compact(sparse.csr_array((columns.data, copies, columns.indptr)))
        self._stratum, self._column = np.divmod(present, columns.shape[1])
        store = data.rows.store
        self._sums = wells.summed(split) if wells else sum_rows(store, measure, split, run)

    @np.errstate(divide="ignore", invalid="ignore")
    def estimate(
        self, name: str, halves: tuple[int, ...] = (0, 1), noise: Noise | None = None
    ) -> "ContextEffects | None":
        """From these halves of a context; with the ``noise`` of the whole, if that is known."""
        design, sums, context = self.design, self._sums, self.contexts.index(name)
        chosen = (design.context == context) & np.isin(design.half, halves)
        rows = np.flatnonzero(chosen & self._used)
        present, carried = compact(design.carried[rows])
        units = design.units.iloc[present]
        fitted, control = units["fitted"].to_numpy(), units["perturbation"].to_numpy() == CONTROL
        if not fitted.any():
            return None
        wanted = np.append(present, len(design.units) + np.arange(design.nuisance.shape[1]))
        source = np.flatnonzero(np.isin(self._stratum - 2 * context, halves))
        entries = np.searchsorted(wanted, self._column[source]), source
        ones = np.ones(len(source), sums.sums.dtype)
        gather = sparse.csr_array((ones, entries), shape=(len(wanted), len(self._column)))
        own = Sums(gather @ sums.sums, gather @ sums.squares, sums.depth[rows], sums.missing[rows])
        for summed in (own.sums, own.squares) if self._by_difference else ():
            summed[len(units)] += summed[: len(units)].sum(axis=0, dtype=float)
        weight = self.wells.weight[rows] if self.wells else self.measure.weights(own.depth)
        spread = 1 / weight if self.wells else 1
        fit = Regression(carried, design.nuisance[rows], own, weight, fitted, control, spread)
        if not (fit.identified & ~control).any():
            return None
        return ContextEffects(self, name, fit, rows, units, noise)


class ContextEffects:
    """The effects in one context, in natural logs if they are of counts.

    The attributes are named as in ``Effects``. ``units`` has a row for each unit that was pooled,
    with the ``row`` of ``change`` that it went into.
    """

    def __init__(
        self,
        screen: ScreenSums,
        name: str,
        fit: Regression,
        rows: Array,
        units: pd.DataFrame,
        noise: Noise | None,
    ) -> None:
        design, means, given = screen.design, fit.means, screen.weights.get(name)
        perturbation, names = units["perturbation"].to_numpy(), units["guide"].to_numpy()
        own = screen.targeted[perturbation].nonzero()
        self.calibration = pd.DataFrame()
        if noise is None:  # Otherwise this is a half, which needs no calibration of its own.
            noise = fit_noise(fit, screen.measure, own, bool(screen.wells))
            if screen.wells:
                screen.wells.leave_out_responses(fit, rows, noise)
                noise = fit_noise(fit, screen.measure, own, True)
            widen, unrelated = not design.controls_are_subjects, given is not None
            calibrated = calibrate(means, perturbation, names, noise, widen, unrelated)
            noise, self.null_z, self.calibration = calibrated

        # The baseline is the mean of the controls, with their missing values and their offsets.
        shares = means.rows[fit.control] / means.rows[fit.control].sum()
        complete = shares @ means.complete[fit.control] if len(shares) else 1
        baseline = noise.variance / complete, noise.offset * (shares @ shares)
        variance, offset = np.array(baseline, noise.variance.dtype)
        self.noise = noise = replace(noise, baseline=variance, baseline_offset=offset)

        gene = np.full(len(units), -1)
        gene[own[0]] = own[1]
        units = units.assign(gene=gene, cells=design.cells[rows] @ fit.carried, subjects=means.rows)
        if given is not None:
            units["weight"] = given.reindex(units.index).fillna(1)
        units = units.reset_index(names="unit")[fit.identified & ~fit.control]
        found, row = np.unique(units["perturbation"], return_inverse=True)
        self.conditions = [design.conditions[k] for k in found]
        units = units.assign(row=row)
        self.change, self.se, escaped, about = pool(means, units, noise, screen.threads)
        self.units = units.assign(**about).set_index("unit")
        shared = means.baseline[units.index].mean(axis=0)
        control_se = np.fmin(np.sqrt(shared @ shared * variance + offset), np.fmin.reduce(self.se))
        self.control_se = np.nan_to_num(control_se, posinf=0)

        used = self.units[self.units["weight"] > 0]
        cells = np.bincount(used["row"], used["cells"]).astype(int)
        guides = np.bincount(used["row"], used["guide"] != "").astype(int)
        columns = {"cells": cells, "guides": guides, "escaped": escaped.astype(float)}
        self.rows = pd.DataFrame({"context": name} | columns)
        if screen.wells:
            self.rows["subjects"] = used.groupby("row")["subjects"].max().to_numpy(int)
        lost = [design.conditions[k].label for k in np.setdiff1d(perturbation, [CONTROL, *found])]
        self.notes = list(self._notes(f" in {name!r}" if name else "", fit.control, lost))

    def _notes(self, where: str, control: Array, unidentified: list[str]) -> Iterator[str]:
        if not control.any():
            yield f"There are no controls{where}, so changes are from the typical perturbation."
        if unidentified:
            yield (
                f"No row for {listing(unidentified)}{where}: each always comes with another "
                "target, or with a batch that has no controls, so its own effect cannot be told."
            )
        if len(posed := self.calibration):
            widening = np.hypot.reduce(posed["spread_before"]) / np.hypot.reduce(posed["spread"])
            if widening > 1.05:
                yield (
                    f"The controls{where} differ more than sampling explains, so the errors were "
                    f"widened, by a factor of about {widening:.1f}."
                )
