"""Lists on the command line. Each may be given by commas, as well as by repeating its option."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from knockgraph._runtime.errors import InputError

# A comma before a space is prose, and one inside brackets belongs to a name or to a graph's text.
_COMMA = re.compile(r"(?<!\\),(?!\s)(?![^(\[{]*[)\]}])")


def split_lists(value: Any) -> Any:
    r"""A command's argument, with the items of each list in it split at commas.

    >>> split_lists(["age,sex", "dose (mg,oral)", r"2\,4-DNP"])
    ['age', 'sex', 'dose (mg,oral)', '2,4-DNP']
    """
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{f.name: split_lists(getattr(value, f.name)) for f in fields(value)}
        )
    if isinstance(value, list | tuple):
        return type(value)(part for item in value for part in _parts(item))
    return value


def _parts(item: Any) -> list[Any]:
    # Unlike Path.exists, this does not raise for text that is too long to be a path.
    if not isinstance(item, str | Path) or os.path.exists(item) or "{" in str(item):  # noqa: PTH110
        return [item]
    parts = [part.replace("\\,", ",") for part in _COMMA.split(str(item)) if part]
    return list(map(type(item), parts)) or [item]


def assignments(texts: Sequence[str], names: Collection[str]) -> dict[str, str | None]:
    """From NAME or NAME=VALUE. A name and a state may themselves hold an equals sign."""
    found: dict[str, str | None] = {}
    for text in texts:
        fitting = [name for name in names if text == name or text.startswith(f"{name}=")]
        name = max(fitting, key=len) if fitting else text.partition("=")[0]
        value = text[len(name) + 1 :].strip() or None
        if found.setdefault(name if fitting else name.strip(), value) != value:
            raise InputError(f"{name!r} is given twice, with different values. Keep one.")
    return found
