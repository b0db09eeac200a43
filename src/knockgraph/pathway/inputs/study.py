"""The data of a fit: the phenotype, which column is which gene, and their values on a log scale."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from functools import cached_property
from itertools import chain, compress

import numpy as np
from msgspec.structs import replace

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.data.columns.profile import profile
from knockgraph.data.sources.source import Source
from knockgraph.data.storage import columns_of, select
from knockgraph.graph.graph import Graph
from knockgraph.io.identifiers import match_genes, symbols_of
from knockgraph.io.saved_fit import Transformation
from knockgraph.io.tables.cells import heading
from knockgraph.io.tables.headings import gene_behind_date
from knockgraph.pathway.inputs.options import FitOptions
from knockgraph.pathway.inputs.pathways import response_node
from knockgraph.pathway.inputs.phenotype import Phenotype, check_magnitude
from knockgraph.pathway.inputs.samples import Data, read_samples
from knockgraph.pathway.inputs.transformation import (
    describe,
    find_transformation,
    mask_codes,
    transformed,
)
from knockgraph.pathway.model.matrices import Array

MOST_COMPARED = 50_000_000
"""Past this many values, a random part of the other genes stands for them all."""


class Study:
    """The samples, with the genes of some pathways, read once for them all.

    Attributes
    ----------
    column_of
        The column of each node that has one.
    ignored
        The nodes and columns that the user wants taken as unmeasured.
    symbols
        Of the nodes and columns that go by an identifier.
    """

    def __init__(self, data: Data, graphs: Collection[Graph], options: FitOptions) -> None:
        named = (name for graph in graphs for name in chain(graph.nodes, *graph.aliases.values()))
        genes = [name for name in dict.fromkeys(named) if name != options.response]
        samples = read_samples(data, genes, options.columns(), options.sheet, options.gene_ids)
        self.options, self.phenotype = options, Phenotype(samples, options)
        self.samples = samples = self.phenotype.samples
        self.notes = list(self.phenotype.notes)
        self.column_of = self._find_columns(graphs)
        nodes = list(dict.fromkeys(node for graph in graphs for node in graph.nodes))
        self.ignored = self._find_ignored(nodes) if options.ignore else set()
        shown = [self.column_of.get(node, node) for node in nodes]
        self.symbols = symbols_of(shown, samples.aliases, options.gene_ids)
        self._no_genes = self.ignored | self.phenotype.columns
        columns = [c for c in dict.fromkeys(self.column_of.values()) if c not in self._no_genes]
        self._position = {name: j for j, name in enumerate(columns)}
        self._values = samples.numbers(columns)
        check_magnitude(samples, self._values)
        if coded := mask_codes(self._values):
            self.notes.append(f"Taken as codes for a missing value: {listing(coded)}.")
        assays = defaultdict(list)
        for name in columns:
            if name in (source := samples.columns[name][0]).position:
                assays[source, source.assays.get(name)].append(name)
        self._assays = [self._read_assay(*key, own) for key, own in assays.items()]

    def _find_columns(self, graphs: Iterable[Graph]) -> dict[str, str]:
        """A node goes by its own name or, failing that, by another that its file gives it."""
        samples, names = self.samples, defaultdict[str, list[str]](list)
        for graph in graphs:
            # The response's node keeps its name, or Y would be taken for a column y.
            outcome = response_node(graph, self.phenotype.response)
            for node in graph.nodes:
                if node != outcome:
                    names[node] += [node, *graph.aliases.get(node, ())]
        wanted = chain(*names.values())
        matches = match_genes(wanted, samples.columns, samples.aliases, self.options.gene_ids)
        self.notes += matches.notes
        found = {node: [n for n in own if n in matches.found] for node, own in names.items()}
        return {node: matches.found[own[0]] for node, own in found.items() if own}

    def _find_ignored(self, nodes: Sequence[str]) -> set[str]:
        known = [*(node for node in nodes if node not in self.column_of), *self.samples.columns]
        wanted = [self.column_of.get(name, name) for name in self.options.ignore]
        found = match_genes(wanted, known, self.samples.aliases, self.options.gene_ids).found
        for name in wanted:
            if name not in found:
                raise InputError(f"There is no gene {name!r} to ignore.{did_you_mean(name, nodes)}")
        return set(found.values())

    def _read_assay(
        self, source: Source, assay: str | None, genes: list[str]
    ) -> tuple[Source, list[str], Transformation | None]:
        """Transform the genes of one table's assay, and find all its columns that are like them."""
        in_assay = (column for column in source.numeric if source.assays.get(column) == assay)
        alike = [column for column in in_assay if column not in self._no_genes]
        values, scale = self.values(genes), self.options.scale
        negative = (values < 0).any()
        if scale not in ("counts", "linear") and (scale != "auto" or negative):
            return source, alike, None
        if not negative:  # Clinical values in the table must not hide that the rest are counts.
            seen = profile(select(source.store, [source.position[c] for c in alike]))
            alike = list(compress(alike, (seen.low >= 0) & (seen.whole | (values % 1 > 0).any())))
        store = select(source.store, [source.position[column] for column in alike])
        if how := find_transformation(store, alike, scale, source.scale):
            how, places = replace(how, genes=tuple(genes)), [self._position[gene] for gene in genes]
            self._values[:, places] = transformed(self.samples, values, how)
            self.notes.append(describe(how))
        return source, alike, how

    def transformations(self, genes: Container[str]) -> tuple[Transformation, ...]:
        """What was done to these genes."""
        return tuple(
            replace(how, genes=own)
            for _, _, how in self._assays
            if how and (own := tuple(gene for gene in how.genes if gene in genes))
        )

    def values(self, columns: Iterable[str]) -> Array:
        return self._values[:, [self._position[column] for column in columns]]

    def with_other_genes(self) -> tuple[list[str], Array]:
        """The names and values of the pathways' genes, and of the others in the same assays."""
        names, blocks = list(self._position), [self._values]
        for source, columns, how in self._assays:
            others = [column for column in columns if column not in self._position]
            most = max(MOST_COMPARED // source.n_rows, 200)
            drawn = np.random.default_rng(0).permutation(len(others))[:most]
            others = [others[k] for k in sorted(drawn)]
            block = columns_of(source.store, [source.position[column] for column in others])
            block = block[:, self.samples.rows[source]].T.astype(float)
            names += others
            blocks.append(transformed(self.samples, block, how) if how else block)
        return names, np.hstack(blocks)

    @cached_property
    def _spellings(self) -> tuple[dict[str, str], list[str]]:
        columns = self.samples.columns
        plain = {re.sub(r"\W|^x(?=\d)", "", heading(name)): name for name in columns}
        return plain, list(filter(gene_behind_date, columns))

    def near_misses(self, genes: Collection[str]) -> list[str]:
        """Names that R or Excel may have changed. They are reported, and never guessed."""
        warnings, (plain, dates) = [], self._spellings
        keys = {gene: re.sub(r"\W", "", heading(gene)) for gene in genes}
        if near := [f"{gene} as {plain[key]}" for gene, key in keys.items() if key in plain]:
            warnings.append(f"The data may have these genes under other names: {listing(near, 3)}.")
        if dates := [*dates, *filter(gene_behind_date, genes)]:
            warnings.append(f"Excel may have turned gene names into the dates {listing(dates, 3)}.")
        return warnings
