"""Which column a gene's name means, be it a symbol, an Ensembl id or an Entrez id."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.io.tables.cells import heading, is_missing, label_key
from knockgraph.io.tables.headings import names_genes
from knockgraph.io.tables.reading import Table, TableSource, read_table

GeneIds: TypeAlias = TableSource | Table | Mapping[str, str] | pd.Series
Index: TypeAlias = dict[str, set[str]]
"""The columns that go by each name, as `_key` spells it."""

_ENSEMBL = re.compile(r"(ens[a-z]{0,4}g\d{11})(?:\.\d+)?", re.IGNORECASE)
_ENTREZ = re.compile(r"(?:[a-z]{3,4}|ncbigene|entrez(?:gene)?|geneid):(\d+)")
# Cell Ranger puts the genome before each gene where a reference has two; Seurat makes _ a hyphen.
_GENOME = re.compile(
    r"(?:GRC[a-z]\d+|(?:hg|mm|rn|dm|ce)\d\d?|mRatBN7\.2|Rnor_6\.0|BDGP6|WBcel235)[_-]+(\w.*)"
)
_FLY = re.compile(r"C[GR]\d{4,5}|FBgn\d{7}")
_TWO_NAMES = re.compile(
    r"(\S+?) ?(?:\((\d+|ENS\S+)\)|\|(\d+)|[|_:](ENS[A-Z]+\d{11}[.\d]*))"
    r"|(ENS[A-Z]+\d{11}[.\d]*)[|_:](?!PAR_Y)(\S+)"
)


@dataclass(frozen=True)
class Matches:
    """The column of each name that has one, and the columns of each that could mean several."""

    found: dict[str, str]
    ambiguous: dict[str, list[str]]
    notes: tuple[str, ...]


def match_genes(
    wanted: Iterable[str],
    names: Iterable[str],
    aliases: Mapping[str, Sequence[str]] | None = None,
    gene_ids: GeneIds | None = None,
) -> Matches:
    """Find genes among the columns ``names``, whichever identifiers each side uses.

    The first source that knows a gene decides: the names themselves, the file's own other names
    for them (``aliases``), the table ``gene_ids``, and then the package's table of human and mouse
    genes. Ensembl's versions do not matter, nor does letter case unless it tells genes apart.

    >>> match_genes(["hsa:7157", "ENSG00000136997.21", "aspirin"], ["TP53", "MYC"]).found
    {'hsa:7157': 'TP53', 'ENSG00000136997.21': 'MYC'}
    """
    wanted, columns = list(dict.fromkeys(wanted)), dict.fromkeys(names)
    pairs = () if gene_ids is None else _read_pairs(gene_ids)
    candidates = {name: {name} for name in wanted if name in columns}
    notes = []
    if left := [name for name in wanted if name not in columns]:
        is_other = case_rule(columns)
        for how, index in _indexes(left, columns, aliases or {}, pairs):
            new = {name: hits for name in left if (hits := _look_up(name, index, is_other))}
            candidates |= new
            if how and (sure := [name for name, hits in new.items() if len(hits) == 1]):
                example = f"{sure[0]!r} is {min(new[sure[0]])!r}"
                notes.append(f"Gene names matched by {how} ({len(sure):,}): {example}.")
            left[:] = [name for name in left if name not in new]
            if not left:
                break
    ordered = {name: sorted(candidates[name]) for name in wanted if name in candidates}
    ambiguous = {name: hits for name, hits in ordered.items() if len(hits) > 1}
    if choices := [f"{name!r} could be {listing(hits, 3)}" for name, hits in ambiguous.items()]:
        notes.append(
            f"Ambiguous, and so matched to no gene ({len(choices):,}): {'; '.join(choices[:5])}. "
            "Use the column's own name, or say which is meant in the gene_ids option."
        )
    found = {name: hits[0] for name, hits in ordered.items() if len(hits) == 1}
    return Matches(found, ambiguous, tuple(notes))


def symbols_of(
    ids: Iterable[str],
    aliases: Mapping[str, Sequence[str]] | None = None,
    gene_ids: GeneIds | None = None,
) -> dict[str, str]:
    """The symbol of each id that has just one, from the sources of ``match_genes`` in their order.

    >>> symbols_of(["ENSMUSG00000059552", "6772", "STAT1", "p1"], gene_ids={"p1": "MYC"})
    {'ENSMUSG00000059552': 'Trp53', '6772': 'STAT1', 'p1': 'MYC'}
    """
    ids, paired = list(ids), defaultdict(list)
    for row in () if gene_ids is None else _read_pairs(gene_ids):
        for name in row:
            paired[_key(name)].append(row)
    shipped: Index = defaultdict(set)
    for symbol, *keys in _shipped_rows([name for name in ids if _is_id(name)]):
        for key in keys:
            shipped[key].add(symbol)

    def is_symbol_of(name: str, other: str) -> bool:
        if _is_id(name):
            return not _is_id(other)
        # A probe's name and a symbol look alike, so only the package's table tells them apart.
        return other in _shipped_symbols() and name not in _shipped_symbols()

    def symbols(name: str) -> set[str]:
        own = [*_parts(name)[1:], *(aliases or {}).get(name, ())]
        for rows in ([own], paired.get(_key(name), [])):
            others = ([other for other in row if is_symbol_of(name, other)] for row in rows)
            if found := {row[0] for row in others if row}:
                return found
        return shipped[_key(name)] if _is_id(name) else set()

    return {name: min(found) for name in ids if len(found := symbols(name)) == 1}


def known_genes(names: Iterable[str]) -> set[str]:
    """Those that are a human or mouse gene's symbol, former symbol or Ensembl id, in any case.

    >>> sorted(known_genes(["Cntrl", "MG132", "ENSG00000136997.21", "7157"]))
    ['Cntrl', 'ENSG00000136997.21']
    """
    return {
        name for name in names if not (key := _key(name)).isdecimal() and key in _shipped_keys()
    }


def case_rule(columns: Collection[str]) -> Callable[[str, str], bool]:
    """A test of whether a name and a column that differ in case alone are two genes.

    In the fly the first letter's case is part of a symbol. Where the columns do not show that they
    are a fly's, this is assumed only of symbols as short as dl (dorsal) and Dl (Delta).

    >>> case_rule(["Dl", "Myc"])("dl", "Dl"), case_rule(["Dl", "Myc"])("myc", "Myc")
    (True, False)
    """
    is_fly = cache(lambda: any(map(_FLY.fullmatch, columns)))

    def is_other(name: str, column: str) -> bool:
        if name[:1].swapcase() + name[1:] != column or not name[:1].isalpha():
            return False
        return is_fly() or (len(name) == 2 and name[1].islower() and not known_genes([name]))

    return is_other


def _is_id(name: str) -> bool:
    return _key(name).isdecimal() or is_ensembl(name)


def is_ensembl(name: str) -> bool:
    return _ENSEMBL.fullmatch(name) is not None


def lists_identifiers(column: str, first_cell: str = "") -> bool:
    """Whether a column of a table about genes gives each a name."""
    return (
        names_genes(column) or heading(column) in ("id", "name", "index") or is_ensembl(first_cell)
    )


@lru_cache(maxsize=2**16)
def _key(name: str) -> str:
    key = label_key(name)
    found = _ENSEMBL.fullmatch(key) or _ENTREZ.fullmatch(key)
    return found[1] if found else key


def _parts(name: str) -> list[str]:
    """A name, and the two that it may join, as in "TP53 (7157)" or "ENSG00000141510|TP53"."""
    found = _GENOME.fullmatch(name) or _TWO_NAMES.fullmatch(name)
    return [name, *filter(None, found.groups() if found else ())]


def _look_up(name: str, index: Index, is_other: Callable[[str, str], bool]) -> set[str]:
    whole, *parts = (index.get(_key(part), set()) for part in _parts(name))
    hits = {hit for hit in whole or set().union(*parts) if not is_other(name, hit)}
    # Of GRCh38_MYC and mm10___Myc, the case says which is meant.
    return {hit for hit in hits if name in _parts(hit)} or hits


def _indexes(
    left: list[str],
    columns: Collection[str],
    aliases: Mapping[str, Sequence[str]],
    pairs: Iterable[Sequence[str]],
) -> Iterator[tuple[str, Index]]:
    """Each source's name and index, made only when needed. The caller shortens ``left``."""
    index: Index = defaultdict(set)
    for column in columns:
        index[_key(column)].add(column)
    yield "", index
    for column in columns:
        for name in (*_parts(column)[1:], *aliases.get(column, ())):
            index[_key(name)].add(column)
    yield "the file's other names for them", index
    index = {**_linked(index, (list(map(_key, row)) for row in pairs)), **index}
    yield "the gene_ids table", index
    if not _are_entrez(list(index)):
        index = {key: hits for key, hits in index.items() if not key.isdecimal()}
    rows = _shipped_rows([part for name in left for part in _parts(name)])
    shipped = _linked(index, ([_key(symbol), *keys] for symbol, *keys in rows))
    # A column whose own Ensembl id is known is not the gene of another id with the same symbol.
    has_id = {column for key, hits in index.items() if is_ensembl(key) for column in hits}
    shipped = {key: hits - has_id if is_ensembl(key) else hits for key, hits in shipped.items()}
    for name in left:
        if len(genes := _shared_symbols().get(key := _key(name), ())) > 1 and shipped.get(key):
            shipped[key] = {*genes}
    yield "the table of human and mouse genes", shipped


def _linked(index: Index, genes: Iterable[Sequence[str]]) -> Index:
    """An index in which each name of a gene leads to the columns of all its names."""
    linked: Index = defaultdict(set)
    for keys in genes:
        if hits := set().union(*(index.get(key, ()) for key in keys)):
            for key in keys:
                linked[key] |= hits
    return linked


def _read_pairs(source: GeneIds) -> list[list[str]]:
    """The names of each gene in the user's table, which may have no header."""
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["id", "symbol"])
    table = source if isinstance(source, Table) else read_table(source, name="The gene_ids table")
    cells = [[name, *table.text(k)] for k, name in enumerate(table.columns)]
    if cells and not cells[0][0] and set(cells[0][1:]) <= set(map(str, range(table.n_rows + 1))):
        del cells[0]  # row numbers
    named = [own for k, own in enumerate(cells) if not k or lists_identifiers(own[0], own[-1])]
    if len(cells) < 2:
        raise InputError(f"{table.name} needs two columns: the genes' ids, and their symbols.")
    rows = zip(*(named if len(named) > 1 else cells[:2]), strict=True)
    return [[name for name in row if not is_missing(name) and name.strip("-")] for row in rows]


def _are_entrez(names: Collection[str]) -> bool:
    """Whether the numbers among these names are ids. Doses, times and counts from 1 are not."""
    numbers = {int(key) for name in names if (key := label_key(name)).isdecimal() and len(key) < 10}
    return max(numbers, default=0) > 200 + 2 * len(numbers) and any(
        k % 10 for k in numbers if k > 200
    )


def _shipped_rows(names: Collection[str]) -> list[list[str]]:
    """The genes with any of these names: the symbol, and then the keys of the other names."""
    if not _are_entrez(names):
        names = [name for name in names if not label_key(name).isdecimal()]
    if not names:
        return []
    genes, keys = _shipped()
    rows = np.unique(keys.index[keys.isin(set(map(_key, names)))])
    return [
        [symbol, *" ".join(others).lower().split()]
        for symbol, *others in genes.iloc[rows, :4].to_numpy()
    ]


@cache
def _shipped() -> tuple[pd.DataFrame, pd.Series]:
    """The package's table, and every name in it by row."""
    path = Path(__file__).with_name("gene_table") / "genes.tsv.gz"
    genes = pd.read_csv(path, sep="\t", dtype=object, na_filter=False)
    former = genes.former[genes.former != ""].str.split().explode()
    names = pd.concat([genes.symbol, genes.ensembl, former]).map(str.lower)
    return genes, pd.concat([names, genes.entrez[genes.entrez != ""]])


@cache
def _shipped_symbols() -> frozenset[str]:
    genes = _shipped()[0]
    return frozenset([*genes.symbol, *" ".join(genes.former).split()])


@cache
def _shipped_keys() -> frozenset[str]:
    return frozenset(_shipped()[1])


@cache
def _shared_symbols() -> Index:
    """The genes that each former symbol may mean, be it theirs or only their alias."""
    genes, meant = _shipped()[0], defaultdict(set)
    named = genes[(genes.former != "") | (genes.also != "")]
    for symbol, former, also in zip(named.symbol, named.former, named.also, strict=True):
        for name in f"{former} {also}".lower().split():
            meant[name].add(symbol)
    return meant
