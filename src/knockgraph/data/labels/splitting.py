"""The targets or guides that one label joins."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from functools import cache

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.labels.names import Names
from knockgraph.data.words import Words

# A plus sign between underscores is a guide's strand, and a comma before a transcript is within it.
PLUS = re.compile(r"\s*(?<![_(])\+\s*|\s*\+(?![_)])\s*")
JOINS = re.compile(rf"{PLUS.pattern}|\s*[|;]\s*")
LISTS = re.compile(rf"{JOINS.pattern}|\s*(?:&|,(?!ENS[A-Z]*T\d))\s*")
# These occur within names too.
SEPARATORS = (r"\s*[,&/]\s*", "_+", ":+", r"\s+(?:(?:and|x)\s+)?", "-")

_SYMBOL = re.compile(r"(?!(?i:s?g|s[ih]|s?grna|guide|rep|day)\d)[A-Z][A-Za-z\d.-]{2,}")
_MOST_PIECES = 24
_QUOTED = re.compile("'[^']*'|\"[^\"]*\"")
_PRINTED_LIST = re.compile(rf"(?:[\[({{]|c\()(?:\s*(?:{_QUOTED.pattern}),?)*[\])}}]")


def without_brackets(label: str) -> str:
    """A list as Python or R prints it into a file, with its names joined by +.

    >>> without_brackets("['A', 'B']"), without_brackets('c("A", "B")'), without_brackets("[A]")
    ('A+B', 'A+B', '[A]')
    """
    if not _PRINTED_LIST.fullmatch(label):
        return label
    return "+".join(name[1:-1] for name in _QUOTED.findall(label))


def cover(text: str, separator: str, is_known: Callable[[str], bool]) -> list[str]:
    """Cut at a separator so as to leave as little as can be that is not known.

    >>> cover("HLA_A_MYC_x", "_", {"HLA_A", "MYC"}.__contains__)
    ['HLA_A', 'MYC', 'x']
    """
    marks = re.split(f"({separator})", text)
    if not 1 < len(marks) < 2 * _MOST_PIECES:
        return [text]
    best: dict[int, tuple[int, int, list[str]]] = {0: (0, 0, [])}
    for stop in range(2, len(marks) + 2, 2):
        choices = []
        for start in range(0, stop, 2):
            piece = "".join(marks[start : stop - 1])
            unknown, count, pieces = best[start]
            known = piece != text and is_known(piece)
            if known or start == stop - 2:
                choices.append((unknown + (not known), count - 1, [*pieces, piece]))
        best[stop] = min(choices)
    return best[len(marks) + 1][2]


class Splitter:
    """Splits a label at a mark if the pieces are known names, or occur in other labels.

    So STAT1+JAK2, KLF1_NegCtrl0 and A/B are pairs, while "Ca2+ influx" and STAT1_g2 are not.
    """

    def __init__(
        self, labels: Collection[str], is_known: Callable[[str], bool], variables: Collection[str]
    ) -> None:
        self._is_name, self._is_variable = cache(is_known), set(variables).__contains__
        joined = {label: JOINS.split(label) for label in labels}
        seen = Counter(p for label, parts in joined.items() if " " not in label for p in set(parts))
        recurring = (part for part, count in seen.items() if count > 1)
        self._others = set(map(str.casefold, (*labels, *recurring)))
        self._parts = {n: own if self._are_joined(n, own) else [n] for n, own in joined.items()}
        self._within: dict[str, list[str]] = {}
        unknown = {part for parts in self._parts.values() for part in parts}
        for separator in SEPARATORS:
            left = [part for part in unknown - self._within.keys() if not self._is_name(part)]
            self._within |= self._cut(left, separator)

    def parts(self, label: str) -> list[str]:
        return [name for part in self._parts[label] for name in self._within.get(part, [part])]

    def _is_known(self, name: str) -> bool:
        return self._is_name(name) or name.casefold() in self._others

    def _are_joined(self, label: str, parts: list[str]) -> bool:
        if len(parts) == 1:
            return False
        if all(parts) and all(map(self._is_known, parts)):
            return not self._is_variable(label)
        if self._is_name(label):
            return False
        return any(map(self._is_known, parts)) if all(parts) else all(map(self._is_name, parts))

    def _cut(self, texts: list[str], separator: str) -> dict[str, list[str]]:
        """Once a separator is seen to join known names, it may join them to unknown symbols."""
        cut = {text: cover(text, separator, self._is_known) for text in texts}
        cut = {text: pieces for text, pieces in cut.items() if len(pieces) > 1 and all(pieces)}
        sure = {text: pieces for text, pieces in cut.items() if all(map(self._is_known, pieces))}
        if separator == "-":  # a single BCR-ABL1 is likelier a fusion than a pair
            return sure if len(sure) > 1 else {}
        if not sure and separator != SEPARATORS[0]:
            return {}
        named = {
            text: pieces
            for text, pieces in cut.items()
            if all(self._is_known(piece) or _SYMBOL.fullmatch(piece) for piece in pieces)
        }
        found = {p for pieces in named.values() if any(map(self._is_known, pieces)) for p in pieces}
        return {text: pieces for text, pieces in named.items() if found.intersection(pieces)}


def apply_pattern(labels: Words, pattern: str, names: Names) -> tuple[Words, str]:
    """Each guide cut down to the pattern's first group or, with none, without what it matches."""
    try:
        regex = re.compile(pattern)
    except (re.error, TypeError) as error:
        raise InputError(f"The pattern {pattern!r} is no regular expression: {error}.") from error

    @cache
    def cut(part: str) -> str:
        found = regex.search(part)
        if found is None:
            return part
        return (found[1] if regex.groups else regex.sub("", part)) or part

    alone = {cut(label) for label in labels.counts}

    def is_guide(part: str) -> bool:
        """A target counts as known if it is measured, or has a label to itself."""
        is_known = names.is_known(cut(part)) or cut(part) in alone
        return names.is_nothing(part) or (cut(part) != part and is_known)

    @cache
    def guides_in(part: str) -> list[str]:
        listed = LISTS.split(part)
        if len(listed) > 1 and all(cut(name) != name or names.is_known(name) for name in listed):
            return listed
        covers = (cover(part, separator, is_guide) for separator in SEPARATORS)
        return next((c for c in covers if len(c) > 1 and all(c) and all(map(is_guide, c))), [part])

    def change(label: str) -> str:
        parts = (guide for part in PLUS.split(label) for guide in guides_in(part))
        return "+".join(dict.fromkeys(map(cut, parts)))

    example = next((label for label in sorted(labels.counts) if change(label) != label), None)
    example = example or next(filter(regex.search, labels.counts), None)
    if example is None:
        raise InputError(
            f"The pattern '{pattern}' matches none of the labels {listing(labels.counts)}. "
            r"For labels such as STAT1_g2, it would be '(.+)_g\d+'."
        )
    note = f"By the pattern, labels such as {example!r} are {change(example)!r}."
    return labels.map(change), note
