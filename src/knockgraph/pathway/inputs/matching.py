"""A pathway led to its response and matched to the measured genes, with notes on what that took."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from knockgraph._runtime.errors import InputError, listing
from knockgraph._runtime.wording import paragraph
from knockgraph.graph.graph import Edge, Graph
from knockgraph.pathway.inputs.pathways import response_node
from knockgraph.pathway.inputs.study import Study
from knockgraph.pathway.model.matrices import (
    Array,
    Sparse,
    merge_common_causes,
    upstream,
    weight_matrices,
)
from knockgraph.pathway.model.priors import Pathway
from knockgraph.pathway.model.problem import Problem

MAX_CELLS = 200_000_000


class Matched(NamedTuple):
    """A problem, its samples' names, and the fields of its fit that say how it came about."""

    problem: Problem
    samples: tuple[str, ...]
    fields: dict[str, Any]


def match_pathway(study: Study, graph: Graph, lenient: bool = False) -> Matched:
    """Name the nodes as the data do. If ``lenient``, a constant gene is taken as unmeasured."""
    phenotype, warnings = study.phenotype, []
    columns = {node: study.column_of[node] for node in graph.nodes if node in study.column_of}
    if any(node != column for node, column in columns.items()):
        graph = graph.renamed(columns)
    # A symbol is shown only if it leaves each node a name of its own.
    counts = Counter(study.symbols.get(node, node) for node in graph.nodes)
    symbols = {n: s for n in graph.nodes if (s := study.symbols.get(n)) and counts[s] == 1}

    def named(genes: Iterable[str]) -> str:
        return listing(symbols.get(gene, gene) for gene in genes)

    notes = [*study.notes, *graph.notes]
    graph, dropped = _lead_to_response(graph, phenotype.response, named, notes)
    genes, usable = graph.nodes[:-1], set(columns.values()) - study.ignored
    if shared := sorted(phenotype.columns & usable.intersection(genes)):
        raise InputError(
            f"{listing(shared)} cannot be both a gene of the pathway and a covariate or grouping. "
            "Leave it out of those, or ignore it as a gene."
        )
    if usable.isdisjoint(genes):
        raise InputError(_nothing_shared(study, genes, bool(columns)))
    measured, values = _varying(study, [gene for gene in genes if gene in usable], lenient, notes)
    if unmeasured := tuple(gene for gene in genes if gene not in measured):
        notes.append(
            f"{len(unmeasured)} of {len(genes)} genes are unmeasured, and only connect the others: "
            f"{named(unmeasured)}."
        )
        absent = [gene for gene in unmeasured if gene not in usable and gene not in study.ignored]
        warnings += study.near_misses(absent)
    pathway = Pathway.of(graph, measured, study.options.laplacian)
    if not any(e.target == phenotype.response and e.source in measured for e in graph.edges):
        nearest = named(np.array(pathway.genes)[pathway.parents])
        notes.append(f"No parent of the response is measured, so these stand in: {nearest}.")
    if route := " -> ".join(symbols.get(node, node) for node in pathway.cycle()):
        learned = any(edge.probability is not None for edge in graph.edges)
        (notes if learned else warnings).append(
            f"The pathway has cycles, such as {route}. The fit holds, but has no causal order."
        )
    transformations = study.transformations(measured)
    if any(each.scale == "counts" and not each.depth_genes for each in transformations):
        warnings.append(
            "Sequencing depth may pass for signal. Give the counts of all the genes, or the "
            "logarithm of the library size as a covariate."
        )
    if len(values) * (len(measured) + len(pathway.edges)) > MAX_CELLS:
        raise InputError(
            f"Samples times genes and edges is past the limit of {MAX_CELLS:,}. Use a smaller "
            "pathway, or average the cells of each sample."
        )
    fields = {
        "response": phenotype.response,
        "outcomes": phenotype.outcomes,
        "covariates": phenotype.covariates,
        "nodes": graph.nodes,
        "connections": graph.edges,
        "unmeasured": unmeasured,
        "dropped": dropped,
        "transformations": transformations,
        "symbols": symbols,
        "notes": tuple(notes),
        "warnings": tuple(warnings),
    }
    problem = phenotype.problem(pathway=pathway, expression=values)
    return Matched(problem, study.samples.names, fields)


def _lead_to_response(
    graph: Graph, response: str, named: Callable[[Iterable[str]], str], notes: list[str]
) -> tuple[Graph, tuple[str, ...]]:
    """The graph with the response as its last node, and the genes dropped for not reaching it."""
    node = response_node(graph, response)
    genes = [name for name in graph.nodes if name != node]
    edges = merge_common_causes([e for e in graph.edges if node not in (e.source, e.target)])
    if node is None:
        ends = _end_genes(genes, edges)
        edges += [Edge(gene, response, signed=False) for gene in ends]
        notes.append(
            f"The pathway has no node {response!r} or 'Y', so its end genes point at the "
            f"response: {named(ends)}."
        )
    else:
        edges += _into_response(graph, node, response, notes)
    reaches = upstream(_routes([*genes, response], edges), len(genes))
    nodes, dropped = (*compress(genes, reaches), response), tuple(compress(genes, ~reaches))
    if len(nodes) == 1:
        raise InputError(
            f"No gene of the pathway points at its response node {node!r}. Add such an edge, or "
            "remove the node, and the pathway's end genes will point at the response."
        )
    if gone := set(dropped):
        notes.append(f"Dropped, having no directed path to the response: {named(dropped)}.")
    edges = [edge for edge in edges if gone.isdisjoint((edge.source, edge.target))]
    if undirected := [f"{edge.source} -- {edge.target}" for edge in edges if not edge.directed]:
        notes.append(
            "Taken as common causes, which tie two genes' effects but carry no interaction or "
            f"path, being undirected or given both ways: {listing(undirected, 3)}."
        )
    return Graph(nodes, tuple(edges)), dropped


def _routes(nodes: Sequence[str], edges: Sequence[Edge]) -> Sparse:
    """The ways to the response. Learned feedback, or an unknown direction, leads either way."""
    kept = [edge for edge in edges if edge.directed or edge.probability is not None]
    directed, undirected = weight_matrices(nodes, kept)
    return directed + undirected


def _into_response(graph: Graph, node: str, response: str, notes: list[str]) -> list[Edge]:
    """The edges into the response. A learned network may have left their direction open."""
    touching = [edge for edge in graph.edges if node in (edge.source, edge.target)]
    into, leaving = {}, []
    for edge in touching:
        gene = edge.target if edge.source == node else edge.source
        if not edge.directed or edge.target == node:
            into[gene] = replace(
                edge, source=gene, target=response, directed=True, common_cause=False
            )
        elif edge.probability is not None:
            leaving.append(gene)
        else:
            raise InputError(
                f"The edge {node} -> {gene} leaves the response, where a pathway must end. "
                "Remove it, or reverse it."
            )
    if leaving:
        notes.append(f"The learned edges from the response to {listing(leaving)} were left out.")
    if not all(edge.directed for edge in touching):
        notes.append("Undirected edges at the response were taken to point at it.")
    return list(into.values())


def _end_genes(genes: Sequence[str], edges: Sequence[Edge]) -> list[str]:
    """The genes without children, and those of any cycle that no edge leaves."""
    has_edge = _routes(genes, edges) != 0
    _, component = connected_components(has_edge, connection="strong")
    source, target = component[np.array(has_edge.nonzero())]
    return list(compress(genes, ~np.isin(component, source[source != target])))


def _varying(
    study: Study, columns: list[str], lenient: bool, notes: list[str]
) -> tuple[set[str], Array]:
    """The genes that have values that vary, and a column of those for each."""
    samples, matrix = study.samples, study.values(columns).T
    genes, n_missing = np.array(columns, dtype=object), np.isnan(matrix).sum(axis=1)
    high, low = np.fmax.reduce(matrix, axis=1), np.fmin.reduce(matrix, axis=1)
    varies = high - low > 1e-12 * np.abs(high)
    constant = genes[~varies & (n_missing < matrix.shape[1])]
    # A gene that was never counted is as good as unmeasured, and is common among counts.
    counted = {gene for each in study.transformations(set(constant)) for gene in each.genes}
    if not lenient and not counted.issuperset(constant):
        raise InputError(
            f"{samples.name}: a constant gene can explain nothing, and {listing(constant)} "
            f"{'is' if len(constant) == 1 else 'are'} constant. Ignore such genes (--ignore, or "
            "ignore= in Python), and they stay in the pathway as unmeasured."
        )
    if not varies.any():
        raise InputError(f"{samples.name} has no values that vary for {listing(genes)}.")
    if len(constant):
        notes.append(f"Constant, and so taken as unmeasured: {listing(constant)}.")
    if n_missing[varies].any():
        notes.append(
            f"{n_missing[varies].sum():,} missing values were filled with the gene's mean, in "
            f"{listing(genes[varies & (n_missing > 0)])}."
        )
    return set(genes[varies]), (matrix if varies.all() else matrix[varies]).T


def _nothing_shared(study: Study, genes: Sequence[str], any_found: bool) -> str:
    samples = study.samples
    if any_found:
        return (
            f"None of the genes that lead to the response ({listing(genes)}) can be used from "
            f"{samples.name}. Check the directions of the pathway's edges, and what is ignored."
        )
    numbered = sum(bool(re.fullmatch(r"(\w+:)?\d+", gene)) for gene in genes) > len(genes) / 2
    return paragraph(
        f"The pathway shares no gene names with {samples.name}: it has {listing(genes, 4)}, and "
        f"the data have the columns {listing(list(samples.columns)[-4:], 4)}.",
        numbered and "The pathway seems to use Entrez numbers.",
        *study.near_misses(genes),
        "Give both the same kind of identifier, or a table of the two in the gene_ids option.",
    )
