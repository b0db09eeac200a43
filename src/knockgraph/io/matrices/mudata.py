"""MuData, as an object or an .h5mu file: an AnnData for each assay of the same cells."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import InputError
from knockgraph.io.matrices.annotated import Annotated
from knockgraph.io.matrices.features import GENES, GUIDES, PEAKS, TAGS, assay_named
from knockgraph.io.matrices.h5ad import frame_of, names_in, part, read_anndata


def is_mudata(source: object) -> bool:
    return isinstance(getattr(source, "mod", None), Mapping) and hasattr(source, "obs")


def read_mudata(name: str, mdata: Any, layer: str | None) -> Annotated:
    """The cells of the genes' modality, with the other modalities beside it."""
    mod = part(mdata, "mod")
    modalities = list(getattr(mod, "attrs", {}).get("mod-order", mod))
    keys = [key for key in modalities if assay_named(key) not in (PEAKS, TAGS)]
    if not keys:
        raise InputError(f"{name} has no modality of genes, antibodies or guides.")
    first = min(keys, key=lambda key: (assay_named(key) != GENES, assay_named(key) is not None))
    main = read_anndata(name, mod[first], layer)
    notes = [f"{name}: left out the modality {key!r}." for key in modalities if key not in keys]
    beside, var, obs = [], [_typed(main.var, assay_named(first) or GENES)], [main.obs]
    for key in (key for key in keys if key != first):
        own_layer = layer if layer in names_in(mod[key], "layers") else None
        other, assay = read_anndata(name, mod[key], own_layer), assay_named(key) or key
        if not (main.obs.index.is_unique and other.obs.index.is_unique):
            raise InputError(f"{name} has cells of the same name. Call obs_names_make_unique().")
        rows = other.obs.index.get_indexer(main.obs.index)
        if (rows < 0).all():
            raise InputError(f"{name}: the modalities {first!r} and {key!r} share no cell.")
        obs.append(other.obs.reindex(main.obs.index))
        if assay != GUIDES and (main.scale or "counts") != (other.scale or "counts"):
            notes.append(
                f"{name}: left out the modality {key!r}, which is not on the scale of {first!r}. "
                "To use both, name a layer of counts in the layer option."
            )
            continue
        beside.append(_in_order(other, rows, absent=0 if assay == GUIDES else np.nan))
        var.append(_typed(other.var, assay))
    if (shared := frame_of(name, mdata, "obs")).index.is_unique:
        obs.insert(0, shared.reindex(main.obs.index))
    columns = pd.concat(obs, axis="columns")
    return main._replace(
        obs=columns.loc[:, ~columns.columns.duplicated()],
        var=pd.concat(var),
        beside=tuple(beside),
        notes=(*main.notes, *notes),
    )


def _typed(var: pd.DataFrame, assay: str) -> pd.DataFrame:
    """The modality's name says the assay. That of the genes may hold other features too."""
    types = var["feature_types"] if assay == GENES and "feature_types" in var else assay
    others = var.drop(columns=["feature_type", "feature_types"], errors="ignore")
    return others.assign(feature_types=types).astype(object)


def _in_order(matrix: Annotated, rows: Any, absent: float) -> Any:
    """These rows in memory, with ``absent`` in those that the modality lacks."""
    values = matrix.values[0 : matrix.values.shape[0]]
    values = sparse.csr_array(values.T if matrix.is_transposed else values)
    filler = sparse.csr_array(np.full((1, values.shape[1]), absent, dtype=np.float32))
    return sparse.vstack([values, filler], format="csr")[rows]  # row -1 is the filler
