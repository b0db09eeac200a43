"""A sweep of the sampler over the means of the conditions.

In each condition the true levels are x = (u + e)(I − G)⁻¹, and x + programs is measured with noise.
Gene j's column of G, its loadings and its own e are redrawn together, given every other gene's. A
change of x_j then moves the descendants along a known vector t, so their measurements pool into a
second reading of x_j. With x° = x − x_j·t, the levels if j were held at zero, x_j is a plain
regression on x° with slopes β = G_j / (1 − t·G_j), whether or not j lies on a loop.
"""

import math
from typing import Any

import numpy as np

from knockgraph._runtime.compiled import inner, kernel, lean_kernel, vector_kernel
from knockgraph.structure.numerics import Floats, Indices, Integers, Singles
from knockgraph.structure.screen.means.parents import (
    ABSENT,
    REQUIRED,
    Regression,
    draw_parents,
    new_regression,
    product,
)
from knockgraph.structure.screen.means.state import Evidence, Levels, Settings
from knockgraph.structure.screen.means.wiring import STRONGEST_LOOP, Wiring, attach, detach, spread

JOINT_PROGRAMS = 3
"""How many loadings a visit redraws along with the parents, so that the two compete."""

# Rows of scratch space, with a value per condition.
_READING, _OWN, _POOLED, _POOLED_PRECISION, _SHIFT, _VARIANCE, _INPUT, _RESIDUAL, _STEP = range(9)
_ON_PROGRAMS, _CROSS, _FOR_PARENTS, _FOR_PROGRAMS, _ONES = range(9, 14)


class Sweeper:
    """One chain's sweeps, with the scratch space that they need."""

    def __init__(self, wiring: Wiring, levels: Levels, parts: int, slots: int) -> None:
        (size, width), conditions = wiring.candidates.shape, levels.level.shape[1]
        room = width + JOINT_PROGRAMS
        self._wiring, self._levels = wiring, levels
        self._regression = new_regression(room, conditions, parts, slots)
        self._scratch: tuple[Any, Any, Any, Any, Any, Any] = (
            np.ones((_ONES + 1, conditions), np.float32),
            np.zeros(room, np.int64),
            np.zeros(room),
            np.zeros(2 * size),
            np.zeros(size),
            np.zeros(2 * size, np.int32),
        )
        self.expected = np.zeros((size, width))
        """[child, candidate]: the sum of the edge's conditional chances at each visit."""

    def __call__(
        self, evidence: Evidence, settings: Settings, order: Integers, rng: np.random.Generator
    ) -> None:
        """Redraw each gene of ``order``."""
        chain = self._wiring, self._levels, self._regression
        _sweep(evidence, settings, *chain, *self._scratch, self.expected, order, rng)


@vector_kernel
@inner
def _add_multiple(total: Singles, factor: float, values: Singles) -> None:
    single = np.float32(factor)
    for c in range(len(total)):
        total[c] += single * values[c]


@vector_kernel
@inner
def _fill_rows(
    evidence: Evidence, settings: Settings, levels: Levels, gene: int, reach: Floats, rows: Singles
) -> None:
    """What the gene's own measurements and its descendants' say, and the prior of its u + e."""
    gain, precision = levels.usual_gain[gene], evidence.precision[gene]
    reliability, looseness = np.float32(levels.reliability[gene]), np.float32(settings.looseness)
    deviation = np.float32(settings.deviation * settings.deviation)
    level, residual, slack = levels.level[gene], levels.residual[gene], evidence.slack[gene]
    reading, own, variance, shift = rows[_READING], rows[_OWN], rows[_VARIANCE], rows[_SHIFT]
    pooled, pooled_precision = rows[_POOLED], rows[_POOLED_PRECISION]
    for c in range(len(level)):
        reading[c] = level[c] + residual[c]
    for c in range(len(level)):
        own[c] = precision[c] * reliability
        loose = looseness / precision[c] if precision[c] > 0 else np.float32(0)
        variance[c] = slack[c] * deviation + loose
    for c in range(len(level)):
        pooled[c] = pooled_precision[c] = shift[c] = 0
    for hit in range(evidence.hit_start[gene], evidence.hit_start[gene + 1]):
        c = evidence.hit_condition[hit]
        shift[c] = evidence.hit_shift[hit, 0] * gain
        variance[c] = evidence.hit_shift[hit, 1] * gain * gain
    for node in range(len(levels.level)):
        if reach[node] != 0 and node != gene:
            once = np.float32(reach[node] * levels.reliability[node])
            twice = np.float32(reach[node] * once)
            precision, residual = evidence.precision[node], levels.residual[node]
            for c in range(len(level)):
                pooled[c] += once * precision[c] * residual[c]
                pooled_precision[c] += twice * precision[c]


@vector_kernel
@inner
def _normal_equations(
    regression: Regression, rows: Singles, level: Singles, candidates: int, size: int
) -> None:
    """The regression on the candidates and programs, with x_j integrated out.

    Three estimates of x_j meet: its own reading less the programs, its descendants', and its
    parents'. What is left is a sum over their pairs of the squared difference.
    """
    design, gram, on_parents = regression.design, regression.gram, regression.weight
    own, descendants, variance = rows[_OWN], rows[_POOLED_PRECISION], rows[_VARIANCE]
    reading, pooled, shift = rows[_READING], rows[_POOLED], rows[_SHIFT]
    cross, on_programs = rows[_CROSS], rows[_ON_PROGRAMS]
    for_parents, for_programs, one = rows[_FOR_PARENTS], rows[_FOR_PROGRAMS], np.float32(1)
    # Short loops over few arrays compile to vector instructions, where one long one would not.
    for c in range(len(level)):
        share = one / (one + variance[c] * (own[c] + descendants[c]))
        on_parents[c], cross[c] = share * (own[c] + descendants[c]), share * own[c]
    for c in range(len(level)):
        on_programs[c] = cross[c] * (one + variance[c] * descendants[c])
    for c in range(len(level)):
        for_programs[c] = descendants[c] * (level[c] - shift[c]) + pooled[c]
    for c in range(len(level)):
        share = one / (one + variance[c] * (own[c] + descendants[c]))
        for_parents[c] = cross[c] * (reading[c] - shift[c]) + share * for_programs[c]
    for c in range(len(level)):
        through_descendants = cross[c] * variance[c] * for_programs[c]
        for_programs[c] = on_programs[c] * (reading[c] - shift[c]) - through_descendants
    for a in range(size):
        response = for_parents if a < candidates else for_programs
        regression.linear[a] = product(design[a], response, rows[_ONES])
        regression.filled[a] = False
        for b in range(a if a < candidates else 0, a + 1):
            weight = on_parents if a < candidates else cross if b < candidates else on_programs
            gram[a, b] = gram[b, a] = product(design[a], design[b], weight)


@vector_kernel
@inner
def _predict(rows: Singles, design: Singles, slopes: Floats, candidates: int, size: int) -> None:
    """The input from the parents, and the own reading less the programs."""
    inputs, residual, reading = rows[_INPUT], rows[_RESIDUAL], rows[_READING]
    for c in range(len(inputs)):
        inputs[c], residual[c] = 0, reading[c]
    for a in range(size):
        if a >= candidates:
            _add_multiple(residual, -slopes[a], design[a])
        elif slopes[a] != 0:
            _add_multiple(inputs, slopes[a], design[a])


@lean_kernel
@inner
def _loop_correction(
    regression: Regression, rows: Singles, level: Singles, candidates: int, excess: float
) -> float:
    """The log posterior less the regression's, where the gain is ``excess`` times the usual one.

    The gain multiplies the gene's own u and e, and turns G, which has the prior, into β.
    """
    total = -math.log(excess)
    for a in range(candidates):
        part = regression.component[a]
        if part != ABSENT:
            assumed = regression.slopes[a] - regression.slab[part, 1]
            right = regression.slopes[a] / excess - regression.slab[part, 1]
            total += (assumed * assumed - right * right) / (2 * regression.slab[part, 2])
            total -= math.log(excess)
    for c in range(len(level)):
        own, descendants = rows[_OWN, c], rows[_POOLED_PRECISION, c]
        if rows[_VARIANCE, c] > 0 and own + descendants > 0:
            noise = 1 / (own + descendants)
            seen = (own * rows[_RESIDUAL, c] + descendants * level[c] + rows[_POOLED, c]) * noise
            assumed = seen - rows[_INPUT, c] - rows[_SHIFT, c]
            right = seen - rows[_INPUT, c] - rows[_SHIFT, c] * excess
            narrow, wide = rows[_VARIANCE, c] + noise, rows[_VARIANCE, c] * excess * excess + noise
            total += (assumed * assumed / narrow - right * right / wide) / 2
            total += math.log(narrow / wide) / 2
    return total


@kernel
@inner
def _draw_level(
    levels: Levels, gene: int, rows: Singles, reach: Floats, excess: float, rng: np.random.Generator
) -> None:
    """Draw x_j, and pass its change on to the descendants."""
    level = levels.level[gene]
    for c in range(len(level)):
        value = rows[_INPUT, c] + excess * rows[_SHIFT, c]
        if rows[_VARIANCE, c] > 0:
            own, descendants = rows[_OWN, c], rows[_POOLED_PRECISION, c]
            pull = own * (rows[_RESIDUAL, c] - value) + descendants * (level[c] - value)
            variance = 1 / (own + descendants + 1 / (excess * excess * rows[_VARIANCE, c]))
            value += (pull + rows[_POOLED, c]) * variance
            value += math.sqrt(variance) * rng.standard_normal()
        rows[_STEP, c] = value - level[c]
        levels.residual[gene, c] = rows[_RESIDUAL, c] - level[c]
    for node in range(len(levels.level)):
        if reach[node] != 0:
            _add_multiple(levels.level[node], reach[node], rows[_STEP])
            _add_multiple(levels.residual[node], -reach[node], rows[_STEP])


@kernel
@inner
def _choose_candidates(
    evidence: Evidence,
    settings: Settings,
    wiring: Wiring,
    regression: Regression,
    gene: int,
    shown: Integers,
    rng: np.random.Generator,
) -> int:
    """Put the parents and some others in the regression and their places in ``shown``.

    Which candidates may come or go must not depend on which are parents now.
    """
    count = 0
    for place in range(wiring.candidates.shape[1]):
        source, stated = wiring.candidates[gene, place], evidence.log_odds[gene, place]
        free = rng.random() * (place + 1) < settings.considered or stated == REQUIRED
        if source != ABSENT and (free or wiring.component[gene, place] != ABSENT):
            learned = settings.odds_by_degree[settings.kind[source], wiring.out_degree[source]]
            odds = learned if math.isnan(stated) else stated
            shown[count], regression.log_odds[count] = place, odds if free else REQUIRED
            regression.component[count] = wiring.component[gene, place]
            regression.explains[count] = evidence.explains[gene, place]
            count += 1
    for bit in range(evidence.rewards.shape[1]):
        regression.rewards[bit] = evidence.rewards[gene, bit]
    return count


@vector_kernel
@inner
def _hold_still(regressor: Singles, source: Singles, reach: float, level: Singles) -> None:
    """A source's levels as they would be if the gene were held at zero."""
    single = np.float32(reach)
    for c in range(len(level)):
        regressor[c] = source[c] - single * level[c]


@lean_kernel
@inner
def _own_doses(regressor: Singles, evidence: Evidence, node: int) -> None:
    for c in range(len(regressor)):
        regressor[c] = 0
    for hit in range(evidence.hit_start[node], evidence.hit_start[node + 1]):
        regressor[evidence.hit_condition[hit]] = evidence.hit_dose[hit]


@kernel
def _sweep(
    evidence: Evidence,
    settings: Settings,
    wiring: Wiring,
    levels: Levels,
    regression: Regression,
    rows: Singles,
    shown: Integers,
    before: Floats,
    reach: Floats,
    pending: Floats,
    queue: Indices,
    expected: Floats,
    order: Integers,
    rng: np.random.Generator,
) -> None:
    """On a loop the regression's priors are right only if the gain stays at its usual value, so its
    draw is a Metropolis-Hastings proposal. Elsewhere it is always taken.
    """
    design, slopes, programs = regression.design, regression.slopes, len(levels.activity)
    joint = min(programs, JOINT_PROGRAMS)
    for gene in order:
        detach(wiring, gene)
        if not spread(wiring, gene, settings.smallest, reach, pending, queue):
            attach(wiring, gene)
            continue
        count = _choose_candidates(evidence, settings, wiring, regression, gene, shown, rng)
        level, size, returned = levels.level[gene], count + joint, 0.0
        for a in range(count):
            returned += reach[wiring.candidates[gene, shown[a]]] * wiring.weight[gene, shown[a]]
        gain = 1 / (1 - min(returned, STRONGEST_LOOP))
        levels.usual_gain[gene] += settings.adaptation * (gain - levels.usual_gain[gene])
        usual = levels.usual_gain[gene]
        for k in range(len(settings.slab)):
            regression.slab[k, 0] = settings.slab[k, 0]
            regression.slab[k, 1] = settings.slab[k, 1] * usual
            regression.slab[k, 2] = settings.slab[k, 2] * usual * usual

        _fill_rows(evidence, settings, levels, gene, reach, rows)
        first = int(rng.random() * programs)
        for a in range(size):
            if a < count:
                source = wiring.candidates[gene, shown[a]]
                if source < len(levels.level):
                    _hold_still(design[a], levels.level[source], reach[source], level)
                else:
                    _own_doses(design[a], evidence, source - len(levels.level))
                before[a] = slopes[a] = wiring.weight[gene, shown[a]] * gain
            else:
                shown[a] = (first + a) % programs
                _hold_still(design[a], levels.activity[shown[a]], 0.0, level)
                before[a] = slopes[a] = levels.loading[gene, shown[a]]
                _add_multiple(rows[_READING], slopes[a], design[a])
        _normal_equations(regression, rows, level, count, size)
        for a in range(count, size):
            regression.gram[a, a] += 1 / levels.loading_variance[gene, shown[a]]

        exact, log_ratio, drawn_gain = settings.adaptation < 1, 0.0, 1.0
        if exact and gain != usual:
            _predict(rows, design, slopes, count, size)
            log_ratio -= _loop_correction(regression, rows, level, count, gain / usual)
        draw_parents(regression, count, size, rng)
        for a in range(count):
            drawn_gain += reach[wiring.candidates[gene, shown[a]]] * slopes[a]
            expected[gene, shown[a]] += regression.expected[a]
        _predict(rows, design, slopes, count, size)
        if not 0 < drawn_gain < 1 / (1 - STRONGEST_LOOP):
            log_ratio = -np.inf
        elif exact and drawn_gain != usual:
            log_ratio += _loop_correction(regression, rows, level, count, drawn_gain / usual)
        if log_ratio >= 0 or rng.random() < math.exp(log_ratio):
            gain = drawn_gain
            for a in range(count):
                wiring.component[gene, shown[a]] = regression.component[a]
                wiring.weight[gene, shown[a]] = slopes[a] / gain
            for a in range(count, size):
                levels.loading[gene, shown[a]] = slopes[a]
        else:
            _predict(rows, design, before, count, size)
        attach(wiring, gene)
        _draw_level(levels, gene, rows, reach, gain / usual, rng)
