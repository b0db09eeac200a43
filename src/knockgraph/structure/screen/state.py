"""What a sweep reads, and what it changes. Large matrices are [node, condition]."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knockgraph.structure.numerics import Floats, Indices, Integers, Singles
from knockgraph.structure.screen.constants import WEIGHT_SIZES

ABSENT = -1
LEVEL, OWN = range(2)
"""An edge passes on its source's level, or acts only where the source is the target."""

LOG_SHARE, MEAN, VARIANCE = range(3)
PARTS = 2 * len(WEIGHT_SIZES)

REQUIRED = 1e6
"""Log odds that no evidence outweighs."""


class Likelihood(NamedTuple):
    """How well each change is known, and what was done.

    Attributes
    ----------
    precision
        Of each measured change; 0 where there is none. A leaf's includes its deviation.
    deviation_start, deviation_condition, deviation_variance
        For each source, the conditions in which it may deviate from what its parents give, and how
        far. That is passed on to its children.
    hit_start, hit_condition, hit_shift, hit_dose
        For each node, the conditions that target it, the prior (mean, variance) of its u there,
        and how far it moved.
    """

    precision: Singles
    deviation_start: Integers
    deviation_condition: Indices
    deviation_variance: Singles
    hit_start: Integers
    hit_condition: Integers
    hit_shift: Floats
    hit_dose: Floats


class Wiring(NamedTuple):
    """One weighted graph, over each child's candidates.

    Attributes
    ----------
    candidates, log_odds
        [child, place]: the sources that may be its parents, padded with ABSENT; and each one's
        stated prior, or NaN where the prior is learned.
    part, weight
        [child, place, kind]: the edge's part of the weights' prior, or ABSENT; and its weight.
    out_degree
        [source, kind].
    first_child, children
        The rows of (child, place) at which each source is a candidate. Those of source s start at
        ``first_child[2 * s]``, and its leaves follow from ``first_child[2 * s + 1]``.
    """

    candidates: Indices
    log_odds: Floats
    part: NDArray[np.int8]
    weight: Floats
    out_degree: Integers
    first_child: Integers
    children: Indices


class Levels(NamedTuple):
    """One chain's continuous unknowns.

    Attributes
    ----------
    level, residual
        The true change x, and what is left of the measurement after x and the programs. ``level``
        has spare rows below the nodes', for the regressors of one visit.
    activity, loading, loading_precision
        [program, condition], [node, program], and the prior of each program's loadings.
    usual_gain
        For each node, about 1 / (1 − t·G_j). It tunes the proposals, and divides the
        gene's deviations, so that a loop cannot blow them up into a response.
    """

    level: Singles
    residual: Singles
    activity: Singles
    loading: Singles
    loading_precision: Floats
    usual_gain: Floats


class Settings(NamedTuple):
    """The priors of one sweep, and how closely it looks.

    Attributes
    ----------
    shape, rate
        A source with n other children gets one more with the odds (shape + n) × rate.
    own_share
        For each source, the share of its edges that are expected to be of the kind OWN.
    slab
        The parts of a weight's prior: a row each for their log shares, means and variances.
    most_parents
        Of any node.
    adaptation
        How fast ``usual_gain`` follows the gain. At 1 the chain is warming up, and takes every
        proposal that settles.
    smallest
        A descendant that moves by less than this share of a gene's change is not followed.
    """

    shape: float
    rate: float
    own_share: Floats
    slab: Floats
    most_parents: int
    adaptation: float
    smallest: float
