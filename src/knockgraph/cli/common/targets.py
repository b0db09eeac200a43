"""The options that say which genes can be perturbed."""

from collections.abc import Collection
from pathlib import Path

from knockgraph._runtime.errors import InputError, listing
from knockgraph.cli.common.console import say
from knockgraph.cli.common.options import Words, option_group

_TARGET_COLUMNS = ("target", "targets", "gene", "genes", "symbol", "name")


@option_group()
class TargetOptions:
    """The genes that can be perturbed."""

    targets: Words = ()
    """The genes that can be perturbed. By default, all."""
    targets_file: Path | None = None
    """The same from a file: a list of names, or a table with a column 'target' or 'gene'."""

    def among(self, known: Collection[str]) -> list[str] | None:
        """None for all. A guide library's many names that are not ``known`` are left out."""
        if self.targets_file is None:
            return list(self.targets) or None
        names, present = _read_names(self.targets_file), set(known)
        if present.isdisjoint(names):
            raise InputError(
                f"{self.targets_file} lists {listing(names) or 'nothing'}, but the network's "
                f"variables are {listing(known)}. List some of those."
            )
        if absent := listing(name for name in names if name not in present):
            say(f"Left out of {self.targets_file}, as the network does not measure them: {absent}.")
        return [*self.targets, *(name for name in names if name in present)]


ALL_TARGETS = TargetOptions()


def _read_names(path: Path) -> list[str]:
    from knockgraph.io.tables.reading import read_table

    table = read_table(path)
    if table.find(*_TARGET_COLUMNS) is None and len(table.columns) == 1:
        names = [*table.columns, *table.text(0)]
    else:
        names = list(table.text(table.require(*_TARGET_COLUMNS)))
    return [name for name in dict.fromkeys(names) if name]
