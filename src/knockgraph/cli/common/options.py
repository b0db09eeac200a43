"""The kinds of option, and the single options that several commands have."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, TypeVar, dataclass_transform

from cyclopts import Parameter

T = TypeVar("T")

Switch = Annotated[bool, Parameter(negative=(), show_default=False)]
Repeated = Annotated[tuple[T, ...], Parameter(negative=(), show_default=False)]
"""An option that takes one value each time it is given."""
Several = Annotated[tuple[T, ...], Parameter(negative=(), consume_multiple=True)]
"""One that takes all the values that follow it."""
Words = Annotated[Several[str], Parameter(show_default=False)]
Data = Annotated[Path, Parameter(required=True)]
Out = Annotated[T, Parameter(alias="-o")]
Count = Annotated[int, Parameter(alias="-n")]

_CONTEXT = "The cell line, stimulus or other context to answer for. By default,"
_GENE_SETS = "A GMT file to label the results with. By default, Gene Ontology for human or mouse."
_SCHEDULER = "The address of a Dask scheduler, such as tcp://HOST:8786, to run on its workers."
_THREADS = "How many threads to use. By default, one per core."
_ERRORS = "The standard errors, if the data are a wide table of effects."

SavedNetwork = Annotated[Path, Parameter(help="The folder that learn wrote, or its network.json.")]
ContextOrMean = Annotated[str | None, Parameter(help=f"{_CONTEXT} their mean.")]
ContextOrShared = Annotated[str | None, Parameter(help=f"{_CONTEXT} what they share.")]
Interval = Annotated[float, Parameter(help="The probability that the interval holds.")]
TableOut = Annotated[Out[Path | None], Parameter(help="A CSV file for the table.")]
Errors = Annotated[Path | None, Parameter(help=_ERRORS)]
GeneSets = Annotated[Path | None, Parameter(help=_GENE_SETS)]
Threads = Annotated[int | None, Parameter(help=_THREADS)]
Scheduler = Annotated[str | None, Parameter(help=_SCHEDULER)]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def option_group(title: str = "Parameters") -> Callable[[type[T]], type[T]]:
    """Make an option of each field of a class. The field's docstring is its help."""
    flatten = Parameter(name="*", group=title)
    return lambda group: flatten(dataclass(frozen=True, kw_only=True)(group))


def given(*groups: Any) -> dict[str, Any]:
    """The options of these groups that differ from their defaults."""
    options = ((field, getattr(group, field.name)) for group in groups for field in fields(group))
    return {field.name: value for field, value in options if value != field.default}
