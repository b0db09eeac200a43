"""Exact probabilities in a discrete network, by contracting its tables."""

import math
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import opt_einsum

from knockgraph._runtime.errors import InputError
from knockgraph.network.model.causal_model import DagResponses, FamilyModel, Intervention
from knockgraph.network.model.families import dense_counts, draw_rows
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.families import TableFamily

DRAWS = 400
MOST_CELLS = 2**25
MOST_OPERATIONS = 1e11
MOST_TABLES = 20_000

Tables = Mapping[int, TableFamily]


class TooWide(InputError):
    """The exact answer would take too much memory or time."""


class Contraction:
    """The plan for one variable's distribution, made before anything is allocated.

    The ``graphs`` agree on the ``tables`` of all ancestors of the variable and of those ``given``.
    """

    def __init__(
        self, model: FamilyModel, variable: int, given: Mapping[int, int], graphs: list[int]
    ) -> None:
        tables = cast(Tables, model.upstream(graphs[0], [variable, *given]))
        self.variable, self.graphs, self.tables = variable, graphs, tables
        self._given, self._units = given, model.units
        self._draws = len(graphs) * math.ceil(DRAWS / len(model.choice))
        scopes = [(*family.parents, child) for child, family in tables.items()]
        self.nodes = {node for scope in scopes for node in scope}
        self._causes = sorted(self.nodes - tables.keys())
        scopes += [(cause,) for cause in self._causes]
        shapes = [tuple(len(model.units.values[node]) for node in scope) for scope in scopes]
        terms = ["".join(opt_einsum.get_symbol(node + 1) for node in scope) for scope in scopes]
        answer, draw = opt_einsum.get_symbol(variable + 1), opt_einsum.get_symbol(0)
        self._path, plan = opt_einsum.contract_path(
            f"{','.join(terms)}->{answer}", *shapes, shapes=True, optimize="greedy"
        )
        self._equation = f"{','.join(draw + term for term in terms)}->{draw}{answer}"
        self.cells = max(int(plan.largest_intermediate), sum(map(math.prod, shapes)))
        self.operations = self._draws * float(plan.opt_cost)
        if self.cells > MOST_CELLS:
            raise TooWide(
                f"An exact answer needs tables of {self.cells:.2g} cells, and the limit is "
                f"{MOST_CELLS:.2g}. Give less evidence, learn with a lower max_parents, or use "
                "predict, which simulates a network that is too wide."
            )

    def run(self, rng: np.random.Generator, *scenarios: Mapping[int, Intervention]) -> Floats:
        """``[scenario, draw, state]``: the probability of each state together with the evidence.

        Draw 0 uses the mean tables. Every scenario uses the same draws.
        """
        counts = {node: dense_counts(family, self._units) for node, family in self.tables.items()}
        step = max(1, MOST_CELLS // (4 * self.cells))
        parts = []
        for done in range(0, self._draws, step):
            size = min(step, self._draws - done)
            tables = {node: draw_rows(cells, size, rng) for node, cells in counts.items()}
            tables |= {cause: np.tile([1.0, 0.0], (size + 1, 1)) for cause in self._causes}
            part = np.array([self._contract(tables, interventions) for interventions in scenarios])
            parts.append(part[:, 1:] if done else part)
        return np.concatenate(parts, axis=1)

    def _contract(
        self, tables: Mapping[int, Floats], interventions: Mapping[int, Intervention]
    ) -> Floats:
        factors = []
        for node, table in tables.items():
            states = np.arange(table.shape[-1])
            if done := interventions.get(node):
                table = done.keep * table + (1 - done.keep) * (states == done.state)
            factors.append(table * (states == self._given[node]) if node in self._given else table)
        return opt_einsum.contract(self._equation, *factors, optimize=self._path)


def plan(
    model: FamilyModel, variables: Sequence[int], given: Mapping[int, int], limit: float = math.inf
) -> list[Contraction]:
    """One for each variable and each set of graphs that agree on its ancestors.

    ``limit`` is on the number of tables in all.
    """
    groups: dict[tuple[int, ...], list[int]] = {}
    for variable in variables:
        for graph, choice in enumerate(model.choice):
            ancestors = list(model.upstream(graph, [variable, *given]))
            groups.setdefault((variable, *choice[ancestors].tolist()), []).append(graph)
        if sum(len(families) for _, *families in groups) > limit:
            raise TooWide(f"An exact answer needs more than {limit:,} tables.")
    plans = [Contraction(model, key[0], given, graphs) for key, graphs in groups.items()]
    operations = sum(each.operations for each in plans)
    if operations > MOST_OPERATIONS:
        raise TooWide(
            f"An exact answer needs {operations:.2g} operations, and the limit is "
            f"{MOST_OPERATIONS:.2g}. Ask about fewer variables, give less evidence, or use "
            "predict, which simulates a network that is too wide."
        )
    return plans


def respond_exactly(
    model: FamilyModel, interventions: Mapping[int, Intervention], rng: np.random.Generator
) -> DagResponses:
    """Raises `TooWide` before it starts if that would take too long."""
    (graphs, variables), units = model.choice.shape, model.units
    repeats = math.ceil(DRAWS / graphs)
    before = np.tile(units.control[:variables], (graphs, 1))
    expected, draws = np.zeros((graphs, variables)), np.zeros((graphs, repeats, variables))
    for contraction in plan(model, sorted(model.downstream(interventions)), {}, MOST_TABLES):
        users, variable = contraction.graphs, contraction.variable
        control, perturbed = contraction.run(rng, {}, interventions) @ units.values[variable]
        before[users, variable] = control[0]
        if not contraction.nodes.isdisjoint(interventions):
            expected[users, variable] = perturbed[0] - control[0]
            draws[users, :, variable] = (perturbed - control)[1:].reshape(-1, repeats)
    return DagResponses(before.mean(axis=0), expected, draws.reshape(-1, variables))
