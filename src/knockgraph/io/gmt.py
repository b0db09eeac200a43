"""Gene sets in the GMT format of MSigDB, Enrichr and Reactome."""

import re
from functools import cache, partial

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.files import FilePath
from knockgraph.io.tables.cells import clean
from knockgraph.io.text import read_text

_WEIGHT = re.compile(r",-?\d+\.\d+$")


def read_gmt(path: FilePath) -> dict[str, list[str]]:
    """The genes of each set. A line has a name, a description and genes, separated by tabs."""
    sets: dict[str, list[str]] = {}
    # Spreadsheets quote a description that has a comma, and pad short lines with tabs.
    tidy = cache(lambda cell: clean(cell.strip().strip('"')))
    # Enrichr may give a gene's weight after a comma.
    unweighted = cache(partial(_WEIGHT.sub, ""))
    for number, line in enumerate(read_text(path).split("\n"), 1):
        name, *cells = map(tidy, line.split("\t"))
        if name.startswith("#") or not (name or any(cells)):
            continue
        if not name or not cells:
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} is not a gene set. Give a name, a "
                "description and the genes, separated by tabs."
            )
        genes = list(dict.fromkeys(map(unweighted, filter(None, cells[1:]))))
        if sets.setdefault(name, genes) != genes:
            raise InputError(f"{path}, line {number}: a second set is named {name!r}. Rename it.")
    if not any(sets.values()):
        raise InputError(f"{path} has no gene set. Genes start in the third column of a line.")
    return {name: genes for name, genes in sets.items() if genes}
