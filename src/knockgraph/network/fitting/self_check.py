"""The default models' own test: a second fit to part of the data must predict the rest."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.running import Run
from knockgraph.effects.table import Effects
from knockgraph.network.evidence.tables import control_sd, table_of
from knockgraph.network.fitting.edges import SURE
from knockgraph.network.fitting.screens import spread_out
from knockgraph.network.fitting.validation import COLUMNS, errors_of, held_conditions
from knockgraph.network.model.screen_model import ScreenModel, usual_response
from knockgraph.network.model.weighted_graphs import WeightedGraphs
from knockgraph.structure.dag_model.building import Screen
from knockgraph.structure.default_model import Fit
from knockgraph.structure.screen.constants import BORNE_OUT
from knockgraph.structure.screen.observed import Flags

_HIDDEN_SHARE = 0.1


class Trial(NamedTuple):
    """A fit sees ``training``, and is scored on the ``hidden`` entries of ``test``.

    ``trained`` says whether the fit saw other data of the same perturbations.
    """

    training: Screen
    test: Effects
    hidden: Flags
    trained: bool


def split_data(screen: Screen, run: Run) -> Iterator[Trial]:
    """By halves of the guides or replicates, or else by hiding a tenth of the table's entries."""
    effects, halves = screen.effects, screen.effects.halves
    hidden = np.ones(effects.change.shape, bool)
    if halves is None:
        rng = np.random.default_rng(run.seeds("hidden entries", 1)[0])
        hidden = rng.random(hidden.shape, np.float32) < _HIDDEN_SHARE
        hidden[effects.own_entries] = False
        halves = replace(effects, change=effects.change.mask(hidden)), effects
    if hidden.any():
        yield Trial(replace(screen, effects=halves[0], covariation=None), halves[1], hidden, True)


def hide_experiments(
    screen: Screen, folds: list[list[str]], without: Callable[[Flags], Screen]
) -> Iterator[Trial]:
    """Each fold's genes in turn. ``without`` gives the screen less some rows of the effects."""
    for genes in folds:
        hidden = held_conditions(screen.effects.conditions, genes, set(screen.effects.genes))
        if not hidden.all():
            entries = np.broadcast_to(hidden[:, None], screen.effects.change.shape)
            yield Trial(without(hidden), screen.effects, entries, False)


def self_check(
    model: ScreenModel, trials: Iterator[Trial], refit: Callable[[Screen, int], Fit], run: Run
) -> pd.DataFrame | None:
    """A row of errors per perturbation. The network is told how far its targets moved."""
    rows: dict[str, tuple] = {}
    for number, trial in enumerate(trials, start=1):
        if run.out_of_time():
            break
        run.report("Checking the network", number - 1, number)
        for label, *scores in _score(model, trial, refit(trial.training, number)):
            rows.setdefault(label, (label, number, *scores))
    return (
        table_of(list(rows.values()), COLUMNS | {"sure": int, "borne_out": int}) if rows else None
    )


def _mean_graph(fit: Fit, size: int) -> WeightedGraphs:
    """With each edge's expected weight, which has none of the noise of a few draws."""
    ends = fit.listed["source"], fit.listed["target"]
    own = WeightedGraphs(fit.drawn, len(fit.posterior.samples), size).own_share(*ends)
    weight = fit.listed["effect"] * fit.posterior.probabilities[ends]
    kinds = (sparse.csr_array((weight * share, ends), (size, size)) for share in (1 - own, own))
    return WeightedGraphs.single(*kinds)


def _score(model: ScreenModel, trial: Trial, fit: Fit) -> Iterator[tuple]:
    test, training, genes = trial.test, trial.training.effects, len(model.variables)
    graphs = _mean_graph(fit, len(model.nodes))
    usual, sd = (
        usual_response(training, np.ones(len(training.change), bool)),
        control_sd(model.effects),
    )
    listed = fit.listed[fit.listed["target"] < genes]
    sure = listed[fit.posterior.probabilities[listed["source"], listed["target"]] >= SURE]
    rows = spread_out(np.flatnonzero(trial.hidden.any(axis=1)), len(model.nodes)).tolist()
    guesses = np.array([model.respond(model.dosed(k), graphs)[0, :genes] for k in rows])
    # The mean response stands for all that the edges leave, so any gain on it is theirs.
    if trial.trained:
        others = model.doses[rows][:, :genes].toarray() == 0
        guesses += usual.mean - (guesses * others).sum(axis=0) / others.sum(axis=0).clip(1)
    elif model.kind == "screen":
        guesses += usual.shrunken_in(model.unit[:genes])
    for row, guess in zip(rows, guesses, strict=True):
        held, seen = model.dosed(row), test.change.to_numpy()[row].astype(float)
        seen[~trial.hidden[row]] = np.nan
        seen[test.own_entries[1][test.own_entries[0] == row]] = np.nan
        if np.isnan(seen).all():
            continue
        own = sure[np.isin(sure["source"], list(held)) & (len(held) == 1)]
        z = (seen / test.se.to_numpy()[row])[own["target"]] * np.sign(
            own["effect"] * sum(held.values())
        )
        counts = np.isfinite(z).sum(), (z > BORNE_OUT).sum()
        yield test.change.index[row], *errors_of(guess, usual.mean, seen, sd), *counts
