"""The reverse question: which perturbations come nearest to a wanted change."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.options import whole
from knockgraph.effects.significance import row_chunks
from knockgraph.network.design.goal import Goal, make_goal
from knockgraph.network.design.pairs import same_drug
from knockgraph.network.design.suggestion import feasible_targets
from knockgraph.network.evidence.tables import table_of
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.queries import prediction
from knockgraph.network.queries.interventions import Genes
from knockgraph.network.responses.combinations import ScreenResponses
from knockgraph.network.responses.singles import Response, variance_kept
from knockgraph.network.result import Learned
from knockgraph.structure.numerics import Floats, Singles
from knockgraph.structure.screen.constants import DEVIATION

COLUMNS = {
    "perturbation": str,
    "observed": bool,
    "basis": str,
    "distance": float,
    "similarity": float,
    "achieved": float,
}
MOST_RANKED = 1000

_SPARE = 20
"""How many singles, and pairs, are predicted in full beyond the number asked for."""

_LEADERS = 100
"""A pair must include one of this many nearest singles, or of those that achieve most."""

_LEAST_GAIN_OF_PAIR = 0.1
"""An untried pair's loss must be below its better single's by this share: of that single's loss
or, if it is smaller, of what the best of all singles gains over doing nothing."""

_NO_NEARER = 0.99
"""A loss above this is as bad as doing nothing, whose loss is 1."""


class Candidate(NamedTuple):
    """A perturbation to rank. If it was tried, ``row`` is its row in the table of effects."""

    label: str
    nodes: frozenset[int]
    row: int | None = None


class Candidates(NamedTuple):
    """The candidates, each with a rough ``change`` and total ``variance`` in the goal's units.

    ``predict`` takes one or two of them, and gives the full changes, variances and basis.
    """

    listed: list[Candidate]
    change: Singles
    variance: Floats
    predict: Callable[..., tuple[Floats, Floats, str]]


def nearest(
    network: Learned,
    wanted: Any,
    count: int = 10,
    *,
    reverse: bool = False,
    by: str = "auto",
    pairs: bool = True,
    targets: Genes | None = None,
) -> pd.DataFrame:
    """The perturbations and pairs that come nearest to a wanted change.

    Parameters
    ----------
    wanted
        For some genes, a change in the units of ``effects``, or "up", "down" or "same": as a
        mapping, a Series, a DataFrame or a file. Other genes may do as they like.
    reverse
        Look for the opposite change.
    by
        "distance", or "direction" if its size does not matter. "auto" is the first for amounts.
    targets
        What can be perturbed, as in `suggest`.

    Returns
    -------
    pandas.DataFrame
        ``perturbation``; whether it was ``observed``, and the ``basis`` as in `predict`; its
        ``distance``, where doing nothing is at 1; its ``similarity``, a cosine; and the share
        of the change that is ``achieved``. ``attrs["notes"]`` says what was assumed.
    """
    model, feasible = network.model, set(feasible_targets(network, targets))
    if whole("count", count, least=1) > MOST_RANKED:
        raise InputError(f"count is {count:,}, but at most {MOST_RANKED:,} are ranked.")
    goal = make_goal(network, wanted, by, reverse)
    if not isinstance(model, ScreenModel):
        table = _rank(_in_dags(network, feasible, goal), goal, count, pairs)
        table.attrs["notes"].append("Each is a knock-down, as far as predict takes it to go.")
        return table
    candidates = _in_screen(network.screen_responses, feasible, goal)
    table = _rank(candidates, goal, count, pairs)
    if not table["observed"].all() and candidates.listed[-1].row is None:
        way = "lowered" if model.usual_dose < 0 else "raised"
        table.attrs["notes"].append(f"An untried gene is {way} as far as targets usually were.")
    return table


def _in_dags(network: Learned, feasible: set[int], goal: Goal) -> Candidates:
    """A knock-down of each node."""

    @cache
    def predict(*together: Candidate) -> tuple[Floats, Floats, str]:
        labels = [each.label for each in together]
        table = prediction.predict(network, knockdown=labels).iloc[goal.genes]
        z = special.ndtri((1 + prediction.INTERVAL) / 2)
        sd = (table["upper"] - table["lower"]).to_numpy() / (2 * z)
        return table["change"].to_numpy(), sd**2, "network"

    listed = [Candidate(network.nodes[node], frozenset([node])) for node in sorted(feasible)]
    change, variance = np.stack([predict(each)[:2] for each in listed], axis=1)
    return Candidates(listed, (change / goal.unit).astype("f4"), variance @ goal.unit**-2, predict)


def _in_screen(screen: ScreenResponses, feasible: set[int], goal: Goal) -> Candidates:
    """Every experiment that worked, and each other gene moved as the screen's targets were."""
    model, effects, genes, unit = screen.model, screen.model.effects, goal.genes, goal.unit

    @cache
    def respond(candidate: Candidate) -> Response:
        if candidate.row is not None:
            return screen.seen([candidate.row])
        dose = model.usual_dose * model.unit[min(candidate.nodes)]
        return screen.untried(min(candidate.nodes), dose, (DEVIATION * dose) ** 2)

    def predict(*together: Candidate) -> tuple[Floats, Floats, str]:
        parts = {min(each.nodes): respond(each) for each in together}
        response = screen.combine(parts) if len(together) > 1 else respond(together[0])
        return response.change[genes], response.variance[genes], response.basis

    tried = {k: nodes for nodes, own in screen.rows_of.items() for k in own if nodes <= feasible}
    untried = [k for k in sorted(feasible) if k < len(model.variables) and not screen.alone(k)]
    listed = [Candidate(effects.change.index[row], nodes, row) for row, nodes in tried.items()]
    listed += [Candidate(model.variables[gene], frozenset([gene])) for gene in untried]
    change, variance = np.empty((len(listed), len(genes)), np.float32), np.empty(len(listed))
    rows = list(tried)
    for chunk in row_chunks((len(rows), len(model.variables))):
        seen, raw, se = (
            np.nan_to_num(table.to_numpy()[rows[chunk]][:, genes])
            for table in (effects.shrunken, effects.change, effects.se)
        )
        change[: len(rows)][chunk] = seen / unit
        variance[: len(rows)][chunk] = variance_kept(seen, raw) * se**2 @ unit**-2

    guessed, in_screen = change[len(rows) :], model.kind == "screen"
    guessed[:] = model.usual.mean[genes] / unit * in_screen
    guessed[np.equal.outer(untried, genes)] = model.usual_dose
    variance[len(rows) :] = model.usual.spread[genes] @ unit**-2 * in_screen
    for k in len(rows) + np.flatnonzero(np.isin(untried, model.graphs.edges["source"])):
        expected, error, _ = predict(listed[k])
        change[k], variance[k] = expected / unit, error @ unit**-2
    return Candidates(listed, change, variance, predict)


def _rank(candidates: Candidates, goal: Goal, count: int, pairs: bool) -> pd.DataFrame:
    """Shortlist by the rough changes and their sums, then rank by the full predictions."""
    listed, change, variance, predict = candidates
    along = (change @ goal.wanted.astype(np.float32)).astype(float)
    square = np.einsum("ij,ij->i", change, change) + variance
    single = np.array([len(each.nodes) == 1 for each in listed], dtype=bool)
    order = np.argsort(goal.loss(along, square), kind="stable")
    chosen: list[tuple[Candidate, ...]] = [
        (listed[k],) for k in order[(single | pairs)[order]][: count + _SPARE]
    ]
    found: dict[tuple[Candidate, ...], tuple[float, tuple[Any, ...]]] = {}

    def judge(*together: Candidate) -> float:
        if together not in found:
            expected, error, basis = predict(*together)
            sums, label = goal.sums(expected, error), "+".join(sorted(c.label for c in together))
            row = label, basis == "tried", basis, *goal.figures(*sums)
            found[together] = float(goal.loss(*sums)), row
        return found[together][0]

    if pairs and chosen:
        best = judge(*chosen[0])
        shortlist = _best_pairs(listed, change, along, square, goal, count + _SPARE)
        good = [
            (a, b)
            for a, b in shortlist
            if _beats_its_singles(judge(a, b), min(judge(a), judge(b)), best)
        ]
        # There are so many more pairs than singles that they would fill the table.
        room = max((count + 1) // 2, count - len(chosen))
        chosen += sorted(good, key=lambda pair: judge(*pair))[:room]
    chosen.sort(key=lambda together: judge(*together))
    rows = [found[together][1] for together in chosen[:count]]
    table = table_of(rows, COLUMNS)
    table.attrs["notes"] = list(goal.notes)
    if not (chosen and judge(*chosen[0]) < _NO_NEARER):
        table.attrs["notes"].append("None of them comes clearly nearer than doing nothing.")
    return table


def _beats_its_singles(pair: Any, single: Any, best: float) -> Any:
    margin = _LEAST_GAIN_OF_PAIR * np.minimum(single, 1 - min(best, _NO_NEARER))
    return pair < np.minimum(single, 1) - margin


def _best_pairs(
    listed: list[Candidate], change: Singles, along: Floats, square: Floats, goal: Goal, count: int
) -> Iterator[tuple[Candidate, Candidate]]:
    """The untried pairs whose singles, added together, come nearest to the goal."""
    single = np.flatnonzero([len(each.nodes) == 1 for each in listed])
    alone = goal.loss(along, square)
    leaders = np.union1d(
        *(single[np.argsort(key[single], kind="stable")[:_LEADERS]] for key in (alone, -along))
    )
    crossed = (change[leaders] @ change.T)[:, single]
    loss = goal.loss(
        along[leaders, None] + along[single], square[leaders, None] + square[single] + 2 * crossed
    )
    better = np.minimum.outer(alone[leaders], alone[single])
    first, second = _beats_its_singles(loss, better, alone.min()).nonzero()
    tried, seen = {each.nodes for each in listed}, set()
    for k in np.argsort(loss[first, second], kind="stable"):
        a, b = sorted((int(leaders[first[k]]), int(single[second[k]])))
        new = (a, b) not in seen and listed[a].nodes | listed[b].nodes not in tried
        if new and not same_drug(listed[a].label, listed[b].label):
            seen.add((a, b))
            yield listed[a], listed[b]
            if len(seen) == count:
                return
