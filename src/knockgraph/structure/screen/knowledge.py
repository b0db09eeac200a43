"""Prior knowledge, as the sampler asks for it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockgraph.structure.numerics import Floats, Indices, Integers
from knockgraph.structure.scores.priors import PRIORS, Prior
from knockgraph.structure.screen.constants import MOST_PARENTS
from knockgraph.structure.screen.observed import Flags, Observed
from knockgraph.structure.screen.state import REQUIRED


@dataclass(frozen=True, eq=False)
class Knowledge:
    """A prior's stated odds. Wherever it has the sparse default, the odds are learned instead.

    ``prior`` is None where nothing is known, which saves a genome-wide screen its matrices.
    """

    size: int
    prior: Prior | None = None

    @cached_property
    def named(self) -> Flags:
        """The edges that are required, or whose probability is stated."""
        assert self.prior is not None
        odds = self.prior.log_odds
        usual = [rule(self.size) for rule in PRIORS.values()]
        return self.prior.required | (np.isfinite(odds) & ~np.isin(odds, usual))

    def sources(self, observed: Observed) -> Flags:
        """The nodes that can have children: the perturbed ones, and those that are given some."""
        return observed.tested if self.prior is None else observed.tested | self.named.any(axis=1)

    @property
    def most_named(self) -> int:
        return 0 if self.prior is None else int(self.named.sum(axis=0).max())

    @property
    def most_parents(self) -> int:
        """Of any node. Required parents come on top of the usual limit."""
        if self.prior is None:
            return MOST_PARENTS
        return min(
            self.prior.max_parents, MOST_PARENTS + int(self.prior.required.sum(axis=0).max())
        )

    def for_children(
        self, observed: Observed, sources: Integers, children: slice
    ) -> tuple[Flags, Flags]:
        """[source, child]: the edges that are allowed, and those that are named."""
        allowed = observed.regulated[children] & (
            sources[:, None] != np.arange(self.size)[children]
        )
        if self.prior is None:
            return allowed, np.zeros_like(allowed)
        named = self.named[sources, children]
        allowed &= np.isfinite(self.prior.log_odds[sources, children])
        return allowed & (observed.tested[sources, None] | named), named

    def of(self, candidates: Indices) -> Floats:
        """Each candidate's stated log odds, or NaN."""
        if self.prior is None:
            return np.full(candidates.shape, np.nan)
        edges = candidates, np.arange(self.size)[:, None]
        odds = np.where(self.prior.required[edges], REQUIRED, self.prior.log_odds[edges])
        return np.where(odds == PRIORS["sparse"](self.size), np.nan, odds)

    def fingerprint(self) -> tuple[object, ...]:
        return self.size, self.prior
