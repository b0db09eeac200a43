"""Predictions for a screen. They start from what was observed; the network supplies the rest."""

import math

import numpy as np
from scipy import special

from knockgraph._runtime.errors import InputError, listing
from knockgraph.network.model.causal_model import Intervention
from knockgraph.network.model.saturation import level_off
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.queries.interventions import Wanted
from knockgraph.network.queries.shifts import Explained, ShiftPlanner
from knockgraph.network.responses.combinations import ScreenResponses
from knockgraph.network.responses.singles import SIGNS, Response
from knockgraph.structure.numerics import Floats

_BY_EDGES = " No experiment shows that, so its edges in the network predict it."
_CANNOT_TELL = (
    " The screen cannot tell what that does, as no experiment moved it alone. Shown here is the "
    "mean response to the other perturbations, and their spread."
)


def predict_screen(
    screen: ScreenResponses, planner: ShiftPlanner, wanted: Wanted, interval: float
) -> tuple[Response, Floats, list[str]]:
    """The response; its change, lower and upper bound as three rows; and what was assumed."""
    model, parts, notes = screen.model, {}, []
    unstated = {node: action for node, (action, amount) in wanted.items() if amount is None}
    if len(unstated) == len(wanted) > 1 and (rows := screen.tried(unstated)):
        response, labels = screen.seen(rows), _labels(screen, rows)
        notes.append(f"This combination was tried, as {labels}: here is what it did.")
    else:
        for node in wanted:
            response, note = _single(screen, planner, node, *wanted[node])
            parts[node] = response
            notes.append(f"{model.nodes[node]} {note}")
        if len(parts) > 1:
            response = screen.combine(parts)
            notes.append("This combination was not tried, so it is worked out from its singles.")

    if len(unstated) == len(wanted):
        # Responses are recentred. A repeat would be compared with the measured controls, so the
        # controls' own error is added back.
        error = np.pad(model.control_error, (0, len(model.causes)))
        error[[node for node, part in parts.items() if part.basis != "tried"]] = 0
        lowest = np.minimum(model.floor, response.change)
        response = response._replace(change=np.maximum(response.change + error, lowest))
    changes = _with_bounds(model, response, min(wanted), interval)
    if model.scale.transform != "none":
        follows = model.scale.on_scale & ~np.isin(np.arange(len(model.variables)), list(wanted))
        changes = np.where(follows, level_off(changes, *model.rise_limits), changes)
    return response, changes, notes


def _with_bounds(model: ScreenModel, response: Response, target: int, interval: float) -> Floats:
    genes, tails = len(model.variables), [(1 - interval) / 2, (1 + interval) / 2]
    change = response.change[:genes]
    # No change is known exactly: even an edge that no draw holds might be there.
    least = np.maximum(model.usual.error / model.graphs.count, (1e-6 * model.unit[:genes]) ** 2)
    margin = special.ndtri(tails[1]) * np.sqrt(response.variance[:genes] + least)
    lower, upper = change - margin, change + margin
    if response.doses is not None:  # an uncertain dose is skewed, so take its quantiles
        low, high = np.quantile(response.doses, tails)
        lower[target] = min(low, change[target] - math.sqrt(least[target]))
        upper[target] = max(high, change[target] + math.sqrt(least[target]))
    return np.array([change, np.maximum(lower, np.minimum(model.floor[:genes], change)), upper])


def _labels(screen: ScreenResponses, rows: list[int]) -> str:
    return listing(screen.model.effects.change.index[rows], 3)


def _single(
    screen: ScreenResponses, planner: ShiftPlanner, node: int, action: str, amount: float | None
) -> tuple[Response, str]:
    model, name = screen.model, screen.model.nodes[node]
    if amount is None and (rows := screen.tried({node: action})):
        note = f"was tried, going by its own perturbation {_labels(screen, rows)}."
        kinds = {model.effects.conditions[row].targets[0].kind for row in rows}
        if name in screen.experiments.drugs and action != "give":
            note += " It counts as a drug, which can only be given."
            note += " For a gene, state its direction."
        elif action == "knockout" and node < len(model.variables) and "auto" in kinds:
            note += " That is taken for a knock-out, unless the design calls it soft."
        return screen.seen(rows)._replace(keep=float(action != "knockout")), note
    if action == "give" and (amount is not None or node < len(model.variables)):
        return _between_doses(screen, node, amount)
    if node < len(model.variables):
        done, note = planner.plan(node, action, amount)
    else:
        done, note = _on_cause(screen, planner, node, action, amount)
    variance = 0.0 if done.shifts is None else float(done.shifts.var())
    if rows := screen.nearest(node, done.shift):
        seen = screen.seen(rows)
        how = "another dose" if done.shift * seen.dose >= 0 else "the opposite"
        note += f" That is {how} of {_labels(screen, rows)}, whose response is extrapolated."
        response = screen.at_dose(seen, node, done.shift, variance)
    else:
        response = screen.untried(node, done.shift, variance)
        has_edges = model.kind == "dag" or np.count_nonzero(response.reached) > 1
        note += _BY_EDGES if has_edges else _CANNOT_TELL
    return response._replace(keep=done.keep, doses=done.shifts), note


def _between_doses(screen: ScreenResponses, node: int, dose: float | None) -> tuple[Response, str]:
    """Linear in the logarithm of the dose, and below the lowest in the dose itself."""
    name, conditions = screen.model.nodes[node], screen.model.effects.conditions
    own = {row: conditions[row].targets[0] for row in screen.alone(node)}
    latest = max((target.time or 0 for target in own.values()), default=0)
    rows = {t.dose: row for row, t in own.items() if t.dose and (t.time or 0) == latest}
    if dose is None or not rows:
        advice = "Name it without a dose." if own else "Use knockdown, overexpress or level."
        raise InputError(f"{name!r} was not given alone at any stated dose. {advice}")
    if dose > max(rows):
        raise InputError(
            f"{name!r} was tried at doses up to {max(rows):g}. Give one of those or less."
        )
    below, above = max((d for d in rows if d < dose), default=0), min(d for d in rows if d >= dose)
    high = screen.seen([rows[above]])
    if dose == above:
        return high._replace(keep=1), f"was tried at the dose {dose:g}."
    zero = np.zeros_like(high.change)
    low = screen.seen([rows[below]]) if below else Response(zero, zero, zero, "tried")
    share = math.log(dose / below, above / below) if below else dose / above
    change, variance, reached = (1 - share) * np.array(low[:3]) + share * np.array(high[:3])
    level = (1 - share) * low.dose + share * high.dose
    # The curve may run anywhere between its two ends.
    variance = variance + share * (1 - share) * (high.change - low.change) ** 2 / 3
    note = f"is given at {dose:g}, between what the doses {below:g} and {above:g} did."
    return Response(change, variance, reached, "another dose", level), note


def _on_cause(
    screen: ScreenResponses, planner: ShiftPlanner, node: int, action: str, amount: float | None
) -> Explained:
    """An unmeasured gene is at −1 when it is knocked down as it was, and a drug at +1."""
    model, name = screen.model, screen.model.nodes[node]
    is_drug, keep = name in screen.experiments.drugs, float(action not in ("knockout", "level"))
    if amount is None and not any(node in nodes for nodes in screen.rows_of):
        raise InputError(
            f"{name!r} was neither measured nor tried in this context. Give a level: as tried "
            "elsewhere, a drug is at 1 and a knock-down at -1."
        )
    if amount is None:
        tried = float(np.sign(model.doses[:, [node]].sum())) or -1.0
        amount = tried if is_drug else SIGNS[action] or tried
    elif action not in ("level", "shift"):
        base, measured = planner.scale.log_base, model.doses[:, : len(model.variables)].data
        if is_drug or not base or not len(measured):
            raise InputError(
                f"{name!r} was not measured, so no share of it is known. Name it without an "
                "amount, or give a level: as tried, a drug is at 1 and a knock-down at -1."
            )
        amount = math.log(amount, base) / float(np.median(np.abs(measured)))
        note = "was not measured. Its own experiment is taken to have moved it as far as is usual."
        return Intervention(keep, amount), note
    return Intervention(keep, amount), f"was not measured, and is set to {amount:g}."
