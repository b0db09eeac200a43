"""Whether a grouping of the rows shows in the measurements, judged on a part of the table."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from knockgraph.data.dataset import Dataset
from knockgraph.data.groupings import Codes, Marks, connected, count, crossed, of_groups
from knockgraph.data.moments import Floats, centred_within, column_means, mean_by, sum_by
from knockgraph.data.preparation.depth import DEEP, FEWEST_GENES, SHALLOWEST
from knockgraph.data.storage import dense, select
from knockgraph.data.subsets import TakenRows, spaced_rows

_ROWS, _RUNS, _GENES = 20_000, 200, 300
_ROWS_TO_CHOOSE_GENES, _SWEEPS = 200, 20
CLEAR = 4.0
"""The z-score from which a difference is taken as shown."""


class ZScores(NamedTuple):
    """The evidence that most genes differ, and that some gene does."""

    most: float = 0.0
    some: float = 0.0

    @property
    def is_clear(self) -> bool:
        return max(self) > CLEAR


class Anova:
    """Tests on the best-measured genes in some thousands of rows, which are read at first use."""

    def __init__(self, data: Dataset) -> None:
        self._data, self._rows = data, spaced_rows(data.n_rows, _ROWS, _RUNS)

    def compare(
        self,
        tested: Codes,
        given: Sequence[Codes],
        units: Codes | None = None,
        among: Marks | None = None,
    ) -> ZScores:
        """Each gene's F test of the grouping ``tested``, beside the sum of those ``given``.

        The replicates are the ``units``, or else the rows. Only the rows ``among`` are used.
        """
        kept = np.ones(len(self._rows), bool) if among is None else among[self._rows]
        if kept.sum() < 3 or not self._values.shape[1]:
            return ZScores()
        values: NDArray[np.floating] = self._values[kept]
        factors = [f[self._rows[kept]] for f in (tested, *given)]
        weight = np.ones(len(values))
        if units is not None:
            units = crossed(units[self._rows[kept]], *factors)
            rows = np.bincount(units)
            values = mean_by(units, values)
            weight = 1 / (1 / rows + 1 / np.quantile(rows, 0.75))
            factors = [of_groups(units, codes) for codes in factors]
        cells = crossed(*factors)
        sizes, weighted = np.bincount(cells, weight).astype(float), values * weight[:, None]
        means = sum_by(cells, weighted)[1] / sizes[:, None]
        within = np.einsum("rg,rg->g", weighted, values) - sizes @ means**2
        factors = [crossed(of_groups(cells, codes)) for codes in factors]
        left, rank = _residual_squares(means, sizes, factors)
        left_without, rank_without = _residual_squares(means, sizes, factors[1:])
        freedom = rank - rank_without, len(values) - rank
        if min(freedom) < 1:
            return ZScores()
        gain, noise = np.maximum(left_without - left, 0), np.maximum(within + left, 1e-9)
        p = special.fdtrc(*freedom, gain / noise * freedom[1] / freedom[0])
        most = -special.ndtri(p).clip(-2, 2).mean() * np.sqrt(self._independent_genes)
        return ZScores(most, -special.ndtri(min(p.min() * len(p), 0.5)))

    def distances(self, groups: Codes, strata: Codes) -> Floats:
        """How far each group's mean is from the typical group's in its stratum, over all genes."""
        present, sums = sum_by(groups[self._rows], self._values)
        sizes = np.bincount(groups[self._rows])[present]
        means = pd.DataFrame(sums / sizes[:, None])
        typical = means.groupby(of_groups(groups, strata)[present]).transform("median")
        found = np.zeros(groups.max() + 1)
        found[present] = ((means - typical) ** 2).mean(axis=1) - 1 / sizes
        return found

    @cached_property
    def _values(self) -> NDArray[np.float32]:
        """Standardised, with counts as rates, and as their logarithms if they are deep."""
        data = self._data
        few = self._rows[:: len(self._rows) // _ROWS_TO_CHOOSE_GENES + 1]
        sample = np.nan_to_num(dense(TakenRows(data.rows.store, few).read(0, len(few))))
        filled = (sample != 0).mean(axis=0) * data.on_scale
        genes = np.lexsort((-sample.sum(axis=0), -filled))[:_GENES]
        genes = np.sort(genes[filled[genes] > filled.max() / 5])
        store = select(TakenRows(data.rows.store, self._rows), genes)
        values = dense(store.read(0, len(self._rows)))
        means = sample[:, genes].mean(axis=0)
        if np.isnan(values.sum()):
            means = column_means(values)
            values = np.where(np.isnan(values), means, values)
        if data.scale == "counts" and len(genes) >= FEWEST_GENES:
            depth = values @ (1 / (DEEP + means))
            values = values / np.maximum(depth / depth.mean(), SHALLOWEST)[:, None]
        if data.scale == "counts" and len(genes) and np.median(means) >= DEEP:
            values = np.log1p(values)
        centred = (values - values.mean(axis=0)).astype(np.float32)
        spread = np.sqrt(np.einsum("rg,rg->g", centred, centred) / len(centred))
        return centred[:, spread > 0] / spread[spread > 0]

    @cached_property
    def _independent_genes(self) -> float:
        """Two genes' tests correlate as the square of their values' correlation."""
        step = len(self._rows) // 2000 + 1
        conditions = self._data.condition_of_row[self._rows[::step]]
        centred, freedom = centred_within(self._values[::step].astype(float), conditions)
        centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
        genes, squares = centred.shape[1], ((centred.T @ centred) ** 2).mean()
        return 1 / max(squares - (1 - 1 / genes) / max(freedom, 1), 1 / genes)


def _residual_squares(means: Floats, sizes: Floats, factors: Sequence[Codes]) -> tuple[Floats, int]:
    """The squares that an additive fit leaves, by sweeping out each factor in turn; its rank."""
    left, ranks = means, []
    for _ in range(_SWEEPS if len(factors) > 1 else 1):
        before = sizes @ left**2
        for codes in factors:
            centres = sum_by(codes, left * sizes[:, None])[1] / np.bincount(codes, sizes)[:, None]
            left = left - centres[codes]
        if (before - sizes @ left**2 < 1e-3).all():
            break
    ordered = sorted(factors, key=count, reverse=True)
    for k, codes in enumerate(ordered):
        shared = max((connected(earlier, codes)[0] for earlier in ordered[:k]), default=0)
        ranks.append(count(codes) - shared)
    return sizes @ left**2, sum(ranks)
