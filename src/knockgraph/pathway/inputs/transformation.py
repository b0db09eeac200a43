"""Counts and intensities as logarithms, for the samples of a fit and for new ones alike."""

from collections.abc import Sequence

import numpy as np

from knockgraph._runtime.errors import InputError
from knockgraph.data.columns.outliers import find_outliers
from knockgraph.data.columns.profile import profile
from knockgraph.data.columns.scale import find_scale, is_skewed
from knockgraph.data.preparation.depth import depth_of
from knockgraph.data.storage import Sliced, Store, dense, pieces, select
from knockgraph.data.subsets import sample_of
from knockgraph.io.identifiers import GeneIds, match_genes
from knockgraph.io.saved_fit import Transformation
from knockgraph.pathway.inputs.samples import Samples
from knockgraph.pathway.model.matrices import Array

PRIOR_COUNT = 4.0
"""Added before the logarithm. With less, the many zeros of a shallow sample would still show."""

HIGHEST_CODE = 9
"""Whole numbers that stay as low as this in every gene are states or genotypes, and no counts."""

DEPTH_GENES = 2_000


def mask_codes(values: Array) -> list[str]:
    """Turn codes such as -999 into missing values, in place, and return the codes.

    Other far values stay: where samples are perturbations, each one's own target is among them.
    """
    # A gene with no values has no ends to judge.
    store = Sliced(np.where(np.isnan(values).all(axis=0), 0, values))
    alike = np.zeros(len(values), int)
    rows, columns, found = find_outliers(store, profile(store), alike, lambda _: alike > 0)
    is_code = found % 1 == 0
    values[rows[is_code], columns[is_code]] = np.nan
    return [f"{code:g}" for code in np.unique(found[is_code])]


def find_transformation(
    store: Store, names: Sequence[str], asked: str, stated: str | None
) -> Transformation | None:
    """What the columns of one assay need, on the scale that the user or the file gives, if any."""
    scale = find_scale(store, stated) if asked == "auto" else asked  # type: ignore[arg-type]
    if scale not in ("counts", "linear"):
        return None
    sample = sample_of(store)
    positive = sample[sample > 0]
    if not len(positive):
        return None
    if scale == "linear":
        has_zeros = bool((sample == 0).any())
        if (sample < 0).any() or not is_skewed(sample, has_zeros):
            return None
        offset = np.quantile(positive, 0.1) if has_zeros else positive.min() / 100
        return Transformation((), "linear", float(offset))
    if asked == "auto" and stated is None and positive.max() <= HIGHEST_CODE:
        return None
    depth = depth_of(store)
    best = depth.best_genes(0, DEPTH_GENES)
    weights, means = (tuple(x[best].tolist()) for x in (depth.weights[:, 0], depth.means))
    return Transformation((), "counts", PRIOR_COUNT, tuple(names[j] for j in best), weights, means)


def transformed(
    samples: Samples, values: Array, how: Transformation, gene_ids: GeneIds | None = None
) -> Array:
    """Columns of these samples' values, as logarithms to base 2."""
    depth = _depths(samples, how, gene_ids)[:, None] if how.depth_genes else None
    if (values < 0).any():
        raise InputError(
            f"The genes are taken as {how.scale}, but have the value {np.nanmin(values):g}. Give a "
            "fit and its new samples on the same scale."
        )
    if depth is None:
        return np.log2(values + how.offset)
    rates = values / depth
    shifted = rates + how.offset
    # Counting noise lowers a logarithm by half its variance, and so most in shallow samples.
    return np.log2(shifted) + rates / (2 * np.log(2) * depth * shifted**2)


def _depths(samples: Samples, how: Transformation, gene_ids: GeneIds | None) -> Array:
    """Each sample's depth, from the genes that it has. An empty sample has none."""
    found = match_genes(how.depth_genes, samples.columns, samples.aliases, gene_ids).found
    columns = [found.get(gene, "") for gene in how.depth_genes]
    source = max(samples.rows, key=lambda source: len(source.position.keys() & columns))
    present = np.array([column in source.position for column in columns])
    weights, means = np.array([how.weights, how.means])[:, present]
    if weights @ means < np.dot(how.weights, how.means) / 2:
        raise InputError(
            f"The fit divides counts by each sample's depth, which it takes from {len(columns):,} "
            f"genes, and {samples.name} has only {present.sum():,} of them. Give the counts of all "
            "the genes."
        )
    counts = select(source.store, [source.position[c] for c in columns if c in source.position])
    # A missing count, or a negative code for one, adds to neither sum.
    blocks = map(dense, pieces(counts))
    sums = [(np.fmax(block, 0) @ weights, (block >= 0) @ (weights * means)) for block in blocks]
    seen, expected = np.hstack(sums)[:, samples.rows[source]]
    return np.where(seen > 0, seen, np.nan) / expected


def describe(transformation: Transformation) -> str:
    if transformation.scale == "linear":
        return "Skewed values on a linear scale were log-transformed."
    if transformation.depth_genes:
        return (
            "Counts were divided by each sample's depth, estimated from "
            f"{len(transformation.depth_genes):,} genes, and log-transformed."
        )
    return "Counts were log-transformed, but were of too few genes to estimate the samples' depth."
