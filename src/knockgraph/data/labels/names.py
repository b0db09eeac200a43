"""What a name in a label or a design stands for: a variable, nothing, another gene or a drug."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.controls import control_kind, is_blank, is_control, is_uncalled, may_be_gene
from knockgraph.data.dataset import Condition, Target
from knockgraph.io.identifiers import GeneIds, case_rule, known_genes, match_genes
from knockgraph.io.tables.cells import label_key

_WORDS = re.compile(r"[^+|;,&]+"), re.compile(r"[^+|;,&_/:\s]{3,}")
_FAMILY = 3
"""A name is a gene's if so many measured genes differ from it in their numbers alone."""


class Names:
    """Finds a variable by its name: exactly, up to letter case and spaces, or by another id."""

    def __init__(
        self, variables: Iterable[str], repeated: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self.variables = list(variables)
        self._exact = {name: [name] for name in self.variables}
        for name, copies in (repeated or {}).items():
            if kept := [copy for copy in copies if copy in self._exact]:
                self._exact[name] = kept
        self._matched: dict[str, str] = {}
        self._other_controls: set[str] = set()
        self.is_other = case_rule(self.variables)

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name in self._exact:
            folded.setdefault(label_key(name), []).append(name)
        return folded

    def match(
        self,
        labels: Iterable[str],
        aliases: Mapping[str, Sequence[str]] | None,
        gene_ids: GeneIds | None,
    ) -> tuple[str, ...]:
        """Learn the ids and other symbols that these labels use, and return notes about them."""
        parts = {part.strip() for label in labels for part in _WORDS[0].findall(label)}
        controls = (part for part in parts if is_control(part) and not may_be_gene(part))
        self._other_controls = {control_kind(control) for control in controls} - {"vehicle"}
        parts = set(filter(self._is_unknown, parts))
        parts |= {word for part in parts for word in _WORDS[1].findall(part)}
        wanted = sorted(filter(self._is_unknown, parts))
        matches = match_genes(wanted, self.variables, aliases, gene_ids)
        self._matched |= matches.found
        return matches.notes

    def spelling(self, name: str) -> str | None:
        """The name as the data spell it."""
        if name in self._exact:
            return name
        alike = self._alike(name)
        if len(alike) > 1:
            raise InputError(
                f"The target {name!r} could be {listing(alike)}. Spell it as the data do."
            )
        return alike[0] if alike else self._matched.get(name)

    def columns(self, name: str) -> list[str]:
        """The variables of that name, of which there are several if a gene has several probes."""
        return self._exact.get(self.spelling(name) or "", [])

    def is_nothing(self, name: str) -> bool:
        """Whether a name is a word for a control or for no guide, and no variable's."""
        if name in self._exact or self._is_gene(name):
            return False
        return is_control(name) or is_blank(name) or is_uncalled(name)

    def is_known(self, name: str) -> bool:
        return name in self._matched or not self._is_unknown(name)

    def _is_unknown(self, name: str) -> bool:
        return not (name in self._exact or self._alike(name) or self.is_nothing(name))

    def _is_gene(self, name: str) -> bool:
        """CNTRL is the gene beside another control, and CTRL beside non-targeting guides."""
        if "ctrl" in name.casefold() and not self._other_controls & {"reagent", "cutting"}:
            return False
        return bool(self._other_controls) and may_be_gene(name)

    def _alike(self, name: str) -> list[str]:
        spelt = self._folded.get(label_key(name), [])
        return [variable for variable in spelt if not self.is_other(name, variable)]


def with_drugs(
    conditions: Sequence[Condition], variables: Collection[str], guided: Collection[str | None] = ()
) -> tuple[list[Condition], list[str]]:
    """Mark the drugs, and say what was decided. The ``guided`` targets have guides."""
    measured, guided = set(variables), set(guided)

    def is_open(target: Target) -> bool:
        is_stated = target.direction is not None or target.kind != "auto"
        return not (is_stated or target.name in measured or target.name in guided)

    names = sorted({t.name for condition in conditions for t in condition.targets if is_open(t)})
    if not names:
        return list(conditions), []
    families = Counter(map(_without_numbers, measured))
    genes = known_genes(names) | {n for n in names if families[_without_numbers(n)] >= _FAMILY}
    drugs = set(names) - genes
    notes = []
    if genes:
        notes.append(f"Taken as genes, by their names: {listing(sorted(genes))}.")
    if drugs:
        notes.append(
            "Taken as drugs or other things that were given, as they have no guides and are no "
            f"known genes: {listing(sorted(drugs))}. A design's direction makes one a gene."
        )

    def marked(condition: Condition) -> Condition:
        targets = (replace(t, is_drug=t.name in drugs and is_open(t)) for t in condition.targets)
        return replace(condition, targets=tuple(targets))

    return list(map(marked, conditions)) if drugs else list(conditions), notes


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "0", name)
