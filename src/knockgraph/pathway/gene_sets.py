"""Collections of gene sets, and their genes among those of a screen."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.files import FilePath
from knockgraph.data.groupings import membership
from knockgraph.effects.significance import Array
from knockgraph.io import genome
from knockgraph.io.gmt import read_gmt
from knockgraph.io.identifiers import match_genes
from knockgraph.io.tables.cells import as_text

SetSource: TypeAlias = FilePath | Mapping[str, Iterable[str]] | pd.DataFrame
Sets: TypeAlias = dict[str, list[str]]

OVERLAP = 0.6


def overlap_heavily(shared: Any, first: Any, second: Any) -> Any:
    """Whether the mean of two sets' Jaccard and overlap coefficients reaches `OVERLAP`.

    The arguments are counts of genes, or arrays of them.
    """
    return shared / (first + second - shared) + shared / np.minimum(first, second) >= 2 * OVERLAP


@dataclass(frozen=True, eq=False)
class GeneSets:
    """Named sets of some ``genes``: ``members[set, gene]`` is 1 or 0."""

    names: Array
    genes: pd.Index
    members: sparse.csr_array

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.members.indptr)

    def genes_of(self, number: int) -> Array:
        """The positions of one set's genes."""
        return self.members.indices[slice(*self.members.indptr[number : number + 2])]

    def annotated(self, genes: Sequence[str]) -> list[str]:
        """Those of these genes that are in any set."""
        in_any = set(self.genes[np.unique(self.members.indices)])
        return [gene for gene in genes if gene in in_any]

    def testable(self, genes: Sequence[str], fewest: int) -> "GeneSets":
        """Among these genes alone, the sets that have at least ``fewest`` and at most half."""
        members = self.members[:, self.genes.get_indexer(genes)]
        sizes = np.diff(members.indptr)
        kept = np.flatnonzero((sizes >= fewest) & (sizes <= len(genes) / 2))
        return GeneSets(self.names[kept], pd.Index(genes, dtype=object), members[kept])


def read_gene_sets(source: SetSource) -> Sets:
    """From a GMT file, a mapping, or a table with a row per set and gene."""
    if isinstance(source, str | os.PathLike):
        return read_gmt(source)
    if isinstance(source, pd.DataFrame) and source.shape[1] >= 2:
        # These are decoupler's headings. Its tables may have further columns, in any order.
        headed = {"source", "target"} <= set(source)
        pairs = (source[["source", "target"]] if headed else source.iloc[:, :2]).dropna()
        source = pairs.iloc[:, 1].groupby(pairs.iloc[:, 0], observed=True).agg(list).to_dict()
    if not isinstance(source, Mapping):
        raise InputError(
            "Gene sets are a GMT file, a mapping from names to lists of genes, or a table with "
            f"the columns source (the set) and target (the gene), but got {type(source).__name__}."
        )
    for name, genes in source.items():
        if isinstance(genes, str) or not isinstance(genes, Iterable):
            raise InputError(f"The gene set {name!r} is {genes!r:.60}. Give a list of genes.")
    return {str(name): list(genes) for name, genes in source.items()}


def match_gene_sets(sets: Sets | None, genes: Sequence[str]) -> tuple[GeneSets, list[str]]:
    """The sets among these genes, whichever identifiers each side uses; and notes on that.

    None stands for the bundled Gene Ontology, which is empty unless the genes are human or mouse.
    """
    index = pd.Index(genes, dtype=object)
    if sets is None:
        loci = genome.loci(genes)
        sets = genome.gene_ontology() if len(loci) else {}
        notes = [f"The gene sets are {genome.ONTOLOGY}."] * bool(sets)
        if (loci["organism"] == "mouse").any():
            notes.append("Mouse genes take the terms of their human homologues.")
        listed, pairs = _listed(sets), list(zip(loci["human"], loci.index, strict=True))
    else:
        listed = _listed(sets)
        texts = {name: as_text(name) for name in listed}
        matches = match_genes(texts.values(), genes)
        pairs = [(name, matches.found[t]) for name, t in texts.items() if t in matches.found]
        notes = list(matches.notes)
    pairs = [(name, gene) for name, gene in pairs if name in listed]
    ends = [listed[name] for name, _ in pairs], index.get_indexer([gene for _, gene in pairs])
    same_gene = sparse.csr_array((np.ones(len(pairs)), ends), (len(listed), len(index)))
    members = (membership(list(sets.values()), listed) @ same_gene).sign()
    return GeneSets(np.array(list(sets), dtype=object), index, members), notes


def _listed(sets: Sets) -> dict[str, int]:
    """A number for each gene that any set lists."""
    return {name: k for k, name in enumerate(dict.fromkeys(chain.from_iterable(sets.values())))}
