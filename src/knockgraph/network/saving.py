"""The fields of network.json. Every later release must still open a file of each version."""

from typing import Any

import numpy as np
from scipy import sparse

from knockgraph._runtime.files import FilePath, write_atomically
from knockgraph.effects.table import Effects
from knockgraph.io import network_json
from knockgraph.io.network_json import Counts, Linear, Mixed, pack, pack_array
from knockgraph.network.model.causal_model import FamilyModel
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.result import Learned
from knockgraph.structure.posterior.result import Posterior
from knockgraph.structure.scores.families import Family, LinearFamily, TableFamily


def save(network: Learned, path: FilePath) -> None:
    """Write everything as JSON, for `load`. Only another saved network is ever replaced."""
    write_atomically(path, to_json(network), signature=f'"{network_json.FORMAT}"')


def to_json(network: Learned) -> bytes:
    """What `save` writes."""
    return network_json.document_bytes(_document(network))


def _pick(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _document(network: Learned) -> dict[str, Any]:
    """The variables are the first of ``nodes``, one for each entry of ``states``."""
    model, posterior, evidence = network.model, network.posterior, network.evidence
    programs = evidence.programs
    return {
        "format": network_json.FORMAT,
        "version": network_json.VERSION,
        **_pick(network, "versions", "settings", "notes", "warnings", "nodes", "states", "edges"),
        **_pick(network.experiments, "conditions", "rows_per_condition", "rows", "batches"),
        **_pick(network, "validation", "programs", "associations", "differences", "known"),
        **_pick(network, "trust", "off_target_rate"),
        "scale": {
            **_pick(model.scale, "transform", "values", "from_zero", "phenotypes"),
            **_pick(model.scale, "lowest", "highest", "control", "own_control"),
        },
        "posterior": {
            **_pick(posterior, "method", "convergence", "notes"),
            "arrows_per_sample": [len(sample) for sample in posterior.samples],
            "samples": pack(np.concatenate(posterior.samples), "<i4"),
            "probabilities": sparse.coo_array(posterior.probabilities),
        },
        "parameters": (
            _families(model) if isinstance(model, FamilyModel) else _weights(model, posterior)
        ),
        "evidence": {
            **_pick(evidence, "perturbations", "graph", "doses", "own"),
            "effects": _effects(evidence.effects),
            "programs": programs and (len(programs.activity), *map(pack_array, programs)),
        },
        "contexts": {name: _document(own) for name, own in network.contexts.items()},
    }


def _effects(effects: Effects) -> dict[str, Any]:
    return {
        **_pick(effects, "conditions", "rows", "contexts", "scale", "counts", "pseudocount"),
        **_pick(effects, "offset_sd", "subject_sd", "notes"),
        **_pick(effects, "phenotypes", "shared_response", "guides", "calibration"),
        **{name: pack_array(getattr(effects, name)) for name in ("change", "se", "null_z")},
        "labels": tuple(effects.change.index),
        "by_context": [pack_array(x) for x in (effects.level, effects.sd, effects.control_se)],
        "null_rows": len(effects.null_z),
    }


def _weights(model: ScreenModel, posterior: Posterior) -> dict[str, Any]:
    """For each edge of the posterior's samples: the weight that it passes on, and its ``own``."""
    size, drawn = model.graphs.size, model.graphs.edges
    draw = np.repeat(np.arange(model.graphs.count), list(map(len, posterior.samples)))
    source, target = np.concatenate(posterior.samples).T
    keys = (draw * size + source) * size + target
    order = np.argsort(keys, kind="stable")
    wanted = (drawn["draw"].astype(np.int64) * size + drawn["source"]) * size + drawn["target"]
    place = order[np.searchsorted(keys[order], wanted)]
    level, own = (
        np.bincount(place, drawn["weight"] * (drawn["own"] == k), len(keys)) for k in (0, 1)
    )
    return {
        "type": "screen",
        **_pick(model, "unit", "ceiling", "kind"),
        "weights": pack(level, "<f8"),
        "own": sparse.coo_array(own[None]),
    }


def _families(model: FamilyModel) -> dict[str, Any]:
    """``reported`` and each graph of ``choice`` give every variable one of ``families``."""
    # A family is its own identity, so one that the reported graph shares is written once.
    families = dict.fromkeys((*model.families, *model.reported))
    number = {family: k for k, family in enumerate(families)}
    renumber = np.array([number[family] for family in model.families])
    return {
        "type": "families",
        "families": [_family(family) for family in families],
        "reported": [number[family] for family in model.reported],
        "graphs": len(model.choice),
        "choice": pack(renumber[model.choice], "<i4"),
        "signs": model.signs,
    }


def _family(family: Family) -> Linear | Counts | Mixed:
    fields = dict(vars(family))
    if isinstance(family, TableFamily):
        return Counts(**fields)
    if isinstance(family, LinearFamily):
        fields["covariance"] = family.covariance.ravel()
        return Linear(**fields)
    fields["pooled"], *fields["regressions"] = map(_family, (family.pooled, *family.regressions))
    return Mixed(**fields)
