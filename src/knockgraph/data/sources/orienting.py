"""Which way round a table lies, and turning one that has a row per gene."""

import re
from collections import Counter
from collections.abc import Callable, Collection

from knockgraph._runtime.errors import InputError, listing
from knockgraph.data.controls import is_control
from knockgraph.data.sources.features import with_features
from knockgraph.data.sources.joining import naming_columns, sample_key
from knockgraph.data.sources.source import Request, Source
from knockgraph.data.storage import transpose
from knockgraph.data.words import Words
from knockgraph.io.identifiers import match_genes
from knockgraph.io.tables.cells import looks_numeric, mostly_numeric
from knockgraph.io.tables.headings import (
    names_gene_detail,
    names_genes,
    names_identifier,
    sample_of_alignment,
)
from knockgraph.io.tables.reading import find_column

_REPLICATE = re.compile(r"(?<=.)(?:[._ -](?:rep(?:licate)?|r)?[._ -]?|rep)\d+$", re.IGNORECASE)


def orient(source: Source, request: Request, judge: Callable[[Source, str], str | None]) -> Source:
    """The table with its genes in columns.

    Where neither the format nor the user says how it lies, ``judge`` is given the likeliest column
    of genes, and answers with the one that lists them, if any does.
    """
    if not source.columns or (source.all_genes and not request.genes_in_rows):
        return source
    key: str | None = _gene_column(source)
    if source.samples is None and not request.genes_in_rows:
        key = judge(source, key or "") if request.genes_in_rows is None else None
    return source if key is None else _turn(source, request, key)


def _gene_column(source: Source) -> str:
    """The column that would name the genes, if they are in rows."""
    headed = (name for name in source.columns if names_genes(name) and source.text.get(name))
    # LINCS writes -666 for a probe that has no symbol.
    whole = (name for name in headed if source.words(name).counts.keys().isdisjoint(("", "-666")))
    return next(whole, source.columns[0])


def genes_beside_samples(
    request: Request, samples: Collection[str], source: Source, name: str
) -> str | None:
    """The judge for samples, of which a sheet knows the ``samples``. The first evidence decides."""
    asked = filter(None, [request.targets, *request.expected])
    if any(find_column(column, source.columns) for column in asked):
        return None
    if request.genes:
        return _column_with_genes(source, request)
    if (listed := source.text.get(name)) is None:
        return None
    if names_samples(source.numeric):
        return name
    headings, names = set(map(sample_key, source.columns)), set(map(sample_key, listed.counts))
    if samples:
        across, down = len(headings.intersection(samples)), len(names.intersection(samples))
        return name if across > max(down, len(headings) / 3) else None
    # A column "protein" may be a measurement, and a column "gene" may say what was perturbed.
    is_measured = mostly_numeric(listed.values[:100]) and not re.search("id|entrez", name.lower())
    is_labels = 2 * len(names) <= source.n_rows or names & {*headings, "control"}
    return name if names_genes(name) and not (is_measured or is_labels) else None


def _column_with_genes(source: Source, request: Request) -> str | None:
    """The column that lists more of the expected genes than the header does."""

    def count(names: list[str]) -> int:
        return len(match_genes(request.genes, names, gene_ids=request.gene_ids).found)

    if 2 * (across := count(source.columns)) > len(request.genes):
        return None
    down = {name: count(source.words(name).values) for name in naming_columns(source)}
    return max((name for name in down if down[name] > across), key=down.__getitem__, default=None)


def names_samples(headings: list[str], share: float = 0.5) -> bool:
    """Whether over this ``share`` are names such as WT_1, WT_2 and KO_1, or all are alignments."""
    if headings and sample_of_alignment(headings[-1]) != headings[-1]:
        return True
    stems = [_REPLICATE.sub("", name) for name in headings if _REPLICATE.search(name)]
    return len(stems) > share * len(headings) and any(map(is_control, stems))


def _turn(source: Source, request: Request, key: str) -> Source:
    """A table whose column ``key`` lists the genes, as one with genes in columns."""
    if source.all_genes:
        raise InputError(f"{source.name}: the genes_in_rows option is only for tables.")
    listed = [""] if source.was_dropped(key) else source.words(key).cells()
    if not any(listed) or (looks_numeric(listed[0]) and not listed[0].isdecimal()):
        raise InputError(
            f"{source.name}: {key!r} should name the genes, but starts with {listed[0]!r}. "
            "Put their names in the first column, under the heading 'gene'."
        )
    written = {new: name for name, copies in source.repeated.items() for new in copies}
    skipped = {key, *filter(names_identifier, source.columns[:1])}
    skipped |= {n for n in source.columns if request.ignores(n) or names_gene_detail(n)}
    if source.samples is not None:
        skipped |= {n for n in source.columns if written.get(n, n) not in source.samples.index}
    samples, store = source.measured(skipped)
    if not samples:
        raise InputError(f"{source.name} has no column of numbers beside the names of the genes.")
    others = [name for name in source.columns if name not in {key, *samples}]
    notes = [f"{source.name}: genes are in rows, named by {key!r}, and samples in columns."]
    notes[0] += f" Not samples: {listing(others)}." if others else ""
    headings = [written.get(name, name) for name in samples]
    text: dict[str, Words | None] = dict.fromkeys(sorted(set(source.columns) - {*samples, *listed}))
    text["sample"] = _sample_names(headings)
    titles = text["sample"]
    if titles and titles.cells() != headings:
        text["alignment"] = Words.of(headings)
    if source.samples is not None and source.samples.shape[1]:
        about = source.samples[~source.samples.index.duplicated()].loc[headings]
        text |= {str(column): Words.of(cells) for column, cells in about.items()}
        notes.append(f"{source.name} describes the samples by {listing(about.columns, 12)}.")
        is_asked = "title" in about and "condition" not in about and request.wants("condition")
        titles = Words.of(about["title"]) if is_asked else None
    if titles and not request.has_samples:
        text["condition"] = without_replicates(titles, listed)
    turned = Source(
        name=source.name,
        store=transpose(store),
        text=text,
        place=lambda row: f"{source.name}, sample {samples[row]!r}",
        notes=(*source.notes, *notes),
        row_names="sample",
    )
    details = {name: words.cells() for name in others if (words := source.text.get(name))}
    return with_features(turned, listed, details)


def _sample_names(headings: list[str]) -> Words:
    """featureCounts heads each sample with the path of its alignment."""
    names = list(map(sample_of_alignment, headings))
    if len(set(names)) < len(set(headings)):  # as in WT/rep1.bam and KO/rep1.bam
        names = [sample_of_alignment(heading, with_folder=True) for heading in headings]
    return Words.of(names)


def without_replicates(names: Words, genes: Collection[str]) -> Words:
    """Samples' names as conditions. The number in miR-21 or NKX2-5 counts no replicate.

    >>> without_replicates(Words.of(["WT", "miR-21", "MYC_1", "MYC_2"]), []).values
    ['WT', 'miR-21', 'MYC']
    """
    genes = set(genes)
    stems = {name: _REPLICATE.sub("", name) for name in names.values if name not in genes}
    sizes = Counter(stems.values())
    all_numbered = all(name != stem for name, stem in stems.items())

    def condition(name: str) -> str:
        stem = stems.get(name, name)
        numbers = re.findall(r"\d+", name[len(stem) :])
        counts = all_numbered or all(int(number) <= sizes[stem] + 2 for number in numbers)
        return stem if counts else name

    return names.map(condition)
