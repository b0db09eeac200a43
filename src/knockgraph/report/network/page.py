"""The parts of a network's report, and its tables."""

from typing import Any

import numpy as np
import pandas as pd

from knockgraph.effects.significance import FDR, Z95
from knockgraph.graph.reading import GraphSource
from knockgraph.network import enrichment
from knockgraph.network.findings import findings
from knockgraph.network.network import Network
from knockgraph.network.reference import mark_known
from knockgraph.report.network.annotations import best_sets, called, group_table, with_interval
from knockgraph.report.network.explorer import (
    LEAST_PROBABILITY,
    explorer_data,
    one_of_these,
    page_edges,
)
from knockgraph.report.network.heat_map import heat_map
from knockgraph.report.network.methods import network_methods
from knockgraph.report.network.trust import PREDICTORS, answers, error_unit
from knockgraph.report.page import render

SUGGESTIONS = 5
MOST_LISTED = 300
MOST_TARGETS = 1000
# The verdicts that a reader should see first, the gravest of them first.
DOUBTFUL_TARGETS = ("opposite", "failed", "unclear", "acts unseen")
DOUBTFUL_GUIDES = ("failed", "weak", "side effect")


def network_page(
    network: Network, title: str | None, labels: pd.DataFrame | None, reference: GraphSource | None
) -> str:
    """The whole report."""
    evidence, experiments, edges = network.evidence, network.experiments, page_edges(network)
    routes, unexplained = _routes(evidence.total_effects(expected=False))
    rivals = one_of_these(network)
    counted = zip(experiments.conditions, experiments.rows_per_condition, strict=True)
    checks, effects, guides = _checks(network), evidence.effects, evidence.effects.guides
    checked = [] if network.validation is None else network.validation.columns
    labels = enrichment.labels(network) if labels is None else labels[labels["q_value"] <= FDR]
    sets = best_sets(labels)
    if reference is not None:
        edges["reference"] = mark_known(edges, reference)
    return render(
        "network",
        network.diagram(),
        title=title or "Causal network",
        network=network,
        findings=findings(network),
        warnings=network.warnings,
        answers=answers(network),
        heat=heat_map(evidence),
        unit=effects.unit.replace("change, in the table's units", "changes in the table's units"),
        data=explorer_data(network, edges, rivals, sets),
        effects=effects,
        phenotypes=called(effects.phenotypes, "change"),
        trends=called(effects.trends, "slope"),
        cell_numbers=called(effects.cell_numbers() if len(guides) else guides, "change"),
        notes=list(dict.fromkeys([*network.notes, *effects.notes])),
        alternatives=rivals,
        labels=labels,
        sets=sets,
        groups=group_table(network.effects, sets),
        least_probability=LEAST_PROBABILITY,
        most_listed=MOST_LISTED,
        edges=edges[edges["in_network"]],
        control_rows=sum(rows for condition, rows in counted if not condition.targets),
        checks=checks,
        guides=_guides(guides, checks["condition"].head(MOST_TARGETS)),
        most_targets=MOST_TARGETS,
        target_of=checks.groupby("condition")["target"].first().to_dict(),
        routes=routes,
        unexplained=unexplained,
        predictors={name: f"#{words}" for name, words in PREDICTORS.items() if name in checked},
        error_unit=error_unit(network),
        context_headings=[f"#{name}" for name in network.contexts],
        suggestions=network.suggest(SUGGESTIONS),
        methods=network_methods(network),
        z95=Z95,
    )


def _routes(responses: pd.DataFrame) -> tuple[dict[str, int], pd.DataFrame]:
    """How many responses beyond the targets each route explains, and the unexplained by size."""
    counts = responses["route"].value_counts().drop("target", errors="ignore")
    rest = responses[responses["route"] == "unexplained"]
    rest = rest.sort_values("change", key=abs, ascending=False, kind="stable")
    return counts[counts > 0].to_dict(), with_interval(rest)


def _checks(network: Network) -> pd.DataFrame:
    """The doubtful perturbations first, and within each kind those that moved most genes."""
    checks, guides = network.evidence.perturbations, network.evidence.effects.guides
    checks = checks.reindex(columns=checks.columns.union(["knockdown"], sort=False))
    astray = guides["perturbation"][guides["verdict"].isin(DOUBTFUL_GUIDES)] if len(guides) else []
    failures = [checks["verdict"] == verdict for verdict in DOUBTFUL_TARGETS]
    silent = (checks["verdict"] == "unmeasured") & (checks["responders"] == 0)
    doubts = [*failures, checks["condition"].isin(astray), silent]
    checks = with_interval(checks).assign(
        doubt=np.select(doubts, range(len(doubts), 0, -1), 0),
        unproven=np.any([*failures, silent], axis=0),
    )
    return checks.sort_values(["doubt", "responders"], ascending=False, kind="stable")


def _guides(guides: pd.DataFrame, conditions: pd.Series) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    if len(guides):
        for row in guides[guides["perturbation"].isin(conditions)].itertuples():
            found.setdefault(row.perturbation, []).append(row)
    return found
