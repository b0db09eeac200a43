"""``knockgraph check``"""

from collections import Counter
from typing import TYPE_CHECKING

from knockgraph._runtime.errors import listing
from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.options import Data
from knockgraph.cli.common.reading import USUAL_READING, ReadOptions

if TYPE_CHECKING:
    from knockgraph.data.dataset import Target

_CONDITIONS_SHOWN = 40


def check(*data: Data, reading: ReadOptions = USUAL_READING) -> None:
    """Show how a table is understood, without learning anything.

    Parameters
    ----------
    data
        A table with a row per sample, or one such file per condition.
    """
    import numpy as np
    import pandas as pd

    dataset = reading.look(list(data))
    say(f"Rows: {dataset.n_rows:,}")
    say(f"Variables: {len(dataset.variables):,} ({listing(dataset.variables, 12)})")
    if dataset.assays and len(sizes := Counter(dataset.assays)) > 1:
        say(f"Assays: {', '.join(f'{name} ({size:,})' for name, size in sizes.items())}")
    if dataset.continuous.any():
        say(f"Scale: {dataset.scale or 'not known'}")
    groupings = dataset.batches, dataset.contexts, dataset.subjects
    for title, names in zip(("Batches", "Contexts", "Subjects"), groupings, strict=True):
        if names:
            say(f"{title}: {len(names):,} ({listing(names)})")
    if dataset.covariates is not None:
        say(f"Terms to adjust for: {dataset.covariates.shape[1]:,}")
    say(f"Conditions: {len(dataset.conditions):,}\n")
    causes = set(dataset.causes)
    conditions = {
        "condition": [condition.label for condition in dataset.conditions],
        "rows": np.bincount(dataset.condition_of_row),
        "targets": [
            ", ".join(_describe(target, causes) for target in condition.targets) or "(nothing)"
            for condition in dataset.conditions
        ],
    }
    show_table(pd.DataFrame(conditions), most=_CONDITIONS_SHOWN)
    say("")
    if (guides := dataset.guides) is not None:
        say(f"Guides: {len(guides.names):,}\n")
        targets = [target or "(nothing)" for target in guides.targets]
        listed = {"guide": guides.names, "rows": guides.carried.sum(axis=0), "target": targets}
        show_table(pd.DataFrame(listed), most=_CONDITIONS_SHOWN)
        say("")
    say(*(f"- {note}" for note in dataset.notes))


def _describe(target: "Target", causes: set[str]) -> str:
    details = [
        "a drug" if target.is_drug else "not measured" if target.name in causes else None,
        None if target.kind == "auto" else target.kind,
        target.direction,
    ]
    return f"{target.name} ({', '.join(filter(None, details))})" if any(details) else target.name
