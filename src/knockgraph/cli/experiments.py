"""The options that say which experiments were done, for the commands that need no data."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

Words = Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())]


@Parameter(name="*", group="Experiments")
@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    """The experiments that define an equivalence class.

    Parameters
    ----------
    targets
        The perturbed conditions, each a gene or A+B.
    controls
        Whether there are also unperturbed samples.
    kind
        How the perturbations act. With controls, both kinds establish the same directions.
    """

    targets: Words = ()
    controls: bool = True
    kind: Literal["hard", "soft"] = "soft"

    def as_keywords(self) -> dict[str, Any]:
        return dict(vars(self))
