"""The reports of one pathway's fit, and of a ranking of many."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from knockgraph._runtime.wording import p_equals
from knockgraph.graph.drawing.looks import Record, graph_record, rounded
from knockgraph.io.saved_fit import Significance
from knockgraph.pathway import PathwayFit, PathwayRanking
from knockgraph.pathway.findings import WORDING, fit_findings, passed, ranking_findings, titles
from knockgraph.report.charts import Axis
from knockgraph.report.page import Answer, render
from knockgraph.report.pathway_methods import SELECTIONS, pathway_methods, ranking_methods

MOST_POINTS = 1500
MOST_PATHWAYS = 1000
RESIDUAL_PLOTS = (
    ("fitted", "observed", 1, "In the samples that the model was fitted to."),
    ("fitted", "residual", 0, "Look for a curve or a funnel; there should be none."),
    ("normal quantile", "residual", 1, "Normal residuals follow the line."),
)
"""The two axes, the slope of the line on which the points lie if the model holds, and a caption."""


def pathway_page(fit: PathwayFit, title: str | None) -> str:
    """The whole report of a fit."""
    fit = fit.by_symbol()
    genes = fit.genes.assign(
        role=[_role(gene.role) for gene in fit.gene_effects], selected=fit.selected_genes["effect"]
    )
    return render(
        "pathway",
        fit.diagram(),
        title=title or f"Pathway model of {fit.response}",
        findings=fit_findings(fit),
        warnings=fit.warnings,
        answers=_answers(fit),
        fit=fit,
        data=[_graph(fit)],
        scale=_scale(fit),
        genes=_largest_first(genes),
        interactions=_largest_first(fit.edges),
        selections=SELECTIONS,
        residual_plots=list(_residual_plots(fit)) if fit.samples else [],
        methods=pathway_methods(fit),
    )


def ranking_page(ranking: PathwayRanking, title: str | None) -> str:
    """The whole report of a ranking. Each row opens its pathway in the drawing."""
    table = ranking.table.assign(label=titles(ranking.table)).reset_index()
    fitted = table["pathway"].isin(list(ranking.fits))
    ranked = table[fitted].reset_index(drop=True)
    fits = [ranking.fits[name].by_symbol() for name in ranked["pathway"].head(MOST_PATHWAYS)]
    return render(
        "ranking",
        fits[0].diagram(),
        title=title or f"Pathways ranked for {ranking.response}",
        findings=ranking_findings(ranking.response, ranking.table),
        warnings=(),
        answers={},
        ranking=ranking,
        ranked=ranked,
        data=[
            _graph(fit) | {"title": label, "findings": [*fit_findings(fit), *fit.warnings]}
            for label, fit in zip(ranked["label"], fits, strict=False)
        ],
        unfitted=table[~fitted],
        methods=ranking_methods(ranking),
    )


def _answers(fit: PathwayFit) -> dict[str, Answer]:
    """A card for each test, whose verdict is a word, since a p-value of 1.00 looks like a yes."""
    tests: dict[str, Significance] = {test.test: test for test in fit.significance}
    answers = {}
    for name, words in WORDING.items():
        if (test := tests.get(name)) is None:
            continue
        card = "unknown", "Not tested", f"There are {words.obstacle}."
        if test.p_value is not None:
            tone, verdict = ("good", "Yes") if passed(test) else ("caution", "No evidence")
            card = tone, verdict, f"{p_equals(test.p_value)}, against {words.against}."
        answers[name] = Answer(words.question, *card)
    return answers


def _scale(fit: PathwayFit) -> str:
    """What a gene's effect is a change in."""
    if fit.outcomes:
        return f"the log odds of {fit.response} = {fit.outcomes[1]}"
    return f"the log mean of {fit.response}" if fit.family == "poisson" else fit.response


def _role(role: str) -> str:
    places = {"founder": "has no regulator in the pathway", "parent": "points at the outcome"}
    return "; ".join(words for name, words in places.items() if name in role)


def _largest_first(effects: pd.DataFrame) -> pd.DataFrame:
    return effects.sort_values("effect", key=abs, ascending=False, kind="stable")


def _graph(fit: PathwayFit) -> Record:
    """The drawing's data, with the estimates that the panel shows."""
    graph = graph_record(fit.diagram())
    nodes = {node["name"]: node for node in graph["nodes"]}
    for gene in fit.gene_effects:
        estimate = [rounded(value) for value in (gene.effect, gene.lower, gene.upper)]
        nodes[gene.gene].update(effect=estimate, role=_role(gene.role))
    interactions = {
        (edge.source, edge.target): [rounded(x) for x in (edge.effect, edge.lower, edge.upper)]
        for edge in fit.edge_effects
    }
    for record, edge in zip(graph["edges"], fit.connections, strict=True):
        record.update(effect=interactions.get((edge.source, edge.target)), signed=edge.signed)
    return graph | {"scale": _scale(fit)}


def _residual_plots(fit: PathwayFit) -> Iterator[tuple]:
    """For each plot, the arguments of the template's ``chart``."""
    samples, n = fit.residuals.sort_values("residual", kind="stable"), len(fit.samples)
    samples["normal quantile"] = special.ndtri((np.arange(n) + 0.5) / n)
    # Thinning by rank keeps the most extreme residual at each end.
    shown = samples.iloc[np.linspace(0, n - 1, min(n, MOST_POINTS)).round().astype(int)]
    for x, y, slope, caption in RESIDUAL_PLOTS:
        line = np.outer([shown[x].min(), shown[x].max()], [1, slope])
        across = Axis.covering(x.capitalize(), shown[x], zero=False)
        up = Axis.covering(y.capitalize(), shown[y], line[:, 1], zero=False)
        yield across, up, shown[[x, y]].to_numpy().tolist(), line.tolist(), caption
