"""Which experiments would reveal most about a network."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import pandas as pd

from knockgraph._runtime.errors import InputError, did_you_mean
from knockgraph._runtime.options import Options, one_or_many, whole
from knockgraph.network.design.dag_suggestion import dag_suggestions
from knockgraph.network.design.questions import WORTH_SHOWING
from knockgraph.network.design.screen_suggestion import screen_suggestions
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.queries.interventions import Genes
from knockgraph.network.result import Learned

COLUMNS = ["target", "gain", "repeat", "questions", "reason"]
_QUESTIONS_SHOWN = 5


def suggest(
    network: Learned,
    count: int = 3,
    *,
    targets: Genes | None = None,
    rows: int | None = None,
    **unknown: Any,
) -> pd.DataFrame:
    """The next experiments, ranked by what they would reveal, each given those above it.

    Parameters
    ----------
    count
        How many experiments to propose, if there are so many targets.
    targets
        What can be perturbed. By default, what was tried and, if genes were, all genes.
    rows
        For a DAG: samples per new experiment. By default the median of past ones, or 100.

    Returns
    -------
    DataFrame
        ``target``; ``gain``, in edges for the screen model and otherwise in bits; ``repeat``,
        whether it was perturbed before; the open ``questions`` that it would do most to settle;
        and its ``reason``.
    """
    given = Options(unknown)
    given.take(suggest)
    given.refuse_rest("suggest")
    count, feasible = whole("count", count, least=1), feasible_targets(network, targets)
    rows = None if rows is None else whole("rows", rows, least=1)
    if isinstance(network.model, ScreenModel) and network.model.kind == "screen":
        found = screen_suggestions(network, network.model, feasible)
    else:
        found = dag_suggestions(network, feasible, rows)
    best = islice(found, min(count, len(feasible)))
    table = [(*first, _describe(questions), reason) for *first, questions, reason in best]
    return pd.DataFrame(table, columns=COLUMNS)


def _describe(gains: Mapping[str, float]) -> str:
    """The questions that gain most."""
    ranked = sorted((q for q in gains if gains[q] >= WORTH_SHOWING), key=lambda q: -gains[q])
    if len(ranked) > _QUESTIONS_SHOWN:
        ranked[_QUESTIONS_SHOWN:] = [f"and {len(ranked) - _QUESTIONS_SHOWN} more"]
    return "; ".join(ranked)


def feasible_targets(network: Learned, targets: Genes | None) -> list[int]:
    """Positions in the order of the names, which breaks ties whatever the order of the columns.

    Unless the user names them, they are what was tried and, if genes were, the other genes.
    """
    model, experiments = network.model, network.experiments
    position = {name: index for index, name in enumerate(model.nodes)}
    aimed = {target for condition in experiments.conditions for target in condition.targets}
    offered = {target.name for target in aimed}
    if not aimed or not all(target.is_drug for target in aimed):
        phenotypes = (model.variables[k] for k in model.scale.phenotypes)
        offered |= set(model.variables).difference(phenotypes, experiments.batches)
    names = sorted(offered if targets is None else set(map(str, one_or_many(targets))))
    if not names:
        raise InputError("targets is empty. Name the variables that can be perturbed, or omit it.")
    for name in names:
        if name not in position:
            raise InputError(
                f"targets: {name!r} is not in the network."
                f"{did_you_mean(name, position) or ' Leave it out.'}"
            )
    return [position[name] for name in names]
