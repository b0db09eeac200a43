"""Each gene and edge of a network with its evidence, for the panel beside the drawing."""

from collections import defaultdict
from collections.abc import Container
from itertools import groupby, zip_longest
from typing import Any

import pandas as pd

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.wording import chance, count, knockdown
from knockgraph.effects.verdicts import changed_mix
from knockgraph.graph.drawing.looks import Record, graph_record, rounded
from knockgraph.network.findings import model_of, noun_of
from knockgraph.network.network import Network
from knockgraph.network.views.drawing import with_edges
from knockgraph.network.views.edges import shown_edges
from knockgraph.network.views.predictions import clearest_changes, unit_of
from knockgraph.report.network.annotations import Sets
from knockgraph.report.network.observations import Observations

LEAST_PROBABILITY = 0.05
MOST_UNREPORTED = 3000
MOST_CHANGES, MOST_PREDICTED = 10, 30
MOST_ENTRIES = 80_000
"""Of predictions times nodes."""
REFERENCE = {
    "known": "The reference network has this edge.",
    "opposite": "The reference network has this edge with the opposite sign.",
    "new": "The reference network does not have this edge.",
}
REPLICATION = (
    "It does not show in both halves of the data.",
    "It is replicated: another guide, or another way of moving its source, shows it too.",
)


def page_edges(network: Network) -> pd.DataFrame:
    """The reported edges, and then the likeliest of the rest."""
    shown = shown_edges(network.edges, LEAST_PROBABILITY)
    return shown.head(len(network.reported) + MOST_UNREPORTED).reset_index(drop=True)


def explorer_data(
    network: Network, edges: pd.DataFrame, rivals: pd.DataFrame, sets: Sets
) -> Record:
    """The graph of the `page_edges`, in their order, with all that the panel says.

    ``rivals`` is the table of `one_of_these`.
    """
    graph, effects = graph_record(with_edges(network.diagram(), edges)), network.evidence.effects
    model, observations, contexts = model_of(network), Observations(effects), []
    experiments = list(observations.experiments(" (mean of the contexts)" * bool(network.contexts)))
    mix = changed_mix(effects.phenotypes) if len(effects.phenotypes) else {}
    for label, experiment in zip(effects.change.index, experiments, strict=True):
        experiment.update(sets=sets["perturbation"].get(label, []), mix=mix.get(label, ""))
    for name, own in network.contexts.items():
        contexts.append(Observations(own.evidence.effects, first=len(experiments)))
        experiments += contexts[-1].experiments(f" @ {name}")
    observed = observations.by_node(contexts)
    targets = dict(zip(effects.change.index, observations.targets, strict=True))
    extras: dict[str, Record] = {
        "guides": _guides(effects.guides, targets),
        "sets": sets["regulon"],
        "rivals": rivals.groupby("target")["text"].agg(" ".join).to_dict(),
        "memberships": _memberships(network, targets),
        "prediction": _untried_knockdowns(network, observations.rows) if model == "dag" else {},
    }
    base = network.model.scale.log_base
    unit = "unit" if not base else "doubling" if base == 2 else "log unit"
    for node, states in zip_longest(graph["nodes"], network.states):
        name = node["name"]
        node.update(observed.get(name, {}), unit="level" if states else unit)
        node.update({key: found[name] for key, found in extras.items() if name in found})
    doubts = {(s, row.target): row.text for row in rivals.itertuples() for s in row.sources}
    probabilities = network.posterior.probabilities
    for edge, row in zip(graph["edges"], edges.itertuples(), strict=True):
        indirect = row.support == "indirect"
        edge.update(
            adjacency=rounded(row.adjacency),
            forward=rounded(row.probability),
            reverse=rounded(probabilities[edge["target"], edge["source"]]),
            effect=[rounded(value) for value in (row.effect, row.effect_lower, row.effect_upper)],
            reported=row.in_network,
            direction=row.direction,
            feedback=row.feedback,
            support=row.support,
            replicated=None if pd.isna(row.replicated) else bool(row.replicated),
            remarks=_remarks(row, doubts),
            responses=observations.of(row.target, under=row.source),
            reverse_responses=observations.of(row.source, under=row.target),
            together=observations.of_both(row.source, row.target, row.effect) if indirect else [],
        )
    return graph | {
        "model": model,
        "noun": noun_of(network),
        "measure": "frequency" if network.posterior.method == "bootstrap" else "probability",
        "unit": effects.unit,
        "replication": REPLICATION,
        "experiments": experiments,
    }


def one_of_these(network: Network) -> pd.DataFrame:
    """A row per group of `Network.alternatives`: its ``target``, ``sources`` and a sentence."""
    rows = []
    for _, members in groupby(network.alternatives.itertuples(), lambda row: row.group):
        group = list(members)
        target, sources = group[0].target, [row.source for row in group]
        shares = ", ".join(f"{row.source} ({chance(row.probability)})" for row in group)
        text = f"One of these regulates {target}, and the data cannot tell which: {shares}."
        rows.append((target, sources, shares, text))
    return pd.DataFrame(rows, columns=["target", "sources", "shares", "text"])


def _remarks(edge: Any, doubts: dict[tuple[str, str], str]) -> list[str]:
    """What should give a reader pause, or reassure them."""
    remarks = [REFERENCE[edge.reference]] if hasattr(edge, "reference") else []
    if (edge.source, edge.target) in doubts:
        remarks.append(doubts[edge.source, edge.target])
    if edge.neighbour:
        remarks.append(
            f"{edge.source} and {edge.target} are neighbours on the chromosome, so the reagent may "
            "have hit both."
        )
    return remarks


def _guides(guides: pd.DataFrame, targets: dict[str, set[str]]) -> dict[str, list[list[str]]]:
    """For each target, a line of text for each of its guides."""
    found = defaultdict(list)
    for row in guides.itertuples():
        if len(targets[row.perturbation]) == 1:
            [target] = targets[row.perturbation]
            name = row.guide if row.perturbation == target else f"{row.guide} in {row.perturbation}"
            cells = f"n = {row.cells:,}"
            found[target].append([name, cells, knockdown(row.knockdown), row.verdict])
    return found


def _memberships(network: Network, targets: dict[str, set[str]]) -> dict[str, list[tuple]]:
    """For each node: the id and name of each of its programs and groups, and its part in it."""
    found = defaultdict(list)
    for number, members in network.programs.groupby("program"):
        program = f"program-{number}", f"Program {number}"
        rises, falls = (*program, "it rises with it"), (*program, "it falls with it")
        for role, name, weight in members[["role", "name", "weight"]].to_numpy().tolist():
            if role == "gene":
                found[name].append(rises if weight > 0 else falls)
                continue
            way = "sets it off" if weight > 0 else "turns it down"
            for target in targets.get(name, ()):
                found[target].append((*program, f"perturbing {name} {way}"))
    for number, members in network.evidence.effects.groups.groupby("group") if targets else ():
        for label in members["perturbation"]:
            part = f"{label} acts like {count(len(members) - 1, 'other perturbation')}"
            for target in targets[label]:
                found[target].append((f"group-{number}", f"Group {number}", part))
    return found


def _untried_knockdowns(network: Network, tried: Container[str]) -> dict[str, Record]:
    """Predictions for the nodes with most targets, which the page cannot compute itself."""
    targets = network.edges.groupby("source")["probability"].sum()
    ranked = (-targets).reindex(network.nodes, fill_value=0).sort_values(kind="stable")
    most = min(MOST_ENTRIES // len(ranked), MOST_PREDICTED)
    if all(network.states) and len(ranked) > most:
        most = min(most, 5)  # each is an exact inference in every graph
    untried = [name for name in ranked.index if name not in tried]
    return {name: _predicted(network, name) for name in untried[:most]}


def _predicted(network: Network, name: str) -> Record:
    try:
        prediction = network.predict(knockdown=[name], interval=0.9)
    except InputError as error:
        return {"refusal": str(error)}
    others, scale = prediction.drop(index=name, errors="ignore"), network.model.scale
    clearest = clearest_changes(others[others["downstream"] >= 0.5], scale).head(MOST_CHANGES)
    changes = [[gene, *map(rounded, values)] for gene, *values, _ in clearest.itertuples()]
    return {"notes": prediction.attrs["notes"], "unit": unit_of(scale), "changes": changes}
