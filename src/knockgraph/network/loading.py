"""`load`: from a saved file back to a network. Whatever a later step relies on is checked here."""

from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from msgspec import Meta, Raw
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.files import FilePath
from knockgraph._runtime.running import quiet_numpy
from knockgraph.data import dataset
from knockgraph.data.groupings import membership
from knockgraph.effects.table import Effects
from knockgraph.io import network_json, saved_fit
from knockgraph.io.network_json import Array, Count, Counts, Fields, Linear, Mixed, require, unpack
from knockgraph.network import upgrading
from knockgraph.network.contexts.differences import difference_columns
from knockgraph.network.evidence.experiments import Experiments
from knockgraph.network.evidence.tables import CHECK_COLUMNS, Evidence
from knockgraph.network.fitting import edges, validation
from knockgraph.network.fitting.beside_edges import ASSOCIATION_COLUMNS, PROGRAM_COLUMNS
from knockgraph.network.model.causal_model import CausalModel, FamilyModel
from knockgraph.network.model.families import parents_of
from knockgraph.network.model.scale import Scale
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.model.weighted_graphs import WeightedGraphs
from knockgraph.network.network import Network
from knockgraph.pathway.fit import PathwayFit, parse_fit
from knockgraph.structure.posterior.result import Convergence, Posterior
from knockgraph.structure.scores.families import Family, LinearFamily, MixedFamily, TableFamily
from knockgraph.structure.screen.graphs import drawn_edges
from knockgraph.structure.screen.programs import Programs

_MOST_GRAPHS, _MOST_CONDITIONS = 10_000, 1_000_000
_SINGLE_PRECISION_FROM = 1000

Names = Annotated[tuple[str, ...], Meta(min_length=1)]
Positive = Annotated[float, Meta(gt=0)]


@quiet_numpy
def load(path: FilePath) -> Network | PathwayFit:
    """Open what ``save`` wrote. The file is plain JSON, and opening it runs no code.

    Parameters
    ----------
    path
        A saved network or pathway fit, or the folder that ``knockgraph learn`` wrote.
    """
    path = network_json.network_file(path)
    return parse(network_json.read_saved(path), str(path))


def load_network(path: FilePath) -> Network:
    """`load`, where only a network will do."""
    loaded = load(path)
    if not isinstance(loaded, Network):
        raise InputError(f"{path} is a pathway fit. Give the network.json that learn wrote.")
    return loaded


def parse(content: bytes, source: str) -> Network | PathwayFit:
    """What a file with this content holds. Messages call it ``source``."""
    try:
        with network_json.refusing_damage():
            saved = Fields(content)
            if saved.get("format", str, "") != saved_fit.FORMAT:
                network_json.check_version(saved)
                return _network(saved)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return parse_fit(content, source)


def _network(saved: Fields, within: tuple[str, ...] = ()) -> Network:
    """For a context's network, ``within`` has the nodes of the network that holds it."""
    upgrading.add_missing_fields(saved)
    nodes = saved.get("nodes", network_json.Nodes)
    contexts = saved.get("contexts", dict[str, Raw], {})
    require(not within or (within == nodes and not contexts), "a context does not match the rest")
    common = _causal_model(saved, nodes)
    evidence = _evidence(saved.part("evidence"), common)
    posterior = _posterior(saved.part("posterior"), len(nodes))
    experiments = _experiments(saved, evidence)
    targets = {target.name for each in experiments.conditions for target in each.targets}
    require(targets <= set(nodes), "the targets do not match the nodes")
    # A context also has the unmeasured targets that only others tried.
    require(within or targets >= set(common.causes), "the targets do not match the nodes")

    parameters = saved.part("parameters")
    is_screen = parameters.get("type", Literal["screen", "families"]) == "screen"
    model = (
        _screen(parameters, common, posterior, evidence)
        if is_screen
        else _families(parameters, common)
    )
    errors = differences = None
    if (rows := saved.get("validation", network_json.Table | None)) is not None:
        counted = {"sure": int, "borne_out": int} if rows and "sure" in rows[0] else {}
        errors = saved.table("validation", validation.COLUMNS | counted)
    if saved.has("differences"):
        columns = difference_columns(contexts)
        differences = saved.table("differences", columns, source=nodes, target=nodes)
    network = saved.build(
        Network,
        model=model,
        experiments=experiments,
        edges=_edges(saved, nodes),
        posterior=posterior,
        known=saved.matrix("known", len(nodes), len(nodes)).astype(bool),
        validation=errors,
        programs=saved.table("programs", PROGRAM_COLUMNS),
        associations=saved.table("associations", ASSOCIATION_COLUMNS, a=nodes, b=nodes),
        contexts={name: _network(Fields(own), nodes) for name, own in contexts.items()},
        differences=differences,
        trust=saved.get("trust", float | None),
    )
    is_current = saved.get("version", int) == network_json.VERSION
    return network if is_current else upgrading.completed(network)


def _causal_model(saved: Fields, nodes: tuple[str, ...]) -> CausalModel:
    """The part that both kinds of model have."""
    states, settings = saved.get("states", tuple[Names | None, ...]), saved.part("settings")
    count, stored = len(states), saved.part("scale")
    require(0 < count <= len(nodes) == len(set(nodes)), "the nodes repeat, or are too few")
    names = "lowest", "highest", "control", "own_control"
    levels = {name: np.array(stored.get(name, list[float])) for name in names}
    require(all(len(level) == count for level in levels.values()), "the scale is incomplete")
    values = stored.get("values", Literal[dataset.Scale, "unknown", "unrecorded"], "unrecorded")
    continuous = np.array([own is None for own in states])
    scale = stored.build(Scale, continuous=continuous, values=values, **levels)
    require(set(scale.phenotypes) <= set(range(count)), "a phenotype is unknown")
    for name in ("method", "score", "prior"):
        settings.get(name, str)
    seed = settings.get("seed", Annotated[int, Meta(ge=0)])
    return CausalModel(nodes[:count], states, nodes[count:], scale, seed)


def _experiments(saved: Fields, evidence: Evidence) -> Experiments:
    rows, counts = saved.get("rows", Count), saved.get("rows_per_condition", tuple[Count, ...])
    require(0 < len(counts) <= _MOST_CONDITIONS, "the conditions are too few or too many")
    experiments = saved.build(Experiments, rows=rows, rows_per_condition=counts, evidence=evidence)
    labels = [condition.label for condition in experiments.conditions]
    require(len(set(labels)) == len(labels), "the conditions repeat")
    require(len(labels) == len(counts), "a condition has no count of rows")
    return experiments


def _edges(saved: Fields, nodes: tuple[str, ...]) -> pd.DataFrame:
    allowed = {"direction": edges.DIRECTIONS, "support": edges.SUPPORTS}
    table = saved.table("edges", edges.COLUMNS, source=nodes, target=nodes, **allowed)
    require(table.drop(columns="replicated").notna().all(axis=None), "an edge lacks a value")
    require(not table.duplicated(["source", "target"]).any(), "an edge repeats")
    require(table[["probability", "adjacency"]].stack().between(0, 1).all(), "a bad probability")
    return table


def _effects(saved: Fields, model: CausalModel) -> Effects:
    def frame(array: Array, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(array.unpacked(len(index), len(genes)), index, genes, copy=False)

    def loose_table(name: str) -> pd.DataFrame:
        rows = saved.get(name, network_json.Table, [])
        return pd.DataFrame([{k: np.nan if v is None else v for k, v in r.items()} for r in rows])

    genes, contexts = pd.Index(model.variables, dtype=object), saved.get("contexts", Names)
    labels = pd.Index(saved.get("labels", list[str]), dtype=object)
    kinds = {"context": str, **dict.fromkeys(["cells", "guides", "escaped"], float)}
    rows = saved.table("rows", kinds, context=contexts).set_axis(labels)
    by_context = saved.get("by_context", tuple[Array, Array, Array])
    level, sd, control_se = (frame(array, pd.Index(contexts, dtype=object)) for array in by_context)
    effects = saved.build(
        Effects,
        change=frame(saved.get("change", Array), labels),
        se=frame(saved.get("se", Array), labels),
        rows=rows if rows["cells"].isna().any() else rows.astype({"cells": int}),
        level=level,
        sd=sd,
        control_se=control_se,
        null_z=frame(saved.get("null_z", Array), pd.RangeIndex(saved.get("null_rows", Count))),
        scale=saved.get("scale", Literal["linear", "log", "log2", "log10"] | None, None),
        make_halves=None,
        **{k: loose_table(k) for k in ("phenotypes", "shared_response", "guides", "calibration")},
    )
    nodes, named = set(model.nodes), ({t.name for t in c.targets} for c in effects.conditions)
    require(all(names and names <= nodes for names in named), "an effect has an unknown target")
    require(labels.is_unique and len(labels) == len(effects.conditions), "the effects' rows repeat")
    return effects


def _evidence(saved: Fields, model: CausalModel) -> Evidence:
    effects, size, programs = _effects(saved.part("effects"), model), len(model.nodes), None
    labels = tuple(effects.change.index)
    checks = saved.table("perturbations", CHECK_COLUMNS, condition=labels, target=model.nodes)
    unmeasured = ~checks["target"].isin(model.variables)
    require(unmeasured.eq(checks["verdict"] == "unmeasured").all(), "a verdict is wrong")
    if saved.has("programs"):
        count, loading, activity = saved.get("programs", tuple[Count, Array, Array])
        programs = Programs(loading.unpacked(size, count), activity.unpacked(count, len(labels)))
    graph, doses = saved.matrix("graph", size, size), saved.matrix("doses", len(labels), size)
    own = saved.matrix("own", size, size) if saved.has("own") else sparse.csr_array((size, size))
    return Evidence(effects, graph, own, doses, programs, checks)


def _posterior(saved: Fields, size: int) -> Posterior:
    found = saved.matrix("probabilities", size, size)
    require(((found.data >= 0) & (found.data <= 1)).all(), "a probability is impossible")
    # What was kept in single precision, to save memory, comes back so.
    single = found.astype(np.float32)
    found = single if size > _SINGLE_PRECISION_FROM and (single != found).nnz == 0 else found
    counts = saved.get("arrows_per_sample", list[Count])
    require(0 < len(counts) <= _MOST_GRAPHS, "the sampled graphs are too few or too many")
    drawn = unpack(saved.get("samples", bytes), "<i4", sum(counts), 2)
    require(((drawn >= 0) & (drawn < size)).all(), "a sampled graph has an unknown node")
    samples, convergence = tuple(np.split(drawn, np.cumsum(counts)[:-1])), None
    if saved.get("convergence", dict | None) is not None:
        # JSON has no infinity, which is the disagreement of runs that could not be compared.
        run = saved.part("convergence")
        worst = run.get("disagreement", float) if run.has("disagreement") else np.inf
        steps = run.get("trace", list[tuple[int, float | None]])
        trace = tuple((step, np.inf if value is None else value) for step, value in steps)
        convergence = run.build(Convergence, disagreement=worst, trace=trace)
    method = saved.get("method", Literal["exact", "mcmc", "bootstrap"])
    notes = saved.get("notes", tuple[str, ...])
    return Posterior(method, found.toarray(), samples, convergence, notes)


def _common(model: CausalModel) -> tuple[Any, Any, Any, Scale, int]:
    return model.variables, model.states, model.causes, model.scale, model.seed


def _screen(
    saved: Fields, model: CausalModel, posterior: Posterior, evidence: Evidence
) -> ScreenModel:
    size, counts = len(model.nodes), list(map(len, posterior.samples))
    weights = unpack(saved.get("weights", bytes), "<f8", sum(counts))
    own = saved.matrix("own", 1, len(weights)).toarray()[0] if saved.has("own") else 0 * weights
    unit = np.array(saved.get("unit", list[Positive]))
    require(np.isfinite(weights).all() and len(unit) == size, "the weights are incomplete")
    require(evidence.conditions and not any(model.states), "this is no screen")
    source, target = np.concatenate(posterior.samples).T
    ends = np.repeat(np.arange(len(counts)), counts), source, target
    drawn = np.concatenate([drawn_edges(*ends, weights), drawn_edges(*ends, own, True)])
    graphs = WeightedGraphs(drawn[drawn["weight"] != 0], len(counts), size)
    kind = saved.get("kind", Literal["screen", "dag"])
    ceiling = saved.get("ceiling", Positive | None) or np.inf
    effects, doses = evidence.effects, evidence.doses
    return ScreenModel(*_common(model), kind, graphs, effects, doses, unit, ceiling)


def _families(saved: Fields, model: CausalModel) -> FamilyModel:
    signs = saved.get("signs", tuple[Literal[-1, 0, 1], ...])
    require(len(signs) == len(model.causes), "a cause has no sign")
    # Each node's number of states: none if it is continuous, and two for an unmeasured cause.
    count, sizes = len(model.states), [len(own or ()) for own in model.states] + [2] * len(signs)
    stored = saved.get("families", list[Linear | Counts | Mixed])
    families = tuple(_family(family, sizes, count) for family in stored)
    reported = saved.get("reported", list[Count])
    require(len(reported) == count, "a variable has no family")
    draws = saved.get("graphs", Annotated[int, Meta(ge=1, le=_MOST_GRAPHS)])
    choice = unpack(saved.get("choice", bytes), "<i4", draws, count)
    graphs = np.vstack([reported, choice])
    require(graphs.min() >= 0 and graphs.max() < len(families), "a family is missing")
    states = np.array([f.counts.shape[1] if isinstance(f, TableFamily) else 0 for f in families])
    require((states[graphs] == sizes[:count]).all(), "a family does not suit its variable")
    _require_acyclic(families, graphs)
    reported = tuple(families[k] for k in reported)
    return FamilyModel(*_common(model), families[: choice.max() + 1], choice, reported, signs)


def _require_acyclic(families: tuple[Family, ...], graphs: NDArray[np.integer]) -> None:
    count = graphs.shape[1]
    has_parent = membership(list(map(parents_of, families)), range(count))[:, :count]
    for graph in (has_parent[choice] for choice in graphs):
        pieces = connected_components(graph, connection="strong", return_labels=False)
        require(pieces == count and not graph.diagonal().any(), "a graph has a cycle")


def _family(saved: Linear | Counts | Mixed, sizes: list[int], count: int) -> Family:
    if isinstance(saved, Linear):
        return _linear(saved, sizes, count)
    if isinstance(saved, Counts):
        seen = _configurations(saved.parents, saved.configurations, sizes)
        counts = np.array(saved.counts, dtype=float, ndmin=2)
        require(len(counts) == len(seen) and counts.shape[1], "a table is incomplete")
        return TableFamily(saved.parents, seen, counts, saved.prior_count)
    seen = _configurations(saved.discrete_parents, saved.configurations, sizes)
    pooled, *fits = (_linear(fit, sizes, count) for fit in (saved.pooled, *saved.regressions))
    require(len(seen) == len(fits) == len(saved.counts), "a mixture is incomplete")
    require(all(fit.parents == pooled.parents for fit in fits), "a mixture's parents differ")
    return MixedFamily(saved.discrete_parents, seen, np.array(saved.counts), tuple(fits), pooled)


def _linear(saved: Linear, sizes: list[int], count: int) -> LinearFamily:
    parents = saved.parents
    suitable = all(p < len(sizes) and (p >= count or not sizes[p]) for p in parents)
    require(suitable and len(set(parents)) == len(parents), "a regression has a wrong parent")
    slopes = np.array(saved.slopes, dtype=float).reshape(len(parents))
    covariance = np.array(saved.covariance, dtype=float).reshape(len(parents), len(parents))
    require(min(saved.covariance[:: len(parents) + 1], default=0) >= 0, "a variance is negative")
    return LinearFamily(parents, saved.intercept, slopes, covariance, saved.noise_variance)


def _configurations(
    parents: tuple[int, ...], rows: list[list[int]], sizes: list[int]
) -> NDArray[np.int32]:
    suitable = all(parent < len(sizes) and sizes[parent] for parent in parents)
    require(suitable and len(set(parents)) == len(parents), "a table has a wrong parent")
    seen = np.array(rows, dtype=np.int32).reshape(len(rows), len(parents))
    require((seen < [sizes[parent] for parent in parents]).all(), "a table has an unknown state")
    return seen
