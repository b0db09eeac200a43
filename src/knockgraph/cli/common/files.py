"""The network that a command opens, and the folder or table that it writes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import knockgraph as kg
from knockgraph._runtime.files import FilePath, check_folder, write_atomically, write_folder
from knockgraph.cli.common.console import say

ROUNDED = "%.6g"


def open_network(path: Path, context: str | None) -> tuple["kg.Network", FilePath]:
    """The saved network of a context, and its file."""
    from knockgraph.io.network_json import network_file
    from knockgraph.network.loading import load_network

    return load_network(path).in_context(context), network_file(path)


def as_csv(table: Any, float_format: str | None = None) -> str:
    """A table as CSV. An index is a column if it has a name."""
    from knockgraph.io.tables.writing import csv_text

    table = table.reset_index(allow_duplicates=True) if table.index.name else table
    return csv_text(table, float_format=float_format)


def write_table(path: Path | None, table: Any, *inputs: FilePath | None) -> None:
    """Write a CSV file, if one was asked for. It replaces only the same command's."""
    if path is not None:
        text = as_csv(table)
        write_atomically(path, text, inputs=inputs, signature=text.partition("\n")[0])


@dataclass
class Folder:
    """A folder for results, if one was asked for. One that cannot take ``names`` is refused now."""

    path: Path | None
    inputs: Collection[FilePath | None]
    names: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.path is not None:
            check_folder(self.path, self.inputs, self.names)

    def write(self, contents: Mapping[str, str | bytes], job: str | None = None) -> None:
        self.names = list(contents)
        if self.path is not None:
            write_folder(self.path, contents, self.inputs, job)

    def say_written(self) -> None:
        if self.path is not None:
            say(f"\nWrote {', '.join(self.names)} in {self.path}.")
