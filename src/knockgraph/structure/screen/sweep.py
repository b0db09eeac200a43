"""A sweep of the sampler over the means of the conditions.

In each condition the true levels are x = (u + e)(I − G)⁻¹, and x + programs is measured with noise.
Gene j's column of G, its loadings and its e are redrawn together, given the rest. A change of x_j
then moves the descendants along a known vector t, so their measurements pool into a second reading
of x_j. With x° = x − x_j·t, the levels if j were held at zero, x_j is a plain regression on x° with
slopes β = G_j / (1 − t·G_j), whether or not j lies on a loop.
"""

import math

import numpy as np

from knockgraph._runtime.compiled import inner, kernel, lean_kernel, vector_kernel
from knockgraph.structure.numerics import Floats, Integers, Singles
from knockgraph.structure.screen.constants import DOSE_BOUND, KIND_CONCENTRATION, STRONGEST_LOOP
from knockgraph.structure.screen.parents import (
    BY_KIND,
    JOINT_PROGRAMS,
    MOMENTS,
    PRESENT,
    SQUARE,
    WEIGHT,
    Regression,
    draw_parents,
    multiply,
    product,
    switch_kind,
)
from knockgraph.structure.screen.programs import add_multiple
from knockgraph.structure.screen.state import (
    ABSENT,
    LEVEL,
    MEAN,
    OWN,
    PARTS,
    VARIANCE,
    Levels,
    Likelihood,
    Settings,
    Wiring,
)

# Rows of scratch space, with a value per condition. The readings of x_j have a total precision,
# and a pull, which is that times their mean.
_PRECISION, _PULL, _SHIFT, _VARIANCE, _INPUT, _SHARED, _RESPONSE = range(7)
_CROSS, _ON_PROGRAMS, _FOR_PROGRAMS, _BY_PROGRAM = range(7, 11)

_UNSEEN, _LISTED, _WAITING = range(3)
_VISITS_PER_NODE = 200
_SWITCHES = 0.25
"""The share of the warm-up's visits that try a parent as the other kind of edge."""


@lean_kernel
@inner
def _spread(
    wiring: Wiring, gene: int, smallest: float, reach: Floats, pending: Floats, lists: Integers
) -> int:
    """Set ``reach`` to each node's change when the gene, cut from its parents, rises by 1.

    ``lists[0]`` gets the nodes that move. Returns their number, negated if they do not settle.
    """
    size, children = len(wiring.candidates), wiring.children
    reached, queue, state = lists[0], lists[1], lists[2]
    pending[gene], reached[0], queue[0], state[gene] = 1.0, gene, gene, _WAITING
    head, tail, count = 0, 1, 1
    while head < tail:
        node = queue[head % size]
        head += 1
        change, pending[node], state[node] = pending[node], 0.0, _LISTED
        reach[node] += change
        if head > _VISITS_PER_NODE * count or abs(change) > 1e6:
            return -count
        for entry in range(wiring.first_child[2 * node], wiring.first_child[2 * node + 1]):
            child, place = children[entry, 0], children[entry, 1]
            if wiring.part[child, place, LEVEL] != ABSENT and child != gene:
                if state[child] == _UNSEEN:
                    reached[count], state[child] = child, _LISTED
                    count += 1
                pending[child] += change * wiring.weight[child, place, LEVEL]
                if abs(pending[child]) > smallest and state[child] == _LISTED:
                    queue[tail % size], state[child] = child, _WAITING
                    tail += 1
    # Leaves pass nothing back, so they wait until the loops have settled.
    sources = count
    for node in reached[:sources]:
        leaves = wiring.first_child[2 * node + 1], wiring.first_child[2 * node + 2]
        for entry in range(leaves[0], leaves[1] if reach[node] != 0 else 0):
            child, place = children[entry, 0], children[entry, 1]
            if wiring.part[child, place, LEVEL] != ABSENT:
                if state[child] == _UNSEEN:
                    reached[count], state[child] = child, _LISTED
                    count += 1
                pending[child] += reach[node] * wiring.weight[child, place, LEVEL]
    for leaf in reached[sources:count]:
        reach[leaf] = pending[leaf] if abs(pending[leaf]) > smallest else 0.0
    return count


@vector_kernel
@inner
def _read_level(
    likelihood: Likelihood, levels: Levels, reached: Integers, reach: Floats, rows: Singles
) -> None:
    """Pool what the gene's own measurements and its descendants' say of its level."""
    total, pull, level = rows[_PRECISION], rows[_PULL], levels.level[reached[0]]
    for c in range(len(level)):
        total[c] = pull[c] = 0
    for node in reached:
        if reach[node] != 0:
            once, twice = np.float32(reach[node]), np.float32(reach[node] * reach[node])
            precision, residual = likelihood.precision[node], levels.residual[node]
            for c in range(len(level)):
                pull[c] += once * precision[c] * residual[c]
                total[c] += twice * precision[c]
    for c in range(len(level)):
        pull[c] += total[c] * level[c]


@vector_kernel
@inner
def _weigh_conditions(
    likelihood: Likelihood, gene: int, gain: float, rows: Singles, weight: Singles
) -> None:
    """The prior of the gene's u + e, and the regression's weights with that integrated out."""
    shift, variance = rows[_SHIFT], rows[_VARIANCE]
    for c in range(len(shift)):
        shift[c] = variance[c] = 0
    for entry in range(likelihood.deviation_start[gene], likelihood.deviation_start[gene + 1]):
        variance[likelihood.deviation_condition[entry]] = likelihood.deviation_variance[entry]
    for hit in range(likelihood.hit_start[gene], likelihood.hit_start[gene + 1]):
        c = likelihood.hit_condition[hit]
        shift[c] = likelihood.hit_shift[hit, 0] * gain
        variance[c] = likelihood.hit_shift[hit, 1] * gain * gain
    total, pull, response = rows[_PRECISION], rows[_PULL], rows[_RESPONSE]
    for c in range(len(shift)):
        weight[c] = np.float32(1) / (np.float32(1) + variance[c] * total[c])
    # Short loops over few arrays compile to vector instructions, where one long one would not.
    for c in range(len(shift)):
        response[c] = weight[c] * (pull[c] - total[c] * shift[c])
    for c in range(len(shift)):
        weight[c] *= total[c]


@vector_kernel
@inner
def _lay_out(
    likelihood: Likelihood,
    settings: Settings,
    wiring: Wiring,
    regression: Regression,
    gene: int,
    count: int,
    reach: Floats,
) -> None:
    """Each candidate's two regressors, with their priors."""
    design, spare = regression.design, len(wiring.candidates)
    for i in range(count):
        source, stated = wiring.candidates[gene, i], wiring.log_odds[gene, i]
        regression.row[2 * i + LEVEL], regression.row[2 * i + OWN] = source, spare + 2 * i + OWN
        if reach[source] != 0:
            regression.row[2 * i + LEVEL] = spare + 2 * i + LEVEL
            held, level, passed = design[spare + 2 * i + LEVEL], design[source], design[gene]
            for c in range(len(held)):
                held[c] = level[c] - np.float32(reach[source]) * passed[c]
        for hit in range(regression.span[i, 0], regression.span[i, 1]):
            design[spare + 2 * i + OWN, likelihood.hit_condition[hit]] = 0
        regression.span[i, 0] = likelihood.hit_start[source]
        regression.span[i, 1] = likelihood.hit_start[source + 1]
        for hit in range(regression.span[i, 0], regression.span[i, 1]):
            design[spare + 2 * i + OWN, likelihood.hit_condition[hit]] = likelihood.hit_dose[hit]

        degree = wiring.out_degree[source, LEVEL] + wiring.out_degree[source, OWN]
        odds = math.log((settings.shape + degree) * settings.rate) if math.isnan(stated) else stated
        own = wiring.out_degree[source, OWN] + KIND_CONCENTRATION * settings.own_share[source]
        own /= degree + KIND_CONCENTRATION
        regression.log_odds[2 * i + LEVEL] = odds + math.log1p(-own)
        regression.log_odds[2 * i + OWN] = odds + math.log(own) if own > 0 else -1e300


@vector_kernel
@inner
def _lay_out_programs(
    levels: Levels,
    regression: Regression,
    gene: int,
    count: int,
    programs: Integers,
    own: Singles,
    rows: Singles,
) -> None:
    """Their terms of the likelihood. They enter the gene's ``own`` reading, and not its level."""
    total, variance, weight = rows[_PRECISION], rows[_VARIANCE], rows[_ON_PROGRAMS]
    cross, response, shift, pull = rows[_CROSS], rows[_FOR_PROGRAMS], rows[_SHIFT], rows[_PULL]
    level, residual, gram = levels.level[gene], levels.residual[gene], regression.gram
    for c in range(len(own)):
        cross[c] = own[c] / (np.float32(1) + variance[c] * total[c])
    for c in range(len(own)):
        weight[c] = own[c] - cross[c] * variance[c] * own[c]
    for c in range(len(own)):
        response[c] = own[c] * (level[c] + residual[c] - shift[c])
    for c in range(len(own)):
        response[c] -= cross[c] * variance[c] * (pull[c] - total[c] * shift[c])
    for k, program in enumerate(programs):
        a, activity = 2 * count + k, levels.activity[program]
        regression.linear[a] = product(activity, response)
        multiply(activity, cross, rows[_BY_PROGRAM + k])
        multiply(activity, weight, regression.weighted)
        for other in range(k + 1):
            b = 2 * count + other
            gram[a, b] = gram[b, a] = product(regression.weighted, levels.activity[programs[other]])
        gram[a, a] += levels.loading_precision[program]


@vector_kernel
@inner
def _lay_out_terms(regression: Regression, count: int, rows: Singles) -> None:
    """The candidates' terms of the likelihood. One pass takes all five, as memory sets the pace."""
    response, weight, gram = rows[_RESPONSE], regression.weight, regression.gram
    first, second, third = rows[_BY_PROGRAM], rows[_BY_PROGRAM + 1], rows[_BY_PROGRAM + 2]
    for a in range(2 * count):
        regressor, regression.filled[a] = regression.design[regression.row[a]], False
        linear = square = with_first = with_second = with_third = np.float32(0)
        if a % 2 == OWN:
            for hit in range(regression.span[a // 2, 0], regression.span[a // 2, 1]):
                c = regression.conditions[hit]
                linear += regressor[c] * response[c]
                square += regressor[c] * regressor[c] * weight[c]
                with_first += regressor[c] * first[c]
                with_second += regressor[c] * second[c]
                with_third += regressor[c] * third[c]
        else:
            for c in range(len(regressor)):
                linear += regressor[c] * response[c]
                square += regressor[c] * regressor[c] * weight[c]
                with_first += regressor[c] * first[c]
                with_second += regressor[c] * second[c]
                with_third += regressor[c] * third[c]
        regression.linear[a], gram[a, a] = linear, square
        for k, term in enumerate((with_first, with_second, with_third)):
            gram[a, 2 * count + k] = gram[2 * count + k, a] = term


@lean_kernel
@inner
def _restore(
    wiring: Wiring,
    levels: Levels,
    regression: Regression,
    gene: int,
    count: int,
    programs: Integers,
    gain: float,
) -> None:
    """Put the gene's present edges and loadings in the regression."""
    for k, program in enumerate(programs):
        regression.slopes[2 * count + k] = levels.loading[gene, program]
    for a in range(2 * count):
        regression.part[a] = wiring.part[gene, a // 2, a % 2]
        regression.slopes[a] = wiring.weight[gene, a // 2, a % 2] * gain


@lean_kernel
@inner
def _count_edges(wiring: Wiring, gene: int, count: int, step: int) -> None:
    for a in range(2 * count):
        if wiring.part[gene, a // 2, a % 2] != ABSENT:
            wiring.out_degree[wiring.candidates[gene, a // 2], a % 2] += step


@vector_kernel
@inner
def _predict(
    levels: Levels, regression: Regression, count: int, programs: Integers, rows: Singles
) -> None:
    """What the regression's slopes give: the input from the parents, and the programs' part."""
    inputs, shared, slopes = rows[_INPUT], rows[_SHARED], regression.slopes
    for c in range(len(inputs)):
        inputs[c] = shared[c] = 0
    for a in range(2 * count):
        if slopes[a] != 0:
            add_multiple(inputs, slopes[a], regression.design[regression.row[a]])
    for k, program in enumerate(programs):
        add_multiple(shared, slopes[2 * count + k], levels.activity[program])


@lean_kernel
@inner
def _loop_correction(
    regression: Regression, count: int, own: Singles, rows: Singles, excess: float
) -> float:
    """The log posterior less the regression's, where the gain is ``excess`` times the usual one.

    The gain multiplies the gene's own u and e, and turns G, which has the prior, into β.
    """
    total = -math.log(excess)
    for a in range(2 * count):
        part = regression.part[a]
        if part != ABSENT:
            assumed = regression.slopes[a] - regression.slab[MEAN, part]
            right = regression.slopes[a] / excess - regression.slab[MEAN, part]
            total += (assumed * assumed - right * right) / (2 * regression.slab[VARIANCE, part])
            total -= math.log(excess)
    for c in range(rows.shape[1]):
        if rows[_VARIANCE, c] > 0 and rows[_PRECISION, c] > 0:
            noise = 1 / rows[_PRECISION, c]
            left = (rows[_PULL, c] - own[c] * rows[_SHARED, c]) * noise - rows[_INPUT, c]
            assumed, right = left - rows[_SHIFT, c], left - rows[_SHIFT, c] * excess
            narrow, wide = rows[_VARIANCE, c] + noise, rows[_VARIANCE, c] * excess * excess + noise
            total += (assumed * assumed / narrow - right * right / wide) / 2
            total += math.log(narrow / wide) / 2
    return total


@kernel
@inner
def _draw_level(
    likelihood: Likelihood,
    levels: Levels,
    reached: Integers,
    reach: Floats,
    rows: Singles,
    excess: float,
    rng: np.random.Generator,
) -> None:
    """Draw x_j about its inputs, and pass its change on to the descendants."""
    gene = reached[0]
    level, own, step = levels.level[gene], likelihood.precision[gene], rows[_INPUT]
    for c in range(len(level)):
        if rows[_VARIANCE, c] > 0:
            value = step[c] + excess * rows[_SHIFT, c]
            variance = 1 / (rows[_PRECISION, c] + 1 / (excess * excess * rows[_VARIANCE, c]))
            pull = rows[_PULL, c] - own[c] * rows[_SHARED, c]
            value += (pull - rows[_PRECISION, c] * value) * variance
            step[c] = value + math.sqrt(variance) * rng.standard_normal()
    # Many children could otherwise argue a gene's own experiment away, and keep it as their parent.
    for hit in range(likelihood.hit_start[gene], likelihood.hit_start[gene + 1]):
        c, dose = likelihood.hit_condition[hit], likelihood.hit_dose[hit]
        bound = DOSE_BOUND * math.sqrt(1 / own[c] if own[c] > 0 else likelihood.hit_shift[hit, 1])
        if dose != 0:
            step[c] = min(max(step[c], dose - bound), dose + bound)
    add_multiple(step, -1.0, level)
    add_multiple(levels.residual[gene], -1.0, rows[_SHARED])
    for node in reached:
        if reach[node] != 0:
            add_multiple(levels.level[node], reach[node], step)
            add_multiple(levels.residual[node], -reach[node], step)


@lean_kernel
@inner
def _accumulate(
    wiring: Wiring,
    regression: Regression,
    gene: int,
    count: int,
    reach: Floats,
    gain: float,
    sums: Floats,
) -> None:
    """Add each candidate's expectations, which vary far less than the draws do.

    Those of an edge that would close a loop ignore its gain, so there the draw itself counts.
    """
    for i in range(count):
        moments = regression.moments[i]
        moments[WEIGHT] /= gain
        moments[SQUARE] /= gain * gain
        if reach[wiring.candidates[gene, i]] != 0:
            weight = wiring.weight[gene, i, LEVEL] + wiring.weight[gene, i, OWN]
            kind = int(wiring.weight[gene, i, OWN] != 0)
            for column in range(MOMENTS):
                moments[column] = weight != 0 and column in (
                    PRESENT,
                    BY_KIND + 2 * kind + (weight > 0),
                )
            moments[WEIGHT], moments[SQUARE] = weight, weight * weight
        for column in range(MOMENTS):
            sums[gene, i, column] += moments[column]


@kernel
def sweep(
    likelihood: Likelihood,
    settings: Settings,
    wiring: Wiring,
    levels: Levels,
    regression: Regression,
    sums: Floats,
    order: Integers,
    rng: np.random.Generator,
) -> None:
    """Redraw each gene of ``order``, and add to its candidates' ``sums`` of moments.

    On a loop the regression's priors are right only if the gain stays at its usual value, so its
    draw is a Metropolis-Hastings proposal. Elsewhere it is always taken.
    """
    (size, width), exact = wiring.candidates.shape, settings.adaptation < 1
    rows = np.zeros((_BY_PROGRAM + JOINT_PROGRAMS, levels.level.shape[1]), np.float32)
    reach, pending, lists = np.zeros(size), np.zeros(size), np.zeros((3, size), np.int64)
    programs = np.zeros(min(len(levels.activity), JOINT_PROGRAMS), np.int64)
    for gene in order:
        moved = _spread(wiring, gene, settings.smallest, reach, pending, lists)
        reached, count, returned = lists[0, : abs(moved)], 0, 0.0
        while count < width and wiring.candidates[gene, count] != ABSENT:
            returned += reach[wiring.candidates[gene, count]] * wiring.weight[gene, count, LEVEL]
            count += 1
        if moved > 0:
            gain = 1 / (1 - min(returned, STRONGEST_LOOP))
            levels.usual_gain[gene] += settings.adaptation * (gain - levels.usual_gain[gene])
            usual = levels.usual_gain[gene]
            for power in range(3):
                for k in range(PARTS):
                    regression.slab[power, k] = settings.slab[power, k] * usual**power
            _count_edges(wiring, gene, count, -1)
            own, first = likelihood.precision[gene], int(rng.random() * len(levels.activity))
            for k in range(len(programs)):
                programs[k] = (first + k) % len(levels.activity)
                loading, activity = levels.loading[gene, programs[k]], levels.activity[programs[k]]
                add_multiple(levels.residual[gene], loading, activity)
            _read_level(likelihood, levels, reached, reach, rows)
            _weigh_conditions(likelihood, gene, usual, rows, regression.weight)
            _lay_out(likelihood, settings, wiring, regression, gene, count, reach)
            _lay_out_programs(levels, regression, gene, count, programs, own, rows)
            _lay_out_terms(regression, count, rows)
            _restore(wiring, levels, regression, gene, count, programs, gain)

            log_ratio, drawn_gain = 0.0, 1.0
            if exact and gain != usual:
                _predict(levels, regression, count, programs, rows)
                log_ratio -= _loop_correction(regression, count, own, rows, gain / usual)
            regressors = 2 * count + len(programs)
            if not exact and rng.random() < _SWITCHES:
                switch_kind(regression, count, regressors, settings.most_parents, rng)
            draw_parents(regression, count, regressors, settings.most_parents, rng)
            _predict(levels, regression, count, programs, rows)
            for i in range(count):
                drawn_gain += reach[wiring.candidates[gene, i]] * regression.slopes[2 * i + LEVEL]
            if not 0 < drawn_gain < 1 / (1 - STRONGEST_LOOP):
                log_ratio = -np.inf
            elif exact and drawn_gain != usual:
                log_ratio += _loop_correction(regression, count, own, rows, drawn_gain / usual)
            if log_ratio >= 0 or rng.random() < math.exp(log_ratio):
                gain = drawn_gain
                for a in range(2 * count):
                    wiring.part[gene, a // 2, a % 2] = regression.part[a]
                    wiring.weight[gene, a // 2, a % 2] = regression.slopes[a] / gain
                for k, program in enumerate(programs):
                    levels.loading[gene, program] = regression.slopes[2 * count + k]
            else:
                _restore(wiring, levels, regression, gene, count, programs, gain)
                _predict(levels, regression, count, programs, rows)
            _count_edges(wiring, gene, count, 1)
            _accumulate(wiring, regression, gene, count, reach, gain, sums)
            _draw_level(likelihood, levels, reached, reach, rows, gain / usual, rng)
        for node in reached:
            reach[node], pending[node], lists[2, node] = 0.0, 0.0, _UNSEEN
