"""What a table about the genes says of them: their names, their assays, and the guides' targets."""

import re
from collections import Counter
from dataclasses import replace

from knockgraph._runtime.errors import listing
from knockgraph.data.sources.source import Source, distinct_names
from knockgraph.io.identifiers import lists_identifiers
from knockgraph.io.matrices.features import ANTIBODIES, GENES, GUIDES, PEAKS, TAGS, assays_in
from knockgraph.io.tables.cells import heading, is_missing
from knockgraph.io.tables.headings import names_symbols

_TARGETS = ("targetgenename", "targetgene", "target", "targetname", "targetgeneid", "grnatarget")
_SUFFIXES = {ANTIBODIES: "antibody", GUIDES: "guide"}
_BY_NAME = {
    GUIDES: re.compile(r".[_.-](sg|s?grna|guide)[_.-]?\d+$", re.IGNORECASE),
    ANTIBODIES: re.compile(
        # The worm has genes adt-1 to adt-3.
        r"[_.-]totalseq[_-]?[abc]$|^(?!(?-i:adt-\d))adt[_-].|.[_-]adt$",
        re.IGNORECASE,
    ),
}


def with_features(source: Source, names: list[str], details: dict[str, list[str]]) -> Source:
    """A source whose store has a column for each of ``names``, which ``details`` describe."""
    listed = {key: cells for key, cells in details.items() if lists_identifiers(key, cells[0])}
    symbols = next((cells for key, cells in listed.items() if names_symbols(key)), None)
    if listed and _are_positions(names):  # as Seurat's export leaves those of raw
        names = symbols or next(iter(listed.values()))
    assays = next(filter(None, (assays_in(*detail) for detail in details.items())), None)
    if assays:  # CD4 the protein is not CD4 the transcript, which a label would target
        count = Counter(name for name, _ in set(zip(names, assays, strict=True)))
        names = [
            f"{name} ({_SUFFIXES.get(assay, assay)})"
            if count[name] > 1 and assay != GENES
            else name
            for name, assay in zip(names, assays, strict=True)
        ]
    genes, repeated = distinct_names(names, unnamed="row")
    assay_of = dict(zip(genes, assays, strict=True)) if assays else {}
    spare = [gene for gene, assay in assay_of.items() if assay in (TAGS, PEAKS)]
    notes = [f"Left out, as sample tags or chromatin peaks: {listing(spare, 3)}."] if spare else []
    return replace(
        source,
        columns=[gene for gene in genes if assay_of.get(gene) not in (TAGS, PEAKS)],
        numeric=genes,
        repeated=repeated,
        symbols=symbols,
        aliases={
            gene: own
            for gene, *others in zip(genes, *listed.values(), strict=True)
            if others
            and assay_of.get(gene, GENES) == GENES
            and (own := tuple(name for name in others if name != gene and not is_missing(name)))
        },
        assays=assay_of,
        guide_targets=_guide_targets(genes, assay_of, details),
        notes=(*source.notes, *notes),
        all_genes=True,
    )


def _are_positions(names: list[str]) -> bool:
    first = int(names[0] == "1")
    return all(name == str(k) for k, name in enumerate(names, first))


def _guide_targets(
    genes: list[str], assay_of: dict[str, str], details: dict[str, list[str]]
) -> dict[str, str]:
    """A matrix that gives no assays but gives targets is one of guides."""
    columns = {heading(key): cells for key, cells in details.items()}
    return {
        gene: target
        for key in reversed(_TARGETS)
        for gene, target in zip(genes, columns.get(key, ()), strict=False)
        if assay_of.get(gene, GUIDES) == GUIDES and not is_missing(target)
    }


def with_assays_by_name(source: Source) -> Source:
    """Where a file gives no assays, the names of guides and antibodies beside genes give them."""
    if source.assays:
        return source
    found = {
        name: assay
        for assay, pattern in _BY_NAME.items()
        for name in filter(pattern.search, source.numeric)
    }
    if not found or len(found) == len(source.numeric):
        return source
    note = f"Taken by their names for guides or antibodies, not genes: {listing(found)}."
    assays = dict.fromkeys(source.numeric, GENES) | found
    return replace(source, assays=assays, notes=(*source.notes, note))
