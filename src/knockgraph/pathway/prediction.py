"""The expected response of new samples, from nothing but what a saved fit holds."""

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, listing
from knockgraph.io.identifiers import GeneIds, match_genes
from knockgraph.io.saved_fit import Coefficients, FitRecord
from knockgraph.io.tables.reading import find_column
from knockgraph.pathway.inputs.columns import codes_of, fixed_matrix
from knockgraph.pathway.inputs.samples import Data, Samples, read_samples
from knockgraph.pathway.inputs.transformation import mask_codes, transformed
from knockgraph.pathway.model.families import FAMILIES
from knockgraph.pathway.model.matrices import Array
from knockgraph.pathway.model.problem import linear_predictor, standardise

FARTHEST = 20


def predict(
    fit: FitRecord, data: Data, model: Coefficients | None, gene_ids: GeneIds | None
) -> pd.Series:
    """A value per sample; none for a sample that lacks a covariate, or every gene."""
    position = {gene.gene: k for k, gene in enumerate(fit.gene_effects)}
    needed = [covariate.column for covariate in fit.covariates]
    samples = read_samples(data, position, needed, None, gene_ids)
    columns = match_genes(position, samples.columns, samples.aliases, gene_ids).found
    if absent := [gene for gene in position if gene not in columns]:
        raise InputError(
            f"{samples.name} lacks {listing(absent)}, which the fit needs. Add them, or fit again "
            "and ignore those genes."
        )
    values = samples.numbers([columns[gene] for gene in position])
    mask_codes(values)
    for each in fit.transformations:
        places = [position[gene] for gene in each.genes]
        values[:, places] = transformed(samples, values[:, places], each, gene_ids)
    genes = standardise(values, *np.array([(gene.mean, gene.sd) for gene in fit.gene_effects]).T)
    # This refuses counts for a fit of logarithms, or the reverse.
    if (seen := np.isfinite(values)).any() and (far := np.median(abs(genes[seen]))) > FARTHEST:
        raise InputError(
            f"The genes in {samples.name} are typically {far:,.0f} standard deviations from those "
            "of the fit. Give them on the same scale as the fit's own samples."
        )
    fixed = fixed_matrix(fit.covariates, samples.column, len(genes))
    if model:
        edges, main = list(model.edges), [*model.fixed, *model.genes]
    else:
        edges = [(edge.source, edge.target, edge.effect) for edge in fit.edge_effects]
        main = [each.effect for each in (*fit.fixed_effects, *fit.gene_effects)]
    ends = np.array([(position[i], position[j]) for i, j, _ in edges], np.intp).reshape(-1, 2)
    eta = linear_predictor(np.array(main + [edge[2] for edge in edges]), fixed, genes, ends)
    eta += _random_parts(fit, samples, genes)
    eta[np.isnan(values).all(axis=1)] = np.nan
    index = pd.Index(samples.names, name="sample")
    if isinstance(data, pd.DataFrame) and not next(iter(samples.rows)).all_genes:
        index = data.index
    return pd.Series(FAMILIES[fit.family].mean(eta), index, name="prediction")


def _random_parts(fit: FitRecord, samples: Samples, genes: Array) -> Array:
    """A level that the fit does not know adds nothing, but to the mean of a count."""
    eta = np.zeros(len(genes))
    for part in fit.intercepts:
        unknown = part.variance / 2 if fit.family == "poisson" else 0.0
        if part.values and part.column and find_column(part.column, samples.columns):
            codes = codes_of(samples.column(part.column).labels(), list(part.values))
            eta += np.array([*part.values.values(), unknown])[codes]
        else:
            eta += unknown
    if fit.groups:
        codes = codes_of(samples.column(fit.groups.column).labels(), list(fit.groups.deviations))
        eta += (genes * np.array(list(fit.groups.deviations.values()))[codes]).sum(axis=1)
    return eta
