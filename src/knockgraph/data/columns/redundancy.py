"""Columns that say nothing new: copies, and exact sums of others."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, compress

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from knockgraph._runtime.errors import listing
from knockgraph._runtime.running import one_blas_thread
from knockgraph._runtime.wording import series
from knockgraph.data import storage
from knockgraph.data.columns.profile import Numbers, Profile
from knockgraph.data.dataset import Dataset, noted, target_names
from knockgraph.data.groupings import Codes
from knockgraph.data.moments import Floats
from knockgraph.data.storage import Sliced, Store, dense

# The share of variance that rounding to five digits can leave unexplained.
_EXACT = 1e-8
_FEWEST_SEEN, _DIGITS = 15, 11
_MOST_SUMS = 20
_WIDEST_FOR_SUMS = 2000
# With so few columns, limiting BLAS's threads would take longer than the work itself.
_NARROW = 100
# Two unrelated columns agree in this many random mixtures with a chance of about 1e-16.
_MIXTURES_FOR_COPIES = 5


def with_redundant(data: Dataset, numbers: Numbers) -> Dataset:
    """With those of these variables ``inert`` that are copies or sums of others.

    A perturbed variable is kept in preference, and then the first by name, so that the order of
    the columns does not matter.
    """
    names, store, profile = numbers.names, numbers.store, numbers.profile
    targeted = target_names(data.conditions)
    # Genes that are seen in a handful of rows can agree by chance.
    usable = (profile.low < profile.high) & (profile.nonzeros >= np.where(profile.whole, 30, 10))
    if len(names) > _WIDEST_FOR_SUMS:
        # Rare genes are all alike in a sample of the rows, but only copies share a fingerprint.
        seen_in_sample = profile.nonzeros * len(numbers.sample) / store.shape[0]
        is_rare = (profile.low == 0) & (seen_in_sample < _FEWEST_SEEN)
        marks = pd.Series(profile.fingerprint) / profile.total
        usable &= ~is_rare | marks.round(_DIGITS).duplicated(keep=False).to_numpy()
    columns = sorted(np.flatnonzero(usable), key=lambda k: (names[k] not in targeted, names[k]))
    if len(columns) < 2:
        return data
    ranked = [names[k] for k in columns]
    # A relation holds in any rows, so a sample without one spares the pass over them all.
    sample = Sliced(numbers.sample)
    for rows in (sample, store) if sample.shape != store.shape else (store,):
        sketch = _sketch(rows, profile, store.shape[0])[:, columns]
        sketch /= (profile.high - profile.low)[columns]
        sketch /= np.maximum(np.linalg.norm(sketch, axis=0), 1e-300)
        original = _originals(sketch)
        rest = np.flatnonzero(original == np.arange(len(ranked)))
        relations = []
        if 1.2 * len(rest) + 10 <= len(sketch):
            # NumPy's and SciPy's threads would wait for each other longer than this takes.
            with one_blas_thread if len(rest) > _NARROW else nullcontext():
                relations = list(_sums(sketch[:, rest]))
        elif len(names) <= _WIDEST_FOR_SUMS:
            continue  # too few rows to show a sum
        if len(rest) == len(ranked) and not relations:
            return data

    copies = [k for k in range(len(ranked)) if original[k] != k]
    inert = [ranked[k] for k in copies]
    pairs = [f"{ranked[k]!r} repeats {ranked[original[k]]!r}" for k in copies]
    notes = [f"Duplicated columns, left isolated: {series(pairs, 10)}."] if copies else []

    tied = set(compress(data.variables, data.on_scale) if data.tie else chain(*data.shares))
    for total, members in relations:
        parts = listing((ranked[rest[k]] for k in members if k != total), 10)
        if all(ranked[rest[k]] in tied for k in members):
            continue
        if total is None:
            notes.append(
                f"The columns {parts} add up to a constant, so they must covary. Give "
                "the values from before they were made shares of a total."
            )
        else:
            inert.append(ranked[rest[total]])
            notes.append(f"{inert[-1]!r} is an exact sum of {parts}, so it is left isolated.")
    return noted(data, *notes, inert=tuple(sorted([*data.inert, *inert])))


def _sketch(store: Store, profile: Profile, all_rows: int) -> Floats:
    """A few random mixtures of the centred rows, with missing values at the mean.

    A linear relation among the columns holds in the sketch, and almost surely no other does.
    """
    rows, width = store.shape
    is_wide = width > _WIDEST_FOR_SUMS
    mixtures = min(rows, _MIXTURES_FOR_COPIES if is_wide else 3 * width // 2 + 50)
    incomplete = (profile.present < all_rows).any()
    sketch, ones = np.zeros((mixtures, width)), np.zeros(mixtures)
    random = np.random.default_rng(0)
    for span, block in storage.placed_pieces(store):
        own = np.arange(block.shape[0])
        if is_wide:
            mixer = random.standard_normal((len(own), mixtures)).T
        else:
            weights = random.uniform(1, 2, len(own)) * random.choice([-1, 1], len(own))
            places = (span.start + own) % mixtures, own
            mixer = sparse.csr_array((weights, places), (mixtures, len(own)))
        if incomplete:
            values, means = storage.entries(block), storage.by_column(block, profile.average)
            block = storage.with_values(block, np.where(np.isnan(values), means, values))
        sketch += dense(mixer @ block)
        ones += mixer.sum(axis=1)
    return sketch - np.outer(ones, profile.average)


def _originals(sketch: Floats) -> Codes:
    """For each column of unit length, the first that is the same up to scale and sign."""
    original = np.arange(sketch.shape[1])
    probe = np.random.default_rng(0).standard_normal(len(sketch))
    projection = np.abs(probe @ sketch) / np.linalg.norm(probe)
    order = np.argsort(projection)
    tolerance = np.sqrt(_EXACT)
    starts = np.searchsorted(projection[order], projection - tolerance)
    stops = np.searchsorted(projection[order], projection + tolerance, side="right")
    for column in np.flatnonzero(stops - starts > 1):
        if original[column] == column:
            near = order[starts[column] : stops[column]]
            near = near[(near > column) & (original[near] == near)]
            original[near[(sketch[:, column] @ sketch[:, near]) ** 2 > 1 - _EXACT]] = column
    return original


def explained_columns(correlation: Floats, tolerance: float) -> tuple[Codes, Codes, Floats]:
    """By pivoted Cholesky: independent columns, those that they explain, and the slopes."""
    factor, pivots, rank, _ = linalg.lapack.dpstrf(correlation, tol=tolerance)
    slopes = linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank:])
    return pivots[:rank] - 1, pivots[rank:] - 1, slopes


def _sums(sketch: Floats) -> Iterator[tuple[int | None, list[int]]]:
    """Exact linear relations, smallest first: the column to set aside, and all that take part."""
    correlation = sketch.T @ sketch
    left = np.arange(len(correlation))
    for _ in range(min(_MOST_SUMS, len(left) - 2)):
        free, explained, slopes = explained_columns(correlation[np.ix_(left, left)], _EXACT)
        if not len(explained):
            return
        counts = np.abs(slopes) > 10 * np.sqrt(_EXACT)
        smallest = counts.sum(axis=0).argmin()
        terms = counts[:, smallest]
        members = left[np.append(free[terms], explained[smallest])]
        signs = np.append(np.sign(slopes[terms, smallest]), -1)
        alone = [k for k, sign in zip(members, signs, strict=True) if (signs == sign).sum() == 1]
        total = int(max(alone or members))
        yield (None if len(set(signs)) == 1 else total), sorted(members.tolist())
        left = left[left != total]
