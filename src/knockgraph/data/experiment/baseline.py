"""Kinds of control that differ from each other are not pooled."""

from collections.abc import Sequence

import numpy as np

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.controls import control_kind
from knockgraph.data.dataset import Condition, Dataset, Target, noted
from knockgraph.data.experiment.anova import Anova
from knockgraph.data.groupings import Codes

# In order of preference: first the kind of control that was treated most like the perturbed rows.
_FOR_GENES = ("cutting", "reagent", "plain", "mock", "untreated", "vehicle")
_FOR_DRUGS = ("vehicle", "plain", "mock", "untreated", "reagent", "cutting")


def with_matching_controls(data: Dataset, anova: Anova, batches: Sequence[Codes]) -> Dataset:
    """Controls that differ from the kind that matches the perturbations become perturbations."""
    kinds = np.array(["" if c.targets else control_kind(c.label) for c in data.conditions])
    targets = [target for condition in data.conditions for target in condition.targets]
    if len(set(kinds) - {""}) < 2 or not targets:
        return data
    are_drugs = {t.is_drug or t.kind == "activity" or t.dose is not None for t in targets}
    orders = (_FOR_DRUGS if is_drug else _FOR_GENES for is_drug in sorted(are_drugs))
    best, *also = (next(kind for kind in order if kind in kinds) for order in orders)
    guides = None if data.guides is None else data.guides.first_of_row
    is_best = (kinds == best)[data.condition_of_row]

    def differs(kind: str) -> bool:
        among = is_best | (kinds == kind)[data.condition_of_row]
        given = [np.zeros(data.n_rows, int), *batches]
        replicated = guides is not None and len(np.unique(guides[among])) > 3
        return anova.compare(is_best * 1, given, guides if replicated else None, among).is_clear

    apart = list(filter(differs, sorted(set(kinds) - {"", best})))
    if not apart:
        return data

    def labels(chosen: Sequence[str]) -> str:
        return listing(data.conditions[k].label for k in np.flatnonzero(np.isin(kinds, chosen)))

    if set(also) & set(apart):
        raise InputError(
            f"The controls {labels([best])} and {labels(also)} differ from each other, and the "
            "perturbations seem to be both genes and drugs. Name the baseline in the controls "
            "option; or, to give each its own, name a column that tells them apart in batch."
        )
    conditions = tuple(
        Condition(c.label, (Target(c.label, is_drug=True),)) if kind in apart else c
        for c, kind in zip(data.conditions, kinds, strict=True)
    )
    note = (
        f"The baseline is {labels([best])}, which matches the perturbations. These controls differ "
        f"from it, and are compared with it: {labels(apart)}. The controls option changes that."
    )
    return noted(data, note, conditions=conditions)
