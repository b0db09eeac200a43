"""The container of network.json: a versioned JSON object with tables and packed arrays in it.

network/saving.py lists the fields. Large arrays are ``bytes``: little-endian numbers in row order,
compressed by zlib, which JSON holds as base64. Their shapes follow from the names, so a file cannot
claim a larger one. Messages leave the file's name to the caller.
"""

import dataclasses
import math
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import msgspec
import numpy as np
import pandas as pd
from msgspec import Meta, Raw, Struct
from numpy.typing import NDArray
from scipy import sparse

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.files import FilePath
from knockgraph.io.text import first_bytes, read_bytes

FORMAT = "knockgraph-network"
VERSION = 3
MOST_BYTES = 2**32
HALF_PRECISION_FROM = 10_000_000
"""A table of effects with more entries keeps three significant digits of each."""

T = TypeVar("T")
Count = Annotated[int, Meta(ge=0, lt=2**31)]
NotNegative = Annotated[float, Meta(ge=0)]
Nodes = Annotated[tuple[str, ...], Meta(max_length=40_000)]
Table = list[dict[str, str | bool | int | float | None]]


class Array(Struct):
    """Each column is divided by its entry of ``scale``, if there is one."""

    kind: Literal["<f8", "<f4", "<f2", "i1"]
    data: bytes
    scale: list[float] | None = None

    def unpacked(self, *shape: int) -> NDArray[Any]:
        array = unpack(self.data, self.kind, *shape)
        return array if self.scale is None else array * np.array(self.scale, np.float32)


class Sparse(Struct):
    """``positions`` are (row, column) as <i4, and ``values`` are <f8."""

    count: Count
    positions: bytes
    values: bytes


class Linear(Struct, tag="linear"):
    parents: tuple[Count, ...]
    intercept: float
    slopes: list[float]
    covariance: list[float]
    noise_variance: NotNegative


class Counts(Struct, tag="table"):
    parents: tuple[Count, ...]
    configurations: list[list[Count]]
    counts: list[list[NotNegative]]
    prior_count: NotNegative


class Mixed(Struct, tag="mixed"):
    discrete_parents: tuple[Count, ...]
    configurations: list[list[Count]]
    counts: list[NotNegative]
    regressions: list[Linear]
    pooled: Linear


class Fields:
    """A JSON object. Each value is parsed, and its type checked, when it is asked for."""

    def __init__(self, content: bytes | Raw) -> None:
        self.raw = msgspec.json.decode(content, type=dict[str, Raw])

    def has(self, name: str) -> bool:
        """Whether it is there, and not null."""
        return self.raw.get(name, Raw(b"null")) != Raw(b"null")

    def get(self, name: str, kind: Any, default: Any = ...) -> Any:
        """Without a ``default``, the field must be there."""
        if name not in self.raw:
            require(default is not ..., f"it has no field {name!r}")
            return default
        with _naming(repr(name)):
            return msgspec.json.decode(self.raw[name], type=kind)

    def part(self, name: str) -> "Fields":
        require(self.has(name), f"it has no field {name!r}")
        return Fields(self.raw[name])

    def build(self, kind: type[T], **given: Any) -> T:
        """A dataclass. Each field that is not ``given`` is read by its own name and type."""
        hints, record = get_type_hints(kind), dataclasses.fields(kind)  # type: ignore[arg-type]
        for field in record:
            required = field.default is field.default_factory is dataclasses.MISSING
            if field.name not in given and (required or field.name in self.raw):
                given[field.name] = self.get(field.name, hints[field.name])
        return kind(**given)

    def matrix(self, name: str, *shape: int) -> sparse.csr_array:
        saved = self.get(name, Sparse)
        rows, columns = unpack(saved.positions, "<i4", saved.count, 2).T
        values = unpack(saved.values, "<f8", saved.count)
        require(np.isfinite(values).all(), "a matrix has a value that is not finite")
        return sparse.csr_array((values, (rows, columns)), shape=shape)

    def table(
        self, name: str, kinds: Mapping[str, Any], **allowed: tuple[str, ...]
    ) -> pd.DataFrame:
        """A table that has the columns in ``kinds``. Any other holds numbers.

        ``allowed`` gives the values that some of the columns may hold.
        """
        rows, columns = self.get(name, Table), {}
        others = {column: float for row in rows[:1] for column in row if column not in kinds}
        for column, kind in {**kinds, **others}.items():
            require(all(column in row for row in rows), f"a row of {name} has no {column!r}")
            wanted: Any = {float: float | None, int: Count, "boolean": bool | None}.get(kind, kind)
            with _naming(f"the column {column!r} of {name}"):
                values = msgspec.convert([row[column] for row in rows], list[wanted])
            unknown = column in allowed and set(values) - set(allowed[column])
            require(not unknown, f"{name} has an unknown {column}")
            columns[column] = pd.Series(values, dtype=kind)
        return pd.DataFrame(columns)

    def update(self, **values: Any) -> None:
        self.raw |= {name: Raw(_encode(value)) for name, value in values.items()}


def network_file(path: FilePath) -> FilePath:
    """The network.json in a folder that has one; otherwise ``path`` itself."""
    inside = Path(path).expanduser() / "network.json"
    return inside if inside.is_file() else path


def read_saved(path: FilePath) -> bytes:
    """The content of a saved network or pathway fit. A large file of another kind is not read."""
    if not first_bytes(path, 4096).removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
        raise InputError(
            f"{path} is not a saved network or pathway fit. Give the network.json that learn "
            "wrote; other graph files open with read_graph."
        )
    return read_bytes(path, MOST_BYTES).removeprefix(BOM_UTF8)


def check_version(saved: Fields) -> None:
    """Refuse what is no saved network, or is one that this release cannot read."""
    if saved.get("format", str, "") != FORMAT:
        raise InputError("This JSON is not a saved network. Give the network.json of learn.")
    if (version := saved.get("version", int, 0)) > VERSION:
        raise InputError(
            f"Format version {version} needs a newer knockgraph: this one reads up to "
            f"{VERSION}. Upgrade knockgraph to open it."
        )
    if version < 1:
        raise InputError("The file is damaged: it states no version. Copy it again.")


def parse_edges(text: str) -> tuple[list[str], pd.DataFrame]:
    """Only the nodes and the table of edges, which is all that a graph needs."""
    with refusing_damage():
        check_version(saved := Fields(text.encode()))
        nodes = saved.get("nodes", list[Annotated[str, Meta(min_length=1)]])
        rows = saved.get("edges", Table)
        whole = all({"source", "target"} <= row.keys() == rows[0].keys() for row in rows)
        require(whole, "its edges are not whole")
    return nodes, pd.DataFrame(rows, dtype=object)


def document_bytes(document: Mapping[str, Any]) -> bytes:
    """The content of the file, with each top-level field on a line of its own."""
    pieces = [b"{\n"]
    for name, value in document.items():
        pieces += [_encode(name), b": ", _encode(value), b",\n"]
    return b"".join([*pieces[:-1], b"\n}\n"])


def _plain(value: Any) -> Any:
    """What JSON holds in place of a table, a sparse matrix, an array or a NumPy number."""
    if isinstance(value, Fields):
        return value.raw
    if isinstance(value, pd.DataFrame):
        return value.to_dict("records")
    if sparse.issparse(value):
        entries = value.tocoo()
        positions = np.column_stack([entries.row, entries.col])
        return Sparse(entries.nnz, pack(positions, "<i4"), pack(entries.data, "<f8"))
    return value.tolist()


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn what a damaged file makes a parser, or `require`, raise into one message."""
    try:
        yield
    except InputError:
        raise
    except RecursionError as error:
        raise InputError("The JSON is nested too deeply to be a file of ours.") from error
    except (ValueError, msgspec.MsgspecError, zlib.error) as error:
        raise InputError(
            f"The file is damaged or cut short: {error}. Copy it again, or make it again."
        ) from error


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        raise ValueError(f"in {place}: {error}") from error


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def pack(array: NDArray[Any], kind: str) -> bytes:
    # Measurements hardly compress, so a large array of them is not worth the time.
    large = array.size > HALF_PRECISION_FROM and kind[1] == "f"
    return zlib.compress(np.ascontiguousarray(array, kind).ravel().data, level=0 if large else 1)


def unpack(packed: bytes, kind: str, *shape: int) -> NDArray[Any]:
    size = math.prod(shape) * np.dtype(kind).itemsize
    require(size <= MOST_BYTES, f"an array passes the limit of {MOST_BYTES:,} bytes")
    unpacker = zlib.decompressobj()
    content = unpacker.decompress(packed, size + 1)
    require(len(content) == size and unpacker.eof, "an array has the wrong size")
    return np.frombuffer(content, kind).reshape(shape).astype(kind.removeprefix("<"))


def pack_array(values: NDArray[Any] | pd.DataFrame) -> Array:
    array = np.asarray(values)
    if array.size > HALF_PRECISION_FROM and array.dtype.kind == "f":
        largest = np.fmax(np.fmax.reduce(array), -np.fmin.reduce(array))
        scale = np.where(largest > 0, largest / 2**15, 1).astype(array.dtype)
        halves = np.divide(array, scale, out=np.empty(array.shape, "<f2"))
        return Array("<f2", pack(halves, "<f2"), scale.tolist())
    kind: Any = "i1" if array.dtype == np.int8 else "<f4" if array.dtype == np.float32 else "<f8"
    return Array(kind, pack(array, kind))
