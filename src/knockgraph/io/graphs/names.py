"""Escaping the characters of a name that a format cannot carry.

The escape is the one that Excel and .NET use in XML: ``_x003A_`` is the character U+003A.
"""

import re
import unicodedata

_ESCAPED = re.compile(r"_x(10[0-9A-F]{4}|[0-9A-F]{4,5})_")
_LOOKS_ESCAPED = r"_(?=x[0-9A-F]{4})"


def escape(name: str, unsafe: str = "(?!)") -> str:
    """Escape what matches the pattern ``unsafe``, and what no format carries reliably.

    >>> escape("chr1:5", ":"), unescape("chr1_x003A_5")
    ('chr1_x003A_5', 'chr1:5')
    """
    # Reading composes accents, even with the ">" of a tag before the name.
    if not unicodedata.is_normalized("NFC", f">{name}"):
        unsafe += r"|[^\x00-\x7f]"
    marked = {m.start() for m in re.finditer(f"^ | $|{_LOOKS_ESCAPED}|{unsafe}", name)}
    return "".join(
        f"_x{ord(letter):04X}_" if place in marked or not letter.isprintable() else letter
        for place, letter in enumerate(name)
    )


def unescape(text: str) -> str:
    """Undo `escape`."""
    return _ESCAPED.sub(_character, text)


def _character(match: re.Match[str]) -> str:
    code = int(match[1], 16)
    return match[0] if 0xD800 <= code <= 0xDFFF else chr(code)
