"""What a file of format 1 or 2 lacks, worked out from what it holds."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from knockgraph.data.dataset import Condition
from knockgraph.io.genome import neighbours
from knockgraph.io.network_json import Array, Fields, Nodes, Table, pack, pack_array, unpack
from knockgraph.network.fitting.structure import doses_of, reported_slopes
from knockgraph.network.model.causal_model import FamilyModel
from knockgraph.network.network import Network
from knockgraph.network.queries.shifts import ShiftPlanner
from knockgraph.structure.screen.observed import observe


def add_missing_fields(saved: Fields) -> None:
    """Add the current format's fields. Some are placeholders, which `completed` fills in."""
    version = saved.get("version", int)
    if version == 1:
        _from_format_1(saved)
    if version <= 2:
        # Format 2 mixed the two models, by its trust in covariation.
        parameters, trust = saved.part("parameters"), saved.get("trust", float | None)
        parameters.update(kind="dag" if (trust or 0) >= 0.5 else "screen")
        edges = [row | {"neighbour": False} for row in saved.get("edges", Table)]
        saved.update(parameters=parameters, edges=edges)


def _from_format_1(saved: Fields) -> None:
    """Its matrices are all dense, and it has only part of a table of effects."""
    size, genes = len(saved.get("nodes", Nodes)), len(saved.get("states", list))
    posterior, parameters, evidence = map(saved.part, ("posterior", "parameters", "evidence"))
    probabilities = unpack(posterior.get("probabilities", bytes), "<f8", size, size)
    posterior.update(probabilities=sparse.coo_array(probabilities))
    parameters.update(type="families", signs=[1] * (size - genes))

    counts = saved.get("rows_per_condition", list[int])
    conditions = zip(saved.get("conditions", list[Condition]), counts, strict=False)
    tried = [(condition, cells) for condition, cells in conditions if condition.targets]
    levels = [evidence.get(name, bytes) for name in ("control_mean", "control_sd")]
    effects = {
        "labels": [condition.label for condition, _ in tried],
        "conditions": [condition for condition, _ in tried],
        "rows": [{"context": "", "cells": n, "guides": 0, "escaped": None} for _, n in tried],
        **{name: Array("<f4", evidence.get(name, bytes)) for name in ("change", "se")},
        "contexts": [""],
        "by_context": [Array("<f8", data) for data in (*levels, pack(np.zeros(genes), "<f8"))],
        "null_rows": 0,
        "null_z": pack_array(np.zeros(0)),
    }
    evidence.update(effects=effects, graph=sparse.coo_array((1, 1)), doses=sparse.coo_array((1, 1)))
    untested = {"support": "unrecorded", "replicated": None}
    saved.update(
        edges=[row | untested for row in saved.get("edges", Table)],
        known=sparse.coo_array(unpack(saved.get("known", bytes), "u1", size, size)),
        rows=sum(counts),
    )
    saved.update(posterior=posterior, parameters=parameters, evidence=evidence)
    saved.update(programs=[], associations=[], trust=None)


def completed(network: Network) -> Network:
    """With its drugs and neighbours marked, and what format 1 did not record of its scale."""
    model, experiments, evidence = network.model, network.experiments, network.evidence
    count, size = len(model.variables), len(model.nodes)
    # Whatever was not measured and counted +1 was treated as a drug.
    signs = model.signs if isinstance(model, FamilyModel) else model.doses.sum(axis=0)[count:]
    drugs = {name for name, sign in zip(model.causes, signs, strict=True) if sign > 0}

    def marked(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
        return tuple(
            replace(c, targets=tuple(replace(t, is_drug=t.name in drugs) for t in c.targets))
            for c in conditions
        )

    effects = replace(evidence.effects, conditions=marked(evidence.effects.conditions))
    evidence = replace(evidence, effects=effects)
    if not isinstance(model, FamilyModel):
        model = replace(model, effects=effects)
    elif model.scale.values == "unrecorded":
        observed = observe(effects, causes=model.causes) if effects.conditions else None
        evidence = replace(evidence, graph=reported_slopes(model), doses=doses_of(observed, size))
        # Format 1 took values as linear, unless its experiments showed logarithms.
        linear = ShiftPlanner(network).look_linear() is not False
        model = replace(model, scale=replace(model.scale, values="linear" if linear else "unknown"))

    edges = network.edges
    sources, place = np.unique(edges["source"].to_numpy(str), return_inverse=True)
    beside = neighbours(sources.tolist(), model.nodes)
    position = {name: k for k, name in enumerate(model.nodes)}
    return replace(
        network,
        model=model,
        experiments=replace(
            experiments, conditions=marked(experiments.conditions), evidence=evidence
        ),
        edges=edges.assign(neighbour=beside[place, edges["target"].map(position).to_numpy(int)]),
    )
