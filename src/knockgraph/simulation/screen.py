"""`simulate`: a screen whose true network is known."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from knockgraph._runtime.errors import InputError, choose
from knockgraph._runtime.options import Options, whole
from knockgraph._runtime.running import quiet_numpy
from knockgraph.data.dataset import Condition, Dataset, Direction, Kind, Target, target_names
from knockgraph.data.labels.design import read_design
from knockgraph.data.reading import read
from knockgraph.graph.classes import Targets, targets_of
from knockgraph.graph.graph import Graph
from knockgraph.graph.reading import GraphSource, read_graph
from knockgraph.io.graphs.linear_tables import LinearNetwork
from knockgraph.io.tables.reading import TableSource
from knockgraph.simulation.networks import EXAMPLE_TARGETS, NAMED, KnownNetwork, given_network
from knockgraph.simulation.pooled import BATCH, GUIDE, LABELS, draw_pool
from knockgraph.simulation.sampling import Plan, check_size, draw_discrete, draw_linear

_DEFAULT_TARGETS = {"example": EXAMPLE_TARGETS, "random": "all", "random-discrete": "all"}


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """A simulated screen.

    Attributes
    ----------
    table
        A row per sample: its ``condition`` (and a pooled screen's ``guide`` and ``batch``), then
        a column per gene.
    design
        condition, target, kind and direction; for the example, also its scale.
    network
        The parameters that the rows were drawn from.
    guides
        For a pooled screen: each guide, its target, and its ``shift`` of that in log2 units.
    """

    table: pd.DataFrame
    design: pd.DataFrame
    network: KnownNetwork
    guides: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return (
            f"Simulation({len(self.table):,} rows, {len(self.graph.nodes):,} genes, "
            f"{len(self.graph.edges):,} edges, {self.design[LABELS].nunique():,} conditions)"
        )

    @cached_property
    def graph(self) -> Graph:
        """The true graph, with its isolated genes."""
        return read_graph(self.network.graph)

    @cached_property
    def truth(self) -> pd.DataFrame:
        """The true edges: source, target and, in a linear network, effect."""
        truth = self.graph.table()[["source", "target"]]
        if not isinstance(self.network, LinearNetwork):
            return truth
        effects = self.network.effects
        return truth.assign(effect=[effects[e.target][e.source] for e in self.graph.edges])

    @cached_property
    def data(self) -> Dataset:
        """The table with its design, ready for `learn`."""
        if self.guides is not None:
            return read(self.table, LABELS, self.design, guides=GUIDE, batch=BATCH, scale="counts")
        discrete = not isinstance(self.network, LinearNetwork)
        return read(self.table, targets=LABELS, design=self.design, discrete=discrete)


@quiet_numpy
def simulate(
    network: GraphSource = "example",
    *,
    rows: int = 500,
    per_target: int | None = None,
    targets: Targets | None = None,
    design: TableSource | None = None,
    kind: Kind | None = None,
    direction: Direction | None = None,
    pooled: bool = False,
    seed: int = 0,
    **options: Any,
) -> Simulation:
    """Draw a screen from a known network.

    Parameters
    ----------
    network
        "example" (a signalling cascade of 12 genes), "sprinkler", "random" (linear Gaussian),
        "random-discrete", a BIF file, one of a pair NAME_nodes.csv and NAME_edges.csv, or any graph
        that `read_graph` takes, which gets random linear effects of its edges' signs. With
        feedback, the rows are steady states.
    rows
        The number of unperturbed rows.
    per_target
        The number of rows in each perturbed condition; 100 by default.
    targets
        "all", "none" or the conditions, each a gene or "A+B". By default all genes of a random
        network, eight of the example, and none of any other.
    design
        Instead of ``targets``, a design table as `read` takes it, which can mix kinds and
        directions. Where it is silent, ``kind`` and ``direction`` apply.
    kind
        "soft" (the default) shifts a target and leaves its parents acting; "hard" cuts them off.
    direction
        "down" (the default) or "up". For a discrete gene, its lowest or its highest state.
    pooled
        Draw the raw counts of a pooled CRISPRi screen from a linear network. Its options are
        ``guides=4`` for each target, ``batches=3``, and ``bystanders=100`` unregulated genes.
    **options
        ``feedback=0`` edges that close a loop in the "random" network.
        ``genes=20`` and ``degree=2`` (the mean number of neighbours) for a random network, and
        ``states=3`` for a discrete one. ``strength=3``: the shift, in SDs of a continuous target or
        as the odds that a discrete one is forced. For a linear network, ``hidden=0``: the size of
        latent factors that act on all genes, relative to each gene's own noise; and
        ``counts=True``: Poisson counts at varying depth, with the levels as log rates.

    Examples
    --------
    >>> simulate("example")
    Simulation(1,300 rows, 12 genes, 13 edges, 9 conditions)
    """
    given, rng = Options(options), np.random.default_rng(whole("seed", seed))
    name = network if isinstance(network, str) and network in NAMED else ""
    known = NAMED[name](rng, **given.take(NAMED[name])) if name else given_network(network, rng)
    draw: Any = draw_linear if isinstance(known, LinearNetwork) else draw_discrete
    if pooled and draw is draw_discrete:
        raise InputError("A pooled screen needs a linear network, such as 'example' or 'random'.")
    settings = given.take(draw_pool if pooled else draw)
    what = f"the {name} network" if name else "this network"
    given.refuse_rest("a pooled screen" if pooled else what)

    genes = known.graph.nodes
    how = kind or "soft", direction or "down"
    choose("kind", how[0], dict.fromkeys(("hard", "soft")))
    choose("direction", how[1], dict.fromkeys(("down", "up")))
    if design is None:
        named = _conditions(
            genes, _DEFAULT_TARGETS.get(name, "none") if targets is None else targets
        )
    elif targets is None:
        named = read_design(design, genes).conditions
        targets_of(sorted(target_names(named)), set(genes))
    else:
        raise InputError("Give either targets or a design, not both.")
    perturbed = [_completed(condition, *how) for condition in named if condition.targets]
    about_targets = {"per_target": per_target, "kind": kind, "direction": direction}
    for option, value in (about_targets | {"strength": options.get("strength")}).items():
        if value is not None and not perturbed:
            raise InputError(f"{option} applies only to perturbed rows. Name some targets, or all.")
    each = 100 if per_target is None else whole("per_target", per_target, least=1)
    sizes = dict.fromkeys(perturbed, each)
    if whole("rows", rows, least=0 if perturbed else 1):
        sizes = {Condition("control"): rows} | sizes

    plan = _plan(sizes, genes)
    if pooled and isinstance(known, LinearNetwork):
        table, in_log2, guides = draw_pool(known, sizes, rng, **settings)
        return Simulation(table, _design(sizes), in_log2, guides)
    table = draw(known, plan, rng, **settings)
    table.insert(0, LABELS, np.repeat([c.label for c in sizes], list(sizes.values())))
    stated = {"scale": "log2"} if name == "example" and not settings.get("counts") else {}
    return Simulation(table, _design(sizes).assign(**stated), known)


def _conditions(genes: tuple[str, ...], targets: Targets) -> tuple[Condition, ...]:
    if isinstance(targets, str):
        targets = {"all": genes, "none": ()}.get(targets, [targets])
    known = set(genes)
    groups = (dict.fromkeys(targets_of(label, known)) for label in targets)
    return tuple(Condition("+".join(group), tuple(map(Target, group))) for group in groups)


def _completed(condition: Condition, kind: Kind, direction: Direction) -> Condition:
    """With this kind and direction for the targets that have none of their own."""
    targets = (
        Target(t.name, kind if t.kind == "auto" else t.kind, t.direction or direction)
        for t in condition.targets
    )
    return Condition(condition.label, tuple(targets))


def _plan(sizes: dict[Condition, int], genes: tuple[str, ...]) -> Plan:
    if LABELS in genes or len({condition.label for condition in sizes}) < len(sizes):
        raise InputError(
            f"A gene's name clashes with {LABELS!r} or a condition's label. Rename it."
        )
    check_size(sum(sizes.values()), len(genes))
    start, targeted = 0, defaultdict(list)
    for condition, size in sizes.items():
        for target in condition.targets:
            targeted[target.name].append((slice(start, start + size), target))
        start += size
    return Plan(start, targeted)


def _design(sizes: dict[Condition, int]) -> pd.DataFrame:
    rows = [(c.label, "", "", "") for c in sizes if not c.targets]
    rows += [(c.label, t.name, t.kind, t.direction or "") for c in sizes for t in c.targets]
    return pd.DataFrame(rows, columns=[LABELS, "target", "kind", "direction"])
