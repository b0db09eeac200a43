"""The pilot chains, which find the programs and the candidates that the runs then share."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from knockgraph._runtime.running import Run, one_blas_thread
from knockgraph.structure.screen.means.chain import Chain, Effort, first_reliability, fresh_start
from knockgraph.structure.screen.means.hubs import Hubs, find_hubs
from knockgraph.structure.screen.means.knowledge import Knowledge
from knockgraph.structure.screen.means.programs import first_programs, without_hubs
from knockgraph.structure.screen.means.shortlist import Estimate, Shortlist, make_shortlist
from knockgraph.structure.screen.observed import Observed

_STAGE = "Finding candidate regulators"


class View(NamedTuple):
    """A table, its candidates, and where its runs ``start``: from the hubs, with the programs."""

    observed: Observed
    shortlist: Shortlist
    start: Estimate
    effort: Effort


class _Pilot:
    """One chain, whose candidates are chosen again as it learns."""

    def __init__(
        self, observed: Observed, hubs: Hubs, knowledge: Knowledge, rng: np.random.Generator
    ) -> None:
        self.observed, self.knowledge, self.rng = observed, knowledge, rng
        scale = math.log10(max(observed.change.size, 1))
        considered, smallest = (float(np.interp(scale, [5, 7], x)) for x in ([8, 4], [0.01, 0.1]))
        self.effort = Effort(knowledge.slots, considered, smallest, stride=2 if scale < 6.5 else 3)
        self.outline = hubs.outline
        programs = without_hubs(observed, self.outline.dose, *first_programs(observed, hubs, rng))
        each = np.full(len(observed.nodes), first_reliability(observed))
        self.estimate = fresh_start(observed, programs, each, self.outline)

    def refine(self, sweeps: int, first: bool, run: Run) -> None:
        shortlist = make_shortlist(self.observed, self.estimate, self.knowledge)
        chain = Chain(self.observed, shortlist, self.estimate, self.effort, self.rng)
        del self.estimate
        cool(chain, sweeps * 3 // 10 if first else 0, run.for_share(0.5))
        cool(chain, sweeps // 20, run, heat=0)
        found = chain.average(max(sweeps // 16, 1))
        del chain, shortlist
        programs = without_hubs(self.observed, self.outline.dose, found.activity, found.loading)
        self.estimate = replace(found, activity=programs[0], loading=programs[1])

    def view(self) -> View:
        found = self.estimate
        shortlist = make_shortlist(self.observed, found, self.knowledge)
        programs = found.activity, found.loading
        start = fresh_start(self.observed, programs, found.reliability, self.outline)
        return View(self.observed, shortlist, start, self.effort)


def pilot(
    tables: Sequence[Observed], knowledge: Knowledge, sweeps: int, run: Run
) -> tuple[Estimate, tuple[View, ...]]:
    """What the first table's pilot found, and each table made ready for its runs."""
    # A pilot's state is several times its table, so it stays in this process.
    here = replace(run, executor=None, threads=min(run.threads, len(tables)))
    stages = 5 if sweeps > 60 else 3
    run.report(_STAGE, 0, stages + 2)
    pilots = _start(tables, knowledge, here)
    for stage in range(stages):
        if run.out_of_time():
            break
        run.report(_STAGE, stage + 1, stages + 2)
        list(here.map(methodcaller("refine", sweeps, stage == 0, run), pilots))
    run.report(_STAGE, stages + 1, stages + 2)
    return pilots[0].estimate, tuple(here.map(_Pilot.view, pilots))


def _start(tables: Sequence[Observed], knowledge: Knowledge, run: Run) -> list[_Pilot]:
    """The hubs are those of the last table, in which no widespread response hides them."""
    last, seeds = tables[-1], run.seeds("pilot", len(tables))
    with one_blas_thread:
        hubs = find_hubs(last, first_reliability(last))

    def begin(number: int) -> _Pilot:
        table, own = tables[number], hubs
        if table is not last:
            own = hubs._replace(rest=hubs.rest - last.change + table.change)
        return _Pilot(table, own, knowledge, np.random.default_rng(seeds[number]))

    return list(run.map(begin, range(len(tables))))


def cool(chain: Chain, sweeps: int, clock: Run, heat: float = 1.0) -> None:
    """Step while the heat falls to zero; faster, if the clock's deadline comes first."""
    steps, start = -(-sweeps // math.isqrt(chain.sweeps_per_step)), time.monotonic()
    for step in range(steps):
        if clock.out_of_time():
            return
        done = max(step / steps, (time.monotonic() - start) / (clock.deadline - start))
        # Until the first edges have formed, the residuals would mislead the programs.
        chain.step(heat=heat * max(1 - done, 0), learn=step > 1 or not heat)
