"""Each guide's target: from the rows' conditions, or else from what is written of the guide."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
from scipy import sparse

from knockgraph.data.controls import is_control, may_be_gene
from knockgraph.data.dataset import Condition, Guides
from knockgraph.data.groupings import Codes, count, crossed, membership, of_groups
from knockgraph.data.labels.guide_calls import Calls
from knockgraph.data.labels.names import Names
from knockgraph.data.words import Words

_PREFIX = re.compile(
    r"^(?:[pm]_)?(?:(?:sgRNA|gRNA|guide|s[gih]|g)\d*[_.-]|s[gih](?=[A-Z]))?(?=\w{2})"
)
_SUFFIX = re.compile(
    r"(?:_[+-]_\d.*|[_-][ACGT]{17,}|_p[A-Z]{2}\d+(?:-\d)?"  # a place, a sequence or a plasmid
    r"|(?:[_.: -]+(?i:s?grna|guide|s?g|s[ih])|(?<=[A-Z\d])(?:s?gRNA|s?g|s[ih]))[_.-]?\d+"
    r"|[_.:# -]+\d+)$"
)
_LETTER = re.compile(r"[_-][A-Za-z]$")
_NUMBER = re.compile(r"(?i)(?:s?grna|guide|s?g|s[ih](?:rna)?|#)?[ _.-]?\d{1,2}|[a-j]")
# A guide that is in fewer rows may share all of them with another guide's target by chance.
_FEWEST_ROWS = 5


def targets_in_names(guides: Sequence[str], names: Names) -> list[str]:
    """What is left of each guide's name without the usual prefixes and numbers.

    >>> targets_in_names(["STAT2g2", "sgMYC_1", "CPQ_+_97657557.23-P1P2"], Names(["MYC"]))
    ['STAT2', 'MYC', 'CPQ']
    """
    # A library's own name may stand before every guide.
    first = min(guides)
    prefixes = (first[: mark.end()] for mark in re.finditer("_", first))
    starts = [0, *map(len, filter(max(guides).startswith, prefixes))]
    choices = [_stems([guide[start:] for guide in guides], names) for start in starts]
    return max(choices, key=lambda stems: sum(map(names.is_known, stems)))


def _stems(guides: list[str], names: Names) -> list[str]:
    lettered = Counter(_LETTER.sub("", guide) for guide in guides)

    def stem(guide: str) -> str:
        bare = _SUFFIX.sub("", guide) or guide
        unlettered = _LETTER.sub("", guide)
        if bare == guide and (lettered[unlettered] > 1 or names.is_known(unlettered)):
            bare = unlettered
        if is_control(guide) and is_control(bare):
            return _PREFIX.sub("", bare) if may_be_gene(bare) else bare
        forms = guide, bare, _PREFIX.sub("", guide), _PREFIX.sub("", bare)
        return next(filter(names.is_known, forms), forms[-1])

    return list(map(stem, guides))


def labels_of_rows(calls: Calls, targets: Sequence[str]) -> Words:
    """The targets of each row's guides, joined by +."""
    ends, guides = calls.carried.indptr.tolist(), calls.carried.indices
    own = np.array(targets, dtype=object)[guides].tolist()
    return Words.of(["+".join(sorted(set(own[a:b]))) for a, b in pairwise(ends)])


def assign_targets(
    calls: Calls,
    written: Sequence[str],
    names: Names,
    conditions: Sequence[Condition],
    condition_of_row: Codes,
) -> Guides:
    """A guide's target is one that most of its rows have, and that no other guide accounts for.

    What is ``written`` of a guide only chooses among those.
    """
    carried = sparse.csr_array(calls.carried, dtype=np.float64)
    named_by = [[target.name for target in condition.targets] for condition in conditions]
    targets = list(dict.fromkeys(chain(*named_by)))
    targeted = membership(named_by, targets)[condition_of_row]
    rows = carried.sum(axis=0)
    shares = (carried.T @ targeted).multiply(1 / np.maximum(rows, 1)[:, None])
    candidates = sparse.csr_array(shares > 0.5)
    alone = carried[np.flatnonzero(np.diff(carried.indptr) == 1)].sum(axis=0) > 0

    position = {name: k for k, name in enumerate(targets)}
    like_control = np.array(list(map(names.is_nothing, written)), dtype=bool)
    chosen = np.full(len(written), -1)
    for guide, own in enumerate(np.split(candidates.indices, candidates.indptr[1:-1])):
        named = names.columns(written[guide])[:1] or [written[guide]]
        is_certain = alone[guide] or (rows[guide] >= _FEWEST_ROWS and not like_control[guide])
        if (target := position.get(named[0], -1)) in own:
            chosen[guide] = target
        elif len(own) == 1 and is_certain:
            chosen[guide] = own[0]
    for waiting in (~like_control, like_control) if targets else ():
        done, left = np.flatnonzero(chosen >= 0), np.flatnonzero(waiting & (chosen < 0))
        aims = sparse.csr_array((np.ones(len(done)), (done, chosen[done])), candidates.shape)
        unexplained = targeted - targeted.multiply(carried @ aims > 0)
        votes = sparse.csr_array((carried[:, left].T @ unexplained).multiply(candidates[left]))
        if len(left):
            is_enough = 2 * votes.max(axis=1).toarray().ravel() > rows[left]
            chosen[left] = np.where(is_enough, np.ravel(votes.argmax(axis=1)), -1)
    found = tuple(None if k < 0 else targets[k] for k in chosen)
    return Guides(tuple(calls.names), found, calls.carried).take(np.arange(len(condition_of_row)))


def numbered_within_targets(calls: Calls, labels: Words) -> Calls:
    """Guides called 1, 2 and 3 for every target are told apart by their rows' labels."""
    carried, numbered = calls.carried, list(filter(_NUMBER.fullmatch, calls.names))
    if np.diff(carried.indptr).max() > 1 or 2 * len(numbered) < len(calls.names):
        return calls
    rows = np.flatnonzero(np.diff(carried.indptr))
    codes = crossed(labels.codes[rows], carried.indices)
    if count(codes) < 1.5 * len(calls.names):
        return calls
    label, guide = of_groups(codes, labels.codes[rows]), of_groups(codes, carried.indices)
    new = [f"{labels.values[a]}_{calls.names[b]}" for a, b in zip(label, guide, strict=True)]
    carried = sparse.csr_array((carried.data, codes, carried.indptr), (carried.shape[0], len(new)))
    return Calls(new, carried, {}, calls.origin)
