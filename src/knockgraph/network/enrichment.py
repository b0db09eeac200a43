"""Which gene sets stand out in the results of a screen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.options import positive
from knockgraph._runtime.running import one_blas_thread
from knockgraph.effects.significance import FDR
from knockgraph.effects.table import Effects
from knockgraph.pathway.enrichment import COLUMNS, FEWEST_GENES, ResponseTests, list_tests
from knockgraph.pathway.gene_sets import GeneSets, SetSource, match_gene_sets, read_gene_sets
from knockgraph.pathway.inference.competitive import FEWEST_OTHERS

if TYPE_CHECKING:
    from knockgraph.network.network import Network

_FEWEST_LISTED = 2
_FEWEST_WORTH_A_NOTE = 200


def enrich(
    results: Effects | Network, gene_sets: SetSource | None = None, *, fdr: float = 1.0
) -> pd.DataFrame:
    """Test gene sets in each perturbation's response and among each group's members.

    For a network, also test them in each program and among each regulator's targets.

    Parameters
    ----------
    gene_sets
        A GMT file, a mapping from names to lists of genes, or a table with the columns ``source``
        (the set) and ``target`` (the gene). By default, Gene Ontology for human or mouse.
    fdr
        Keep only the rows with at most this q-value. By default, every test is listed.

    Returns
    -------
    pandas.DataFrame
        A row per ``kind`` ("perturbation", "group", "program" or "regulon"), ``name`` and
        ``gene_set``, the best sets of each name first. ``genes`` counts the set's measured genes
        for a perturbation, and otherwise those that it shares with the list. ``direction`` is "up"
        or "down". Rows with a ``q_value`` of at most 0.05 name their ``leading_genes``, and the
        ``similar_sets`` that they stand for, which get no row. ``attrs["notes"]`` says how the
        genes were matched, and ``attrs["sets"]`` how many sets were tested.
    """
    return _enrich(results, gene_sets, positive("fdr", fdr))


def labels(results: Effects | Network, gene_sets: SetSource | None = None) -> pd.DataFrame:
    """The significant rows of `enrich`. Where the sets do not apply there are none, and a note."""
    try:
        return _enrich(results, gene_sets, FDR)
    except _NothingToTest as reason:
        unasked = gene_sets is None and len(_measured(results)) < _FEWEST_WORTH_A_NOTE
        return _joined([], [] if unasked else [str(reason)], 0)


def effects_of(results: Effects | Network) -> Effects | None:
    """None for a network in which nothing was perturbed."""
    return results if isinstance(results, Effects) else results.effects


class _NothingToTest(InputError):
    """The gene sets and the screen have too few genes in common."""


@one_blas_thread
def _enrich(results: Effects | Network, source: SetSource | None, fdr: float) -> pd.DataFrame:
    sets = None if source is None else read_gene_sets(source)
    measured = _measured(results)
    if len(measured) < FEWEST_OTHERS:
        raise _NothingToTest(
            f"Gene sets are compared with the other measured genes, which takes {FEWEST_OTHERS}, "
            f"but there are {len(measured)}."
        )
    effects = effects_of(results)
    conditions = () if effects is None else effects.conditions
    targets = list(dict.fromkeys(target.name for c in conditions for target in c.targets))
    matched, notes = match_gene_sets(sets, list(dict.fromkeys([*measured, *targets])))
    of_measured = matched.testable(measured, FEWEST_GENES)
    if not len(of_measured.names):
        raise _NothingToTest(
            "The bundled gene sets are for human and mouse, and have too few of the measured "
            f"genes ({listing(measured, 3)}). Give a GMT file in the gene_sets option."
            if sets is None
            else f"No gene set has at least {FEWEST_GENES} and at most half of the measured genes "
            f"({listing(measured, 3)}). Check that the sets are for the same organism."
        )
    notes.append(f"{len(of_measured.names):,} sets were tested among {len(measured):,} genes.")

    tables, inflation = [], np.ones(1)
    if effects is not None:
        tests = ResponseTests(effects, of_measured)
        tables.append(tests.of_perturbations(fdr))
        of_targets = matched.testable(matched.annotated(targets), _FEWEST_LISTED)
        tables.extend(_of_groups(effects, of_targets, fdr))
        inflation = tests.inflation
    if not isinstance(results, Effects):
        for kind, lists in _lists(results).items():
            tables.append(list_tests(kind, lists, of_measured, fdr, inflation))
    return _joined(tables, notes, len(of_measured.names))


def _measured(results: Effects | Network) -> Sequence[str]:
    if isinstance(results, Effects):
        return results.genes
    # Importing the network takes a quarter of a second, which the effects command is spared.
    from knockgraph.network.network import Network

    if isinstance(results, Network):
        return results.variables if results.effects is None else results.effects.genes
    raise InputError(
        "enrich takes the result of estimate_effects, read_effects or learn, but got "
        f"{type(results).__name__}."
    )


def _of_groups(effects: Effects, sets: GeneSets, fdr: float) -> Iterator[pd.DataFrame]:
    """A group's targets are compared with the other targets, as only those could be in it."""
    if len(sets.names):
        lists = {}
        for number, members in effects.groups.groupby("group"):
            targets = {t.name for row in members.index for t in effects.conditions[row].targets}
            lists[str(number)] = pd.Series(1.0, sorted(targets))
        yield list_tests("group", lists, sets, fdr).assign(direction="")


def _lists(network: Network) -> dict[str, dict[str, pd.Series]]:
    """The genes of each program, and the targets of each regulator, with their signs."""
    programs = network.programs[network.programs["role"] == "gene"].set_index("name")
    edges = network.reported[network.reported["direction"] != "unknown"].set_index("target")
    grouped = {
        "program": programs.groupby("program")["weight"],
        # An edge between discrete variables may have no sign.
        "regulon": edges.fillna({"effect": 1.0}).groupby("source")["effect"],
    }
    return {
        kind: {str(name): genes for name, genes in lists if len(genes) >= _FEWEST_LISTED}
        for kind, lists in grouped.items()
    }


def _joined(tables: Sequence[pd.DataFrame], notes: Sequence[str], sets: int) -> pd.DataFrame:
    empty = pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    table = pd.concat([part for part in tables if len(part)] or [empty], ignore_index=True)
    table.attrs = {"notes": tuple(notes), "sets": sets}
    return table
