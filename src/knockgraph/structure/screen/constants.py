"""The constants of the screen model that change an answer. docs/screens.md has their sources."""

import numpy as np

RESPONSE = 3.0
"""The z-score from which a change is treated as a response."""

CLEAR = 4.0
"""The z-score that noise alone hardly ever reaches."""

BORNE_OUT = 2.0
"""The z-score, with the promised sign, at which other data bear an edge out."""

DEVIATION = 0.15
"""The share of its size by which a clear response may miss the linear model."""

DOSE_ERROR = 0.1
"""The share by which a target's measured change may misstate the change in its activity."""

DOSE_BOUND = 3.0
"""A target's true change in its own experiment lies within so many errors of the measured one."""

WEIGHT_SIZES = 2.0 ** np.arange(-4, 3)
"""The centres of the prior of an edge's weight, with either sign. Their shares are learned."""

WEIGHT_WIDTH = 0.3
"""The SD about each centre, as a share of it: about half the step to the next."""

STRONGEST_LOOP = 0.9
"""The most of a gene's own change that may come back to it, so that the network settles."""

PROGRAM_TARGETS, SLIGHT_ACTIVITY = 6, 0.15
"""So many distinct targets must set a program off, each by this share of the strongest."""

ABOVE_NOISE = 1.2
"""In a small table, a program's least singular value over the largest that pure noise gives."""

HUB_TOLERANCE, BLEND_TOLERANCE = 2.0, 1.4
"""The factors by which a hub may miss its own experiment, in each of the two tests for one."""

MOST_TRIED_AS_HUBS = 400
"""Among more targets, some pass either test by chance, so the programs are left whole."""

PHENOCOPY = 0.8
"""What shows this share of an unmeasured target's response acts with it, and not above it."""

CANDIDATES, MOST_PARENTS = 32, 24
"""The regulators that one run considers for a gene, and the most that a gene can have."""

OWN_EDGES = 0.03
"""The prior share of edges that act only in their source's own experiment, and of screens in which
that share could be anything."""

KIND_CONCENTRATION = 4.0
"""The screen's share of each kind of link counts as so many links of every source."""

OFF_TARGET_DOUBT = {"one reagent": 0.2, "unknown": 0.02}
"""The prior chance that off-target effects are common in a screen."""

SAME_WAY = 0.9
"""The share of off-target effects that go the way of the reagent's own target."""

NEIGHBOUR_HIT = 0.05
"""The prior chance that a reagent also moves a gene that lies next to its target."""
