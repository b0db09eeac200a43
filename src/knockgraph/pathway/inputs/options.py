"""A user's options for a fit, checked against each other before any work."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from knockgraph._runtime.errors import InputError, choose
from knockgraph._runtime.options import Options, is_many, one_or_many, positive, whole
from knockgraph._runtime.running import Run, start_run
from knockgraph.data.columns.roles import listed
from knockgraph.data.dataset import Scale
from knockgraph.io.identifiers import GeneIds
from knockgraph.io.saved_fit import ModelName, Residual, SelectionName
from knockgraph.io.tables.cells import as_text, fold
from knockgraph.pathway.model.families import FAMILIES
from knockgraph.pathway.model.matrices import LAPLACIANS

GRID = {"rho": (0.0, 0.5, 0.9, 0.99), "a": (0.0, 0.5, 0.95), "e": (0.0, 0.3)}
SINGLE = {"rho": 0.9, "a": 0.0, "e": 0.0}
MAX_RESAMPLES = 1_000_000


@dataclass(kw_only=True)
class FitOptions:
    """The options of `fit_pathway`, which describes them.

    Defaults are filled in on creation. ``grid`` then has the values of rho, a and e to fit.
    """

    response: str
    covariates: Sequence[str]
    family: str
    model: ModelName = "average"
    rho: Any = None
    a: Any = None
    e: Any = None
    method: str | None = None
    laplacian: str = "normalised"
    event: object = None
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    sheet: str | None = None
    scale: str = "auto"
    gene_ids: GeneIds | None = None
    background: Any = None
    subject: str | None = None
    time: str | None = None
    residual: Residual | None = None
    random: Sequence[str] = ()
    group: str | None = None
    overdispersion: bool | None = None
    tests: bool = False
    resamples: int | None = None
    rewirings: int = 0
    folds: int | None = None
    select: SelectionName | None = None
    penalty: float | None = None
    chains: int | None = None
    draws: int | None = None

    def __post_init__(self) -> None:
        self.response = as_text(self.response)
        for name in ("covariates", "categorical", "ignore", "random"):
            setattr(self, name, listed(getattr(self, name)))
        for name in ("subject", "time", "group"):
            setattr(self, name, as_text(getattr(self, name)) or None)
        if self.residual is None:
            within: Residual = "ar1" if self.time else "random_intercept"
            self.residual = within if self.subject or self.time else "independent"
        choices = {
            "family": ("auto", *FAMILIES),
            "model": get_args(ModelName),
            "method": ("REML", "ML"),
            "laplacian": LAPLACIANS,
            "scale": ("auto", *get_args(Scale)),
            "residual": get_args(Residual),
            "select": get_args(SelectionName),
        }
        for name, known in choices.items():
            if getattr(self, name) is not None or name not in ("method", "select"):
                setattr(self, name, _choice(name, getattr(self, name), known))
        self._check_numbers()
        self._check_combinations()
        self.grid = {name: self._values(name) for name in GRID}
        if 1 in self.grid["a"] and self.select in ("lasso", "paths"):
            raise InputError(
                "At a = 1 only the response's parents act, so there is nothing to select."
            )

    def _check_numbers(self) -> None:
        for name in ("tests", "overdispersion"):
            if getattr(self, name) not in (True, False, None):
                raise InputError(f"{name} is {getattr(self, name)!r}, but must be True or False.")
        for name, least in {"resamples": 19, "folds": 2, "chains": 2, "draws": 20}.items():
            if getattr(self, name) is not None:
                setattr(self, name, whole(name, getattr(self, name), least))
                if name in ("resamples", "draws") and getattr(self, name) > MAX_RESAMPLES:
                    raise InputError(f"{name} is past the limit of {MAX_RESAMPLES:,}.")
        whole("rewirings", self.rewirings)
        if self.penalty is not None:
            self.penalty = positive("penalty", self.penalty)

    def _check_combinations(self) -> None:
        model, select = self.model, self.select
        _refuse_unmet(
            ("rho", self.rho, model != "literal", "a model other than the literal one"),
            ("a", self.a, model in ("average", "proper"), "the proper model"),
            ("e", self.e, model in ("average", "proper"), "the proper model"),
            (
                "ML",
                self.method == "ML",
                model in ("proper", "literal"),
                "a proper or literal model",
            ),
            ("REML", self.method == "REML", model != "bayes", "a model other than bayes"),
            ("chains", self.chains, model == "bayes", "the bayes model"),
            ("draws", self.draws, model == "bayes", "the bayes model"),
            (self.laplacian, self.laplacian != "normalised", model != "bayes", "another model"),
            (self.residual, self.residual != "independent", self.subject, "a subject column"),
            ("ar1", self.residual == "ar1", self.time, "a time column"),
            ("time", self.time, self.residual == "ar1", "ar1 residuals"),
            ("resamples", self.resamples, self.tests, "the tests"),
            ("rewirings", self.rewirings > 0, self.tests, "the tests"),
            ("penalty", self.penalty, select in ("lasso", "paths"), "selection by lasso or paths"),
            (select, select, model != "bayes", "a model other than bayes"),
            (select, select, model != "literal" or select == "bic", "the average or proper model"),
        )

    def check_family(self, family: str) -> None:
        """Refuse what does not apply to the family, which only the data may have settled."""
        gaussian, continuous = family == "gaussian", f"a gaussian response, not a {family} one"
        parts = self.residual != "independent" or self.random or self.group or self.overdispersion
        correlated, sampled = self.residual in ("ar1", "compound_symmetry"), self.model == "bayes"
        _refuse_unmet(
            (self.residual, correlated, gaussian, continuous),
            ("REML", self.method == "REML", gaussian, continuous),
            ("overdispersion", self.overdispersion, family == "poisson", "a poisson response"),
            ("bayes with random effects", bool(parts) and sampled, gaussian, continuous),
        )

    def columns(self) -> list[str]:
        """The columns other than genes, the response first."""
        single = filter(None, (self.subject, self.time, self.group))
        return [self.response, *self.covariates, *self.categorical, *self.random, *single]

    def _values(self, name: str) -> list[float]:
        given = getattr(self, name)
        if given is None:
            return list(GRID[name]) if self.model == "average" else [SINGLE[name]]
        if is_many(given) != (self.model == "average"):
            raise InputError(
                f"{name} is {given!r}. The proper model takes one value, and the average model a "
                "list of values to average over."
            )
        values = one_or_many(given)
        open_end = name == "rho" and self.model != "bayes"
        for value in values or [given]:
            is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
            if not is_number or not 0 <= value <= 1 or (value == 1 and open_end):
                limit = "below 1 (1 is the literal model)" if open_end else "1"
                raise InputError(f"{name} is {value!r}, but must be a number from 0 to {limit}.")
        return sorted({float(value) for value in values})


def _refuse_unmet(*needs: tuple[object, object, object, str]) -> None:
    """Each row is an option, its value (None or False if not given), its condition, and words."""
    for name, value, condition, requirement in needs:
        if value is not None and value is not False and not condition:
            raise InputError(f"The option {name} does not apply here: it needs {requirement}.")


def _choice(what: str, given: object, known: Iterable[str]) -> str:
    """One of the known words, in any letter case and with hyphens for underscores."""
    by_key = {fold(word): word for word in known}
    key = fold(str(given)).replace("-", "_").replace("normalized", "normalised")
    return by_key.get(key) or choose(f"The {what}", str(given), {w: w for w in by_key.values()})


def read_options(seed: int, threads: int | None, **given: Any) -> tuple[FitOptions, Run]:
    """Check all the options of a call, and start its run."""
    running = {name: given.pop(name) for name in ("executor", "progress") if name in given}
    options = Options(given)
    options.take(FitOptions)
    options.refuse_rest("a pathway fit")
    return FitOptions(**given), start_run(seed, threads, **running)
