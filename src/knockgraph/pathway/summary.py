"""A fit as text: what it found, and then its details, laid out like lme4's summary."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import listing
from knockgraph._runtime.wording import wrapped
from knockgraph.io.saved_fit import FitRecord, Selection
from knockgraph.pathway.findings import WORDING, fit_findings, ranking_findings, titles
from knockgraph.pathway.model.families import FAMILIES

MOST_ROWS = 12
HEADINGS = {"effect": "Estimate", "se": "Std. Error", "lower": "2.5 %", "upper": "97.5 %"}


def summarise_fit(fit: FitRecord, tables: dict[str, pd.DataFrame]) -> str:
    """``tables`` are those of the fit that have rows."""
    return _joined(
        *([wrapped(text)] for text in fit_findings(fit)),
        map(wrapped, _heading(fit)),
        _scaled_residuals(fit) if fit.samples else (),
        _random_effects(fit, tables["variances"]),
        _estimates("Fixed effects", tables["fixed"]),
        _estimates("Gene effects, per standard deviation", tables["genes"]),
        _interactions(fit, tables["edges"]) if fit.edge_effects else (),
        _tests(fit) if fit.significance else (),
        _cross_validation(fit, tables["cross_validation"]) if fit.held_out else (),
        map(wrapped, _sampling(fit)),
        map(wrapped, _selection(fit, fit.selection)) if fit.selection else (),
        _bullets("Notes", fit.notes),
        _bullets("Warnings", fit.warnings),
    )


def summarise_ranking(response: str, table: pd.DataFrame, notes: Iterable[str]) -> str:
    """The findings, and the first pathways with the columns that they are ordered by."""
    fitted = table[table["problem"] == ""]
    columns = {"p_value": "stands out p", "q_value": "q"} if fitted["p_value"].count() else {}
    columns |= {"association_p_value": "related p", "association_q_value": "q"}
    columns |= {"variance_explained": "explained"}
    numbers = fitted[list(columns)].clip(lower=0).set_axis(list(columns.values()), axis="columns")
    numbers.index = [name if len(name) <= 28 else f"{name[:25]}..." for name in titles(fitted)]
    rows = numbers.to_string(float_format="{:.2g}".format, na_rep="-").splitlines()
    paragraphs = ([wrapped(text)] for text in ranking_findings(response, table))
    return _joined(*paragraphs, _first(rows, 1 + 2 * MOST_ROWS), _bullets("Notes", notes))


def _joined(*sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _text(table: pd.DataFrame) -> str:
    return table.to_string(float_format="{:.4g}".format, na_rep="-", index_names=False)


def _heading(fit: FitRecord) -> Iterator[str]:
    settings = fit.settings
    prior = {"average": f"averaged over {len(fit.cell_weights)} priors", "bayes": "full Bayes"}
    model = prior.get(settings.model, settings.model)
    yield f"Pathway mixed model, {model}, fit by {settings.method}"
    event = f"; modelling {fit.outcomes[1]!r} against {fit.outcomes[0]!r}" if fit.outcomes else ""
    yield f" Family: {fit.family} ({FAMILIES[fit.family].link}){event}"
    terms = [*(covariate.column for covariate in fit.covariates), "pathway"]
    terms += [f"(1 | {part.column})" for part in fit.intercepts if part.column]
    terms += [f"(pathway | {fit.groups.column})"] if fit.groups else []
    yield f"Formula: {fit.response} ~ {' + '.join(terms)}"
    yield (
        f"Pathway: {len(fit.gene_effects)} genes measured, {len(fit.unmeasured)} not; "
        f"{len(fit.connections)} edges"
    )
    if fit.cell:
        weight = dict(fit.cell_weights).get(fit.cell)
        best = "" if weight is None else f" is the best, with weight {weight:.2f}"
        yield f"  Prior: rho = {fit.cell.rho:g}, a = {fit.cell.a:g}, e = {fit.cell.e:g}{best}"
    criteria = {
        "logLik": fit.loglik,
        "log evidence": fit.log_evidence,
        "log Bayes factor": fit.log_bayes_factor,
    }
    if known := [f"{name}: {value:.2f}" for name, value in criteria.items() if value is not None]:
        yield ""
        yield "   ".join(known)


def _scaled_residuals(fit: FitRecord) -> Iterator[str]:
    quartiles = np.quantile([sample.residual for sample in fit.samples], np.linspace(0, 1, 5))
    yield "Scaled residuals:" if fit.family == "gaussian" else "Randomised quantile residuals:"
    yield "".join(f"{name:>8}" for name in ("Min", "1Q", "Median", "3Q", "Max"))
    yield "".join(f"{value:8.3f}" for value in quartiles)


def _random_effects(fit: FitRecord, variances: pd.DataFrame) -> Iterator[str]:
    yield "Random effects, under the best prior:" if fit.cell_weights else "Random effects:"
    yield _text(variances.set_axis(["Variance", "Std.Dev."], axis="columns"))
    if fit.phi is not None:
        kind = fit.settings.residual.replace("_", " ").replace("ar1", "AR1")
        yield f"Correlation within {fit.settings.subject} ({kind}): {fit.phi:.3f}"
    sizes = [f"{part.column}, {len(part.values)}" for part in fit.intercepts if part.values]
    sizes += [f"{fit.groups.column}, {len(fit.groups.deviations)}"] if fit.groups else []
    groups = f", groups: {'; '.join(sizes)}" if sizes else ""
    yield f"Number of obs: {fit.n_samples}{groups}"
    yield f"Variance component: {fit.share:.0%} of the prior variance is the genes' random part"
    if fit.variance_explained is not None:
        beyond = ", beyond the covariates" * bool(fit.covariates)
        yield f"Variance explained out of sample{beyond}: {max(fit.variance_explained, 0):.0%}"


def _estimates(title: str, table: pd.DataFrame) -> Iterator[str]:
    if len(table) > MOST_ROWS:
        title += f" (the {MOST_ROWS} clearest of {len(table)})"
        clarity = (table["effect"] / table["se"]).abs().fillna(0).to_numpy()
        table = table.iloc[np.argsort(-clarity, kind="stable")[:MOST_ROWS]]
    yield f"{title}:"
    yield _text(table.rename(columns=HEADINGS))


def _interactions(fit: FitRecord, edges: pd.DataFrame) -> Iterator[str]:
    weight = sum(weight for cell, weight in fit.cell_weights if cell.e)
    if fit.cell_weights and weight < 0.5:
        yield f"Interactions along edges: little support (posterior weight {weight:.2f})."
    else:
        names = [f"{edge.source}:{edge.target}" for edge in fit.edge_effects]
        yield from _estimates("Interactions along edges", edges[list(HEADINGS)].set_axis(names))


def _tests(fit: FitRecord) -> Iterator[str]:
    yield "Tests:"
    for test in fit.significance:
        answer = f"not testable: {WORDING[test.test].obstacle}"
        if test.p_value is not None:
            resamples = f" ({test.resamples:,} resamples)" if test.resamples else ""
            answer = f"p = {test.p_value:.3g}{resamples}"
        yield wrapped(f"{WORDING[test.test].question:<38} {answer}", " ", " " * 40)


def _cross_validation(fit: FitRecord, losses: pd.DataFrame) -> Iterator[str]:
    loss = FAMILIES[fit.family].loss_name
    yield f"Cross-validated {loss} ({fit.settings.folds} folds; lower is better):"
    yield _text(losses.set_axis(["Loss", "SE", "Excess", "SE"], axis="columns"))


def _sampling(fit: FitRecord) -> Iterator[str]:
    if checks := fit.convergence:
        yield (
            f"Sampling: R-hat at most {max(check.r_hat for check in checks):.3f}, effective sample "
            f"size at least {min(check.ess for check in checks):.0f}."
        )
    if factors := [edge.factor for edge in fit.weight_factors]:
        prior = fit.weight_factors[0]
        yield (
            f"Factors on edge weights: posterior means {min(factors):.2f} to {max(factors):.2f}; "
            f"prior mean 1, 95% from {prior.prior_lower:.2f} to {prior.prior_upper:.2f}."
        )


def _selection(fit: FitRecord, selection: Selection) -> Iterator[str]:
    if selection.method in ("gbic", "bic"):
        deleted = [f"{edge.source} -> {edge.target}" for edge in selection.deleted]
        yield f"Selection by {selection.method.upper()} deleted {len(deleted)} edges:"
        yield from _first(deleted)
        yield "A deleted edge does not help to predict the response. It may still exist."
        return
    genes = [g.gene for g, effect in zip(fit.gene_effects, selection.genes, strict=True) if effect]
    kind = "lasso" if selection.method == "lasso" else "group lasso over paths"
    penalty = f" (penalty {selection.penalty:.3g})" if selection.penalty else ""
    yield f"The {kind}{penalty} kept {len(genes)} genes: {listing(genes, MOST_ROWS) or 'none'}"
    yield from _first([" -> ".join((*path, fit.response)) for path in selection.paths])


def _first(lines: list[str], most: int = MOST_ROWS) -> Iterator[str]:
    yield from (f" {line}" for line in lines[:most])
    if len(lines) > most:
        yield f" ... and {len(lines) - most} more"


def _bullets(title: str, lines: Iterable[str]) -> list[str]:
    bullets = [wrapped(line, " - ", "   ") for line in lines]
    return [f"{title}:", *bullets] if bullets else []
