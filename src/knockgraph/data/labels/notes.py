"""What the user is told about labels: how they were read, and which look like typos."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from knockgraph._runtime.errors import listing
from knockgraph._runtime.wording import series
from knockgraph.data.controls import is_blank
from knockgraph.data.dataset import Condition, Guides
from knockgraph.data.labels.names import Names
from knockgraph.data.words import Words
from knockgraph.io.identifiers import known_genes
from knockgraph.io.tables.cells import heading
from knockgraph.io.tables.headings import gene_behind_date

FEW_ROWS = 5

# Past this, combinations are of guides that met by chance, and are rare by design.
_MANY = 200
_COMPARISONS = 100_000
_GUIDE = re.compile(r"^(?:sg|si|sh)?[_-]?(.+?)[_.\- ]?(?:(?:s?g|si|sh|guide|rep)?\d\d?|k[od]|oe)?$")
_LIKE_CONTROL = re.compile(
    r"control|ctrl|ctl|^ntc?(g?\d|$)|n[o]n?target|wildtype|^wt|mock|scr|dmso|vehicle|untreated"
    r"|unperturbed|^neg|^obs|safe|baseline|^luc|lacz|gfp"
)


def spelling_notes(of_label: dict[str, Condition], labels: Words, respelt: bool) -> Iterator[str]:
    blank = [label for label, found in of_label.items() if is_blank(label) and not found.targets]
    if blank:
        count = sum(labels.counts[label] for label in blank)
        yield f"Rows with no label ({count:,}) were taken as controls."
    changed = [
        f"{label!r} as {condition.label!r}"
        for label, condition in of_label.items()
        if label != condition.label and label not in blank
    ]
    if changed and respelt:
        yield f"Read the label {series(changed, 6)}."


def guide_notes(guides: Guides, origin: str) -> Iterator[str]:
    each = np.diff(guides.carried.indptr)
    targets = set(guides.targets) - {None}
    yield (
        f"The guides {origin}: {len(guides.names):,} guides for {len(targets):,} targets, "
        f"{guides.targets.count(None):,} of them controls; {each.mean():.1f} per row."
    )
    if not each.all():
        yield f"Rows with a label but no guide ({np.sum(each == 0):,}) are kept, by their label."


def cause_notes(causes: list[str], names: Names) -> Iterator[str]:
    if not causes:
        return
    yield f"Perturbed but not measured, so learned as causes of their own: {listing(causes, 12)}."
    if pairs := list(_near_misses(causes, names.variables)):
        yield (
            f"These nearly match a variable, and were not taken for it: {series(pairs, 20)}. If "
            "they are the same, say so in a design table or, for guides such as STAT1_g2, with the "
            "pattern option."
        )
    if like_controls := [cause for cause in causes if _LIKE_CONTROL.search(heading(cause))]:
        yield f"If these are controls, name them in the controls option: {listing(like_controls)}."
    if all(cause.isdecimal() and len(cause) <= len(str(len(names.variables))) for cause in causes):
        yield "If the labels are the numbers of columns, set the column_numbers option."


def _near_misses(causes: list[str], variables: list[str]) -> Iterator[str]:
    def bare(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    known = {bare(gene_behind_date(name) or name): name for name in variables}
    known = {**{key[1:]: name for key, name in known.items() if key[:1] in ("p", "x")}, **known}
    for number, cause in enumerate(causes):
        guide = _GUIDE.match(cause.casefold())
        forms = [gene_behind_date(cause, serial=True) or cause, *re.split(r"[\W_]+", cause)]
        keys = [key for key in map(bare, [*forms, guide[1] if guide else ""]) if key in known]
        if not keys and (number + 1) * len(known) <= _COMPARISONS and not known_genes([cause]):
            close = difflib.get_close_matches(bare(cause), known, n=5, cutoff=0.65)
            keys = [key for key in close if _is_typo(bare(cause), key)]
        if keys and keys[0]:
            yield f"{cause!r} ({known[keys[0]]!r}?)"


def _is_typo(typed: str, meant: str) -> bool:
    """Whether two names differ as by a typo: letters swapped, or one in five wrong."""
    is_swapped = sorted(typed) == sorted(meant)
    return is_swapped or difflib.SequenceMatcher(a=typed, b=meant).ratio() >= 0.8


def size_notes(conditions: list[Condition], sizes: list[int]) -> Iterator[str]:
    if all(condition.targets for condition in conditions):
        yield (
            "There are no controls, so conditions can only be compared with each other. If a label "
            "marks the controls, name it in the controls option."
        )
    times = Counter(target.name for condition in conditions for target in condition.targets)
    if always := sorted(name for name, count in times.items() if count == len(conditions)):
        yield (
            f"Perturbed in every row: {listing(always)}. Neither what regulates them nor the "
            "effect of perturbing them can be learned by comparison."
        )
    few = [
        f"{condition.label!r} ({size})"
        for condition, size in zip(conditions, sizes, strict=True)
        if size < FEW_ROWS and not (len(condition.targets) > 1 and len(conditions) > _MANY)
    ]
    if len(few) == len(conditions):
        yield f"Every condition has fewer than {FEW_ROWS} rows."
    elif few:
        yield f"Conditions with too few rows to say much, but still kept apart: {series(few, 12)}."
