"""One gene's effect on another, split into the direct part and the paths that carry the rest."""

import heapq
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.options import whole
from knockgraph.network.model.causal_model import FamilyModel, Intervention
from knockgraph.network.model.families import parents_of
from knockgraph.network.model.screen_model import row_of
from knockgraph.network.model.weighted_graphs import WeightedGraphs
from knockgraph.network.queries.prediction import INTERVAL, check_interval, summarise
from knockgraph.network.responses.combinations import ScreenResponses
from knockgraph.network.responses.simulation import simulations
from knockgraph.network.result import Learned
from knockgraph.structure.numerics import Floats
from knockgraph.structure.screen.constants import CLEAR

Path = tuple[int, ...]

_BEAM, _LONGEST, _SPARE, _DRAWS = 500, 12, 4, 2000


def explain(
    network: Learned, source: str, target: str, *, paths: int = 5, interval: float = INTERVAL
) -> pd.DataFrame:
    """The effect of one unit of ``source`` on ``target``, in the units of ``edges``.

    Returns
    -------
    pandas.DataFrame
        Rows whose ``part`` is "total", "direct", "mediated", then "path" for each of the
        strongest indirect ``paths``, and "rest" for what those leave. ``probability`` is that
        of the part being there at all; ``effect``, ``lower`` and ``upper`` allow for it. In
        the default models, a perturbed source's total is what its own experiment did.
    """
    check_interval(interval)
    model = network.model
    start, end = model.position(source, "source"), model.position(target, "target")
    if start == end:
        raise InputError(f"source and target are both {source!r}. Name two different genes.")
    if end >= len(model.variables):
        raise InputError(f"{target!r} was not measured, so nothing is known of effects on it.")
    routes = [(start, end), *_strongest_paths(model.graphs, start, end, whole("paths", paths))]
    if isinstance(model, FamilyModel):
        if model.scale.continuous.all():
            expected, draws = _along(model.graphs, routes), _along(model.varied, routes)
        else:
            expected = draws = _by_simulation(model, routes)
        expected, draws = (_parts(effects * model.sign(start)) for effects in (expected, draws))
        probability = np.mean(expected != 0, axis=0)
    else:
        expected, draws, probability = _in_screen(network.screen_responses, routes)
    names = [" → ".join(model.nodes[node] for node in route) for route in routes]
    parts = [("total", ""), ("direct", names[0]), ("mediated", "")]
    parts += [*(("path", name) for name in names[1:]), ("rest", "")]
    table = pd.DataFrame(parts, columns=["part", "path"])
    table["effect"], table["lower"], table["upper"] = summarise(expected, draws, interval)
    table["probability"] = probability
    return table if expected[:, -1].any() else table[:-1]


def _parts(effects: Floats) -> Floats:
    """From columns total, direct and paths, to total, direct, mediated, paths and the rest."""
    total, direct, paths = effects[:, 0], effects[:, 1], effects[:, 2:]
    left = np.column_stack([total - direct, total - direct - paths.sum(axis=1)])
    left[np.abs(left) <= 1e-12 * np.abs(effects).sum(axis=1, keepdims=True)] = 0
    return np.column_stack([total, direct, left[:, 0], paths, left[:, 1]])


def _strongest_paths(graphs: WeightedGraphs, start: int, end: int, count: int) -> list[Path]:
    """The indirect paths with the largest mean absolute effect. A beam search proposes them."""
    passed, own = graphs.mean(False, np.abs), graphs.mean(True, np.abs)
    steps = shortest_path(passed.T, unweighted=True, indices=end)
    # Unfinished paths end in different units. To compare them, each is multiplied by the effect
    # that the shortest paths from its last node have on the end.
    ahead, reach = np.zeros(graphs.size), np.eye(1, graphs.size, end)[0]
    for _ in range(_LONGEST):
        ahead, reach = np.where(ahead, ahead, reach), passed @ reach
    found: list[tuple[float, Path]] = []
    beam: list[tuple[float, Path]] = [(1.0, (start,))]
    for left in reversed(range(_LONGEST)):
        sizes = passed + own if left == _LONGEST - 1 else passed
        longer = [
            (size * slope, (*path, node))
            for size, path in beam
            for node, slope in row_of(sizes, path[-1]).items()
            if steps[node] <= left and node not in path
        ]
        found += [each for each in longer if each[1][-1] == end and len(each[1]) > 2]
        unfinished = (each for each in longer if each[1][-1] != end)
        beam = heapq.nlargest(_BEAM, unfinished, lambda each: each[0] * ahead[each[1][-1]])
    proposed = (path for _, path in heapq.nlargest(_SPARE * count, found))
    exact = {path: np.abs(_carried(graphs, path)).mean() for path in proposed}
    return heapq.nlargest(count, filter(exact.__getitem__, exact), exact.__getitem__)


def _carried(graphs: WeightedGraphs, path: Path) -> Floats:
    """In each draw. Only the first edge leaves a target, and so may act in its own experiment."""
    return np.prod([graphs.weights(a, b, own=a == path[0]) for a, b in pairwise(path)], axis=0)


def _along(graphs: WeightedGraphs, routes: list[Path], total: Floats | None = None) -> Floats:
    """Columns: the total effect, and that along each route."""
    start, end = routes[0]
    total = graphs.propagate({start: 1.0})[:, end] if total is None else total
    return np.column_stack([total, *(_carried(graphs, route) for route in routes)])


def _in_screen(screen: ScreenResponses, routes: list[Path]) -> tuple[Floats, Floats, Floats]:
    """The parts' means, draws and probabilities. A tried source's total is its experiment."""
    model, (start, end) = screen.model, routes[0]
    rows = screen.nearest(start)
    seen = screen.seen(rows) if rows else None
    # An untried source is moved too little for any gene to meet a floor or a ceiling.
    dose = seen.dose if seen else model.largest * model.unit[start] / 100
    effects = _along(model.graphs, routes, model.respond({start: dose})[:, end] / dose)
    # The steady state is approximate, so where the listed paths add up to it, take their sum.
    listed = effects[:, 1:].sum(axis=1)
    effects[:, 0] = np.where(
        np.isclose(effects[:, 0], listed, rtol=1e-2, atol=0), listed, effects[:, 0]
    )
    probability = np.mean(_parts(effects) != 0, axis=0)
    if seen is None:
        return _parts(effects), _parts(effects), probability
    total, error = seen.change[end] / dose, np.sqrt(seen.variance[end]) / abs(dose)
    # What the edges clearly do not carry is a program's doing, or has no known route.
    if (total - effects[:, 0].mean()) ** 2 > CLEAR**2 * (error**2 + effects[:, 0].var()):
        probability[[2, -1]] = 1
    probability[0] = max(probability[0], seen.reached[end])
    effects[:, 0], draws = total, effects.repeat(-(-_DRAWS // len(effects)), axis=0)
    draws[:, 0] = model.new_rng().normal(total, error, len(draws))
    return _parts(effects), _parts(draws), probability


def _by_simulation(model: FamilyModel, routes: list[Path]) -> Floats:
    """Path-specific effects: only the edges of one path pass the source's change on."""
    start, end = routes[0]
    values = model.units.values[start]
    low, high = Intervention(keep=0), Intervention(keep=0, shift=1, state=len(values) - 1)
    effects = []
    for simulation in simulations(model, [start, end], model.new_rng()):
        before, after = simulation.under({start: low}), simulation.under({start: high})
        means = [after[end].mean]
        for route in routes:
            steps = list(pairwise(route))
            if all(
                b in simulation.families and a in parents_of(simulation.families[b])
                for a, b in steps
            ):
                column = after[start]
                for parent, child in steps:
                    column = simulation.column(child, before | {parent: column})
                means.append(column.mean)
            else:
                means.append(before[end].mean)
        effects.append(np.subtract(means, before[end].mean))
    return np.array(effects) / (np.ptp(values) if len(values) > 1 else 1)
