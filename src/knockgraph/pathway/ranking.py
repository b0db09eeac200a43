"""Many pathways against one response, ranked, with false discovery control."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.running import Run, one_blas_thread
from knockgraph.effects.significance import adjust_rows
from knockgraph.graph.graph import Graph
from knockgraph.pathway.fit import PathwayFit
from knockgraph.pathway.fitting import fit_matched, with_competitive_test
from knockgraph.pathway.gene_sets import overlap_heavily
from knockgraph.pathway.inference.competitive import FEWEST_OTHERS, Competitors
from knockgraph.pathway.inference.significance import RESAMPLES, pathway_test
from knockgraph.pathway.inputs.matching import Matched, match_pathway
from knockgraph.pathway.inputs.options import FitOptions, read_options
from knockgraph.pathway.inputs.pathways import name_pathways, read_pathway, sets_as_graphs
from knockgraph.pathway.inputs.samples import Data
from knockgraph.pathway.inputs.study import Study
from knockgraph.pathway.summary import summarise_ranking

PROMISING = 0.01
RESAMPLES_PER_PATHWAY = 100

TESTS = {"competitive": "", "pathway": "association_", "wiring": "wiring_"}
NUMBERS = [
    *("variance_explained", "share", "log_bayes_factor"),
    *(f"{prefix}{kind}_value" for prefix in TESTS.values() for kind in "pq"),
]


@dataclass(frozen=True, repr=False)
class PathwayRanking:
    """Many pathways against one response.

    Attributes
    ----------
    table
        A row per pathway, the strongest first. ``p_value`` and ``q_value`` ask whether it stands
        out from other genes; those that begin ``association_``, whether it is related to the
        response at all; and ``wiring_``, whether its edges help. ``group`` names the best pathway
        that it overlaps heavily, and ``problem`` says why it has no numbers.
    fits
        The fit of each pathway that has one.
    """

    response: str
    table: pd.DataFrame
    fits: dict[str, PathwayFit]
    notes: tuple[str, ...]

    @property
    def genes(self) -> pd.DataFrame:
        """The gene effects of every pathway, in the order of the ranking."""
        names = [name for name in self.table.index if name in self.fits]
        tables = {name: self.fits[name].gene_table() for name in names}
        return pd.concat(tables, names=["pathway"]).reset_index()

    def __repr__(self) -> str:
        return summarise_ranking(self.response, self.table, self.notes)


@one_blas_thread
def rank_pathways(
    data: Data,
    graphs: Any,
    response: str = "y",
    covariates: Any = (),
    family: str = "auto",
    *,
    seed: int = 0,
    threads: int | None = None,
    **settings: Any,
) -> PathwayRanking:
    """Fit many pathways, and rank them by how far each stands out from the other genes.

    The q-values are Benjamini and Hochberg's. A constant gene is taken as unmeasured, and a
    pathway that cannot be fitted gets a row that says why.

    Parameters
    ----------
    graphs
        A mapping from names to graphs or to lists of genes, a list of files, a folder of them, a
        GMT file, or one edge table with a column "pathway".
    data, response, covariates, family, seed, threads, **settings
        As for `fit_pathway`. With an ``executor``, each pathway is one task.
    """
    given = {"response": response, "covariates": covariates, "family": family}
    options, run = read_options(seed, threads, **given, **({"tests": True} | settings))
    if not options.tests:
        raise InputError("Pathways are ranked by their tests, so those cannot be left out.")
    named = sets_as_graphs(name_pathways(graphs), options)
    read = {name: _attempt(read_pathway, source) for name, source in named.items()}
    usable = {name: graph for name, graph in read.items() if isinstance(graph, Graph)}
    study = Study(data, usable.values(), options)
    match = partial(match_pathway, study, lenient=True)
    matches = (_attempt(match, graph) for graph in read.values())
    task, results = partial(_fit_one, options, run.seed), {}
    for name, result in zip(read, run.map(task, matches), strict=True):
        results[name] = result
        run.report("Fitting pathways", len(results), len(read))
    fits = {name: fit for name, fit in results.items() if isinstance(fit, PathwayFit)}
    problems = {name: str(error) for name, error in results.items() if name not in fits}
    if not fits:
        name, problem = next(iter(problems.items()))
        raise InputError(f"No pathway could be fitted. For {name!r}: {problem}")

    # A few promising pathways among many need small p-values, and so share further resamples.
    promising = [name for name in fits if (fits[name].significance[0].p_value or 1) <= PROMISING]
    resamples = RESAMPLES_PER_PATHWAY * len(read) // max(len(promising), 1) - 1
    if resamples > (options.resamples or RESAMPLES):
        test = partial(pathway_test, resamples=resamples, run=Run(seed=run.seed))
        tests = run.map(test, (match(usable[name]).problem for name in promising))
        for name, finer in zip(promising, tests, strict=True):
            fits[name] = replace(fits[name], significance=(finer, *fits[name].significance[1:]))

    competitors = Competitors(match(usable[next(iter(fits))]).problem, *study.with_other_genes())
    fits = {name: with_competitive_test(fit, competitors) for name, fit in fits.items()}
    table = _table(fits, problems, {name: graph.title for name, graph in usable.items()})
    notes = (*study.notes, *_notes(table, fits))
    return PathwayRanking(study.phenotype.response, table, fits, notes)


def _attempt(step: Any, source: Any) -> Any:
    """What a step returns, or the error with which it, or a step before it, refused."""
    try:
        return source if isinstance(source, InputError) else step(source)
    except InputError as error:
        return InputError(str(error))  # without its traceback, which holds the step's arrays


def _fit_one(options: FitOptions, seed: int, matched: Matched | InputError) -> Any:
    return _attempt(partial(fit_matched, options=options, run=Run(seed=seed)), matched)


def _table(
    fits: dict[str, PathwayFit], problems: dict[str, str], titles: dict[str, str]
) -> pd.DataFrame:
    rows = [*map(_row, fits.values()), *({"problem": text} for text in problems.values())]
    counts, texts = ["genes", "unmeasured"], ["top_genes", "title", "group", "problem"]
    table = pd.DataFrame(rows, [*fits, *problems], counts + NUMBERS + texts).rename_axis("pathway")
    table = table.astype(dict.fromkeys(NUMBERS, float) | dict.fromkeys(counts, "Int64"))
    for prefix in TESTS.values():
        table[f"{prefix}q_value"] = adjust_rows(table[f"{prefix}p_value"].to_numpy()[None])[0]
    order = ["p_value", "association_p_value", "log_bayes_factor"]
    table = table.sort_values(order, ascending=[True, True, False], kind="stable")
    leaders = _leaders({name: fits[name] for name in table.index if name in fits})
    table["title"] = [titles.get(name, "") for name in table.index]
    table["group"] = [leaders.get(name, "") for name in table.index]
    return table.fillna({"top_genes": ""})


def _row(fit: PathwayFit) -> dict[str, Any]:
    clearest = sorted(fit.gene_effects, key=lambda gene: -abs(gene.effect) / (gene.se or 1))[:3]
    return {
        "genes": len(fit.gene_effects),
        "unmeasured": len(fit.unmeasured),
        "variance_explained": fit.variance_explained,
        "share": fit.share,
        "log_bayes_factor": fit.log_bayes_factor,
        "top_genes": ", ".join(fit.symbols.get(gene.gene, gene.gene) for gene in clearest),
        "problem": "",
    } | {f"{TESTS[test.test]}p_value": test.p_value for test in fit.significance}


def _leaders(ranked: dict[str, PathwayFit]) -> dict[str, str]:
    """For each pathway, the first group's leader that shares most of its measured genes."""
    groups: dict[str, set[str]] = {}
    leaders = {}
    for name, fit in ranked.items():
        genes = {gene.gene for gene in fit.gene_effects}
        alike = (
            leader
            for leader, others in groups.items()
            if overlap_heavily(len(genes & others), len(genes), len(others))
        )
        leaders[name] = next(alike, name)
        groups.setdefault(leaders[name], genes)
    return leaders


def _notes(table: pd.DataFrame, fits: dict[str, PathwayFit]) -> Iterator[str]:
    if alone := [name for name in fits if np.isnan(table.at[name, "p_value"])]:
        yield (
            f"The table has too few other genes to compare with {listing(alone)}, so p_value and "
            f"q_value are empty there. That takes {FEWEST_OTHERS}, and as many as the pathway has. "
            "The columns that begin association_ say whether it is related to the response at all."
        )
    if failed := [name for name in table.index if name not in fits]:
        yield f"Could not be fitted (see the column 'problem'): {listing(failed)}."
    if warned := [name for name, fit in fits.items() if fit.warnings]:
        yield f"Fitted alone, these pathways show warnings: {listing(warned)}."
