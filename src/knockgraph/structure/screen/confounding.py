"""Links that a hidden regulator of both genes makes, and that are therefore no edges.

Two children of an unperturbed gene move together wherever that gene moves. In a large screen those
conditions are thousands, and outweigh the one experiment in which the supposed source is itself
perturbed. So a link may be *confounded*: it holds everywhere except in its source's own
experiments. The sampler draws the links, and those experiments say which kind each one is.
"""

import numpy as np

from knockgraph.structure.numerics import Floats, Integers, Singles
from knockgraph.structure.screen.constants import DEVIATION, KIND_CONCENTRATION

_ROUNDS = 50
_CERTAIN = 30.0


def log_ratio_of_acting(
    seen: Floats | Singles, noise: Floats | Singles, predicted: Floats
) -> Floats:
    """The log likelihood ratio for a response being as ``predicted``, against there being none."""
    # The prediction has the errors of two measurements, and a transcript is not an activity.
    spread = noise + (2 * DEVIATION * predicted) ** 2
    return (seen**2 / noise - (seen - predicted) ** 2 / spread - np.log(spread / noise)) / 2


def unconfounded_share(source: Integers, probability: Floats, log_ratio: Floats) -> Floats:
    """The share of each link's ``probability`` that remains its probability of being an edge.

    ``log_ratio`` is the log likelihood ratio for the link acting in its source's own experiments.
    How many links are confounded, in the screen and of each source, is estimated by EM.
    """
    against = np.exp(-log_ratio.clip(-_CERTAIN, _CERTAIN))
    prior = np.full(len(source), 0.5)
    for _ in range(_ROUNDS):
        scaled = probability / (1 + probability * prior * (against - 1))
        confounded = np.bincount(source, scaled * prior * against)
        links = confounded + np.bincount(source, scaled * (1 - prior))
        usual = confounded.sum() / (links.sum() + KIND_CONCENTRATION)
        prior = ((confounded + KIND_CONCENTRATION * usual) / (links + KIND_CONCENTRATION))[source]
    return (1 - prior) / (1 + probability * prior * (against - 1))
