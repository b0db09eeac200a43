"""From what a user asks to be done to a gene, to an intervention on the fitted model."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.options import one_or_many
from knockgraph._runtime.wording import is_finite
from knockgraph.network.model.causal_model import CausalModel, Intervention
from knockgraph.network.queries.shifts import Explained, ShiftPlanner

Genes = str | Iterable[str]
Amounts = Genes | Mapping[str, float | None]
Wanted = dict[int, tuple[str, Any]]
"""Each node's action, such as "knockout", and its amount."""

_RANGES = {
    "knockdown": (0, 1, "the share that is left, from 0 to 1: 0.3 leaves 30%"),
    "overexpress": (1, math.inf, "a multiple of the control level, 1 or more"),
    "give": (1e-300, math.inf, "a dose above 0, in the units of the design"),
    "level": (-math.inf, math.inf, "a number"),
    "shift": (-math.inf, math.inf, "a number"),
}


def wanted_by(model: CausalModel, **requests: Any) -> Wanted:
    """From the user's argument for each action."""
    wanted: Wanted = {}
    for action, genes in requests.items():
        for name, amount in _amounts(action, genes):
            node = model.position(name, action)
            is_discrete = node < len(model.states) and model.states[node] is not None
            amount = _checked(action, name, amount, is_state=is_discrete and action == "level")
            if wanted.setdefault(node, (action, amount)) != (action, amount):
                raise InputError(
                    f"{name!r} is in both {wanted[node][0]} and {action}. Keep it in one."
                )
    if not wanted:
        raise InputError(f"There is nothing to predict. Give one of {listing(requests)}.")
    removed = {k: ("knockout", None) for k, asked in wanted.items() if asked == ("knockdown", 0)}
    return dict(sorted((wanted | removed).items()))


def plan_interventions(
    wanted: Wanted, planner: ShiftPlanner
) -> tuple[dict[int, Intervention], list[str]]:
    """The intervention on each node, and a sentence on what was assumed for it."""
    model, interventions, notes = planner.model, {}, []
    for node, (action, amount) in wanted.items():
        if node >= len(model.variables):
            interventions[node], note = _on_cause(planner, node, action, amount)
        elif action == "give":
            raise InputError(
                f"{model.nodes[node]!r} is measured. Use knockdown, overexpress or level."
            )
        elif model.states[node] is not None:
            interventions[node], note = _on_discrete(model, node, action, amount)
        else:
            interventions[node], note = planner.plan(node, action, amount)
        notes.append(f"{model.nodes[node]} {note}")
    return interventions, notes


def names_in(genes: Genes | None) -> list[Any]:
    return [] if genes is None else one_or_many(genes)


def _amounts(action: str, genes: Any) -> Iterable[tuple[Any, Any]]:
    """A Series of text is a column of names, unless it gives each variable's state."""
    is_names = isinstance(genes, pd.Series) and all(isinstance(cell, str) for cell in genes)
    if hasattr(genes, "items") and (action == "level" or not is_names):
        return genes.items()
    return ((str(name), None) for name in names_in(genes))


def _checked(action: str, name: object, amount: Any, is_state: bool) -> Any:
    if amount is None and action in ("level", "shift"):
        raise InputError(f"{action} needs a value for {name!r}, as in {{{name!r}: 1.5}}.")
    if amount is None or is_state:
        return amount
    if action == "knockout":
        raise InputError(f"knockout takes names alone. Use level={{{name!r}: {amount!r}}}.")
    least, most, meaning = _RANGES[action]
    if isinstance(amount, bool) or not (is_finite(amount) and least <= amount <= most):
        raise InputError(f"{action} of {str(name)!r} is {amount!r}, but must be {meaning}.")
    return float(amount)


def _on_cause(planner: ShiftPlanner, node: int, action: str, amount: Any) -> Explained:
    name, doses = planner.model.nodes[node], planner.evidence.doses[:, [node]]
    against = doses.sum() * (1 if action == "overexpress" else -1) < 0
    if against and action != "give" and name not in planner.drugs:
        raise InputError(
            f"{name!r} was not measured, and was only tried in the other direction. The default "
            "model extrapolates to that; a named score cannot."
        )
    if amount is not None:
        raise InputError(
            f"{name!r} was not measured, so it can only be perturbed as it was in the experiment. "
            "Name it in knockout, without an amount."
        )
    return Intervention(keep=0, shift=1, state=1), "was not measured, and is perturbed as before."


def state_position(model: CausalModel, node: int, state: Any) -> int:
    """Where a state stands among a discrete variable's states. 2 and 2.0 both name "2"."""
    states = model.states[node] or ()
    for spelling in (str(state), str(state).removesuffix(".0")):
        if spelling in states:
            return states.index(spelling)
    raise InputError(
        f"{model.nodes[node]!r} has no state {state!r}. Its states are {listing(states, 12)}."
    )


def _on_discrete(model: CausalModel, node: int, action: str, amount: Any) -> Explained:
    name, states = model.nodes[node], model.states[node] or ()
    if action == "shift":
        raise InputError(
            f"{name!r} is discrete, so it cannot be shifted. Give a state as its level."
        )
    keep, state = 0.0, len(states) - 1 if action == "overexpress" else 0
    if action == "level":
        state = state_position(model, node, amount)
    elif amount is not None:
        keep = amount if action == "knockdown" else 1 / amount
    share = f" in {1 - keep:.0%} of cells, and follows its parents in the rest" if keep else ""
    return Intervention(keep, state=state), f"is held in state {states[state]}{share}."
