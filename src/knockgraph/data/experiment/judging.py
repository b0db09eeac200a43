"""What each column beside the measurements does: replicate, shift the baseline, or respond."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.dataset import Dataset
from knockgraph.data.experiment.anova import CLEAR, Anova
from knockgraph.data.groupings import (
    Codes,
    connected,
    count,
    crossed,
    evenness,
    is_nested,
    of_groups,
)
from knockgraph.data.preparation.groups import group_of_rows, is_combinatorial
from knockgraph.data.words import Words
from knockgraph.io.tables.cells import mostly_numeric
from knockgraph.io.tables.headings import (
    names_batch,
    names_cell_state,
    names_individual,
    names_replicate,
    names_setting,
)

_SUGGESTIVE = 2.0
"""The z-score from which a likely column is the unit of replication. It is low, since a needless
unit costs a little power and a missed one costs false calls."""
_MOST_SMALL_WELLS, _SMALL_WELL = 2000, 30
_FEWEST_CONTROLS = 8
_FEWEST_TO_CHOOSE = 10


def _are_many_and_small(wells: Codes) -> bool:
    """As in a pooled screen, where each batch has a few cells of very many conditions."""
    return bool(_MOST_SMALL_WELLS < wells.max() > len(wells) / _SMALL_WELL)


class ColumnJudge:
    """A *well* is the rows of one condition that share a level of a column, such as a donor.

    ``strata`` are the contexts and times, each with its own controls.
    """

    def __init__(self, data: Dataset, anova: Anova, strata: Sequence[Codes]) -> None:
        self._data, self._anova = data, anova
        self.conditions = group_of_rows(data, pool_controls=True)
        self._stratum = crossed(np.zeros(data.n_rows, int), *strata)
        self._groups = crossed(self.conditions, self._stratum)
        self._guides = None if data.guides is None else data.guides.first_of_row

    def is_crossed(self, words: Words) -> bool:
        """Whether the levels share conditions, so that they can be compared with each other."""
        return connected(self.conditions, words.codes)[0] == 1

    def choose_subject(self, columns: Mapping[str, Words], batches: Collection[str]) -> str | None:
        """The coarsest column whose wells differ by more than the finer ones explain.

        Donors and animals are the units whatever the data show.
        """
        if is_combinatorial(self._data):
            return None
        wells = {
            name: crossed(self._groups, words.codes)
            for name, words in columns.items()
            if self._may_replicate(name, words, name in batches)
        }
        chosen = None
        for name in sorted(wells, key=lambda name: -wells[name].max()):
            words, is_crossed = columns[name], self.is_crossed(columns[name])
            if not self._replicates(wells[name], is_crossed):
                continue
            if is_crossed and not names_individual(name) and _are_many_and_small(wells[name]):
                continue
            if is_crossed and self._guides_replicate():
                is_unit = self.guides_share_wells(words)
            elif names_individual(name):
                is_unit = True
            elif chosen is None or is_nested(wells[chosen], wells[name]):
                given = [self._groups, words.codes] if is_crossed else [self._groups]
                finer = wells[chosen] if chosen else None
                found = self._anova.compare(wells[name], given, finer, self._quiet)
                is_expected = name in batches or names_replicate(name) or not is_crossed
                is_unit = found.most > (_SUGGESTIVE if is_expected and not chosen else CLEAR)
            else:
                is_unit = False
            chosen = name if is_unit else chosen
        return chosen

    def guides_share_wells(self, subject: Words) -> bool:
        """Whether a target's guides have offsets in common, and so are no replicates."""
        wells = crossed(self._groups, subject.codes)
        if self._guides is None or is_nested(wells, self._guides):
            return False
        if not self.is_crossed(subject):
            return True
        given = [crossed(self._groups, self._guides), subject.codes]
        return self._anova.compare(wells, given, self._guides, self._quiet).most > 2 * CLEAR

    def judge(
        self, columns: Mapping[str, Words], batches: Sequence[Codes], subject: Words | None
    ) -> tuple[list[str], list[str]]:
        """The columns to adjust for, and the cell states to test. Unclear ones raise an error."""
        adjusted: list[str] = []
        states, unclear, amounts = [], [], []
        wells = None if subject is None else crossed(self._groups, subject.codes)
        for name, words in columns.items():
            if is_nested(self._groups, words.codes) or self._follows_guides(words):
                continue
            given = [*batches, *(columns[each].codes for each in adjusted)]
            is_uneven, is_planned = evenness(self._groups, words.codes)
            of_wells = wells is not None and is_nested(wells, words.codes)
            is_known = names_batch(name) or names_setting(name) or names_individual(name)
            if names_cell_state(name) and not of_wells:
                if is_uneven and count(words.codes[self._data.is_control]) > 1:
                    states.append(name)
            elif is_known or names_replicate(name) or of_wells or is_planned:
                units = wells if of_wells else None
                if self._anova.compare(words.codes, [self._groups, *given], units).is_clear:
                    adjusted.append(name)
            elif (
                is_uneven
                and not is_nested(words.codes, self.conditions)
                and self._explains_controls(words, given)
            ):
                unclear.append(name)
            elif is_uneven and self._divides_responses(words, given):
                amounts.append(name)
        if unclear:
            raise InputError(
                f"Expression among the controls differs by {listing(unclear)}, and the "
                "perturbations differ in their mix of it. If that was set before they acted, name "
                "the column in the batch, context or subject option. If it is a response, such as "
                "a cell state, name it in phenotypes. To leave it unused, name it in ignore."
            )
        if amounts:
            raise InputError(
                f"The response to a perturbation differs by {listing(amounts)}, which is constant "
                "among the controls. Name the column in the dose, time or subject option, or in "
                "ignore."
            )
        return adjusted, states

    @cached_property
    def _quiet(self) -> NDArray[np.bool_]:
        """The rows of the controls and the weaker perturbations. Strong ones may vary by batch."""
        groups = self._groups
        strength = self._anova.distances(groups, self._stratum)
        if len(strength) < _FEWEST_TO_CHOOSE:
            return np.ones(len(groups), bool)
        return (strength <= np.median(strength))[groups] | self._data.is_control

    def _may_replicate(self, name: str, words: Words, is_batch: bool) -> bool:
        if names_cell_state(name) or names_setting(name) or self._follows_guides(words):
            return False
        if is_batch or names_batch(name) or names_individual(name) or names_replicate(name):
            return True
        if self.is_crossed(words):
            return not evenness(self._groups, words.codes)[0]
        # A column that says which cells responded, as Mixscape's does, is constant in the controls.
        return count(words.codes[self._data.is_control]) > 1

    def _follows_guides(self, words: Words) -> bool:
        """Whether a column only says something of the guide, as its sequence does."""
        guides = self._guides
        return guides is not None and is_nested(guides, words.codes) and not self.is_crossed(words)

    def _replicates(self, wells: Codes, is_crossed: bool) -> bool:
        """Whether wells have several rows, and conditions have several wells."""
        repeated = np.bincount(of_groups(wells, self._groups)) > 1
        is_control = of_groups(self._groups, self._data.is_control * 1) > 0
        enough = repeated[~is_control].mean() > 0.5 or (repeated.any() and not is_crossed)
        return bool(enough and wells.max() + 1 < len(wells))

    def _guides_replicate(self) -> bool:
        if self._data.guides is None:
            return False
        targets = self._data.guides.targets
        return targets.count(None) > 2 or len(targets) > 1.5 * len(set(targets))

    def _explains_controls(self, words: Words, given: Sequence[Codes]) -> bool:
        control = self._data.is_control
        among = control if control.sum() >= _FEWEST_CONTROLS else None
        return self._anova.compare(words.codes, [self._groups, *given], among=among).is_clear

    def _divides_responses(self, words: Words, given: Sequence[Codes]) -> bool:
        """Whether the response differs by this column: in some genes for numbers, else in most."""
        if len(words.values) < 3 or is_combinatorial(self._data):
            return False
        if count(words.codes[self._data.is_control]) != 1:
            return False
        found = self._anova.compare(crossed(self._groups, words.codes), [self._groups, *given])
        return found.is_clear if mostly_numeric(words.counts) else found.most > CLEAR
