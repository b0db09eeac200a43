"""The plain values that make up a fit. They are all that a saved fit holds."""

from dataclasses import dataclass
from typing import Literal

FamilyName = Literal["gaussian", "binomial", "poisson"]
ModelName = Literal["average", "proper", "literal", "bayes"]
Residual = Literal["independent", "random_intercept", "compound_symmetry", "ar1"]
SelectionName = Literal["gbic", "bic", "lasso", "paths"]
TestName = Literal["pathway", "wiring"]


@dataclass(frozen=True)
class Cell:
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


@dataclass(frozen=True)
class Effect:
    """An estimate with its 95% interval, on the scale of the linear predictor."""

    effect: float
    se: float
    lower: float
    upper: float


@dataclass(frozen=True)
class GeneEffect(Effect):
    """The effect of one standard deviation of a gene, and the gene's own mean and deviation."""

    gene: str
    role: str
    mean: float
    sd: float


@dataclass(frozen=True)
class EdgeEffect(Effect):
    """The effect of the product of an edge's two standardised genes."""

    source: str
    target: str


@dataclass(frozen=True)
class Covariate:
    """A fixed effect's column. Of a categorical one's ``levels``, the first is the reference."""

    column: str
    levels: tuple[str, ...] = ()

    @property
    def terms(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self.levels[1:]] or [self.column]


@dataclass(frozen=True)
class Intercepts:
    """Random intercepts for the levels of a column or, without one, for single samples."""

    column: str | None
    variance: float
    values: dict[str, float]


@dataclass(frozen=True)
class Groups:
    """How far each group's gene effects lie from the common ones."""

    column: str
    variance: float
    deviations: dict[str, tuple[float, ...]]


@dataclass(frozen=True)
class Sample:
    """A sample of the fit. A count's residual is a randomised quantile residual."""

    sample: str
    observed: float
    fitted: float
    residual: float


@dataclass(frozen=True)
class Significance:
    """A test by resampling. It has no p-value if the data leave nothing to test."""

    test: TestName
    question: str
    statistic: float | None
    p_value: float | None
    resamples: int


@dataclass(frozen=True)
class HeldOut:
    """A method's mean loss on held-out samples, and its excess over the fitted model's."""

    method: str
    loss: float
    se: float
    difference: float
    difference_se: float


@dataclass(frozen=True)
class Convergence:
    """The diagnostics of one sampled quantity."""

    parameter: str
    r_hat: float
    ess: float


@dataclass(frozen=True)
class EdgeWeight:
    """The posterior of the factor by which an edge's stated weight is multiplied, and its prior."""

    source: str
    target: str
    stated: float
    factor: float
    lower: float
    upper: float
    prior_lower: float
    prior_upper: float


@dataclass(frozen=True)
class Deletion:
    """An edge that selection deleted, and the change that this made to the criterion."""

    source: str
    target: str
    change: float


@dataclass(frozen=True)
class Selection:
    """What was selected, and the selected model's coefficients."""

    method: SelectionName
    fixed: tuple[float, ...]
    genes: tuple[float, ...]
    edges: tuple[tuple[str, str, float], ...]
    deleted: tuple[Deletion, ...] = ()
    paths: tuple[tuple[str, ...], ...] = ()
    penalty: float | None = None


@dataclass(frozen=True)
class Settings:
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
