"""Discrete Bayesian networks in the Bayesian Interchange Format."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError, did_you_mean, listing
from knockgraph.io.graphs.edge_list import Edge, EdgeList, cycle_in
from knockgraph.io.graphs.names import escape, unescape
from knockgraph.io.graphs.tokens import COMMENT, Tokens

_GRAMMAR = re.compile(
    rf'(?P<skip>[\s,|]+|{COMMENT})|(?P<quoted>"[^"]*")'
    r'|(?P<word>(?:[^\s,|"(){}\[\];/]|/(?![/*]))++)|(?P<mark>.)',
    re.DOTALL,
)
OPENING = re.compile(
    rf'(?:\s+|{COMMENT})*+(?:network|variable)\s++(?:"[^"]*"|[\w.-]*+)\s*+\{{', re.DOTALL
)
_KEYWORDS = "network|variable|probability|property|type|discrete|default|table"
# Other programs read only names of letters, digits and _ that are no number or keyword.
_UNSAFE = rf"[^A-Za-z0-9_]|^[0-9]|^(?=(?:{_KEYWORDS})$)."
MAX_TABLE_CELLS = 20_000_000
_MAX_PARENTS = 31
_ROUNDING = 0.02


@dataclass(frozen=True, eq=False)
class DiscreteNetwork:
    """A DAG with a table of probabilities for each variable.

    ``tables[child]`` has an axis for each of ``parents[child]``, then one for the child.
    """

    states: Mapping[str, tuple[str, ...]]
    parents: Mapping[str, tuple[str, ...]]
    tables: Mapping[str, NDArray[np.float64]]

    @property
    def graph(self) -> EdgeList:
        pairs = ((parent, child) for child in self.states for parent in self.parents[child])
        return EdgeList(tuple(self.states), tuple(Edge(*pair, signed=False) for pair in pairs))


def _refuse_cycle(parents: Mapping[str, tuple[str, ...]]) -> None:
    if cycle := cycle_in((parent, child) for child, own in parents.items() for parent in own):
        raise InputError(f"BIF cannot hold the cycle {' -> '.join(cycle)}. GraphML can.")


def bif_text(network: DiscreteNetwork) -> str:
    """The network as a BIF file."""
    _refuse_cycle(network.parents)
    name = {variable: escape(variable, _UNSAFE) for variable in network.states}
    states = {
        variable: [s if re.fullmatch("0|[1-9][0-9]{0,8}", s) else escape(s, _UNSAFE) for s in own]
        for variable, own in network.states.items()
    }
    lines = ["network knockgraph {", "}"]
    for variable, own in states.items():
        declaration = f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};"
        lines += [f"variable {name[variable]} {{", declaration, "}"]
    for variable in states:
        parents, table = network.parents[variable], network.tables[variable]
        given = f" | {', '.join(name[parent] for parent in parents)}" if parents else ""
        lines.append(f"probability ( {name[variable]}{given} ) {{")
        # The first parent changes fastest, as in bnlearn's files.
        for backwards in np.ndindex(table.shape[-2::-1]):
            row = backwards[::-1]
            labels = ", ".join(states[p][state] for p, state in zip(parents, row, strict=True))
            numbers = ", ".join(np.format_float_positional(p, trim="0") for p in table[row])
            lines.append(f"  ({labels}) {numbers};" if parents else f"  table {numbers};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def parse_bif(text: str) -> DiscreteNetwork:
    """Read the text of a BIF file. Rows that miss a sum of 1 by rounding are rescaled."""
    return _Parser(text).network()


class _Parser(Tokens):
    def __init__(self, text: str) -> None:
        super().__init__(text, _GRAMMAR)
        self.states: dict[str, dict[str, int]] = {}
        self.parents: dict[str, tuple[str, ...]] = {}
        self.tables: dict[str, NDArray[np.float64]] = {}
        self.cells = 0

    def network(self) -> DiscreteNetwork:
        blocks = {"network": self.heading, "variable": self.variable, "probability": self.family}
        while self.kind != "end":
            blocks[self.expect(*blocks)]()
        if not self.states:
            raise InputError("No variable is declared.")
        if missing := [name for name in self.states if name not in self.tables]:
            raise InputError(f"There is no probability block for {listing(missing)}.")
        states = {name: tuple(own) for name, own in self.states.items()}
        _refuse_cycle(self.parents)
        return DiscreteNetwork(states, self.parents, self.tables)

    def names(self, until: str) -> list[str]:
        names = []
        while not self.accept(until):
            if self.kind not in ("word", "quoted") or self.text == '""':
                self.unexpected(f"a name or {until!r}")
            names.append(unescape(self.take().strip('"')))
        return names

    def skip_properties(self) -> None:
        while self.accept("property"):
            while self.kind != "end" and self.take() != ";":
                pass

    def heading(self) -> None:
        self.names(until="{")
        self.skip_properties()
        self.expect("}")

    def variable(self) -> None:
        start, name = self.start, " ".join(self.names(until="{"))
        if not name or name in self.states:
            self.fail(f"each variable needs a name of its own, unlike {name!r}.", start)
        self.skip_properties()
        for mark in ("type", "discrete", "["):
            self.expect(mark)
        count = " ".join(self.names(until="]"))
        self.expect("{")
        states = self.names(until="}")
        self.states[name] = {state: position for position, state in enumerate(states)}
        if not states or count != str(len(states)) or len(self.states[name]) < len(states):
            listed = listing(states) or "none"
            self.fail(f"{name!r} should have {count} different states, but lists {listed}.")
        self.accept(";")
        self.skip_properties()
        self.expect("}")

    def family(self) -> None:
        start = self.start
        self.expect("(")
        child, *parents = members = self.names(until=")") or [""]
        for name in members:
            if name not in self.states:
                hint = did_you_mean(name, self.states)
                self.fail(f"{name!r} is not declared as a variable above.{hint}", start)
        if child in self.tables or len(set(members)) < len(members):
            self.fail(f"{child!r} has a second block, or a repeated parent.", start)
        shape = [len(self.states[name]) for name in (*parents, child)[-_MAX_PARENTS - 1 :]]
        self.cells += math.prod(shape)
        if self.cells > MAX_TABLE_CELLS or len(parents) > _MAX_PARENTS:
            limits = f"{MAX_TABLE_CELLS:,} probabilities in all and {_MAX_PARENTS} parents"
            self.fail(f"the table of {child!r} passes the limits of {limits}.", start)

        table = self.table(parents, shape)
        totals = table.sum(axis=-1)
        if (wrong := ~(abs(totals - 1) <= _ROUNDING)).any():
            row = np.unravel_index(wrong.argmax(), wrong.shape)
            given = [list(self.states[p])[state] for p, state in zip(parents, row, strict=True)]
            where = f" given ({', '.join(given)})" if given else ""
            fault = "are missing" if np.isnan(totals[row]) else f"sum to {totals[row]:g}, not 1"
            self.fail(f"the probabilities of {child!r}{where} {fault}.", start)
        self.parents[child], self.tables[child] = tuple(parents), table / totals[..., None]

    def table(self, parents: list[str], shape: list[int]) -> NDArray[np.float64]:
        table, default = np.full(shape, np.nan), np.full(shape[-1], np.nan)
        self.expect("{")
        self.skip_properties()
        while (entry := self.expect("(", "table", "default", "}")) != "}":
            if entry == "table":
                # In a whole table the child changes slowest.
                whole = self.numbers(table.size).reshape(shape[-1], *shape[:-1])
                table[...] = np.moveaxis(whole, 0, -1)
            elif entry == "default":
                default = self.numbers(shape[-1])
            else:
                row = self.row(parents)
                table[row] = self.numbers(shape[-1])
            self.skip_properties()
        return np.where(np.isnan(table), default, table)

    def row(self, parents: list[str]) -> tuple[int, ...]:
        given = self.names(until=")")
        if len(given) != len(parents):
            self.fail(f"expected {len(parents)} states of parents, but found {len(given)}.")
        for parent, state in zip(parents, given, strict=True):
            if state not in self.states[parent]:
                known = listing(self.states[parent])
                self.fail(f"{state!r} is not among the states of {parent!r}: {known}.")
        return tuple(self.states[p][state] for p, state in zip(parents, given, strict=True))

    def numbers(self, count: int) -> NDArray[np.float64]:
        numbers: list[float] = []
        while len(numbers) < count:
            try:
                numbers.append(float(self.text))
            except ValueError:
                self.unexpected(f"{count} probabilities")
            if not 0 <= numbers[-1] <= 1:
                self.unexpected("a probability from 0 to 1")
            self.take()
        self.expect(";")
        return np.array(numbers)
