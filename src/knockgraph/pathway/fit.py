"""A fitted pathway: its tables, its predictions and its drawing."""

import dataclasses
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, get_type_hints

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.files import FilePath, write_atomically
from knockgraph.graph.drawing.diagram import Diagram
from knockgraph.graph.drawing.svg import graph_svg
from knockgraph.graph.graph import Edge, Graph
from knockgraph.io import saved_fit
from knockgraph.io.identifiers import GeneIds
from knockgraph.pathway.inputs.samples import Data
from knockgraph.pathway.model.families import FAMILIES
from knockgraph.pathway.prediction import predict
from knockgraph.pathway.summary import summarise_fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ESTIMATE = ["effect", "se", "lower", "upper"]
_NAMING_GENES = (
    *("nodes", "connections", "unmeasured", "dropped", "gene_effects", "edge_effects"),
    *("weight_factors", "selection", "predictor"),
)


def _table(kind: type, rows: Iterable[Any]) -> pd.DataFrame:
    """A row per record, with the columns of its kind even if there is none."""
    types = get_type_hints(kind)
    table = pd.DataFrame(map(astuple, rows), columns=list(types))
    return table.astype({name: float for name in types if types[name] in (float, float | None)})


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, Edge):
        source, target = _renamed((value.source, value.target), names)
        return dataclasses.replace(value, source=source, target=target)
    if isinstance(value, Struct):
        return type(value)(*_renamed(astuple(value), names))
    if isinstance(value, tuple):
        return tuple(_renamed(part, names) for part in value)
    return names.get(value, value) if isinstance(value, str) else value


class PathwayFit(saved_fit.FitRecord, frozen=True):
    """A response fitted on a pathway. ``print(fit)`` gives the summary."""

    @property
    def graph(self) -> Graph:
        """The pathway as fitted, with its response node, which is named like the response."""
        return Graph(self.nodes, self.connections)

    @property
    def genes(self) -> pd.DataFrame:
        """A row per measured gene: the effect of one standard deviation, with a 95% interval."""
        return _table(saved_fit.GeneEffect, self.gene_effects).set_index("gene")[ESTIMATE]

    @property
    def edges(self) -> pd.DataFrame:
        """A row per edge whose interaction is in the model."""
        return _table(saved_fit.EdgeEffect, self.edge_effects)[["source", "target", *ESTIMATE]]

    @property
    def fixed(self) -> pd.DataFrame:
        """The intercept and the covariates, in their own units. A redundant one is empty."""
        terms = ["intercept", *(term for covariate in self.covariates for term in covariate.terms)]
        table = _table(saved_fit.Effect, self.fixed_effects).set_axis(terms).rename_axis("term")
        return table.where(table["se"] > 0)

    @property
    def variances(self) -> pd.DataFrame:
        """A row per variance component."""
        rows = [("pathway", self.tau)]
        if self.groups:
            rows.append((f"pathway by {self.groups.column}", self.groups.variance))
        rows += [(part.column or "overdispersion", part.variance) for part in self.intercepts]
        if self.sigma2 is not None:
            rows.append(("residual", self.sigma2))
        table = pd.DataFrame(rows, columns=["component", "variance"]).set_index("component")
        return table.assign(sd=np.sqrt(table["variance"]))

    @property
    def cells(self) -> pd.DataFrame:
        """The posterior weight of each cell."""
        rows = [(*astuple(cell), weight) for cell, weight in self.cell_weights]
        return pd.DataFrame(rows, columns=["rho", "a", "e", "weight"])

    @property
    def group_deviations(self) -> pd.DataFrame:
        """What each group adds to each gene's effect; a column per group."""
        return pd.DataFrame(self.groups.deviations if self.groups else {}, index=self.genes.index)

    @property
    def residuals(self) -> pd.DataFrame:
        """A row per sample. If the model holds, ``residual`` is about standard normal."""
        return _table(saved_fit.Sample, self.samples).set_index("sample")

    @property
    def tests(self) -> pd.DataFrame:
        """Whether it is related to the response, its wiring helps, and it stands out."""
        return _table(saved_fit.Significance, self.significance).set_index("test")

    @property
    def loss(self) -> str:
        """What cross-validation measures."""
        return FAMILIES[self.family].loss_name

    @property
    def cross_validation(self) -> pd.DataFrame:
        """The held-out loss of this model, of ridge, of the lasso and of the covariates alone."""
        return _table(saved_fit.HeldOut, self.held_out).set_index("method")

    @property
    def diagnostics(self) -> pd.DataFrame:
        """R-hat and the effective sample size of all that the sampler drew."""
        return _table(saved_fit.Convergence, self.convergence).set_index("parameter")

    @property
    def edge_weights(self) -> pd.DataFrame:
        """The prior and the posterior of the factor on each edge's weight."""
        return _table(saved_fit.EdgeWeight, self.weight_factors)

    @property
    def selected_genes(self) -> pd.DataFrame:
        """Each gene's effect in the selected model. It has no valid interval."""
        if self.selection is None:
            return pd.DataFrame(columns=["effect"], index=pd.Index([], name="gene"))
        return pd.DataFrame({"effect": self.selection.genes}, index=self.genes.index)

    @property
    def selected_edges(self) -> pd.DataFrame:
        """Each edge, and whether selection kept it. The lasso selects genes, and not edges."""
        rows = []
        if self.selection is not None and self.selection.method != "lasso":
            changes = {(edge.source, edge.target): edge.change for edge in self.selection.deleted}
            on_path = {p for path in self.selection.paths for p in pairwise((*path, self.response))}
            for edge in self.connections:
                pair = edge.source, edge.target
                kept = pair in on_path if self.selection.method == "paths" else pair not in changes
                rows.append((*pair, kept, changes.get(pair, np.nan)))
        return pd.DataFrame(rows, columns=["source", "target", "kept", "change"])

    def gene_table(self) -> pd.DataFrame:
        """`genes`, with their symbols if they go by identifiers."""
        symbols = [self.symbols.get(gene.gene, gene.gene) for gene in self.gene_effects]
        return self.genes.assign(symbol=symbols) if self.symbols else self.genes

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table that has something in it, by name."""
        names = [
            *("genes", "edges", "fixed", "variances", "cells", "group_deviations", "residuals"),
            *("tests", "cross_validation", "diagnostics", "edge_weights"),
            *("selected_genes", "selected_edges"),
        ]
        found = {name: getattr(self, name) for name in names}
        found["genes"] = self.gene_table()
        return {name: table for name, table in found.items() if not table.empty}

    def by_symbol(self) -> "PathwayFit":
        """The fit for reading, with each gene under its symbol."""
        if not self.symbols:
            return self
        shown = {name: _renamed(getattr(self, name), self.symbols) for name in _NAMING_GENES}
        return replace(self, symbols={}, **shown)

    def predict(
        self, new_data: Data, *, selected: bool = False, gene_ids: GeneIds | None = None
    ) -> pd.Series:
        """The expected response of new samples: for a binary one, the probability of outcome 1.

        Genes are transformed and standardised as the fit's own samples were. A subject or batch
        that the fit knows gets its intercept, unless the fit has been saved and loaded.

        Parameters
        ----------
        new_data, gene_ids
            As for `fit_pathway`, without need of the response.
        selected
            Whether to use the model that selection chose.
        """
        if selected and self.selection is None:
            raise InputError("This fit selected nothing. Fit again with a method of selection.")
        return predict(self, new_data, self.selection if selected else self.predictor, gene_ids)

    def summary(self) -> str:
        """The fit as text, laid out like lme4's summary."""
        return summarise_fit(shown := self.by_symbol(), shown.tables())

    def save(self, path: FilePath) -> None:
        """Write the fit as JSON for `knockgraph.load`, without any sample's name or outcome."""
        signature = f'"format": "{saved_fit.FORMAT}"'
        write_atomically(path, saved_fit.fit_bytes(self), signature=signature)

    def diagram(self) -> Diagram:
        """The pathway, with each gene's effect."""
        effects = {gene.gene: gene.effect for gene in self.gene_effects}
        unmeasured = frozenset(self.unmeasured)
        return Diagram(self.graph, unmeasured=unmeasured, effects=effects, response=self.response)

    def plot(
        self, path: FilePath | None = None, *, around: str | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw the pathway coloured by effect, or its part ``around`` a gene, and save it."""
        from knockgraph.graph.drawing.figures import draw_graph

        around = around and self.symbols.get(around, around)
        return draw_graph(self.by_symbol().diagram(), path, around=around, ax=ax)

    def _repr_svg_(self) -> str:
        return graph_svg(self.by_symbol().diagram())

    def __repr__(self) -> str:
        return self.summary()


def parse_fit(content: bytes, source: str) -> PathwayFit:
    """The fit in the content of a file, which messages call ``source``."""
    return PathwayFit(**asdict(saved_fit.parse_record(content, source)))
