"""Which untried pairs are worth trying, because they may not be the sum of their singles."""

import re
from itertools import islice

import numpy as np
import pandas as pd

from knockgraph._runtime.options import whole
from knockgraph.network.result import Learned
from knockgraph.structure.screen.constants import DEVIATION

_MOST_RANKED = 300
_DOSE = re.compile(
    r"[ _.-]\(?(high|hi|low|lo|mid|medium|[\d.]+ ?([pnuµμm]M|[nuµμm]g(/(ml|kg))?))\)?$", re.I
)


def same_drug(a: str, b: str) -> bool:
    """Whether two names differ only in a dose.

    >>> same_drug("PLX", "PLX_high"), same_drug("Dex 10nM", "Dex 1uM"), same_drug("d_1", "d_2")
    (True, True, False)
    """
    return _DOSE.sub("", a) == _DOSE.sub("", b)


def rank_pairs(network: Learned, count: int = 10) -> pd.DataFrame:
    """The untried pairs of tried perturbations most likely to depart from their singles' sum.

    Returns
    -------
    pandas.DataFrame
        ``a`` and ``b``; ``departure``, its expected size over all other genes in control SDs;
        and the ``gene`` in which it is largest, with its ``sum`` and its predicted ``change``.
    """
    screen, count = network.screen_responses, whole("count", count, least=1)
    names, genes, sd = network.nodes, len(network.variables), network.evidence.control_sd
    sd = np.where(sd > 0, sd, np.inf)
    responders = network.evidence.perturbations.groupby("target")["responders"].max()
    nodes = [min(nodes) for nodes in screen.rows_of if len(nodes) == 1]
    nodes = sorted(nodes, key=lambda node: -responders[names[node]])[:_MOST_RANKED]
    sizes = np.abs(np.reshape([screen.as_tried(k).change[:genes] for k in nodes], (-1, genes))) / sd
    first, second = np.triu_indices(len(nodes), 1)
    by_overlap = np.argsort(-(sizes @ sizes.T)[first, second], kind="stable")
    untried = (
        (a, b)
        for a, b in ((nodes[first[k]], nodes[second[k]]) for k in by_overlap)
        if frozenset([a, b]) not in screen.rows_of and not same_drug(names[a], names[b])
    )
    found = []
    for pair in islice(untried, max(10 * count, _MOST_RANKED)):
        parts = {node: screen.as_tried(node) for node in pair}
        a, b = (part.change[:genes] for part in parts.values())
        change = screen.combine(parts).change[:genes]
        squares = ((change - a - b) ** 2 + 2 * DEVIATION**2 * np.abs(a * b)) / sd**2
        squares[[node for node in pair if node < genes]] = 0
        gene = int(squares.argmax())
        largest = names[gene], a[gene] + b[gene], change[gene]
        found.append((*sorted(names[node] for node in pair), np.sqrt(squares.sum()), *largest))
    table = pd.DataFrame(found, columns=["a", "b", "departure", "gene", "sum", "change"])
    return table.sort_values("departure", ascending=False, ignore_index=True).head(count)
