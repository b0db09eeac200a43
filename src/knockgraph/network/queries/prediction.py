"""What an experiment that was not done would show."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.options import positive
from knockgraph.effects.significance import FDR
from knockgraph.network.model.causal_model import CausalModel, FamilyModel, Intervention
from knockgraph.network.queries.interventions import (
    Amounts,
    Genes,
    Wanted,
    names_in,
    plan_interventions,
    state_position,
    wanted_by,
)
from knockgraph.network.queries.screen_prediction import predict_screen
from knockgraph.network.queries.shifts import ShiftPlanner
from knockgraph.network.responses.contraction import plan
from knockgraph.network.responses.dags import respond
from knockgraph.network.result import Learned
from knockgraph.structure.numerics import Floats

INTERVAL = 0.9
"""The probability that an interval encloses, unless the user asks for another."""


def predict(
    network: Learned,
    knockout: Genes = (),
    knockdown: Amounts = (),
    overexpress: Amounts = (),
    *,
    give: Amounts = (),
    level: Mapping[str, float | str] | None = None,
    shift: Mapping[str, float] | None = None,
    scale: str | None = None,
    interval: float = INTERVAL,
    context: str | None = None,
) -> pd.DataFrame:
    """The change in every variable's mean when all of these are done at once.

    Parameters
    ----------
    knockout
        Genes to cut off from their parents and remove. Where zero does not mean absent, the
        level is taken from the perturbations that were tried. The default model answers with
        the gene's own experiment, unless the design calls that soft.
    knockdown
        For each gene, the share of its control level that is left. It keeps its parents.
        Names alone are shifted as far as in the experiment.
    overexpress
        Likewise, with multiples of the control level.
    give
        Drugs, by name as they were tried, or each with a dose in the units of the design.
    level
        Genes to cut off from their parents and hold at a value or a state.
    shift
        Amounts to add to genes, which keep their parents.
    scale
        "linear", "log", "log2" or "log10": what the values were, if the data did not say.
        It is asked for only where the answer depends on it.
    interval
        The probability that ``lower`` and ``upper`` enclose.
    context
        One of ``contexts``. By default, the answer is for their mean.

    Returns
    -------
    pandas.DataFrame
        Indexed by variable, in the units of the data that were given: ``change``, ``lower``,
        ``upper``, ``control``, ``predicted``, and ``downstream``, the probability that the
        variable is reached at all. ``attrs["notes"]`` says what was assumed, and
        ``attrs["basis"]`` is "tried", "another dose", "untried", "combination" or, for a
        named score or data without experiments, "network".
    """
    check_interval(interval)
    network = network.in_context(context)
    model, planner, units = network.model, ShiftPlanner(network, scale), network.model.scale
    requests = {"knockout": knockout, "knockdown": knockdown, "overexpress": overexpress}
    wanted = wanted_by(model, **requests, give=give, level=level, shift=shift)
    if isinstance(model, FamilyModel):
        interventions, notes = plan_interventions(wanted, planner)
        notes += _caveats(network, wanted)
        control, expected, draws = respond(model, interventions, planner.rng)
        reached, basis = np.mean(expected != 0, axis=0), "network"
        expected, draws = (units.own_change(control, each) for each in (expected, draws))
        change, lower, upper = summarise(expected, draws, interval)
    else:
        screen = network.screen_responses
        response, fitted, notes = predict_screen(screen, planner, wanted, interval)
        control, reached, basis = units.control, response.reached, response.basis
        change, lower, upper = units.own_change(control, fitted)

    control = units.to_own(control)
    # A gene that is removed reads 0, and not what rounding leaves of it.
    predicted = np.where(np.abs(control + change) > 1e-12 * np.abs(control), control + change, 0)
    columns = {"change": change, "lower": lower, "upper": upper, "control": control}
    columns |= {"predicted": predicted, "downstream": reached[: len(change)]}
    if basis != "network" and units.transform == "log2":
        columns["log2_fold_change"] = np.where(units.on_scale, fitted[0], np.nan)
    table = pd.DataFrame(columns, index=pd.Index(model.variables, name="variable"))
    table.attrs |= {"basis": basis, "notes": notes}
    return table


def _caveats(network: Learned, wanted: Wanted) -> Iterator[str]:
    """Effects that may be missing altogether, which no interval can show."""
    changed, experiments = {network.nodes[node] for node in wanted}, network.experiments
    for a, b in experiments.feedback:
        if a in changed or b in changed:
            yield (
                f"{a} and {b} each respond to the other. An acyclic network carries only one of "
                "the two effects; the table of total effects has what was observed."
            )
    for node in (node for node in wanted if node < len(network.variables)):
        moved = (network.evidence.q_value[:, node] <= FDR).any()
        if not (moved or experiments.targeted[:, node].any()):
            yield (
                f"No perturbation moved {network.nodes[node]}, so its effects are known "
                "only from how rows vary within conditions. In noisy data some will be missing."
            )


def query(
    network: Learned,
    variables: Genes | None = None,
    *,
    given: Mapping[str, Any] | None = None,
    do: Mapping[str, Any] | None = None,
    interval: float = INTERVAL,
) -> pd.DataFrame:
    """The distribution of discrete variables: exact in each graph, averaged over graphs.

    Parameters
    ----------
    variables
        Those to ask about. By default, all that are neither given nor set.
    given
        States that were observed, after ``do``. They tell of causes as well as effects.
    do
        States that are forced, which cuts those variables off from their parents.

    Returns
    -------
    pandas.DataFrame
        Indexed by variable and state: ``probability``, ``lower`` and ``upper``.
    """
    check_interval(interval)
    model = network.model
    observed, forced = _states(model, "given", given), _states(model, "do", do)
    if both := observed.keys() & forced.keys():
        raise InputError(f"{model.nodes[min(both)]!r} is in both given and do. Keep it in one.")
    asked = [_discrete(model, name, "query") for name in names_in(variables)]
    if not asked:
        discrete = np.flatnonzero(~model.scale.continuous).tolist()
        asked = [node for node in discrete if node not in observed | forced] or discrete
    if not asked or not isinstance(model, FamilyModel):
        raise InputError("query needs discrete variables, and these are continuous. Use predict.")
    interventions = {node: Intervention(keep=0, state=state) for node, state in forced.items()}
    rng, rows = model.new_rng(), []
    plans = plan(model, list(dict.fromkeys(asked)), observed)
    for node, contractions in groupby(plans, lambda each: each.variable):
        means, draws = [], []
        for contraction in contractions:
            joint = contraction.run(rng, interventions)[0]
            if joint[0].sum() == 0:
                raise InputError(
                    "The network gives what is given a probability of zero. Give less."
                )
            # A draw under which the evidence is impossible says nothing about the answer.
            possible = joint[joint.sum(axis=1) > 0]
            conditional = possible / possible.sum(axis=1, keepdims=True)
            means += [conditional[0]] * len(contraction.graphs)
            draws.append(conditional[1:] if len(conditional) > 1 else conditional)
        found = summarise(np.array(means), np.concatenate(draws), interval)
        rows += [(model.nodes[node], *row) for row in zip(model.states[node], *found, strict=True)]
    table = pd.DataFrame(rows, columns=["variable", "state", "probability", "lower", "upper"])
    return table.set_index(["variable", "state"])


def _discrete(model: CausalModel, name: Any, argument: str) -> int:
    node = model.position(name, argument)
    if node >= len(model.variables) or model.states[node] is None:
        raise InputError(
            f"{argument} names {name!r}, which is not a discrete variable. Use predict."
        )
    return node


def _states(model: CausalModel, argument: str, chosen: Mapping[str, Any] | None) -> dict[int, int]:
    if chosen is None:
        return {}
    if not isinstance(chosen, Mapping):
        raise InputError(f"{argument} is {chosen!r}, but must map variables to their states.")
    nodes = {_discrete(model, name, argument): state for name, state in chosen.items()}
    return {node: state_position(model, node, state) for node, state in nodes.items()}


def summarise(expected: Floats, draws: Floats, interval: float) -> Floats:
    """Three rows: each column's mean, and the ends of a central interval widened to hold it.

    A rare graph with a large effect can put the mean outside the central draws.
    """
    mean = expected.mean(axis=0)
    lower, upper = np.quantile(draws, [(1 - interval) / 2, (1 + interval) / 2], axis=0)
    # Adding zero turns -0.0 into 0.0.
    return np.array([mean, np.minimum(lower, mean), np.maximum(upper, mean)]) + 0.0


def check_interval(interval: float) -> None:
    if positive("interval", interval) >= 1:
        raise InputError(f"interval is {interval!r}, but must be below 1: write 0.9 for 90%.")
