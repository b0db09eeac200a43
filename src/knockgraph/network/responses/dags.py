"""The responses of a sum over DAGs, by the cheapest way that its families allow."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from knockgraph.network.model.causal_model import DagResponses, FamilyModel, Intervention
from knockgraph.network.responses.contraction import TooWide, respond_exactly
from knockgraph.network.responses.simulation import respond_by_simulation


def respond(
    model: FamilyModel, interventions: Mapping[int, Intervention], rng: np.random.Generator
) -> DagResponses:
    """In closed form for regressions, exactly for tables, and otherwise by simulation."""
    if not model.scale.continuous.all():
        if not model.scale.continuous.any():
            with suppress(TooWide):
                return respond_exactly(model, interventions, rng)
        return respond_by_simulation(model, interventions, rng)
    genes, keep = len(model.variables), {node: done.keep for node, done in interventions.items()}
    floor = np.pad(model.scale.floor - model.scale.control, (0, len(model.causes)))
    means = {node: done.shift for node, done in interventions.items()}
    drawn = {node: done.draw((model.varied.count,), rng) for node, done in interventions.items()}
    changes = model.graphs.propagate(means, keep, floor), model.varied.propagate(drawn, keep, floor)
    return DagResponses(model.scale.control, *(change[:, :genes] for change in changes))
