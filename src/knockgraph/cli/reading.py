"""The options of ``kg.read``, shared by every command that reads data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from knockgraph.data.dataset import Dataset

Names = Annotated[tuple[str, ...], Parameter(negative=())]


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table.

    Parameters
    ----------
    targets
        The column that names each row's perturbation or condition.
    design
        A table with the columns condition and target, and optionally kind and direction.
    kind
        How perturbations act, where the design does not say.
    ignore
        Columns that are not variables.
    """

    targets: str | None = None
    design: Path | None = None
    kind: Literal["auto", "hard", "soft"] = "auto"
    ignore: Names = ()

    def inputs(self, paths: Sequence[Path] | Path) -> list[Path]:
        """Every file that ``read`` opens, which no output may replace."""
        given = [paths] if isinstance(paths, Path) else paths
        return [path for path in (*given, self.design) if path is not None]

    def read(self, paths: Sequence[Path] | Path) -> "Dataset":
        """The data in these files."""
        from knockgraph.data.reading import read

        return read(paths, self.targets, self.design, self.kind, self.ignore)
