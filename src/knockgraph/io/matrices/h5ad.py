"""AnnData, as an object or as a group of an open HDF5 file, whose values then stay there."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd
from scipy import sparse

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.io.formats import import_extra
from knockgraph.io.matrices.annotated import Annotated
from knockgraph.io.matrices.hdf5 import FileArray, compressed_rows, open_hdf5
from knockgraph.io.tables.cells import as_text
from knockgraph.io.text import existing_file


def is_anndata(source: object) -> bool:
    return all(hasattr(source, part) for part in ("obs", "var_names", "layers"))


def read_anndata(name: str, adata: Any, layer: str | None) -> Annotated:
    """X, a layer or "raw"."""
    in_file = isinstance(adata, Mapping)
    if in_file and not isinstance(adata.get("obs"), Mapping):
        raise InputError(
            f"{name} is HDF5, but neither AnnData 0.7 or later, nor MuData, nor a Cell Ranger "
            "matrix. Open it with scanpy, and save it with write_h5ad."
        )
    layers, raw = names_in(adata, "layers"), part(adata, "raw")
    has_raw = "raw/X" in adata if in_file else raw is not None
    known = [*layers, "raw"] if has_raw else layers
    if layer not in (None, "X", *known):
        raise InputError(
            f"{name} has no layer {layer!r}.{did_you_mean(layer, known)} "
            f"Its layers are: {listing(known) or 'none'}."
        )
    owner = raw if layer == "raw" and layer not in layers else adata
    stored = part(adata, "layers")[layer] if layer in layers else part(owner, "X")
    if stored is None:
        raise InputError(f"{name} has no X. Name a layer with the layer option: {listing(layers)}.")

    is_csc = False
    if not in_file:  # A backed object's file may be closed at any time.
        values, read_once = stored.tocsr() if sparse.issparse(stored) else stored, adata.isbacked
    elif hasattr(stored, "shape"):
        values, read_once = FileArray(stored), bool(stored.compression)
    else:
        is_csc = as_text(stored.attrs["encoding-type"]) == "csc_matrix"
        shape = stored.attrs["shape"][:: -1 if is_csc else 1]
        values, read_once = compressed_rows(stored, *shape), bool(stored["data"].compression)
    obs, var = frame_of(name, adata, "obs"), frame_of(name, owner, "var")
    note = f"{name}: values are from {f'layer {layer!r}' if layer else 'X'}."
    matrix = Annotated(name, values, obs, var, read_once, is_csc)
    return matrix._replace(scale=_scale(name, adata, layer), layers=tuple(layers), notes=(note,))


def contents(source: Any) -> tuple[list[str], list[str], pd.DataFrame]:
    """The names of the layers, the keys of ``uns``, and the ``obs`` of an object or a file."""
    with open_hdf5(source) as adata:
        return names_in(adata, "layers"), names_in(adata, "uns"), frame_of(source, adata, "obs")


def whole_anndata(source: Any) -> Any:
    """An object as it is, or all of a file in memory."""
    if is_anndata(source):
        return source
    with open_hdf5(source):  # to report its faults
        return import_extra("anndata", "h5ad", source).read_h5ad(existing_file(source))


def part(owner: Any, key: str) -> Any:
    """An attribute of an object, or that member of a group; None if there is none."""
    return owner.get(key) if isinstance(owner, Mapping) else getattr(owner, key, None)


def names_in(owner: Any, key: str) -> list[str]:
    return list(filter(None, part(owner, key) or ()))


def frame_of(name: str, owner: Any, key: str) -> pd.DataFrame:
    """An obs or a var. Seurat's export leaves that of raw as a bare group of columns."""
    return pd.DataFrame(_loaded(name, part(owner, key)))


def _loaded(name: str, element: Any) -> Any:
    """An element in memory, whether or not it was in a file."""
    if not type(element).__module__.startswith("h5py"):
        return element
    anndata = import_extra("anndata", "h5ad", name)
    with warnings.catch_warnings(action="ignore", category=anndata.OldFormatWarning):
        return anndata.io.read_elem(element)


def _scale(name: str, adata: Any, layer: str | None) -> str | None:
    """What the file says of its values. scanpy's record of a logarithm is about X."""
    log1p = _loaded(name, part(part(adata, "uns"), "log1p"))
    if layer in (None, "X") and hasattr(log1p, "get"):
        base = float(log1p.get("base") or math.e)
        return {2: "log2", 10: "log10", 2.718: "log"}.get(round(base, 3))
    return "counts" if layer in ("counts", "raw_counts", "umi_counts") else None
