"""Networks whose parameters are known, and screens drawn from a known graph."""

import itertools

import numpy as np
import pandas as pd
from scipy import sparse

import knockgraph as kg
from knockgraph.data.dataset import Condition
from knockgraph.effects.table import Effects
from knockgraph.network.evidence import tables
from knockgraph.network.evidence.experiments import Experiments
from knockgraph.network.fitting import edges
from knockgraph.network.model.causal_model import FamilyModel
from knockgraph.network.model.scale import Scale
from knockgraph.network.network import Network
from knockgraph.structure.posterior.result import Posterior
from knockgraph.structure.scores.families import LinearFamily, TableFamily

SHARED_RESPONSE = np.append(np.zeros(25), np.random.default_rng(1).normal(size=15))


def network_of(*graphs, states=None, control=None, lowest=0.5):
    """A network of variables V0, V1, ... that averages over these lists of families."""
    size = len(graphs[0])
    names = tuple(f"V{k}" for k in range(size))
    states = tuple(states or [None] * size)
    control = np.zeros(size) if control is None else np.array(control, dtype=float)
    continuous = np.array([own is None for own in states])
    families = tuple(itertools.chain(*graphs))
    none, ones = pd.DataFrame(columns=names, dtype=float), pd.DataFrame(1.0, [""], names)
    effects = Effects(none, none, (), pd.DataFrame(), ones * control, ones, ones * 0, none)
    graph, doses = sparse.csr_array((size, size)), sparse.csr_array((0, size))
    evidence = tables.Evidence(
        effects, graph, graph, doses, None, tables.perturbation_checks(effects)
    )
    choice = np.arange(len(families), dtype=np.int32).reshape(-1, size)
    scale = Scale("none", continuous, np.full(size, lowest), control + 10, control, control)
    scale = scale.stated_as("linear")
    return Network(
        model=FamilyModel(names, states, (), scale, 0, families, choice, tuple(graphs[0]), ()),
        experiments=Experiments(names, (Condition("control"),), (100,), 100, evidence),
        edges=empty_table(edges.COLUMNS),
        posterior=Posterior("exact", np.zeros((size, size)), (np.zeros((0, 2), np.int32),)),
        known=graph.astype(bool),
        validation=None,
        settings={"method": "exact", "score": "none", "prior": "sparse", "seed": 0},
        versions={},
        notes=(),
        warnings=(),
    )


def empty_table(columns):
    return pd.DataFrame(columns=list(columns)).astype(columns)


def regressions(weights, se=0.0):
    """A family per column of ``weights[parent, child]``."""
    families = []
    for column in np.asarray(weights, dtype=float).T:
        parents = np.flatnonzero(column)
        covariance = se**2 * np.eye(len(parents))
        families.append(
            LinearFamily(tuple(parents.tolist()), 0.0, column[parents], covariance, 1.0)
        )
    return families


def random_weights(size, rng):
    order = rng.permutation(size)
    weights = np.triu(rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.5), 1)
    return weights[np.ix_(order, order)]


def random_tables(sizes, rng, rows=20):
    """Families on a random DAG, in which some configurations were never seen."""
    families = []
    for child, column in enumerate(random_weights(len(sizes), rng).T):
        parents = tuple(np.flatnonzero(column).tolist())
        every = np.array(list(np.ndindex(*(sizes[p] for p in parents))), dtype=np.int32)
        seen = every[np.append(True, rng.random(len(every) - 1) < 0.8)]
        counts = rng.integers(0, rows, (len(seen), sizes[child])).astype(float)
        families.append(TableFamily(parents, seen, counts, 0.5))
    return families


def numbered(sizes):
    return [tuple(map(str, range(size))) for size in sizes]


def enumerate_joint(families, sizes, done=None):
    """The joint distribution, cell by cell. ``done`` maps a node to (share kept, state)."""
    joint = np.ones(sizes)
    for cell in np.ndindex(*sizes):
        for child, family in enumerate(families):
            seen = (family.configurations == [cell[p] for p in family.parents]).all(axis=1)
            counts = family.counts[seen].sum(axis=0) + family.prior_count
            keep, state = (done or {}).get(child, (1, 0))
            joint[cell] *= keep * counts[cell[child]] / counts.sum() + (1 - keep) * (
                cell[child] == state
            )
    return joint


def marginal(joint, node):
    own = joint.sum(axis=tuple(k for k in range(joint.ndim) if k != node))
    return own / own.sum()


def screen_of(slopes, genes, targets, *, means=0.0, rows=150, seed=0, knock=lambda x: x - 3):
    """A table with a ``target`` column. ``genes`` are in causal order, and ``A+B`` targets both."""
    rng = np.random.default_rng(seed)
    labels = pd.Series(["control"] * (4 * rows) + [t for t in targets for _ in range(rows)])
    table = pd.DataFrame({"target": labels})
    for gene in genes:
        level = means + rng.normal(size=len(labels))
        for (parent, child), slope in slopes.items():
            if child == gene:
                level += slope * (table[parent].to_numpy() - means)
        hit = labels.map(lambda label, gene=gene: gene in (label, *label.split("+"))).to_numpy()
        level[hit] = knock(level[hit])
        table[gene] = level
    return table


def learned(table, *, reading=None, **options):
    return kg.learn(kg.read(table, targets="target", **(reading or {})), threads=1, **options)


def drug_screen():
    """At the doses 1 and 100, aspirin lowers A by 1 and 3, and a statin raises C by as much."""
    arms = [("control", 0)] * 4 + list(itertools.product(["aspirin", "statin"], [1, 100]))
    table = pd.DataFrame([arm for arm in arms for _ in range(150)], columns=["target", "dose"])
    table[list("ABCD")] = np.random.default_rng(0).normal(8, 1, (len(table), 4))
    size = table["dose"].map({0: 0, 1: 1, 100: 3})
    table["A"] -= size * (table["target"] == "aspirin")
    table["B"] += 0.8 * (table["A"] - 8)
    table["C"] += size * (table["target"] == "statin")
    return learned(table, reading={"dose": "dose", "scale": "log2"})


def phenotype_screen(**options):
    """A -> B -> growth, which is a phenotype in units of its own."""
    slopes = {("A", "B"): 0.8, ("B", "growth"): 0.8}
    table = screen_of(slopes, [*"ABCD", "growth"], "ABC", means=8)
    reading = {"phenotypes": "growth", "scale": "log2"}
    return learned(table.assign(growth=100 * table["growth"]), reading=reading, **options)


def edges_of(network):
    """The reported edges, each with what fixes it; the ends of an unknown one are sorted."""
    return {
        tuple(sorted(ends)) if direction == "unknown" else tuple(ends): direction
        for *ends, direction in network.reported[["source", "target", "direction"]].to_numpy()
    }


def places(value):
    """Each container in a JSON document, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def program_screen():
    """24 targets set off one response in the last 15 of 40 genes. G0 also lowers G24."""
    rng, genes = np.random.default_rng(0), [f"G{k}" for k in range(40)]
    change = np.outer(rng.uniform(0.7, 1.3, 24), SHARED_RESPONSE) + 0.1 * rng.normal(size=(24, 40))
    change = pd.DataFrame(change - 2 * np.eye(24, 40), genes[:24], genes)
    change.loc["G0", "G24"] -= 1.5
    return kg.learn(kg.read_effects(change, se=change * 0 + 0.1), threads=1)
