"""What a fit or a ranking found, in the plain sentences that its summary and its report share."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from knockgraph._runtime.wording import count, p_equals, paragraph, series
from knockgraph.io.saved_fit import FitRecord, GeneEffect, Significance

LEVEL = 0.05
MOST_NAMED = 5


class Wording(NamedTuple):
    """A test's question, what stops it being made, its two verdicts, and what it compares with."""

    question: str
    obstacle: str
    yes: str
    no: str
    against: str


WORDING = {
    "pathway": Wording(
        "Are its genes related to the outcome?",
        "too few samples",
        "Together they are related to it{beyond}",
        "There is no evidence that they are related to it{beyond}",
        "a model with no genes. Where most genes go with the outcome, almost any set of them "
        "passes",
    ),
    "competitive": Wording(
        "Does it stand out from other genes?",
        "too few other genes in the table",
        "They go with it more than other sets of as many genes do",
        "They do not stand out from other sets of as many genes, so nothing points to this "
        "pathway in particular",
        "sets of as many other measured genes, allowing for the correlation among its own",
    ),
    "wiring": Wording(
        "Do its edges add anything?",
        "too few samples, or too few genes that do not point straight at the outcome",
        "Genes that its edges join have more similar effects than chance would give",
        "There is no evidence that its edges add anything to the list of its genes",
        "the same genes with no edges, or with shuffled ones. A small pathway seldom passes",
    ),
}


def passed(test: Significance) -> bool:
    return test.p_value is not None and test.p_value <= LEVEL


def fit_findings(fit: FitRecord) -> list[str]:
    """Two paragraphs: the pathway as a whole, and then its single genes."""
    beyond, explained = ", beyond the covariates" * bool(fit.covariates), fit.variance_explained
    verdicts = {}
    for test in fit.significance:
        if test.p_value is not None:
            verdict = WORDING[test.test].yes if passed(test) else WORDING[test.test].no
            verdicts[test.test] = f"{verdict.format(beyond=beyond)} ({p_equals(test.p_value)})."
    return [
        paragraph(
            f"The outcome, {fit.response}, was modelled in {count(fit.n_samples, 'sample')} from "
            f"the pathway's {count(len(fit.gene_effects), 'measured gene')}.",
            verdicts.get("pathway"),
            explained is not None
            and f"They predict {f'{explained:.0%}' if explained >= 0.005 else 'none'} of its "
            f"variance in samples that were left out of the fit{beyond}.",
            verdicts.get("competitive"),
            verdicts.get("wiring"),
        ),
        _single_genes(fit),
    ]


def _single_genes(fit: FitRecord) -> str:
    genes = sorted(fit.gene_effects, key=lambda gene: -abs(gene.effect))
    if clear := [gene for gene in genes if gene.lower > 0 or gene.upper < 0]:
        return (
            f"The 95% interval of the effect leaves out zero for {len(clear):,} of "
            f"{count(len(genes), 'gene')}. With the others held fixed, {_ways(fit, clear)}."
        )
    which = f"all {len(genes):,} intervals include" if genes[1:] else "its interval includes"
    return paragraph(
        f"No single gene can be said to explain the outcome: at 95%, {which} zero.",
        any(gene.effect for gene in genes)
        and f"The largest estimates only suggest that {_ways(fit, genes[:3])}.",
    )


def _ways(fit: FitRecord, genes: Sequence[GeneEffect]) -> str:
    """Which of these genes rise with the outcome, and which fall."""
    outcome = f"a higher {fit.response}"
    if fit.outcomes:
        outcome = f"a higher chance of {fit.response} = {fit.outcomes[1]}"
    sides = {
        word: [gene.gene for gene in genes if gene.effect * sign > 0]
        for word, sign in (("more", 1), ("less", -1))
    }
    ways = (f"with {word} {series(names, MOST_NAMED)}" for word, names in sides.items() if names)
    return f"{outcome} goes {', and '.join(ways)}"


def titles(ranking: pd.DataFrame) -> pd.Series:
    """What to call each pathway of a ranking: the title that its file gives, or else its name."""
    return ranking["title"].where(ranking["title"] != "", ranking.index)


def ranking_findings(response: str, table: pd.DataFrame) -> list[str]:
    """How many pathways pass each test, and which of them come first."""
    fitted = table[table["problem"] == ""]
    names = titles(fitted)
    related, outstanding = (
        list(names[fitted[column] <= LEVEL]) for column in ("association_q_value", "q_value")
    )
    compared = int(fitted["q_value"].notna().sum())

    def those(found: list[str], one: str, many: str) -> str:
        if not found:
            return f"none {one}"
        return f"{len(found):,} {many if found[1:] else one}: {series(found, MOST_NAMED)}"

    return [
        paragraph(
            f"Each of {count(len(fitted), 'pathway')} was fitted to {response} on its own.",
            f"At a false discovery rate of {LEVEL:.0%}, "
            f"{those(related, 'is related to it', 'are related to it')}.",
        ),
        paragraph(
            "Where many genes go with an outcome, almost any set of them is related to it.",
            compared
            and f"Of the {compared:,} that could be compared with other sets of as many genes, "
            f"{those(outstanding, 'stands out', 'stand out')}.",
            compared < len(fitted)
            and "The table has too few other genes to make that comparison for "
            f"{count(len(fitted) - compared, 'pathway')}.",
        ),
    ]
