"""``knockgraph pathway``: fit a phenotype on a pathway, rank many, or predict from a saved fit."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import knockgraph as kg
from knockgraph._runtime.errors import InputError
from knockgraph.cli.common.console import say
from knockgraph.cli.common.files import Folder, as_csv
from knockgraph.cli.common.options import Out, Scheduler, Switch, Words, given, option_group
from knockgraph.cli.common.running import RunOptions

Results = tuple[str, dict[str, str | bytes]]
"""What to print, and the files to write."""


@option_group("Samples")
class SampleOptions:
    """What the columns are."""

    response: str | None = None
    """The column of the outcome."""
    covariates: Words = ()
    """Columns to adjust for. Text is categorical."""
    categorical: Words = ()
    """Covariates whose numbers are labels."""
    family: Literal["auto", "gaussian", "binomial", "poisson"] | None = None
    """By default, two values are binomial, and whole numbers down to 0 or 1 are counts."""
    event: str | None = None
    """The value of a binary outcome that counts as 1."""
    subject: str | None = None
    """The column that groups repeated measures. It gets a random intercept."""
    time: str | None = None
    """The column that orders a subject's samples, whose residuals are then AR1."""
    residual: Literal["random-intercept", "ar1", "compound-symmetry", "independent"] | None = None
    """How a subject's samples depend on each other, if not as above."""
    random: Words = ()
    """Further columns with a random intercept, such as a batch."""
    group: str | None = None
    """A column whose groups each have their own gene effects."""
    ignore: Words = ()
    """Genes to take as unmeasured."""
    sheet: str | None = None
    """The sheet of the first table, if it is a workbook."""
    scale: Literal["auto", "counts", "linear", "log", "log2", "log10"] | None = None
    """What the genes' values are, if they do not show it. Counts are divided by their depth."""
    gene_ids: Path | None = None
    """A table of identifiers and symbols, for genes that are neither human nor mouse."""


@option_group("Model")
class FitOptions:
    """Which model is fitted, and what is asked of it."""

    model: Literal["average", "proper", "literal", "bayes"] | None = None
    """By default, the average over 24 priors. The paper's own model is the literal one."""
    rho: float | None = None
    """Reliance on the wiring, from 0 (ridge) to below 1; 0.9 by default. For proper and bayes."""
    a: Annotated[float | None, Parameter(name="--a")] = None
    """The proper model's share of variance for the response's parents; 0 by default."""
    e: Annotated[float | None, Parameter(name="--e")] = None
    """The proper model's share of variance for interactions along edges; 0 by default."""
    method: str | None = None
    """REML (the default) or ML, for a gaussian response."""
    laplacian: Literal["normalised", "combinatorial"] | None = None
    """By default, the normalised one."""
    overdispersion: bool | None = None
    """Give each count a random intercept, as the default model does."""
    tests: bool | None = None
    """Test the pathway, against no genes and other genes, and its wiring. On by default."""
    resamples: int | None = None
    """For each test; 999 by default."""
    rewirings: int | None = None
    """Test the wiring against this many rewired graphs, and not against ridge."""
    folds: int | None = None
    """Cross-validate in this many folds, beside ridge and the lasso."""
    select: Literal["gbic", "bic", "lasso", "paths"] | None = None
    """Select edges (gbic, bic), genes (lasso) or whole paths."""
    penalty: float | None = None
    """For lasso and paths. By default, chosen by cross-validation."""
    chains: int | None = None
    """For bayes; 4 by default."""
    draws: int | None = None
    """In each chain; 1,000 by default."""
    seed: int | None = None
    """The same seed gives the same answer, with any number of threads or workers."""
    threads: int | None = None
    """By default, one per core."""


def pathway(
    *data: Path,
    out: Out[Path],
    graph: Words = (),
    fit: Path | None = None,
    background: Path | None = None,
    selected: Switch = False,
    scheduler: Scheduler = None,
    samples: SampleOptions = SampleOptions(),  # noqa: B008
    fitting: FitOptions = FitOptions(),  # noqa: B008
) -> None:
    """Fit a phenotype on one known pathway, or rank many.

    Parameters
    ----------
    data
        A table, or several to join by sample name, such as expression and phenotype.
    out
        The folder for the tables, the saved fit and report.html.
    graph
        A graph file, or edges such as 'A -> B -> C'. Several, a folder of them, a GMT file of sets
        or a table with a column "pathway" are ranked.
    fit
        Instead of a graph: a saved fit.json, with which to predict the samples in DATA.
    background
        A network, such as CollecTRI or OmniPath, that supplies the edges of sets of genes.
    selected
        Predict with the model that the saved fit's selection chose.
    """
    options = given(samples, fitting) | ({"background": background} if background else {})
    if bool(graph) == bool(fit):
        raise InputError("Give either --graph, to fit a pathway, or --fit, to predict new samples.")
    for_fitting = [name for name in options if name != "gene_ids"] + ["scheduler"] * bool(scheduler)
    if unusable := for_fitting if fit else ["selected"] * selected:
        raise InputError(f"--{unusable[0]} does not apply with {'--fit' if fit else '--graph'}.")
    files = [source for source in graph if "->" not in source]
    folder = Folder(out, [*data, *files, fit, background, samples.gene_ids])
    if fit:
        text, contents = _predict(list(data), fit, selected, samples.gene_ids)
        folder.write(contents, "pathway --fit")
    else:
        text, contents = _fit(list(data), list(graph), scheduler, options)
        folder.write(contents, f"pathway ({'ranking' if 'ranking.csv' in contents else 'fit'})")
    say(text)
    folder.say_written()


def _fit(
    data: list[Path], graphs: list[str], scheduler: str | None, options: dict[str, Any]
) -> Results:
    from knockgraph.io.saved_fit import fit_bytes
    from knockgraph.pathway.inputs.pathways import name_pathways
    from knockgraph.report.writing import report_html

    if "response" not in options:
        raise InputError("Name the column of the outcome with --response.")
    pathways = name_pathways(graphs)
    contents: dict[str, str | bytes]
    with RunOptions(scheduler=scheduler).started() as how:
        options = {"tests": True} | how | options
        if len(pathways) > 1:
            ranking = kg.rank_pathways(data, pathways, **options)
            text, contents = repr(ranking), {"ranking.csv": as_csv(ranking.table)}
            contents |= {"genes.csv": as_csv(ranking.genes), "report.html": report_html(ranking)}
        else:
            fit = kg.fit_pathway(data, *pathways.values(), **options)
            text = fit.summary()
            contents = {f"{name}.csv": as_csv(table) for name, table in fit.tables().items()}
            contents |= {"fit.json": fit_bytes(fit), "report.html": report_html(fit)}
    return text, contents | {"summary.txt": f"{text}\n"}


def _predict(data: list[Path], saved: Path, selected: bool, gene_ids: Path | None) -> Results:
    from knockgraph.io.text import read_bytes
    from knockgraph.pathway.fit import parse_fit

    fit = parse_fit(read_bytes(saved), str(saved))
    predictions = fit.predict(data, selected=selected, gene_ids=gene_ids)
    what = f"the probability of {fit.outcomes[1]!r} in " if fit.outcomes else ""
    text = f"Predicted {what}{fit.response} for {predictions.count():,} samples."
    if missing := predictions.isna().sum():
        text += f" {missing:,} more lack a covariate, or every gene."
    return text, {"predictions.csv": as_csv(predictions.to_frame())}
