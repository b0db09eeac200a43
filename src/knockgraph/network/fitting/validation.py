"""Which perturbations to hold out; and, for a sum over DAGs, predicting them by learning again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, did_you_mean
from knockgraph._runtime.options import one_or_many, whole
from knockgraph._runtime.running import Run
from knockgraph.data.dataset import Condition, Dataset
from knockgraph.effects.table import Effects
from knockgraph.graph.dag import Matrix
from knockgraph.network.evidence.tables import Evidence
from knockgraph.network.fitting.structure import doses_of, fit_families
from knockgraph.network.model.causal_model import FamilyModel, Intervention
from knockgraph.network.model.families import Floats
from knockgraph.network.model.scale import measure_scale
from knockgraph.network.model.screen_model import usual_response
from knockgraph.network.responses.dags import respond
from knockgraph.structure.learning import LearningOptions

FOLDS, _OWN_FOLDS = 5, 3
ERRORS = ["network", "no_change", "mean_response"]
COLUMNS: dict[str, type] = {"condition": str, "fold": int, **dict.fromkeys(ERRORS, float)}


def choose_folds(
    conditions: Sequence[Condition], variables: Sequence[str], run: Run, *, validate: Any = None
) -> list[list[str]]:
    """The genes of each fold that the user asked for.

    A condition that also has an unmeasured target stays in, since nothing else could predict it.
    """
    if validate is False or validate is None:
        return []
    measured = set(variables)
    targets = ({target.name for target in condition.targets} for condition in conditions)
    testable = sorted(set().union(*(names for names in targets if names <= measured)))
    if not testable:
        raise InputError("validate needs perturbations of measured genes, and there are none.")
    if isinstance(validate, int | float | np.number):
        wanted = FOLDS if validate is True else whole("validate", validate, least=2)
        order = np.random.default_rng(run.seeds("folds", 1)[0]).permutation(len(testable))
        groups = np.array_split(np.array(testable)[order], min(wanted, len(order)))
        folds = [group.tolist() for group in groups]
    else:
        names = [str(name) for name in one_or_many(validate)]
        for name in names:
            if name not in testable:
                raise InputError(
                    f"validate names {name!r}, which is not a measured gene that was perturbed."
                    f"{did_you_mean(name, testable)}"
                )
        folds = [names] if names else []
    if any(held_conditions(conditions, genes, measured).all() for genes in folds):
        raise InputError("validate would hold out every row. It needs controls or other targets.")
    return folds


def own_folds(effects: Effects, run: Run) -> list[list[str]]:
    """Thirds of the perturbed genes, if there are so many."""
    if len(set(effects.own_entries[1])) < _OWN_FOLDS:
        return []
    with suppress(InputError):
        return choose_folds(effects.conditions, effects.genes, run, validate=_OWN_FOLDS)
    return []


def held_conditions(
    conditions: Sequence[Condition], genes: Sequence[str], measured: set[str]
) -> Matrix:
    targets = ({target.name for target in condition.targets} for condition in conditions)
    return np.array([names <= measured and not names.isdisjoint(genes) for names in targets])


def validate_folds(
    data: Dataset, evidence: Evidence, folds: list[list[str]], chosen: LearningOptions, run: Run
) -> tuple[pd.DataFrame | None, tuple[str, ...]]:
    """The errors, with each condition scored in its first fold, and a warning if time ran out."""
    if not folds:
        return None, ()
    # Observed changes count states by their position, so predicted ones must too.
    states = tuple(own and tuple(map(str, range(len(own)))) for own in data.states)
    data, effects, warnings = replace(data, states=states), evidence.effects, []
    rows: dict[str, tuple[Any, ...]] = {}
    for number, genes in enumerate(folds, start=1):
        if run.out_of_time():
            warnings.append(
                f"The time limit ended validation after {number - 1} of {len(folds)} folds."
            )
            break
        run.report("Validating", number - 1, len(folds))
        folder = run.checkpoint and run.checkpoint / f"fold-{number}"
        held = held_conditions(data.conditions, genes, set(data.variables))
        training = data.take(np.flatnonzero(~held[data.condition_of_row]))
        trained = _refit(training, chosen, replace(run, checkpoint=folder, progress=None))
        hidden = held_conditions(effects.conditions, genes, set(data.variables))
        usual = usual_response(effects, ~hidden).mean
        for row in np.flatnonzero(hidden).tolist():
            label = evidence.conditions[row]
            rows.setdefault(label, (label, number, *_errors(trained, evidence, row, usual)))
    table = pd.DataFrame(list(rows.values()), columns=list(COLUMNS)).astype(COLUMNS)
    return table, tuple(warnings)


def _refit(data: Dataset, chosen: LearningOptions, run: Run) -> FamilyModel:
    """The stages of `learn` that a prediction needs."""
    score, scale = chosen.builder.build(data, run), measure_scale(data, data)
    return fit_families(data, score, scale, doses_of(None, len(data.nodes)), chosen, run)[1]


def _errors(trained: FamilyModel, evidence: Evidence, row: int, usual: np.ndarray) -> list[float]:
    """Over the other genes, given how far the targets moved."""
    observed, (rows, genes) = evidence.effects.change.to_numpy()[row], evidence.effects.own_entries
    targets = genes[rows == row].tolist()
    done = {k: _as_observed(trained, k, np.nan_to_num(observed[k])) for k in targets}
    predicted = respond(trained, done, trained.new_rng()).expected.mean(axis=0)
    others = np.where(np.isin(np.arange(len(observed)), targets), np.nan, observed)
    return errors_of(predicted, usual, others, evidence.control_sd)


def errors_of(predicted: Floats, usual: Floats, seen: Floats, sd: Floats) -> list[float]:
    """For each of `ERRORS`, the root mean square error in SDs, over the genes that were seen."""
    scored = np.isfinite(seen) & (sd > 0)
    misses = ((guess - seen)[scored] / sd[scored] for guess in (predicted, 0, usual))
    return [float(np.sqrt(np.sum(miss**2) / max(len(miss), 1))) for miss in misses]


def _as_observed(model: FamilyModel, gene: int, change: float) -> Intervention:
    states = model.states[gene]
    if states is None:
        return Intervention(keep=0, shift=change)
    end = 0 if change < 0 else len(states) - 1
    room = end - model.scale.control[gene]
    return Intervention(keep=max(1 - change / room, 0) if room else 1, state=end)


def overall_errors(validation: pd.DataFrame) -> pd.Series:
    """Each predictor's root mean square error over all held-out perturbations."""
    return (validation[ERRORS] ** 2).mean() ** 0.5
