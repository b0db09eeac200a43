"""The words and marks of a text with C-like comments, for the DOT and BIF parsers."""

import re
from typing import NoReturn

from knockgraph._runtime.errors import InputError

COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"


class Tokens:
    """A cursor over a text, on which a parser builds.

    ``grammar`` has a group for each kind of token, and must match at every position. Tokens of
    the kind ``skip`` are passed over; after the last token the kind is ``end``.
    """

    def __init__(self, source: str, grammar: re.Pattern[str]) -> None:
        self._source = source
        self._ahead = (match for match in grammar.finditer(source) if match.lastgroup != "skip")
        self.kind, self.text, self.start = "", "", 0
        self.take()

    def take(self) -> str:
        """The current token; the cursor moves on."""
        text = self.text
        if match := next(self._ahead, None):
            self.kind, self.text, self.start = str(match.lastgroup), match[0], match.start()
        else:
            self.kind, self.text, self.start = "end", "", len(self._source)
        return text

    def accept(self, *marks: str) -> str:
        """Take the current token if it is one of these marks or keywords, in any letter case."""
        return self.take().lower() if self.text.lower() in marks else ""

    def expect(self, *marks: str) -> str:
        return self.accept(*marks) or self.unexpected(" or ".join(map(repr, marks)))

    def unexpected(self, wanted: str) -> NoReturn:
        found = "the end of the file" if self.kind == "end" else repr(self.text[:40])
        self.fail(f"expected {wanted}, but found {found}.")

    def fail(self, problem: str, position: int | None = None) -> NoReturn:
        line = self._source.count("\n", 0, self.start if position is None else position) + 1
        raise InputError(f"line {line}: {problem}")
