"""Several perturbations at once, from their singles and from the combinations that were tried."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockgraph.data.groupings import membership
from knockgraph.network.model.saturation import saturated_sum
from knockgraph.network.responses.singles import Response, SingleResponses
from knockgraph.structure.numerics import Floats
from knockgraph.structure.screen.constants import DEVIATION

FEWEST_TO_LEARN_FROM = 8
_MOST_TO_LEARN_FROM = 500
_STEPS = 40
_SCALES = (-1.0, 2.0)
"""The bounds on the factor by which a single's response is scaled in a combination."""
_RESPONSE_WEIGHTS = (0.0, 2.0, 8.0)
_RIDGES = 2.0 ** np.arange(-2, 11)


class _Kernel(NamedTuple):
    """How alike two combinations are: by shared targets, and by their expected responses."""

    targets: sparse.csr_array
    expected: Floats
    response_weight: float
    length: float

    def between(self, targets: sparse.csr_array, expected: Floats) -> Floats:
        near = np.exp(-_squared_distances(expected, self.expected) / self.length)
        return 1 + (targets @ self.targets.T).toarray() + self.response_weight * near


class _Interactions(NamedTuple):
    """A kernel ridge regression of the tried combinations' departures from their expectation.

    The departure is ``slopes`` times the features, plus the ``kernel`` times ``weights``.
    ``variance`` is what that left of each gene, in combinations that it had not seen.
    """

    slopes: Floats
    kernel: _Kernel
    weights: Floats
    variance: Floats


def _squared_distances(a: Floats, b: Floats) -> Floats:
    return np.maximum((a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T, 0)


@dataclass(frozen=True, eq=False)
class ScreenResponses(SingleResponses):
    _seen: dict[int, Response] = field(default_factory=dict)

    def combine(self, parts: Mapping[int, Response]) -> Response:
        """The response to several targets together, from each one's own response."""
        expected = self._expected(parts)
        model, learned = self.model, self._interactions
        genes = len(model.variables)
        if learned is None or not all(map(self.alone, parts)):
            return expected
        # What was learned holds at the doses that were tried, and fades with a smaller one.
        ratios = [p.dose / dose for n, p in parts.items() if (dose := self.as_tried(n).dose)]
        share = max(min([1, *ratios]), 0)
        features, targets = (
            self._features(parts, expected),
            membership([parts], range(len(model.nodes))),
        )
        alike = learned.kernel.between(targets, features[:1])[0]
        departure = (learned.slopes @ features + alike @ learned.weights) * model.unit[:genes]
        departure[[node for node in parts if node < genes]] = 0
        change, variance = expected.change.copy(), expected.variance.copy()
        change[:genes] += share * departure
        variance[:genes] += share * np.maximum(learned.variance - variance[:genes], 0)
        return expected._replace(change=np.maximum(change, model.floor), variance=variance)

    def _expected(self, parts: Mapping[int, Response]) -> Response:
        """Scale the singles so that each target ends at its own level, add them, and saturate.

        Where one knocked-out gene regulates another, this counts the second one's targets once.
        """
        model, nodes = self.model, list(parts)
        changes, variances, reached = np.stack([part[:3] for part in parts.values()], axis=1)
        doses, cut = np.array([(part.dose, 1 - part.keep) for part in parts.values()]).T
        # [i, j]: the share of target i's dose that j supplies, shrunk where that dose is noisy.
        errors = variances[:, nodes].diagonal()
        received = changes[:, nodes].T * (cut * doses / (doses**2 + errors + 1e-300))[:, None]
        np.fill_diagonal(received, 0)
        scales = np.ones(len(nodes))
        for _ in range(_STEPS):
            scales += (np.clip(1 - received @ scales, *_SCALES) - scales) / 2
        change = saturated_sum(changes, scales, model.ceiling * model.unit)
        own = changes[:, nodes].diagonal()
        change[nodes] = own + (1 - cut) * (scales @ changes[:, nodes] - scales * own)
        sizes = np.abs(scales[:, None] * changes)
        overlap = sizes.sum(axis=0) ** 2 - (sizes**2).sum(axis=0)
        variance = scales**2 @ variances + DEVIATION**2 * overlap.clip(0)
        variance[nodes] = np.where(cut == 1, variances[:, nodes].diagonal(), variance[nodes])
        floor = np.minimum(model.floor, changes.min(axis=0))
        anywhere = 1 - np.prod(1 - reached, axis=0)
        return Response(np.maximum(change, floor), variance, anywhere, "combination")

    def _features(self, parts: Mapping[int, Response], expected: Response) -> Floats:
        """[feature, gene], in units: the scaled sum, what shrinkage took, the largest single."""
        genes = len(self.model.variables)
        changes = np.array([part.change[:genes] for part in parts.values()])
        largest = changes[np.abs(changes).argmax(axis=0), np.arange(genes)]
        shrunk_away = sum(self._shrunk_away(node) for node in parts)
        features = np.array([expected.change[:genes], shrunk_away, largest])
        features[:, [node for node in parts if node < genes]] = 0
        return features / self.model.unit[:genes]

    def _recentred(self, rows: list[int]) -> Floats:
        return self.model.effects.change.to_numpy()[rows] - self.model.control_error

    def _shrunk_away(self, node: int) -> Floats:
        raw = self._recentred(self._single_rows(node)).mean(axis=0)
        return np.nan_to_num(raw - self.as_tried(node).change[: len(raw)])

    def _single_rows(self, node: int) -> list[int]:
        return self.tried({node: "knockdown"}) or self.alone(node)

    @cached_property
    def _tried(self) -> list[tuple[frozenset[int], int]]:
        """The combinations whose singles were tried too, each with its row."""
        tried = [
            (nodes, row)
            for nodes, rows in self.rows_of.items()
            if len(nodes) > 1 and all(map(self.alone, nodes))
            for row in rows
        ]
        return tried[:: max(-(-len(tried) // _MOST_TO_LEARN_FROM), 1)]

    def as_tried(self, node: int) -> Response:
        """What the node's own experiment did; of several, the knock-down."""
        if node not in self._seen:
            self._seen[node] = self.seen(self._single_rows(node))
        return self._seen[node]

    @cached_property
    def _interactions(self) -> _Interactions | None:
        """None if too few were tried, or if leave-one-out cross-validation shows no gain."""
        if len(self._tried) < FEWEST_TO_LEARN_FROM:
            return None
        model, genes = self.model, len(self.model.variables)
        rows = [row for _, row in self._tried]
        features = []
        for row in rows:
            parts = {}
            for target in model.effects.conditions[row].targets:
                node = model.nodes.index(target.name)
                parts[node] = self.as_tried(node)._replace(keep=float(target.kind != "hard"))
            features.append(self._features(parts, self._expected(parts)))
        targets = membership([nodes for nodes, _ in self._tried], range(len(model.nodes)))
        unit, seen = model.unit[:genes], self._recentred(rows)
        usable = np.isfinite(seen) & (targets[:, :genes].toarray() == 0)
        expected = np.array([each[0] for each in features])
        x = np.stack(features, axis=1) * usable
        y = np.where(usable, seen / unit - x[0], 0)
        # Leaving each row out needs only these products, however many genes there are.
        both = np.concatenate([x, y[None]]).reshape(-1, genes)
        products = (both @ both.T).reshape(len(x) + 1, len(rows), len(x) + 1, len(rows))
        length = float(np.median(_squared_distances(expected, expected))) or 1.0

        def left_out(
            response_weight: float, ridge: float
        ) -> tuple[float, Floats, _Kernel, np.ndarray]:
            kernel = _Kernel(targets, expected, response_weight, length)
            inverse = np.linalg.inv(kernels[response_weight] + ridge * np.eye(len(rows)))
            miss = inverse / inverse.diagonal()[:, None]
            gram = np.einsum("aibj,ij->ab", products, miss.T @ miss)
            slopes = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-6)[0]
            return gram[-1, -1] - slopes @ gram[:-1, -1], slopes, kernel, inverse

        kernels = {
            share: _Kernel(targets, expected, share, length).between(targets, expected)
            for share in _RESPONSE_WEIGHTS
        }
        fits = (left_out(share, ridge) for share in _RESPONSE_WEIGHTS for ridge in _RIDGES)
        error, slopes, kernel, inverse = min(fits, key=lambda fit: fit[0])
        if error >= (y**2).sum() * (1 - 2 * len(slopes) / y.size):
            return None
        weights = inverse @ (y - np.tensordot(slopes, x, 1))
        left = weights / inverse.diagonal()[:, None]
        variance = np.mean(left**2, axis=0) * unit**2
        if model.effects.sd.notna().any(axis=None):
            variance -= np.mean(np.nan_to_num(model.effects.se.to_numpy()[rows]) ** 2, axis=0)
        return _Interactions(slopes, kernel, weights, variance)
