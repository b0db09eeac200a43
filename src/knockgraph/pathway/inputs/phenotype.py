"""The response, the covariates and the groupings, in the samples that have them all."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.columns.recognition import LARGEST_VALUE
from knockgraph.io.saved_fit import Covariate
from knockgraph.io.tables.headings import names_identifier
from knockgraph.pathway.inputs.columns import Column, fixed_matrix, read_factor, read_response
from knockgraph.pathway.inputs.options import FitOptions
from knockgraph.pathway.inputs.samples import Samples
from knockgraph.pathway.model.families import Family
from knockgraph.pathway.model.matrices import Array
from knockgraph.pathway.model.problem import Factor, Problem

MIN_SAMPLES = 5
FEWEST_NAMED = 3
"""A saved fit withholds the name of a level that has fewer samples."""


class Phenotype:
    """All that the samples bring, but for their genes.

    ``problem`` adds a pathway and its expression. ``columns`` are those that it has used.
    """

    def __init__(self, samples: Samples, options: FitOptions) -> None:
        self.response, *others = (samples.column(name).name for name in options.columns())
        if self.response in others:
            raise InputError(
                f"The response {self.response!r} cannot also explain itself. Leave it out."
            )
        self.columns = {self.response, *others}
        self.samples = samples = _complete(samples, options)
        column = samples.column(self.response)
        family, y, self.outcomes, note = read_response(column, options.family, options.event)
        options.check_family(family.name)
        self.notes = (*samples.notes, *filter(None, [note]))
        self.covariates = tuple(_covariates(samples, options))
        fixed = fixed_matrix(self.covariates, samples.column, len(y))
        check_magnitude(samples, np.column_stack([y, fixed]))
        names = ("intercept", *(term for each in self.covariates for term in each.terms))
        dependence = _dependence(samples, options, family, y)
        self.problem = partial(
            Problem, family=family, y=y, fixed=fixed, fixed_names=names, **dependence
        )


def _complete(samples: Samples, options: FitOptions) -> Samples:
    as_levels = {*options.categorical, *options.random, options.subject, options.group}
    for name in options.columns():
        column = samples.column(name)
        if samples.names and name not in as_levels and column.is_numeric():
            missing = np.isnan(column.numbers())
        else:
            missing = np.array([not label for label in column.labels()], dtype=bool)
        if missing.any():
            names = listing(samples.names[k] for k in np.flatnonzero(missing))
            note = f"Left out for want of {column.name!r}: samples {names}."
            samples = samples.take(np.flatnonzero(~missing), note)
    if len(samples.names) < MIN_SAMPLES:
        raise InputError(
            f"{samples.name} has {len(samples.names)} samples with a value for "
            f"{listing(options.columns())}, and a fit needs at least {MIN_SAMPLES}."
        )
    return samples


def check_magnitude(samples: Samples, values: Array) -> None:
    if (np.abs(values) > LARGEST_VALUE).any():
        raise InputError(
            f"{samples.name} has infinite values, or some beyond {LARGEST_VALUE:g}. "
            "Change their units."
        )


def _covariates(samples: Samples, options: FitOptions) -> Iterator[Covariate]:
    """The covariates, and last the groups, which each have an intercept of their own."""
    as_levels = [*options.categorical, *filter(None, [options.group])]
    categorical = [samples.column(name).name for name in as_levels]
    named = [samples.column(name).name for name in options.covariates]
    subject = options.subject and samples.column(options.subject).name
    for column in map(samples.column, dict.fromkeys(named + categorical)):
        if column.is_numeric() and column.name not in categorical:
            yield Covariate(column.name)
            continue
        factor = _factor(column, "covariate")
        # The levels of a subject, or of a column of identifiers, are names however common.
        identifies = names_identifier(column.name) or column.name == subject
        rare = np.flatnonzero((np.bincount(factor.codes) < FEWEST_NAMED) | identifies)
        yield Covariate(column.name, factor.levels, tuple(factor.levels[k] for k in rare))


def _factor(column: Column, role: str) -> Factor:
    """A grouping that puts some samples together and keeps some apart."""
    factor = read_factor(column)
    if len(factor.levels) == 1:
        raise InputError(
            f"The {role} {column.name!r} is {factor.levels[0]!r} in every sample. Leave it out."
        )
    if len(factor.levels) == len(factor.codes):
        raise InputError(
            f"The {role} {column.name!r} has another value in every sample, so it cannot be told "
            "from the noise. Leave it out, or name the column that groups the samples."
        )
    return factor


def _dependence(samples: Samples, options: FitOptions, family: Family, y: Array) -> dict[str, Any]:
    """The fields of a `Problem` that say how its samples depend on each other."""
    subject = _factor(samples.column(options.subject), "subject") if options.subject else None
    random = [_factor(samples.column(name), "random intercept") for name in options.random]
    if subject and options.residual == "random_intercept":
        random.insert(0, subject)
    intercepts = {factor.column: factor for factor in random}
    if subject and subject.column in intercepts and options.residual == "compound_symmetry":
        raise InputError(
            f"Compound symmetry within {options.subject!r} is a random intercept already, so "
            "the two cannot be told apart. Keep one."
        )
    correlated = options.residual in ("ar1", "compound_symmetry")
    # If a factor's levels fix the response, its variance has no bound and absorbs everything.
    for factor in [subject, *random] if subject and correlated else random:
        if len(set(zip(factor.codes, y, strict=True))) == len(factor.levels):
            raise InputError(
                f"The response never varies within a level of {factor.column!r}, so its samples "
                "are not repeated measures of it. Average them, to one row per level."
            )
    asked = options.overdispersion
    if family.name == "poisson" and (options.model == "average" if asked is None else asked):
        intercepts[None] = Factor(None, samples.names, np.arange(len(y)))
    return {
        "subject": subject,
        "correlation": options.residual if correlated else None,
        "time": _times(samples.column(options.time), subject) if options.time and subject else None,
        "intercepts": tuple(intercepts.values()),
        "group": _factor(samples.column(options.group), "group") if options.group else None,
    }


def _times(column: Column, subject: Factor) -> Array:
    times = column.numbers()
    first_at: dict[tuple[int, float], int] = {}
    for sample, key in enumerate(zip(subject.codes, times, strict=True)):
        if first_at.setdefault(key, sample) != sample:
            raise InputError(
                f"{column.place(sample)}: the subject {subject.levels[key[0]]!r} has two samples "
                f"at time {key[1]:g}, which AR1 cannot hold. Average them, or use a random "
                "intercept."
            )
    return times
