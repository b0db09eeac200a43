"""What a cell means: a name, a number or a missing value."""

import datetime
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError

Decimal = Literal[".", ","]

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "?"})
# Among words these may be states ("none", "-"), so they mean a missing value among numbers only.
_MISSING_AMONG_NUMBERS = MISSING | {
    *("none", "missing", "nd", "n.d.", "undetermined", "-", "--", "–", "—", ".", "\\n"),
    *("#div/0!", "#value!", "#num!", "#null!", "#ref!", "#name?"),
}

FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
"""Text that a spreadsheet would run, after any apostrophes that already guard it."""

_PLAIN = str.maketrans("−－．\u00a0\u202f\u2009", "--.   ")
_DECISIVE_VOTES = 1000
_JSON_NUMBERS = msgspec.json.Decoder(list[float | None])
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:[, '’]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:[. '’]\d{3})+(?:,\d*)?"),
}
_WITH_MARK = re.compile(r"[-+−]?[\d.,\s]*([.,])\d+(?:[eE][-+]?\d+)?")
_THOUSANDS_OR_FRACTION = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_QUANTITY = re.compile(r"[<>≤≥~(]?\s?[-+−]?\d+(?:(?:[.,]\d+)+\s?|\s|(?=[%)]))[^\d\s]{0,8}")


def clean(cell: str) -> str:
    """A cell's text without the spaces around it, or the apostrophe that guarded a formula."""
    text = unicodedata.normalize("NFC", cell.strip())
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def fold(name: str) -> str:
    """A name without its letter case and spacing.

    >>> fold(" Cyclin  D1") == fold("cyclin d1")
    True
    """
    if name.isascii() and name.isalnum():  # as most genes' names are
        return name.lower()
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(maxsize=2**16)
def label_key(label: str) -> str:
    """What the spellings of a label share: as ``fold``, and 7124.0 is 7124."""
    return fold(without_point(label))


def without_point(label: str) -> str:
    """A whole number as it was before a program gave it a decimal point."""
    return label[:-2] if label.endswith(".0") and label[:-2].isdecimal() else label


@lru_cache(maxsize=2**16)  # a name is judged by several rules in a row
def heading(name: str) -> str:
    """A heading without its letter case, spacing and word separators.

    >>> heading("Guide_UMIs")
    'guideumis'
    """
    return fold(name).lstrip("#").replace("_", "").replace(".", "").replace("-", "")


def as_text(value: object) -> str:
    """A typed cell as a person would write it, so that 7124.0 and "7124" are one name."""
    if isinstance(value, str):
        return str(value)
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return "+".join(sorted(map(as_text, value)))
    return str(value)


def is_missing(cell: str) -> bool:
    """Whether a cell among words stands for a missing value."""
    return cell.strip().casefold() in MISSING


def to_number(cell: str, decimal: Decimal | None = ".") -> float | None:
    """A cell's number, NaN for a missing value, or None if it is neither.

    With no known ``decimal`` mark, a comma is never guessed at.

    >>> to_number("1.234,5", ","), to_number("n/a"), to_number("1,234", None)
    (1234.5, nan, None)
    """
    if decimal != "," and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    text = cell.translate(_PLAIN).strip().removeprefix("'")
    if text.casefold() in _MISSING_AMONG_NUMBERS:
        return math.nan
    if _GROUPED[decimal or "."].fullmatch(text) and (decimal or "," not in text):
        text = re.sub(r"[. '’]" if decimal == "," else r"[, '’]", "", text)
    if "_" in text or (decimal == "," and "." in text):  # Python would read 1_2 as twelve
        return None
    try:
        return float(text.replace(",", ".") if decimal == "," else text)
    except ValueError:
        return None


def to_numbers(
    cells: str, separator: str, decimal: Decimal | None, shape: tuple[int, int]
) -> NDArray[np.float64] | None:
    """`to_number` of each of the joined cells, or None unless they are so many numbers.

    Most are parsed as a JSON array, which is four times as fast as NumPy and rounds as Python does.

    >>> to_numbers("1,5;NA;;2", ";", ",", (2, 2)).tolist()
    [[1.5, nan], [nan, 2.0]]
    """
    text = cells.replace(".", "?").replace(",", ".") if decimal == "," else cells
    for spelling in _json_spellings(text.replace(separator, ",").encode(errors="replace")):
        with suppress(ValueError, msgspec.MsgspecError):
            return np.array(_JSON_NUMBERS.decode(b"[%b]" % spelling), np.float64).reshape(shape)
    numbers = [to_number(cell, decimal) for cell in cells.split(separator)]
    fits = len(numbers) == math.prod(shape) and None not in numbers
    return np.array(numbers, np.float64).reshape(shape) if fits else None


def _json_spellings(cells: bytes) -> Iterator[bytes]:
    """The cells as they are, then with null for missing values, and then with .5 as 0.5 too."""
    yield cells
    is_comma = np.frombuffer(b",%b," % cells, np.uint8) == ord(",")
    cuts = [0, *np.flatnonzero(is_comma[:-1] & is_comma[1:]).tolist(), len(cells)]
    cells = b"null".join([cells[start:stop] for start, stop in pairwise(cuts)])
    if b"N" in cells or b"a" in cells:
        cells = cells.replace(b"NA", b"null").replace(b"NaN", b"null").replace(b"nan", b"null")
    yield cells
    yield (b"," + cells).replace(b",.", b",0.").replace(b",-.", b",-0.")[1:]


def looks_numeric(cell: str) -> bool:
    """Whether a cell is meant as a number, even if it cannot be read as one ("1.5 mg")."""
    if cell[:1].isalpha() and cell[:3].casefold() != "inf":  # as most headings are
        return False
    number = to_number(cell)
    if number is not None:
        return not math.isnan(number)
    return to_number(cell, ",") is not None or _QUANTITY.fullmatch(cell.strip()) is not None


def mostly_numeric(cells: Iterable[str]) -> bool:
    """Whether no more cells hold words than hold numbers."""
    balance = 0
    for cell, count in Counter(cells).items():
        if looks_numeric(cell):
            balance += count
        elif to_number(cell) is None:
            balance -= count
    return balance >= 0


def find_decimal(cells: Iterable[str], separator: str | None) -> Decimal | None:
    """The decimal mark that most cells show, or None if none shows it for certain."""
    votes = {".": 0, ",": 0}
    ambiguous = set()
    for cell in map(str.strip, cells):
        if found := _WITH_MARK.fullmatch(cell):
            mark = found[1]
            if _THOUSANDS_OR_FRACTION.fullmatch(cell):
                ambiguous.add(mark)
                continue
            if cell.count(mark) > 1:  # it groups the thousands, so the other is the decimal mark
                mark = ".,".replace(mark, "")
            votes[mark] += 1
            if votes[mark] == _DECISIVE_VOTES:
                break
    if votes[","] > votes["."]:
        return ","
    if votes["."]:
        return "."
    # Spreadsheets separate by semicolons exactly where the comma is the decimal mark.
    return "," if separator == ";" and ambiguous == {","} else None


def why_not_number(cell: str) -> str:
    """The rest of a message about a cell that should be a number."""
    shown = repr(cell.strip()[:60])
    if _WITH_MARK.fullmatch(cell.strip()):
        return (
            f"the mark in {shown} makes its value ambiguous. Write all numbers with the same "
            "decimal mark, and with none between thousands"
        )
    return f"{shown} is not a number. Correct it, or leave the cell empty if it is missing"


def not_a_number(place: str, column: str, cell: str, way_out: str = "") -> InputError:
    """The error for such a cell. ``way_out`` is a sentence about the options that could help."""
    if "," in cell and to_number(cell, ",") is not None:
        way_out = " Or give the decimal mark with the decimal option."
    return InputError(f"{place}, column {column!r}: {why_not_number(cell)}.{way_out}")
