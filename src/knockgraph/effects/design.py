"""Which rows inform which effect.

A *unit* is what gets a mean of its own: a guide, or a condition's rows where there are no guides.
Units are pooled into the perturbations that are the rows of the table.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import InputError
from knockgraph.data.dataset import Condition, Dataset, Target, told_apart
from knockgraph.data.groupings import count, crossed, is_nested, membership, of_groups
from knockgraph.data.preparation.groups import ENOUGH_CELLS, is_combinatorial
from knockgraph.effects.significance import Array

CONTROL = -1
MOST_OVERLAPPING = 12_000
"""The most units that can share rows with others: their normal equations are dense."""


@dataclass(frozen=True, eq=False)
class Design:
    """The layout of an experiment.

    Attributes
    ----------
    conditions
        The perturbations.
    units
        In order of ``perturbation``, which is a position in ``conditions`` or CONTROL. The
        ``guide`` is empty where there is none. Units that are not ``fitted`` are outside the
        regression: controls, and combinations whose rows the singles need.
    carried, nuisance
        Rows × units; and rows × terms, of which the first is the intercept.
    half
        For each row, 0 or 1.
    cells, well
        How many of the data's rows each row stands for; and the well that it is to be averaged
        into, if the independent units are not the rows.
    controls_are_subjects
        Whether each subject's controls are a unit, for want of control guides to pose as targets.
    """

    conditions: tuple[Condition, ...]
    units: pd.DataFrame
    carried: sparse.csr_array
    nuisance: sparse.csr_array
    context: Array
    half: Array
    cells: Array
    well: Array | None
    controls_are_subjects: bool
    split_by: str | None
    notes: tuple[str, ...]


def lay_out(data: Dataset) -> Design:
    """Find the units of a data set, and split its rows in two."""
    conditions, parts = _single_targets(data)
    if not conditions:
        raise InputError(
            "No row is perturbed, so there are no effects to estimate. Name the column that says "
            "what was done to each row, with targets= (or --targets)."
        )
    rows, perturbations = parts[data.condition_of_row].nonzero()
    entries = pd.DataFrame({"row": rows, "perturbation": perturbations})
    entries = _with_guides(data, entries, conditions).assign(fitted=lambda e: e.perturbation >= 0)
    entries = _with_combinations(data, entries, conditions, parts)
    entries, notes = _within_limit(entries)
    control = entries["perturbation"] == CONTROL
    subject = data.subject_of_row
    by_subject = subject is not None and entries["guide"][control].nunique() == 1
    if by_subject:
        names = np.array(data.subjects, object)[subject]
        entries.loc[control, "guide"] = names[entries["row"][control]]
    unit = entries.groupby(["perturbation", "guide"]).ngroup().to_numpy()
    units = entries.iloc[of_groups(unit, np.arange(len(unit)))].drop(columns="row")
    carried = sparse.csr_array(
        (np.ones(len(unit)), (entries["row"], unit)), shape=(data.n_rows, len(units))
    )
    context = np.zeros(data.n_rows, int) if data.context_of_row is None else data.context_of_row
    well = _wells(data, carried, context)
    half, split_by = _split(data, carried, units["perturbation"].to_numpy(), context, well)
    intercept = sparse.csr_array(np.ones((data.n_rows, 1)))
    return Design(
        tuple(conditions),
        units.reset_index(drop=True),
        carried,
        sparse.hstack([intercept, data.nuisance_terms()], format="csr"),
        context,
        half,
        np.ones(data.n_rows, int),
        well,
        by_subject,
        split_by,
        notes,
    )


def _single_targets(data: Dataset) -> tuple[list[Condition], sparse.csr_array]:
    """The single perturbations, and which of them make up each of the data's conditions.

    Two labels for one target, such as two drugs, stay apart unless guides tell the rows apart.
    """
    singles: dict[object, Condition] = {}
    labels = Counter(condition.targets for condition in data.conditions)

    def key(condition: Condition) -> object:
        pooled = labels[condition.targets] == 1 or data.guides is not None
        return condition.targets[0] if pooled else condition.label

    by_name: dict[object, object] = {}
    for condition in data.conditions:
        if len(condition.targets) == 1:
            shared = labels[condition.targets] > 1 and data.guides is not None
            singles[key(condition)] = _named(condition.targets[0], {}) if shared else condition
            by_name.setdefault(_level(condition.targets[0]), key(condition))
    taken = {condition.label for condition in data.conditions}

    def part(target: Target) -> object:
        if target not in singles and target.name in taken and _level(target) in by_name:
            return by_name[_level(target)]
        taken.add(singles.setdefault(target, _named(target, taken)).label)
        return target

    keys = [
        [key(c)] if len(c.targets) == 1 else list(map(part, c.targets)) for c in data.conditions
    ]
    return list(told_apart(singles.values())), membership(keys, singles)


def _level(target: Target) -> object:
    return target.name, target.dose, target.time


def _named(target: Target, taken: Collection[str]) -> Condition:
    """A condition for a target that has no label of its own."""
    amounts = {"dose": target.dose, "time": target.time}
    words = [f"{axis} {amount:g}" for axis, amount in amounts.items() if amount is not None]
    if words:
        return Condition(f"{target.name} ({', '.join(words)})", (target,), target.name)
    return Condition(
        f"{target.name} ({target.kind})" if target.name in taken else target.name, (target,)
    )


def _with_guides(data: Dataset, entries: pd.DataFrame, singles: list[Condition]) -> pd.DataFrame:
    """Name the guide behind each (row, perturbation), and add the controls.

    The row's condition decides. A guide for none of its targets stands for the one target that
    lacks a guide, if there is one, and is otherwise a control.
    """
    if data.guides is None:
        entries = entries.assign(guide="")
    else:
        names = [condition.targets[0].name for condition in singles] + [*data.guides.targets]
        of_single, of_guide = np.split(pd.factorize(pd.Series(names))[0], [len(singles)])
        rows, guides = data.guides.carried.nonzero()
        carried = pd.DataFrame({"row": rows, "guide": guides, "name": of_guide[guides]})
        entries = entries.assign(name=of_single[entries["perturbation"]])
        both = entries.merge(carried, "outer", ["row", "name"]).drop(columns="name")
        bare, spare = both["guide"].isna(), both["perturbation"].isna()
        unguided = both[bare].drop_duplicates("row", keep=False).set_index("row")["perturbation"]
        both.loc[spare, "perturbation"] = both["row"][spare].map(unguided).fillna(CONTROL)
        replaced = bare & both["row"].isin(unguided.index.intersection(both["row"][spare]))
        entries = _name_guides(both[~replaced].fillna(-1).astype(int), data.guides.names)
    unnamed = np.ones(data.n_rows, bool)
    unnamed[entries["row"]] = False
    labels = np.array([condition.label for condition in data.conditions], dtype=object)
    rows = np.flatnonzero(unnamed)
    controls = {"row": rows, "perturbation": CONTROL, "guide": labels[data.condition_of_row[rows]]}
    return pd.concat([entries, pd.DataFrame(controls)], ignore_index=True)


def _name_guides(entries: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """Guides of one target in one row do not add up: they are one construct, or count as one."""
    keys, text = ["row", "perturbation"], np.array([*names, ""], dtype=object)
    has_sibling = entries.duplicated(keys, keep=False)
    several = entries[has_sibling].sort_values([*keys, "guide"])
    entries, several = (e.assign(guide=text[e["guide"]]) for e in (entries[~has_sibling], several))
    starts = np.flatnonzero(~several.duplicated(keys))
    first = several.iloc[starts]
    joined = np.add.reduceat(several["guide"].to_numpy(object) + "+", starts)
    joined = pd.Series([name[:-1] for name in joined], first.index, object)
    own_unit = joined.map(joined.value_counts()) >= ENOUGH_CELLS
    own_unit |= ~first["guide"].isin(entries["guide"])
    first = first.assign(guide=joined.where(own_unit, first["guide"]))
    return pd.concat([entries, first], ignore_index=True)


def _with_combinations(
    data: Dataset, entries: pd.DataFrame, conditions: list[Condition], parts: sparse.csr_array
) -> pd.DataFrame:
    """Give each well-tried combination a unit, and append it to ``conditions``.

    Its rows leave the regression if its singles have enough of their own, since it may depart
    from their sum.
    """
    rows, order = np.bincount(data.condition_of_row), np.diff(parts.indptr)
    enough = float(ENOUGH_CELLS)
    # Where guides fall into cells by chance, many cells have more than three.
    if rows[order > 3].sum() <= 0.05 * data.n_rows:
        enough = min(enough, np.median(rows[order == 1]) / 2 if (order == 1).any() else 1)
    well_tried = np.flatnonzero((order > 1) & (rows >= enough))
    alone = parts.T @ (rows * (order == 1))
    apart = np.zeros(len(rows), bool)
    apart[well_tried] = parts[well_tried] @ (alone < enough) == 0
    position = np.full(len(rows), -1)
    position[well_tried] = len(conditions) + np.arange(len(well_tried))
    conditions += [data.conditions[k] for k in well_tried]
    own = np.flatnonzero(position[data.condition_of_row] >= 0)
    labels = data.condition_of_row[own]
    added = {"row": own, "perturbation": position[labels], "guide": "", "fitted": apart[labels]}
    kept = entries[~apart[data.condition_of_row[entries["row"]]]]
    return pd.concat([kept, pd.DataFrame(added)], ignore_index=True)


def _within_limit(entries: pd.DataFrame) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Where the regression would be too large, leave out the few cells with several guides."""
    targets = np.bincount(entries["row"], entries["fitted"])
    crowded = targets[entries["row"]] > 1
    sharing = entries[crowded & entries["fitted"]]
    overlapping = len(sharing.drop_duplicates(["perturbation", "guide"]))
    if overlapping <= MOST_OVERLAPPING:
        return entries, ()
    if 2 * (cells := np.count_nonzero(targets > 1)) > np.count_nonzero(targets):
        raise InputError(
            f"{overlapping:,} guides share cells with others, and the regression on them can take "
            f"{MOST_OVERLAPPING:,}. Leave out guides=, so that it runs on their targets."
        )
    note = (
        f"Left out {cells:,} cells with several targets: a regression on {overlapping:,} "
        "guides is too large, and most cells have one."
    )
    return entries[~crowded], (note,)


def _wells(data: Dataset, carried: sparse.csr_array, context: Array) -> Array | None:
    """The rows that share their units and their subject."""
    if data.subject_of_row is None or is_combinatorial(data):
        return None
    # Sums of random numbers tell sets of units apart.
    units = pd.factorize(carried @ np.random.default_rng(0).random(carried.shape[1]))[0]
    well = crossed(context, data.stratum_of_row, data.subject_of_row, units)
    return well if count(well) < data.n_rows else None


def _split(
    data: Dataset,
    carried: sparse.csr_array,
    perturbation: Array,
    context: Array,
    well: Array | None,
) -> tuple[Array, str | None]:
    """The most independent halves in which most perturbations, and the controls, occur twice.

    No well is divided.
    """
    rows, units = carried.nonzero()
    group = crossed(perturbation[units], context[rows])
    is_control = np.bincount(group, perturbation[units] == CONTROL) > 0
    unit = np.zeros(data.n_rows, int)
    unit[rows] = units
    smallest = np.arange(data.n_rows) if well is None else well

    def divides(half: Array) -> bool:
        in_second = np.bincount(group, half[rows])
        both = (in_second > 0) & (in_second < np.bincount(group))
        return bool(both[is_control].all() and both.mean() > 2 / 3)

    def alternate(parts: Array, *within: Array | None) -> Array:
        """Whole parts go to each half in turn, in order of size within what they belong to."""
        outer = [of_groups(parts, codes) for codes in within if codes is not None]
        return (np.lexsort((np.bincount(parts), *outer)).argsort() % 2)[parts]

    def ways() -> Iterator[tuple[Array, str]]:
        by_row = alternate(smallest, data.stratum_of_row, unit, context)
        if data.guides is not None and len(rows) < 1.5 * data.n_rows:
            has_siblings = (np.bincount(perturbation + 1) > 1)[perturbation + 1][unit]
            by_guide = alternate(unit, perturbation[unit])
            if divides(np.where(perturbation[unit] == CONTROL, by_row, by_guide)):
                yield np.where(has_siblings, by_guide, by_row), "guide"
        if (subject := data.subject_of_row) is not None:
            levels = data.stratum_of_row, perturbation[unit], context
            nesting = [codes for codes in levels if codes is not None and is_nested(subject, codes)]
            yield alternate(subject, *nesting), "subject"
        if well is None and data.batch_of_row is not None:
            yield alternate(data.batch_of_row, context), "batch"
        yield by_row, "row" if well is None else "subject"

    return next((way for way in ways() if divides(way[0])), (np.zeros(data.n_rows, int), None))
