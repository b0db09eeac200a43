"""The textbook scores for linear Gaussian networks, under hard, soft and unstated interventions."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.options import positive
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Dataset
from knockgraph.data.preparation.prepare import adjust
from knockgraph.graph.dag import Matrix
from knockgraph.structure.scores.families import LinearFamily
from knockgraph.structure.scores.gaussian import kernels
from knockgraph.structure.scores.gaussian.kernels import RIDGE, STRENGTHS, Regressions
from knockgraph.structure.scores.gaussian.moments import gather_moments, group_rows
from knockgraph.structure.scores.groups import OWN, SHIFTED, WAYS
from knockgraph.structure.scores.missing_values import complete
from knockgraph.structure.scores.score import Score
from knockgraph.structure.scores.testable import untestable_pairs

ROUNDING = 1e-11
"""The share of a variable's sum of squares below which a remainder is not told from zero."""

_SIGNS = {"down": -1, None: 0, "up": 1}


class _Gaussian(Score):
    """BGe, or BIC if there is a ``penalty``."""

    _penalty = 0.0
    _soft_ways: list[tuple[int, float, float]]
    """Each way in which a soft perturbation may act, with its push and its prior probability."""

    def __init__(self, name: str, data: Dataset, run: Run, standardise: bool) -> None:
        if not isinstance(standardise, bool):
            raise InputError(f"standardise is {standardise!r}, but must be True or False.")
        self._ridge = 0.0 if self._penalty else RIDGE
        ready = complete(adjust(data, run), run)
        groups, always_targeted = group_rows(ready)
        self._moments = gather_moments(ready, groups, standardise, run)
        allowed = self._tabulate(len(data.variables), len(data.nodes))
        cautions = self._cautions(data, allowed, always_targeted)
        apart, unseen = untestable_pairs(data)
        inert = np.isin(data.nodes, data.inert)
        notes = (*ready.notes[len(data.notes) :], *unseen, *cautions)
        super().__init__(name, data.nodes, allowed & ~(apart | inert | inert[:, None]), notes)

    def _tabulate(self, variables: int, width: int) -> Matrix:
        """Make the kernel's tables, and find which edges have a meaning."""
        moments, groups = self._moments, self._moments.groups
        ways = [(way, 0.0, 1 / len(WAYS)) for way in range(len(WAYS))] + self._soft_ways
        self._ways = np.array([(way, w, math.log(chance)) for way, w, chance in ways], kernels.WAY)
        ways_of = {"hard": (0, 0), "auto": (0, len(WAYS)), "soft": (len(WAYS), len(ways))}
        records = [
            (offset, group.size, *ways_of[group.kind], _SIGNS[group.direction])
            for offset, group in zip(moments.offsets, groups, strict=False)
        ]
        self._groups = np.array(records, kernels.GROUP)

        owners, squares = [group.child for group in groups], moments.scatter.diagonal()
        targets = sorted(set(owners))
        self._means = np.vstack([moments.means, np.zeros((len(targets) + 1, width))])
        self._nodes = nodes = np.zeros(width, kernels.NODE)
        nodes["floor"] = ROUNDING * squares + np.finfo(float).tiny ** 0.5
        nodes["rows"], nodes["mean"] = moments.n_rows, len(self._means) - 1
        nodes["price"] = self._penalty / 2 * math.log(moments.n_rows)
        nodes["mean"][targets] = len(owners) + np.arange(len(targets))
        nodes["first_group"] = np.searchsorted(owners, np.arange(width))
        nodes["last_group"] = np.searchsorted(owners, np.arange(width), side="right")
        varies = squares > nodes["floor"]
        nodes["is_modelled"][:variables] = varies[:variables] | (self._ridge > 0)

        allowed = np.outer(varies, varies)
        for child in targets:
            allowed[:, child] = self._tabulate_target(child)
        allowed[:, variables:] = False
        np.fill_diagonal(allowed, False)
        return allowed

    def _tabulate_target(self, child: int) -> Matrix:
        """Describe the rows that leave a child alone, and give the parents that vary in them."""
        moments, node = self._moments, self._nodes[child]
        own = range(node["first_group"], node["last_group"])
        sizes, means = self._groups["rows"][own], moments.means[own]
        rows = node["rows"] = moments.n_rows - int(sizes.sum())
        mean = self._means[node["mean"]] = -(sizes @ means) / max(rows, 1)
        inside = sum(map(moments.squares, own))
        rest = moments.scatter.diagonal() - inside - sizes @ means**2 - rows * mean**2
        varies = rest > self._nodes["floor"]
        forced = sum(moments.groups[g].size for g in own if moments.groups[g].kind == "hard")
        node["price"] = self._penalty / 2 * math.log(max(moments.n_rows - forced, 1))
        node["is_modelled"] = varies[child] or self._ridge * rows > 0
        return varies & varies[child]

    def _cautions(self, data: Dataset, allowed: Matrix, always_targeted: list[int]) -> list[str]:
        constant = np.flatnonzero(self._moments.scatter.diagonal() <= self._nodes["floor"]).tolist()
        parentless = [k for k in always_targeted if not allowed[:, k].any()]
        sentences: dict[str, list[int]] = {
            "Left isolated, as they never vary": [
                k for k in constant if data.nodes[k] not in data.inert
            ],
            "Forced in every row, so their parents cannot be learned": parentless,
            "Targeted in every row, so their parents are learned from perturbed rows only": [
                k for k in always_targeted if k not in parentless
            ],
        }
        return [
            f"{text}: {listing(data.nodes[k] for k in named)}."
            for text, named in sentences.items()
            if named
        ]

    def new_state(self) -> Regressions:
        most_groups = (self._nodes["last_group"] - self._nodes["first_group"]).max()
        return Regressions(
            scatter=self._moments.scatter.ravel(),
            means=self._means,
            store=self._moments.store,
            nodes=self._nodes,
            groups=self._groups,
            ways=self._ways,
            ridge=self._ridge,
            columns=np.zeros(kernels.COLUMNS, dtype=np.int32),
            blocks=np.zeros(
                (kernels.FIRST_GROUP + most_groups, kernels.VALUE + 1, kernels.COLUMNS)
            ),
            values=np.zeros(kernels.COLUMNS),
            evidence=np.zeros((most_groups, len(WAYS))),
        )

    def fit(self, child: int, parents: Sequence[int]) -> LinearFamily:
        k, node, moments = len(parents), self._nodes[child], self._moments
        members, state = [*parents, child], self.state
        state.columns[: k + 1] = members
        kernels.load(state, child, k, k + 1)
        upper = np.triu(state.blocks[kernels.UNTARGETED, : k + 1, : k + 1])
        matrix = upper + np.triu(upper, 1).T + np.diag(self._ridge + self._nodes["floor"][members])
        scale = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))[:k, :k]
        inverse = np.linalg.inv(matrix[:k, :k] / scale) / scale
        slopes = inverse @ matrix[:k, k]
        freedom = node["rows"] + k + 1 if self._ridge else node["rows"] - k - 1
        noise = max(matrix[k, k] - slopes @ matrix[:k, k], node["floor"]) / max(freedom, 1)

        unit = moments.unit[members]
        mean = moments.centre[members] + self._means[node["mean"], members] * unit
        ratio = unit[k] / unit[:k]
        return LinearFamily(
            parents=tuple(map(int, parents)),
            intercept=float(mean[k] - (slopes * ratio) @ mean[:k]),
            slopes=slopes * ratio,
            covariance=noise * inverse * np.outer(ratio, ratio),
            noise_variance=float(noise * unit[k] ** 2),
        )

    def perturbation_evidence(
        self, child: int, parents: Sequence[int]
    ) -> dict[int, dict[str, float]]:
        node = self._nodes[child]
        groups = self._moments.groups[node["first_group"] : node["last_group"]]
        self.local(child, parents)  # leaves the evidence in the state
        return {
            condition: dict(zip(WAYS, softmax(evidence).tolist(), strict=True))
            for group, evidence in zip(groups, self.state.evidence, strict=False)
            if group.kind == "auto" and node["is_modelled"]
            for condition in group.conditions
        }


class BGe(_Gaussian):
    """The Bayesian Gaussian equivalent score (Kuipers, Moffa and Heckerman 2014).

    For p variables it has αμ = 1 and αw = p + 2, so t = ½, and its prior mean is the mean of the
    rows that do not target the child.

    Parameters
    ----------
    push
        The strength w of every soft intervention (Markowetz, Grossmann and Spang 2005). By
        default the score averages over several strengths, and over a plain shift.
    standardise
        Give each variable a variance of 1 first. Otherwise the score depends on the units.
    """

    def __init__(
        self, data: Dataset, run: Run, *, push: float | None = None, standardise: bool = False
    ) -> None:
        self._soft_ways = [
            (SHIFTED, 0.0, 0.5),
            *((OWN, w, 0.5 / len(STRENGTHS)) for w in STRENGTHS),
        ]
        if push is not None:
            self._soft_ways = [(OWN, positive("push", push), 1.0)]
        super().__init__("BGe", data, run, standardise)


class GaussianBIC(_Gaussian):
    """The greatest log likelihood, less ``penalty`` · ½ ln n for each parameter.

    A family's n counts the rows in which its child is not forced. A fit with k parents needs
    2k + 2 rows, since the likelihood grows without bound as the parents use the rows up.

    Parameters
    ----------
    penalty
        2 is a usual choice with many variables.
    standardise
        Give each variable a variance of 1 first. That changes every graph's score alike.
    """

    def __init__(
        self, data: Dataset, run: Run, *, penalty: float = 1.0, standardise: bool = False
    ) -> None:
        self._penalty = positive("penalty", penalty)
        self._soft_ways = [(SHIFTED, 0.0, 0.5), (OWN, 0.0, 0.5)]
        super().__init__("Gaussian BIC", data, run, standardise)
