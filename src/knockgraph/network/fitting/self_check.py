"""The screen's own test of the network: experiments that a fit did not see, and their prediction.

The errors choose how far an untried perturbation's prediction leans on the network and on the
mean response, and how wide its interval is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from knockgraph.effects.table import Effects
from knockgraph.network.evidence.tables import control_sd, inflow
from knockgraph.network.fitting.validation import COLUMNS, overall_errors
from knockgraph.network.model.families import Floats
from knockgraph.network.model.screen_model import (
    DEVIATION,
    LEVELS,
    Blend,
    ScreenModel,
    Usual,
    some_of,
)
from knockgraph.structure.screen.held_out import Fold
from knockgraph.structure.screen.observed import Observed
from knockgraph.structure.screen.own_experiments import BORNE_OUT, own_scores

SURE = 0.9
_DRAWS = 30
_LEAST_PRIOR = 0.25
_CLEARLY_WORSE = 1.02
_PRIOR_VARIANCE = 1 / 12
"""That of a weight which could be anything from 0 to 1."""
_MOST_ENTRIES = 2_000_000
"""Of the rows that are predicted, times the genes. A genome-wide screen is checked on a sample."""


class _Trial(NamedTuple):
    """One hidden row, over the genes that it does not target, in their control SDs."""

    row: int
    fold: int
    seen: Floats
    se: Floats
    network: Floats
    variance: Floats
    mean: Floats
    spread: Floats
    plain_mean: Floats


def check_hidden(
    model: ScreenModel, observed: Observed, folds: Sequence[Fold], trust: float
) -> tuple[Blend, pd.DataFrame | None]:
    """The blend, and a row of errors per hidden experiment, by a blend chosen without it.

    Where hidden experiments say nothing of the network's weight, it is the ``trust`` in
    covariation, on which an untried gene's edges mostly rest.
    """
    trials: dict[int, _Trial] = {}
    for number, fold in enumerate(folds, start=1):
        usual = model.usual_in(model.usual_rows & ~fold.hidden)
        draws = some_of(fold.graphs.draws, _DRAWS)
        for row in _spread_out(np.flatnonzero(fold.hidden), len(folds) * len(model.nodes)):
            if row not in trials and (trial := _predict(model, row, number, draws, usual)):
                trials[row] = trial
    if not trials:
        return Blend(), None
    prior = max(trust, _LEAST_PRIOR)
    guesses = [np.array([t.network, t.mean, t.seen]) for t in trials.values()]
    products = np.array([each @ each.T / each.shape[1] for each in guesses])
    rows = []
    counted: set[int] = set()
    for k, (trial, each) in enumerate(zip(trials.values(), guesses, strict=True)):
        blended = _weights(np.delete(products, k, axis=0), prior) @ each[:2]
        errors = [
            np.sqrt(np.mean((guess - trial.seen) ** 2)) for guess in (blended, 0, trial.plain_mean)
        ]
        fold = folds[trial.fold - 1]
        sources = set(model.doses[[trial.row]].indices).intersection(fold.genes) - counted
        counted |= sources
        label = model.effects.change.index[trial.row]
        rows.append((label, trial.fold, *errors, *_sure_edges(observed, fold, sorted(sources))))
    columns = COLUMNS | {"sure": int, "borne_out": int}
    table = pd.DataFrame(rows, columns=list(columns)).astype(columns)
    error = overall_errors(table)
    beaten = error["network"] > _CLEARLY_WORSE * error.drop("network").min()
    blend = Blend(*_weights(products, prior, most=0 if beaten else 1).tolist())
    return blend._replace(widths=_widths(blend, list(trials.values()))), table


def _spread_out(rows: np.ndarray, entries_per_row: int) -> list[int]:
    return rows[:: max(-(-len(rows) * entries_per_row // _MOST_ENTRIES), 1)].tolist()


def _predict(
    model: ScreenModel, row: int, fold: int, draws: list[sparse.csr_array], usual: Usual
) -> _Trial | None:
    """The network is told how far the targets moved, and nothing else of this row."""
    effects, genes, doses = model.effects, len(model.variables), model.doses[[row]]
    seen, se, sd = effects.change.to_numpy()[row], effects.se.to_numpy()[row], control_sd(effects)
    seen = seen - model.offset
    scored = np.isfinite(seen) & (sd > 0)
    scored[effects.own_entries[1][effects.own_entries[0] == row]] = False
    if not scored.any():
        return None
    held = dict(zip(doses.indices.tolist(), doses.data, strict=True))
    changes = model.respond(held, draws)[:, :genes] if held else np.zeros((1, genes))
    shared = usual.shrunken_in(model.unit[:genes])
    along = float(doses.sum() * model.usual_dose >= 0)
    parts = seen, se, changes.mean(axis=0), changes.std(axis=0), along * shared
    seen, se, network, error, mean = (part[scored] / sd[scored] for part in parts)
    spread, plain_mean = (part[scored] / sd[scored] for part in (usual.spread, usual.mean))
    return _Trial(row, fold, seen, se, network, error**2, mean, spread, plain_mean)


def _weights(products: Floats, prior: float, most: float = 1) -> Floats:
    """The weights of the network and the mean response, by least squares within 0 and 1.

    The network's leaves its ``prior`` only as far as the rows agree on it: the genes of a row move
    together, and one hub that came right is not enough.
    """
    total = products.sum(axis=0) + 1e-9 * (products.sum(axis=0).trace() or 1) * np.eye(3)
    inverse = np.linalg.inv(total[:2, :2])
    found = inverse @ total[:2, 2]
    pulls = products[:, :2, 2] - products[:, :2, :2] @ found
    left = (total[2, 2] - found @ total[:2, 2]) / max(len(products), 1)
    variance = (inverse @ pulls.T @ pulls @ inverse + left * inverse)[0, 0]
    share = _PRIOR_VARIANCE / (_PRIOR_VARIANCE + variance)
    network = min(prior + share * (found[0].clip(0, 1) - prior), most)
    return np.array([network, np.clip((total[1, 2] - network * total[0, 1]) / total[1, 1], 0, 1)])


def _widths(blend: Blend, trials: list[_Trial]) -> tuple[float, ...]:
    """For each level, the least addition with which so many hidden effects are covered."""
    seen, se, network, variance, mean, spread = map(
        np.concatenate, list(zip(*trials, strict=True))[2:-1]
    )
    missed = (seen - blend.network * network - blend.mean * mean) ** 2
    allowed = se**2 + blend.variance(network, variance)

    def width(level: float) -> float:
        beyond = np.maximum(missed - special.ndtri((1 + level) / 2) ** 2 * allowed, 0)
        return float(np.quantile(np.sqrt(beyond) / np.maximum(spread, 1e-9), level))

    return tuple(np.maximum.accumulate([width(level) for level in LEVELS]).tolist())


def _sure_edges(observed: Observed, fold: Fold, sources: list[int]) -> tuple[int, int]:
    """How many sure edges leave these hidden genes, and how many their experiments bear out."""
    source, target = (fold.graphs.probability[sources] >= SURE).nonzero()
    edges = np.array(sources, dtype=int)[source], target
    if not len(target):
        return 0, 0
    score, error = own_scores(observed, *edges)
    agrees = score * np.sign(fold.graphs.weight[edges]) > BORNE_OUT
    return int(np.isfinite(error).sum()), int(agrees.sum())


def fit_ceiling(
    effects: Effects, graph: sparse.csr_array, doses: sparse.csr_array, unit: Floats
) -> float:
    """The change, in units, at which genes stop following their parents; infinite if none shows.

    Each gene's change is regressed on ``c * tanh(inflow / c)``, for a grid of c.
    """
    rows = np.array(_spread_out(np.arange(doses.shape[0]), len(unit)))
    genes = effects.change.shape[1]
    passed, variance = inflow(effects, graph, doses, rows)
    seen, se = effects.change.to_numpy()[rows], effects.se.to_numpy()[rows]
    clear = (passed**2 > 9 * variance) & np.isfinite(seen) & (doses[rows].toarray()[:, :genes] == 0)
    if not clear.any():
        return np.inf
    units = np.broadcast_to(unit[:genes], clear.shape)[clear]
    x, y = passed[clear] / units, seen[clear] / units
    weight = 1 / ((se**2 + variance)[clear] / units**2 + (DEVIATION / 2 * x) ** 2)

    def misfit(curve: Floats) -> float:
        return float(-((weight * curve @ y) ** 2) / (weight @ curve**2))

    grid = np.abs(x).max() * np.geomspace(0.5, 4, 10)
    gains = np.array([misfit(x) - misfit(c * np.tanh(x / c)) for c in grid])
    return float(grid[gains.argmax()]) if gains.max() > 9 else np.inf
