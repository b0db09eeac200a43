"""Outcomes that a combination of columns predicts without error."""

import numpy as np
from scipy.optimize import linprog

from knockgraph.errors import InputError, listing
from knockgraph.pathway.design import Design
from knockgraph.pathway.matrices import Array, Mask
from knockgraph.pathway.problem import Problem


def refuse_separation(design: Design, family: str, n_covariates: int) -> None:
    """Refuse fixed effects that have no finite estimate, and name as few columns as will do."""
    if design.fixed.shape[1] == 1:
        return
    others = design.fixed[:, 1:]
    columns = np.column_stack([design.fixed[:, 0], (others - others.mean(0)) / others.std(0)])
    used = _separating(columns, design.y, family)
    if not used.any():
        return
    used[0] = True
    for j in np.flatnonzero(used)[:0:-1][:30]:
        used[j] = False
        used[j] = not _separating(columns[:, used], design.y, family).any()
    way_out = (
        "Use the default model, which shrinks the genes and interactions."
        if used[n_covariates:].any()
        else "Leave that covariate out, merge its rare levels, or make it a random intercept."
    )
    names = [design.names[j] for j in np.flatnonzero(used)[1:]]
    raise InputError(
        f"The outcome is separated by {listing(names)}: for some samples the fixed effects "
        f"predict it without error, so they have no finite estimate. {way_out}"
    )


def _separating(columns: Array, y: Array, family: str) -> Mask:
    """The columns of a direction in which the likelihood rises for ever, if there is one."""
    if family == "binomial":
        free, held = (2 * y - 1)[:, None] * columns, columns[:0]
    else:
        free, held = -columns[y == 0], columns[y > 0]
    found = linprog(
        -free.sum(axis=0), -free, np.zeros(len(free)), held, np.zeros(len(held)), bounds=(-1, 1)
    )
    if not found.success or -found.fun < 1e-6:
        return np.zeros(columns.shape[1], dtype=bool)
    return np.abs(found.x) > 1e-9


def separating_genes(problem: Problem) -> list[str]:
    """The genes whose values in the two classes of a binary response do not overlap."""
    ones, zeros = problem.genes[problem.y == 1], problem.genes[problem.y == 0]
    apart = (ones.min(axis=0) > zeros.max(axis=0)) | (ones.max(axis=0) < zeros.min(axis=0))
    return [problem.pathway.genes[j] for j in np.flatnonzero(apart)]
