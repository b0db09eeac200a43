"""Files as bytes and text: plain or gzipped, and within limits."""

import gzip
import io
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from knockgraph._runtime.errors import InputError, did_you_mean
from knockgraph._runtime.files import FilePath

MAX_WHOLE_BYTES = 512 * 2**20
MAX_TEXT_BYTES = 256 * 2**20
MAX_LINE_CHARACTERS = 64 * 2**20
# Tables of counts that are nearly all zero shrink about 100-fold; gzip's best is 1,032-fold.
MAX_EXPANSION = 300
_ALWAYS_ALLOWED_BYTES = 8 * 2**20
_SAMPLE_BYTES = 4 * 2**20


def existing_file(path: FilePath) -> Path:
    """The path of a file that is there."""
    file = Path(path).expanduser()
    try:
        if file.is_file():
            return file
        if file.exists():
            raise InputError(f"{path} is a folder or a device. Give the path of a file.")
        beside = [other.name for other in file.parent.iterdir()] if file.parent.is_dir() else []
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from error
    raise InputError(f"There is no file {path}.{did_you_mean(file.name, beside)}")


def check_expansion(path: FilePath, packed: int, unpacked: int) -> None:
    """Refuse a compressed file that grows as no real table does."""
    if unpacked > max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{path} expands more than {MAX_EXPANSION}-fold, which is the limit for a compressed "
            "file. If it is a real table, give it uncompressed."
        )


class _Gunzipped(gzip.GzipFile):
    def read1(self, size: int = -1) -> bytes:
        content = super().read1(size)
        packed: Any = self.fileobj
        check_expansion(self.name, packed.tell(), self.tell())
        return content


@contextmanager
def _open_bytes(path: FilePath) -> Iterator[Any]:
    try:
        with existing_file(path).open("rb") as file:
            yield _Gunzipped(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error
    except PermissionError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is damaged, or mixes encodings. Save it as UTF-8.") from error


def check_gzip(path: FilePath) -> None:
    """Refuse a damaged or oversized gzip file before parsing it, which takes far longer."""
    with _open_bytes(path) as file:
        while isinstance(file, _Gunzipped) and file.read1(2**20):
            pass


def first_bytes(path: FilePath, size: int) -> bytes:
    """The start of a file's content."""
    content = bytearray()
    with _open_bytes(path) as file:
        while piece := file.read1(min(2**20, size - len(content))):
            content += piece
    return bytes(content)


def read_bytes(path: FilePath, limit: int = MAX_WHOLE_BYTES) -> bytes:
    """A whole file's content, unpacked if it is gzipped."""
    too_large = existing_file(path).stat().st_size > limit
    if too_large or len(content := first_bytes(path, limit + 1)) > limit:
        raise InputError(
            f"{path} holds more than {limit / 2**20:,.0f} MB, the limit for this kind of file."
        )
    return content


def read_text(path: FilePath) -> str:
    """A whole file as text, with composed accents, no byte order mark, and line feeds alone."""
    import ftfy

    try:
        text = ftfy.guess_bytes(read_bytes(path, MAX_TEXT_BYTES))[0]
    except UnicodeError as error:
        raise InputError(f"{path} is damaged, or mixes encodings. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} holds a zero byte, so it is damaged or is not a text file.")
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: FilePath) -> Iterator[str]:
    """The lines of a file of any size."""
    return chain.from_iterable(_batches_of_lines(path))


def _batches_of_lines(path: FilePath) -> Iterator[list[str]]:
    import ftfy

    sample = first_bytes(path, _SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        check_gzip(path)
        ends = range(len(sample), 0, -2)  # the sample must end between two characters
        sample = sample[: next((end for end in ends if sample[end - 1] < 0x80), 0)]
    if sample.isascii():  # ftfy would go through it byte by byte, and learn nothing
        sample = b""
    with _open_bytes(path) as raw:
        file = io.TextIOWrapper(raw, encoding=ftfy.guess_bytes(sample)[1])
        first = 1
        while piece := file.read(2**16) + file.readline(MAX_LINE_CHARACTERS):
            lines = io.StringIO(piece.removeprefix("\ufeff").replace("\n\ufeff", "\n")).readlines()
            if len(piece) >= MAX_LINE_CHARACTERS and not piece.endswith("\n"):
                raise InputError(
                    f"{path}, line {first + len(lines) - 1}: longer than the limit of "
                    f"{MAX_LINE_CHARACTERS:,} characters. Is this a table?"
                )
            if "\0" in piece:
                number = first + piece.partition("\0")[0].count("\n")
                raise InputError(
                    f"{path}, line {number}: holds a zero byte, so the file is damaged or is not "
                    "text. Save the table as CSV in UTF-8."
                )
            yield lines
            first += len(lines)
