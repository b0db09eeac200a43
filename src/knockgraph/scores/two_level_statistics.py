"""From an examined screen to the arrays that the default score's kernels read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from knockgraph.data.dataset import Dataset
from knockgraph.data.moments import Floats
from knockgraph.scores.base import MOST_PARENTS
from knockgraph.scores.screen import Screen, clean_hits
from knockgraph.scores.two_level_kernels import FREE_ROWS, RIDGE, TARGETED_ROWS

NONLINEARITY = 0.15
"""A response is expected to miss a straight line by this share of its size."""

MOST_CORRECTIONS = 32
DECISIVE = 5.0
"""The log Bayes factor at which an experiment overrules covariation."""

_WAYS_OF_KIND = {"hard": (0, 0, 1), "soft": (1, 1, 0), "auto": (1, 1, 1)}


def within_statistics(data: Dataset, screen: Screen) -> dict[str, Any]:
    """BGe's statistics for the standardised covariation, counted as its effective rows."""
    covariation, splits = screen.covariation, screen.split_genes
    size, genes = len(data.nodes), len(data.variables)
    sd = np.sqrt(covariation.covariance.diagonal())
    sd[sd == 0] = 1
    within = np.zeros((size, size))
    within[:genes, :genes] = covariation.covariance / np.outer(sd, sd) * covariation.effective_rows

    trust = covariation.effective_rows / max(covariation.rows, 1)
    targeted = np.zeros((len(splits), size, size))
    for part, scatter in zip(targeted, screen.scatter.of_groups, strict=False):
        part[:genes, :genes] = scatter / np.outer(screen.sd, screen.sd) * trust
    rows = np.full((len(splits) + 1, 4), covariation.effective_rows)
    rows[1:, TARGETED_ROWS] = (screen.summary.counts[:, 0] - 1) @ data.targeted[:, splits] * trust
    rows[1:, FREE_ROWS] -= rows[1:, TARGETED_ROWS]
    k, n = np.arange(MOST_PARENTS + 2), rows[:, :, None]
    constants = special.gammaln((n + k + 3) / 2) - special.gammaln((k + 3) / 2)
    constants += (2 * k + 3) / 2 * np.log(RIDGE) - n / 2 * np.log(np.pi)

    split_of = np.full(size, -1, dtype=np.int32)
    split_of[splits] = np.arange(len(splits))
    log_ways = np.zeros((len(splits), 3))
    for split, gene in enumerate(splits):
        name = data.nodes[gene]
        kinds = {t.kind for c in data.conditions for t in c.targets if t.name == name}
        possible = np.max([_WAYS_OF_KIND[kind] for kind in kinds], axis=0)
        log_ways[split] = np.where(possible, -np.log(possible.sum()), -np.inf)
        power = (rows[split + 1, TARGETED_ROWS] + 3) / 2
        forced = -power * np.log(targeted[split, gene, gene] + RIDGE)
        log_ways[split, 2] += constants[split + 1, TARGETED_ROWS, 0] + forced
    return {
        "within": within,
        "targeted": targeted,
        "split_of": split_of,
        "rows": rows,
        "constants": constants,
        "log_ways": log_ways,
    }


def condition_weights(data: Dataset, screen: Screen) -> Floats:
    """``weight[condition, child]``: the precision of a shift, and 0 where the child is targeted.

    Only a child's few largest responses weigh less than usual, so that its statistics are a short
    correction to those that all children share.
    """
    responses = screen.responses
    variance = responses.variance[:, None]
    share = variance / (variance + (NONLINEARITY * responses.denoised) ** 2)
    share[data.targeted[:, : len(data.variables)]] = 0
    cut = np.sort(share, axis=0)[MOST_CORRECTIONS] if len(share) > MOST_CORRECTIONS else 1
    return np.where((share < np.minimum(cut, 0.9)) | (share == 0), share, 1) / variance


def between_statistics(data: Dataset, screen: Screen) -> dict[str, Any]:
    """A weighted regression of each gene's shifts on its parents' denoised ones, slopes N(0, 1)."""
    shift, usual = screen.responses.shift, 1 / screen.responses.variance[:, None]
    regressors = np.column_stack([screen.activity, np.ones(len(shift))])
    weight = condition_weights(data, screen)
    child, condition = np.nonzero((weight < usual).T)
    return {
        "shifts": np.ascontiguousarray(regressors.T),
        "gram": regressors.T @ (regressors * usual) + np.eye(regressors.shape[1]),
        "cross": (weight * shift).T @ regressors,
        "squares": (weight * shift**2).sum(axis=0),
        "conditions": np.maximum((weight > 0).sum(axis=0) - 1.0, 0),
        "correction_start": np.searchsorted(child, np.arange(shift.shape[1] + 1)).astype(np.int32),
        "correction_condition": condition.astype(np.int32),
        "correction_weight": (usual - weight)[condition, child],
    }


def refutations(data: Dataset, screen: Screen) -> NDArray[np.float32]:
    """``refuted[child, parent]``: the evidence that the child ignored the parent's perturbation.

    It is set where their covariation promised a clear response and none came. That covariation
    has another source, such as a hidden cause or the reverse arrow.
    """
    responses, covariance = screen.responses, screen.covariation.covariance
    genes = len(data.variables)
    against = np.zeros((genes, genes))
    responded = np.zeros((genes, genes), dtype=bool)
    for condition, gene in clean_hits(data, responses):
        shift, variance = responses.shift[condition], responses.variance[condition]
        slope = covariance[gene] / max(covariance[gene, gene], 1e-12)
        promised = slope * shift[gene]
        spread = variance + (NONLINEARITY * promised) ** 2
        spread += shift[gene] ** 2 / max(screen.covariation.rows, 1)
        against[:, gene] += ((shift - promised) ** 2 / spread - shift**2 / variance) / 2
        responded[:, gene] |= responses.probability[condition] > 0.5
    refuted = np.zeros((genes, len(data.nodes)), dtype=np.float32)
    refuted[:, :genes] = np.where(~responded & (against > DECISIVE), against, 0)
    # An unmeasured cause is constant within a condition, so it has no covariation to offer.
    refuted[:, genes:] = np.finfo(np.float32).tiny
    return refuted
