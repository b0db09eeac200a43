"""The methods paragraphs, written from what a result records of its own run."""

from collections.abc import Mapping

from knockgraph.network.network import Network
from knockgraph.pathway.fit import PathwayFit, PathwayRanking
from knockgraph.reports.wording import count, number, series

SCORES = {
    "auto": "the default score for these data",
    "two-level": "a two-level Gaussian score, which weighs the shifts between conditions "
    "and the covariation within them",
    "bdeu": "the BDeu marginal likelihood",
    "k2": "the K2 marginal likelihood",
    "bge": "the BGe marginal likelihood",
    "cg": "a conditional Gaussian marginal likelihood",
    "bic": "the Bayesian information criterion",
}
SEARCHES = {
    "auto": "the default search",
    "exhaustive": "exhaustive search",
    "exact": "exact search by dynamic programming",
    "hill-climb": "hill climbing",
    "anneal": "simulated annealing",
    "order": "search over variable orders",
    "pc": "the PC-stable algorithm",
    "sgs": "the SGS algorithm",
}
TRANSFORMS = {
    "log": "Values were log-transformed.",
    "log1p": "Counts were normalised for depth and transformed by log(1 + x).",
}
FAMILIES = {
    "gaussian": "a linear mixed model",
    "binomial": "a logistic mixed model",
    "poisson": "a Poisson mixed model",
}
RESIDUALS = {
    "random_intercept": "a random intercept",
    "compound_symmetry": "compound symmetry",
    "ar1": "first-order autoregressive residuals",
}


def network_methods(network: Network) -> str:
    """How a network was learned, for a paper."""
    settings = dict(network.settings)
    method, score, prior = (settings.pop(name, None) for name in ("method", "score", "prior"))
    perturbations = sum(bool(condition.targets) for condition in network.conditions)
    scored = f" with {SCORES.get(score, score)} and a {prior} prior over directed acyclic graphs"
    sentences = [
        f"A causal network over {count(len(network.variables), 'measured variable')} was learned "
        f"from {count(sum(network.rows_per_condition), 'sample')} under "
        f"{count(perturbations, 'perturbation')} with {_software(network.versions)}.",
        TRANSFORMS.get(network.scale.transform),
        network.causes
        and f"The {count(len(network.causes), 'target')} without a measurement entered as root "
        "nodes whose children were learned.",
        f"The graph was found by {SEARCHES.get(method, method)}"
        f"{'' if method in ('pc', 'sgs') else scored}.",
        _uncertainty(network),
        "Links whose direction the data do not identify are reported as undirected.",
        perturbations
        and "Responses to perturbations were tested at a false discovery rate of 5% "
        "(Benjamini–Hochberg).",
        network.validation is not None
        and f"Predictions were validated on {count(len(network.validation), 'perturbation')} "
        "held out from learning.",
        _settings(settings),
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _uncertainty(network: Network) -> str:
    posterior = network.posterior
    if posterior.method == "bootstrap":
        return "Support for each arrow is its frequency over bootstrap resamples within conditions."
    if posterior.convergence is None:
        return "The posterior probability of each arrow was computed by exact summation."
    run = posterior.convergence
    missed = "" if run.stopped_by == "agreement" else f", above the aim of {run.tolerance:g}"
    return (
        "The posterior probability of each arrow was estimated by Markov chain Monte Carlo, with "
        f"{count(run.chains, 'chain')} of {count(run.steps, 'sweep')}; the largest standard "
        f"error between chains was {number(run.disagreement, 2)}{missed}."
    )


def pathway_methods(fit: PathwayFit) -> str:
    """How a pathway was fitted, for a paper."""
    settings = fit.settings
    covariates = [covariate.column for covariate in fit.covariates]
    sentences = [
        f"{fit.response} was modelled in {count(len(fit.samples), 'sample')} on a pathway of "
        f"{count(len(fit.gene_effects), 'measured gene')} with {_software(settings.versions)}.",
        _pathway_model(fit),
        covariates and f"The model adjusted for {series(covariates)}.",
        settings.residual in RESIDUALS
        and f"Repeated measures within {settings.subject} had {RESIDUALS[settings.residual]}.",
        fit.groups and f"Gene effects were allowed to vary by {fit.groups.column}.",
        fit.significance
        and f"P-values come from {count(fit.significance[0].resamples, 'resample')}.",
        fit.held_out
        and f"Prediction was assessed by {fit.loss} in {settings.folds}-fold cross-validation, "
        "beside ridge regression and the lasso.",
        _settings({"seed": settings.seed}),
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def ranking_methods(ranking: PathwayRanking) -> str:
    """How pathways were ranked, for a paper."""
    fit = next(iter(ranking.fits.values()), None)
    if fit is None:
        return "None of the pathways could be fitted."
    return (
        f"Each of {count(len(ranking.fits), 'pathway')} was fitted to {ranking.response} with "
        f"{_software(fit.settings.versions)}. {_pathway_model(fit)} P-values come from "
        "resampling, and were adjusted across pathways for the false discovery rate. "
        f"{_settings({'seed': fit.settings.seed})}"
    )


def _pathway_model(fit: PathwayFit) -> str:
    settings = fit.settings
    estimation = {
        "average": "Estimates were averaged over the reliance on the wiring, the shares of the "
        "response's parents and of interactions, and the pathway's share of variance",
        "proper": f"Variances were estimated by {settings.method}",
        "literal": "The pathway's founders, the response's parents and the edge interactions "
        f"were fixed effects, and variances were estimated by {settings.method}",
        "bayes": "Effects and edge weights were sampled by Markov chain Monte Carlo",
    }
    return (
        f"Standardised genes entered {FAMILIES[fit.family]} as random effects whose covariance "
        f"follows the {settings.laplacian} Laplacian of the moralised pathway, after Heisterkamp. "
        f"{estimation[settings.model]}."
    )


def _software(versions: Mapping[str, str]) -> str:
    others = [f"{name} {version}" for name, version in versions.items() if name != "knockgraph"]
    return f"knockgraph {versions['knockgraph']} ({', '.join(others)})"


def _settings(settings: Mapping[str, object]) -> str:
    def stated(value: object) -> str:
        return f"{len(value)} given" if isinstance(value, list | tuple | dict) else str(value)

    given = {name: value for name, value in settings.items() if value not in (None, [], ())}
    return f"Settings: {', '.join(f'{name} = {stated(value)}' for name, value in given.items())}."
