"""Rows drawn from a known network, under hard and soft interventions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.memory import require_memory
from knockgraph.data.columns.states import order_states
from knockgraph.data.dataset import Target
from knockgraph.io.graphs.bif import DiscreteNetwork
from knockgraph.io.graphs.linear_tables import LinearNetwork
from knockgraph.simulation.equilibrium import Equilibrium, feedback_groups
from knockgraph.simulation.networks import PILOT_ROWS, not_negative, parents_first

MAX_VALUES = 200_000_000
STRENGTH = 3.0
_LATENT_FACTORS = 3
_HARD_NOISE = 0.1
_LOG_RATE_SD = 0.5
_LOG_DEPTH_SD = 0.3


class Plan(NamedTuple):
    """How many rows to draw, and for each gene the rows in which it is a target."""

    rows: int
    targeted: Mapping[str, Sequence[tuple[slice, Target]]]


def sign_of(target: Target) -> int:
    return 1 if target.direction == "up" else -1


def check_size(rows: int, genes: int) -> None:
    if (values := rows * genes) > MAX_VALUES:
        raise InputError(
            f"That would be {values:,} values, and the limit is {MAX_VALUES:,}. "
            "Ask for fewer rows, targets or genes."
        )
    # At most four arrays of this size are alive at once.
    require_memory(4 * 8 * values, f"Drawing {values:,} values", "Ask for fewer rows or genes.")


def draw_linear(
    network: LinearNetwork,
    plan: Plan,
    rng: Generator,
    *,
    strength: float = STRENGTH,
    hidden: float = 0.0,
    counts: bool = False,
) -> pd.DataFrame:
    """A soft intervention shifts its target by ``strength`` SDs; a hard one holds it there."""
    strength, hidden = not_negative("strength", strength), not_negative("hidden", hidden)
    pilot = slice(plan.rows, None)
    draw = _at_equilibrium if feedback_groups(network.effects) else _in_order
    levels = draw(network, plan, rng, strength, hidden)
    if not counts:
        return pd.DataFrame({gene: levels[gene][: plan.rows] for gene in network.intercepts})

    log_depth = _LOG_DEPTH_SD * rng.standard_normal(plan.rows)
    reads = {}
    for gene in network.intercepts:
        level = levels.pop(gene)
        standard = (level[: plan.rows] - level[pilot].mean()) / level[pilot].std()
        log_rate = rng.uniform(0.5, 3) + _LOG_RATE_SD * standard + log_depth
        reads[gene] = rng.poisson(np.exp(np.minimum(log_rate, 20)))
    return pd.DataFrame(reads)


def _in_order(
    network: LinearNetwork, plan: Plan, rng: Generator, strength: float, hidden: float
) -> dict[str, NDArray[np.float64]]:
    """Each gene's levels in the plan's rows and then in the pilot's, drawn parents first."""
    rows, pilot = plan.rows + PILOT_ROWS, slice(plan.rows, None)
    factors = rng.standard_normal((rows, _LATENT_FACTORS))
    levels: dict[str, NDArray[np.float64]] = {}
    for gene in parents_first(network.graph):
        loadings = hidden * rng.standard_normal(_LATENT_FACTORS) / np.sqrt(_LATENT_FACTORS)
        noise = rng.standard_normal(rows)
        level = network.intercepts[gene] + network.noise_sds[gene] * (noise + factors @ loadings)
        for parent, effect in network.effects[gene].items():
            level += effect * levels[parent]
        mean, sd = level[pilot].mean(), level[pilot].std()
        for perturbed, target in plan.targeted.get(gene, ()):
            if target.kind == "hard":
                level[perturbed] = mean + _HARD_NOISE * sd * noise[perturbed]
            level[perturbed] += strength * sd * sign_of(target)
        levels[gene] = level
    return levels


def draw_noise(
    network: LinearNetwork, rows: int, rng: Generator, hidden: float
) -> NDArray[np.float64]:
    """What acts on each gene besides its parents: its own noise, and the latent factors."""
    sds = np.array([network.noise_sds[gene] for gene in network.effects])
    loadings = hidden * rng.standard_normal((_LATENT_FACTORS, len(sds))) / np.sqrt(_LATENT_FACTORS)
    factors = rng.standard_normal((rows, _LATENT_FACTORS))
    return sds * (rng.standard_normal((rows, len(sds))) + factors @ loadings)


def _at_equilibrium(
    network: LinearNetwork, plan: Plan, rng: Generator, strength: float, hidden: float
) -> dict[str, NDArray[np.float64]]:
    """As `_in_order`, for a network with feedback."""
    genes, system = list(network.effects), Equilibrium(network.effects)
    inputs = draw_noise(network, plan.rows + PILOT_ROWS, rng, hidden)
    inputs += [network.intercepts[gene] for gene in genes]
    pilot = system.levels(inputs[plan.rows :])
    mean, sd = pilot.mean(axis=0), pilot.std(axis=0)
    held: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
    for k, gene in enumerate(genes):
        for perturbed, target in plan.targeted.get(gene, ()):
            shift = strength * sd[k] * sign_of(target)
            inputs[perturbed, k] += shift
            if target.kind == "hard":
                held[perturbed.start, perturbed.stop][k] = mean[k] + shift
    levels = system.levels(inputs)
    for (start, stop), goal in held.items():
        noise = _HARD_NOISE * sd[list(goal)] * rng.standard_normal((stop - start, len(goal)))
        at = noise + list(goal.values())
        levels[start:stop] = system.holding(levels[start:stop], list(goal), at)
    return dict(zip(genes, levels.T, strict=True))


def draw_discrete(
    network: DiscreteNetwork, plan: Plan, rng: Generator, *, strength: float | None = None
) -> pd.DataFrame:
    """A hard intervention sets the lowest or highest state; a soft one adds weight to it.

    That is the soft intervention of Markowetz's model: p becomes (p + strength) / (1 + strength).
    """
    if strength is not None and all(t.kind == "hard" for _, t in chain(*plan.targeted.values())):
        raise InputError("In a discrete network, strength applies only to soft interventions.")
    odds = STRENGTH if strength is None else not_negative("strength", strength)
    codes: dict[str, NDArray[np.integer]] = {}
    columns = dict.fromkeys(network.states)
    for gene in parents_first(network.graph):
        ranked = order_states(network.states[gene])  # as they will be when the table is read
        below = network.tables[gene].cumsum(axis=-1)[..., :-1]
        thresholds = below[tuple(codes[parent] for parent in network.parents[gene])]
        code = (rng.random((plan.rows, 1)) >= thresholds).sum(axis=1, dtype=np.int32)
        for perturbed, target in plan.targeted.get(gene, ()):
            chance = 1 if target.kind == "hard" else odds / (1 + odds)
            forced = rng.random(perturbed.stop - perturbed.start) < chance
            state = ranked[-1 if target.direction == "up" else 0]
            code[perturbed][forced] = network.states[gene].index(state)
        codes[gene] = code
        drawn = pd.Categorical.from_codes(code, network.states[gene])
        columns[gene] = drawn.reorder_categories(ranked, ordered=True)
    return pd.DataFrame(columns)
