"""A network for other programs: files, graph objects, and columns of an AnnData."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import InputError, choose, listing
from knockgraph._runtime.files import FilePath, write_atomically
from knockgraph.graph import writing
from knockgraph.graph.drawing import figures
from knockgraph.io.graphs.bif import MAX_TABLE_CELLS, DiscreteNetwork, bif_text
from knockgraph.io.tables.writing import csv_text
from knockgraph.network.model.causal_model import FamilyModel
from knockgraph.network.model.families import dense_counts, mean_rows
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.result import Learned
from knockgraph.network.views.drawing import plot
from knockgraph.network.views.edges import REPORTED, Supports, shown_edges
from knockgraph.structure.scores.families import TableFamily

if TYPE_CHECKING:
    import networkx as nx

EXPORTS = (*writing.FORMATS, "bif", "csv", "genes", "decoupler")
PREFIX = "knockgraph_"


def export(
    network: Learned, path: FilePath, format: str | None = None, *, overwrite: bool = False
) -> None:
    """Write the network for another program.

    Parameters
    ----------
    format
        "graphml", "sif", "dot", "dagitty", "modelstring", "bif", "csv" (the edges), "genes" or
        "decoupler". By default, the ending of ``path``; .svg, .png and .pdf give a figure.
    overwrite
        Replace a file that is already there.
    """
    if format is None and Path(path).suffix.lower() in figures.FORMATS:
        figures.save_figure(plot(network), path, overwrite=overwrite)
    else:
        write_atomically(path, to_text(network, format or format_of(path)), overwrite=overwrite)


def format_of(path: FilePath) -> str:
    """The format that a file's ending stands for."""
    ending = Path(path).suffix.lower().removeprefix(".")
    return "dot" if ending == "gv" else ending


def to_text(network: Learned, format: str) -> str:
    """What `export` writes."""
    choose("The format", format, dict.fromkeys(EXPORTS))
    if format == "bif":
        return bif_text(_discrete_network(network.model))
    if format == "csv":
        return csv_text(network.edges)
    if format in ("genes", "decoupler"):
        return csv_text(network.genes.reset_index() if format == "genes" else to_decoupler(network))
    return writing.graph_text(network.graph, format, network.reported, network.genes)


def to_networkx(network: Learned) -> "nx.DiGraph":
    """The reported graph, with the columns of ``edges`` and ``genes`` as attributes."""
    return writing.to_networkx(network.graph, network.reported, network.genes)


def to_decoupler(
    network: Learned, threshold: float = REPORTED, support: Supports = None
) -> pd.DataFrame:
    """The directed edges as ``source``, ``target`` and ``weight``: the signed probability."""
    shown = shown_edges(network.edges, threshold, support)
    edges = shown[shown["directed"] & (shown["effect"].abs() > 0)]
    weight = edges["probability"].where(edges["effect"] > 0, -edges["probability"])
    return edges[["source", "target"]].assign(weight=weight).reset_index(drop=True)


def _discrete_network(model: FamilyModel | ScreenModel) -> DiscreteNetwork:
    """The reported graph with its mean tables, as BIF holds it."""
    if isinstance(model, ScreenModel) or model.scale.continuous.any():
        continuous = np.array(model.variables)[model.scale.continuous]
        raise InputError(
            f"BIF holds only discrete networks, and these variables are continuous: "
            f"{listing(continuous)}. Use GraphML, or discretise the data before learning."
        )
    states: dict[str, tuple[str, ...]] = dict.fromkeys(model.causes, ("unperturbed", "perturbed"))
    parents: dict[str, tuple[str, ...]] = dict.fromkeys(model.causes, ())
    tables = {cause: np.array([1.0, 0.0]) for cause in model.causes}
    cells = 0
    for name, own, family in zip(model.variables, model.states, model.reported, strict=True):
        assert own is not None and isinstance(family, TableFamily)
        cells += len(own) * math.prod(len(model.units.values[p]) for p in family.parents)
        if cells > MAX_TABLE_CELLS:
            raise InputError(
                f"The tables, up to that of {name!r}, pass the limit of {MAX_TABLE_CELLS:,} cells. "
                "Use GraphML, or learn with a lower max_parents."
            )
        states[name] = own
        parents[name] = tuple(model.nodes[parent] for parent in family.parents)
        tables[name] = mean_rows(dense_counts(family, model.units))
    return DiscreteNetwork(states, parents, tables)


def annotate(network: Learned, adata: Any) -> None:
    """Write the network into an AnnData, under names that start with ``knockgraph_``.

    ``varp`` gets ``probability``, ``effect`` and ``in_network``, with sources in rows. ``var``
    gets ``modelled``, ``regulators``, ``targets``, and from ``genes`` the ``role``,
    ``knockdown``, ``verdict``, ``responders`` and ``program``.
    """
    if not hasattr(adata, "varp"):
        raise InputError(f"annotate takes an AnnData, not a {type(adata).__name__}.")
    names, edges, genes = _gene_names(adata.var, network.variables), network.edges, network.genes
    position = pd.Series(np.arange(len(names)), names)[~names.duplicated()]
    inside = edges[edges["source"].isin(names) & edges["target"].isin(names)]
    ends = position[inside["source"]].to_numpy(), position[inside["target"]].to_numpy()
    for column in ("probability", "effect", "in_network"):
        matrix = sparse.csr_matrix((inside[column].to_numpy(), ends), shape=(len(names),) * 2)
        matrix.eliminate_zeros()
        adata.varp[PREFIX + column] = matrix
    columns = {
        "modelled": genes["measured"].reindex(names, fill_value=False),
        "regulators": genes["in_degree"].reindex(names, fill_value=0),
        "targets": genes["out_degree"].reindex(names, fill_value=0),
        "knockdown": genes["knockdown"].reindex(names),
        **{name: genes[name].reindex(names, fill_value="") for name in ("role", "verdict")},
        **{name: genes[name].reindex(names, fill_value=0) for name in ("responders", "program")},
    }
    for name, values in columns.items():
        adata.var[PREFIX + name] = np.asarray(values)


def _gene_names(var: pd.DataFrame, variables: tuple[str, ...]) -> pd.Index:
    """The index, or else the column, that names most of the network's genes."""
    texts = [var.index, *(var[name] for name in var.select_dtypes(exclude=["number", "bool"]))]
    names = max(
        (pd.Index(text.astype(str)) for text in texts), key=lambda n: n.isin(variables).sum()
    )
    if not names.isin(variables).any():
        raise InputError(
            f"The AnnData has none of the network's genes: it has {listing(var.index, 3)}, and "
            f"the network {listing(variables, 3)}."
        )
    return names
