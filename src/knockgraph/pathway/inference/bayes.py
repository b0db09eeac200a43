"""Full Bayes: chains of the sampler, what they say, and whether they agree."""

from functools import partial

import numpy as np
from scipy.special import gammaincinv, ndtri
from scipy.stats import rankdata

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.running import Run
from knockgraph.io.saved_fit import Convergence, EdgeWeight
from knockgraph.pathway.inference.averaging import Model, PathwayEstimate
from knockgraph.pathway.inference.sampler import SHAPE, ChainState, PosteriorDensity, Wiring, sweep
from knockgraph.pathway.inputs.options import FitOptions
from knockgraph.pathway.model.matrices import Array
from knockgraph.pathway.model.mixed import Predictor

CHAINS, DRAWS = 4, 1000
MAX_GENES = 500
MAX_STORED = 200_000_000
ACCEPTANCE = 0.44
TAILS = (0.025, 0.975)
R_HAT_LIMIT, ESS_LIMIT = 1.05, 100


def sample_posterior(model: Model, options: FitOptions, run: Run) -> PathwayEstimate:
    """Run the chains, each after a warm-up of half its length."""
    problem, projection, pathway = model.problem, model.projection, model.problem.pathway
    chains, draws = options.chains or CHAINS, options.draws or DRAWS
    [cell], [rough] = pathway.cells(options.grid), model.averages([model.prior])
    target, start = _target(model, cell.rho, problem.eta(rough.mean))
    if chains * draws * (target.wiring.size + len(start.factors)) > MAX_STORED:
        raise InputError(f"The chains would hold over {MAX_STORED:,} numbers. Ask for fewer draws.")
    kept = []
    for chain in run.map(partial(_run_chain, target, start, draws), run.seeds("bayes", chains)):
        kept.append(chain)
        run.report("Sampling", len(kept), chains)
    widths = [target.wiring.size, projection.basis.shape[1], 2]
    beta, alpha, variances, factors = np.split(np.vstack(kept), np.cumsum(widths), axis=1)
    beta, (tau, sigma2) = beta[:, pathway.measured], variances.T
    coefficients = alpha @ projection.fixed_loadings.T + projection.coefficients(beta.T).T
    signal = (beta @ projection.product(0, beta.shape[1]) * beta).sum(axis=1) / projection.freedom
    ends = [(pathway.nodes[i], pathway.nodes[j]) for i, j in target.wiring.ends]
    series = [
        *zip([*problem.fixed_names, *pathway.genes], coefficients.T, strict=False),
        ("pathway variance", tau),
        ("residual variance", sigma2),
        *zip((f"weight {i} -- {j}" for i, j in ends), factors.T, strict=True),
    ]
    checks = [
        Convergence(name, *diagnose(x.reshape(chains, -1))) for name, x in series if np.ptp(x)
    ]
    warnings = []
    if poor := [c.parameter for c in checks if c.r_hat > R_HAT_LIMIT or c.ess < ESS_LIMIT]:
        warnings.append(
            f"The chains have not converged: R-hat is above {R_HAT_LIMIT}, or the effective sample "
            f"size below {ESS_LIMIT}, for {listing(poor)}. Ask for more draws."
        )
    prior = (gammaincinv(SHAPE, TAILS) / SHAPE).tolist()
    weights = np.column_stack([target.wiring.stated, _moments(factors)[:, [0, 2, 3]]]).tolist()
    edges = (EdgeWeight(*pair, *row, *prior) for pair, row in zip(ends, weights, strict=True))
    findings = {
        "cell": cell,
        "tau": float(np.median(tau)),
        "share": float(np.mean(signal / (signal + problem.family.noise * sigma2))),
        "converged": not poor,
        "convergence": tuple(checks),
        "weight_factors": tuple(edges),
    }
    table, predictor = _moments(coefficients), Predictor(coefficients.mean(axis=0), rough.held_out)
    return PathwayEstimate(table, predictor, float(np.median(sigma2)), findings, warnings)


def _moments(draws: Array) -> Array:
    """For each column, its mean, its standard deviation and its 95% interval."""
    return np.column_stack([draws.mean(0), draws.std(0), *np.quantile(draws, TAILS, axis=0)])


def _target(model: Model, rho: float, centre: Array) -> tuple[PosteriorDensity, ChainState]:
    """The posterior, and a state whose linear predictor is near ``centre``."""
    family, pathway, projection = model.problem.family, model.problem.pathway, model.projection
    y, size = projection.design.y, pathway.wiring.shape[0]
    if size > MAX_GENES:
        raise InputError(
            f"Full Bayes takes up to {MAX_GENES} genes, and this pathway has {size:,}. Use the "
            "default model."
        )
    wiring, genes = Wiring(pathway.wiring.toarray(), rho), np.zeros((len(y), size))
    genes[:, pathway.measured] = projection.terms
    if wiring.null.size and np.linalg.matrix_rank(genes @ wiring.null, 1e-8) < size - wiring.rank:
        raise InputError(
            "At rho = 1 the mean effect of each connected part has no prior, and these data "
            "cannot estimate them all. Use a rho below 1."
        )
    columns, spread, noise = np.hstack([genes, projection.basis]), 1.0, (0.0, 0.0)
    if family.name == "gaussian":
        spread = float(np.square(projection.residuals(y)).sum() / projection.freedom)
        if len(pathway.genes) >= projection.freedom:
            # The genes can fit y exactly, and then the prior 1/σ² gives no proper posterior.
            noise = 0.5, 0.05 * spread
    target = PosteriorDensity(family, y, columns, wiring, spread / size, centre, *noise)
    effects = np.linalg.lstsq(columns, centre)[0]
    return target, ChainState(effects, target.tau_scale, spread, np.ones(len(wiring.stated)))


def _run_chain(
    target: PosteriorDensity, start: ChainState, draws: int, seed: np.random.SeedSequence
) -> Array:
    """A row per draw: the effects, τ, σ² and the factors. The start is dispersed."""
    rng, warm_up = np.random.default_rng(seed), draws // 2
    factors = rng.gamma(SHAPE, 1 / SHAPE, len(start.factors))
    state = ChainState(start.effects.copy(), start.tau * rng.lognormal(), start.sigma2, factors)
    steps = np.full(len(factors), 1.8)
    kept = np.empty((draws, len(state.effects) + 2 + len(factors)))
    for number in range(warm_up + draws):
        if Run().out_of_time():  # only once the caller has gone, as after Ctrl-C
            break
        accepted = sweep(target, state, steps, rng)
        if number < warm_up:
            steps *= np.exp((accepted - ACCEPTANCE) / (number + 10) ** 0.7)
        else:
            variances = state.tau, state.sigma2
            kept[number - warm_up] = np.concatenate([state.effects, variances, state.factors])
    return kept


def diagnose(draws: Array) -> tuple[float, float]:
    """Split R-hat and effective sample size of [chain, draw] (Vehtari and others 2021).

    R-hat is that of the bulk, or of the tails if that is worse. For the bulk's effective size,
    autocorrelations are summed in pairs while those are positive and falling (Geyer).
    """
    n = draws.shape[1] // 2
    halves = np.vstack([draws[:, :n], draws[:, -n:]])
    bulk, within, total = _normalised_ranks(halves)
    _, within_tails, total_tails = _normalised_ranks(np.abs(halves - np.median(halves)))
    r_hat = np.sqrt(max(total / within, total_tails / within_tails))
    power = np.abs(np.fft.rfft(bulk - bulk.mean(axis=1, keepdims=True), 2 * n)) ** 2
    covariances = np.fft.irfft(power)[:, :n].mean(axis=0) / (n - 1)
    pairs = (1 - (within - covariances) / total)[: n // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    return float(r_hat), float(bulk.size / max(time, 1 / np.log10(bulk.size)))


def _normalised_ranks(chains: Array) -> tuple[Array, float, float]:
    """With their variance within the chains, and in all."""
    n = chains.shape[1]
    scores = ndtri((rankdata(chains) - 3 / 8) / (chains.size + 1 / 4)).reshape(chains.shape)
    within = max(float(scores.var(axis=1, ddof=1).mean()), 1e-12)
    return scores, within, within * (n - 1) / n + float(scores.mean(axis=1).var(ddof=1))
