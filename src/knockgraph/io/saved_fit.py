"""A pathway fit as plain values, and as versioned JSON. Reading trusts nothing in the file."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from knockgraph._runtime.errors import InputError
from knockgraph.io.graphs.edge_list import Edge

FORMAT = "knockgraph-pathway"
VERSION = 2

Record = TypeVar("Record", bound="FitRecord")
FamilyName = Literal["gaussian", "binomial", "poisson"]
ModelName = Literal["average", "proper", "literal", "bayes"]
Residual = Literal["independent", "random_intercept", "compound_symmetry", "ar1"]
SelectionName = Literal["gbic", "bic", "lasso", "paths"]
TestName = Literal["pathway", "wiring", "competitive"]


class Cell(Struct, frozen=True):
    """One setting of the proper model.

    Attributes
    ----------
    rho
        Reliance on the wiring; 0 is ridge regression.
    a
        The share of the genes' variance that is reserved for the response's parents.
    e
        The share of the pathway's variance that is due to interactions along edges.
    """

    rho: float
    a: float
    e: float


class Effect(Struct, frozen=True):
    """An estimate with its 95% interval, on the scale of the linear predictor."""

    effect: float
    se: float
    lower: float
    upper: float


class GeneEffect(Effect, frozen=True):
    """The effect of one standard deviation of a gene, and the gene's own mean and deviation."""

    gene: str
    role: str
    mean: float
    sd: float


class EdgeEffect(Effect, frozen=True):
    """The effect of the product of an edge's two standardised genes."""

    source: str
    target: str


class Covariate(Struct, frozen=True):
    """A fixed effect's column. Of a categorical one's ``levels``, the first is the reference.

    ``rare`` levels have so few samples that they may well be those samples' names.
    """

    column: str
    levels: tuple[str, ...] = ()
    rare: tuple[str, ...] = ()

    @property
    def terms(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self.levels[1:]] or [self.column]


class Intercepts(Struct, frozen=True):
    """Random intercepts for the levels of a column or, without one, for single samples."""

    column: str | None
    variance: float
    values: dict[str, float]


class Groups(Struct, frozen=True):
    """How far each group's gene effects lie from the common ones."""

    column: str
    variance: float
    deviations: dict[str, tuple[float, ...]]


class Sample(Struct, frozen=True):
    """A sample of the fit. A count's residual is a randomised quantile residual."""

    sample: str
    observed: float
    fitted: float
    residual: float


class Significance(Struct, frozen=True):
    """A test, by resampling or not. It has no p-value if the data leave nothing to test."""

    test: TestName
    question: str
    statistic: float | None
    p_value: float | None
    resamples: int


class HeldOut(Struct, frozen=True):
    """A method's mean loss on held-out samples, and its excess over the fitted model's."""

    method: str
    loss: float
    se: float
    difference: float
    difference_se: float


class Convergence(Struct, frozen=True):
    """The diagnostics of one sampled quantity."""

    parameter: str
    r_hat: float
    ess: float


class EdgeWeight(Struct, frozen=True):
    """The posterior of the factor by which an edge's stated weight is multiplied, and its prior."""

    source: str
    target: str
    stated: float
    factor: float
    lower: float
    upper: float
    prior_lower: float
    prior_upper: float


class Deletion(Struct, frozen=True):
    """An edge that selection deleted, and the change that this made to the criterion."""

    source: str
    target: str
    change: float


class Coefficients(Struct, frozen=True):
    """Of the fixed terms, the standardised genes, and the products of two genes."""

    fixed: tuple[float, ...]
    genes: tuple[float, ...]
    edges: tuple[tuple[str, str, float], ...]


class Selection(Coefficients, frozen=True):
    """What was selected, and the selected model's coefficients."""

    method: SelectionName
    deleted: tuple[Deletion, ...] = ()
    paths: tuple[tuple[str, ...], ...] = ()
    penalty: float | None = None


class Transformation(Struct, frozen=True):
    """How counts or intensities were turned into logarithms, which new samples must repeat.

    ``offset`` is added first. For counts, a sample's depth is its total under ``weights``, as a
    share of the total that the ``means`` of the same genes give.
    """

    genes: tuple[str, ...]
    scale: Literal["counts", "linear"]
    offset: float
    depth_genes: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    means: tuple[float, ...] = ()


class Settings(Struct, frozen=True):
    """How a fit was asked for. ``method`` is REML, ML, Laplace ML or MCMC."""

    model: ModelName
    method: str
    laplacian: str
    residual: Residual
    subject: str | None
    time: str | None
    seed: int
    folds: int | None
    versions: dict[str, str]


class FitRecord(Struct, frozen=True, kw_only=True):
    """All that a fit holds.

    Attributes
    ----------
    response, family
        The response's column, and its distribution.
    outcomes
        A binary response's two labels: the one coded 0, then the one coded 1.
    nodes, connections
        The pathway as fitted.
    unmeasured, dropped
        Genes that shape the prior but have no data, and genes with no path to the response.
    loglik
        The maximised log-likelihood; for the averaged model, that of its best cell.
    log_evidence
        The log-likelihood averaged over the prior on the variance share, and on the cells.
    log_bayes_factor
        The log evidence less that of the model without the random part.
    cell
        The cell to which ``loglik``, ``tau`` and ``sigma2`` belong.
    tau, sigma2, phi
        The pathway's variance, the residual variance and the correlation within a subject.
    share
        The variance component: the random part's share of the prior variance, after the fixed
        effects. It is not what the genes are able to predict.
    variance_explained
        Out of sample: the share of the covariates' squared error that the genes remove.
    predictor
        The coefficients that predict, where they are not the effects themselves.
    symbols
        The symbol of each node that goes by an identifier.
    samples, n_samples
        Each sample's name, outcome and residual, which are not saved; and their number.
    on_boundary
        Whether ``tau`` is estimated at zero, or at the top of its range.
    converged
        Whether the optimiser or the sampler met its criterion, which a boundary fit may well do.
    notes, warnings
        What was done with the input, and reasons for caution.
    """

    response: str
    family: FamilyName
    outcomes: tuple[str, str] | None
    settings: Settings
    nodes: tuple[str, ...]
    connections: tuple[Edge, ...]
    unmeasured: tuple[str, ...]
    dropped: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    fixed_effects: tuple[Effect, ...]
    gene_effects: tuple[GeneEffect, ...]
    edge_effects: tuple[EdgeEffect, ...]
    intercepts: tuple[Intercepts, ...]
    groups: Groups | None
    samples: tuple[Sample, ...] = ()
    n_samples: int = 0
    loglik: float | None = None
    log_evidence: float | None = None
    log_bayes_factor: float | None = None
    cell: Cell | None = None
    cell_weights: tuple[tuple[Cell, float], ...] = ()
    tau: float
    sigma2: float | None
    phi: float | None
    share: float
    variance_explained: float | None = None
    predictor: Coefficients | None = None
    transformations: tuple[Transformation, ...] = ()
    symbols: dict[str, str] = {}
    on_boundary: bool = False
    converged: bool
    significance: tuple[Significance, ...] = ()
    held_out: tuple[HeldOut, ...] = ()
    convergence: tuple[Convergence, ...] = ()
    weight_factors: tuple[EdgeWeight, ...] = ()
    selection: Selection | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class _Header(Struct, frozen=True):
    format: str
    version: int


class _Saved(_Header, frozen=True):
    fit: FitRecord


def anonymised(fit: Record) -> Record:
    """The fit without its samples, and without all else that names one or gives away an outcome.

    That is the random intercepts, the names of rare levels, and the samples that notes list.
    """
    hidden = {
        (each.column, level): f"withheld {number}"
        for each in fit.covariates
        for number, level in enumerate(each.rare, 1)
    }

    def shown(column: str, levels: Iterable[str]) -> tuple[str, ...]:
        return tuple(hidden.get((column, level), level) for level in levels)

    def cleared(text: str) -> str:
        for (column, level), shown_as in hidden.items():
            text = text.replace(f"{column}[{level}]", f"{column}[{shown_as}]")
        return re.sub(r": samples ['\"].*", ": some samples.", text)

    if groups := fit.groups:
        rows = zip(shown(groups.column, groups.deviations), groups.deviations.values(), strict=True)
        groups = replace(groups, deviations=dict(rows))
    return replace(
        fit,
        samples=(),
        intercepts=tuple(replace(part, values={}) for part in fit.intercepts),
        covariates=tuple(Covariate(c.column, shown(c.column, c.levels)) for c in fit.covariates),
        groups=groups,
        notes=tuple(map(cleared, fit.notes)),
        warnings=tuple(map(cleared, fit.warnings)),
    )


def fit_bytes(fit: FitRecord) -> bytes:
    """The content of a saved fit, which says nothing of any one sample."""
    encoded = msgspec.json.encode(_Saved(FORMAT, VERSION, anonymised(fit)))
    return msgspec.json.format(encoded, indent=1) + b"\n"


def parse_record(content: bytes, source: str) -> FitRecord:
    """The fit in the content of a file, which messages call ``source``."""
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.format != FORMAT:
            raise InputError(f"{source} holds a {header.format!r:.60}, and not a pathway fit.")
        if not 1 <= header.version <= VERSION:
            raise InputError(
                f"{source} has format version {header.version}, and this knockgraph reads up to "
                f"{VERSION}. Install a newer knockgraph."
            )
        fit = msgspec.json.decode(content, type=_Saved).fit
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(
            f"{source} is not a saved pathway fit, or is damaged ({error}). Fit it again."
        ) from None
    fit = replace(fit, n_samples=fit.n_samples or len(fit.samples))  # version 1 lists them
    for part in _inconsistent(fit):
        raise InputError(f"{source} is damaged: its {part} do not fit the rest. Fit it again.")
    return fit


def _inconsistent(fit: FitRecord) -> Iterator[str]:
    """The parts that contradict others, although each has the right type."""
    nodes, genes = set(fit.nodes), {gene.gene for gene in fit.gene_effects}
    n_fixed = 1 + sum(len(covariate.terms) for covariate in fit.covariates)
    pairs = [(edge.source, edge.target) for edge in fit.edge_effects]
    if len(nodes) < len(fit.nodes) or nodes != {*genes, *fit.unmeasured, fit.response}:
        yield "nodes"
    if not 0 < len(genes) == len(fit.gene_effects) or any(g.sd <= 0 for g in fit.gene_effects):
        yield "genes"
    if not all(edge.source in nodes and edge.target in nodes for edge in fit.connections):
        yield "edges"
    if n_fixed != len(fit.fixed_effects) or any(len(c.levels) == 1 for c in fit.covariates):
        yield "covariates"
    for model in filter(None, (fit.selection, fit.predictor)):
        pairs += [edge[:2] for edge in model.edges]
        if (len(model.fixed), len(model.genes)) != (n_fixed, len(genes)):
            yield "coefficients"
    if fit.selection and not all(path and nodes.issuperset(path) for path in fit.selection.paths):
        yield "selected paths"
    for each in fit.transformations:
        sizes = set(map(len, (each.depth_genes, each.weights, each.means)))
        if len(sizes) > 1 or not genes.issuperset(each.genes) or each.offset <= 0:
            yield "transformations"
    if len({fit.symbols.get(node, node) for node in nodes}) < len(nodes):
        yield "symbols"
    if not all(genes.issuperset(pair) for pair in pairs):
        yield "interactions"
    if fit.groups and {len(row) for row in fit.groups.deviations.values()} != {len(genes)}:
        yield "groups"
    parts: list[Intercepts | Groups] = [*fit.intercepts, *filter(None, [fit.groups])]
    if fit.n_samples < 1 or min(fit.tau, fit.sigma2 or 0, *(part.variance for part in parts)) < 0:
        yield "samples or variances"
