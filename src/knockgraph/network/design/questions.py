"""What is still open about a network, and what each experiment would show of it.

A set of sampled graphs is a Python integer with a bit per graph, so that splitting the graphs by
the outcome of an experiment takes a few bit operations.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from knockgraph.network.fitting.edges import SURE

Graphs = int
Pair = tuple[int, int]
Suggestion = tuple[str, float, bool, dict[str, float], str]
"""A target, its gain, whether it is a repeat, its gain on each question, and the reason."""

WORTH_SHOWING = 0.02


@dataclass(eq=False)
class Question:
    """Whether there is an edge between ``a`` and ``b``, and which way.

    ``answers`` are the graphs with a → b, with b → a, and with neither. ``groups`` are those that
    the experiments chosen so far cannot tell apart.
    """

    a: int
    b: int
    answers: tuple[Graphs, Graphs, Graphs]
    groups: list[Graphs]
    outcomes: dict[int, tuple[Graphs, ...]] = field(default_factory=dict)
    """For each informative target, the graphs in which each thing to be observed happens."""

    def gain(self, target: int) -> float:
        """The mutual information, in bits, between the answer and this experiment's outcome."""
        after, freedom = self._entropy(self._split(target))
        before, more_freedom = self._entropy(self.groups)
        # Miller and Madow's correction: any split of a finite sample seems to tell something.
        chance = (freedom - more_freedom) / (
            2 * math.log(2) * sum(map(int.bit_count, self.answers))
        )
        return max(before - after - max(chance, 0.0), 0.0)

    def plan(self, target: int) -> None:
        """Take it that this experiment will be done."""
        self.groups = self._split(target)

    def words(self, nodes: tuple[str, ...]) -> str:
        """The likely answers, the likeliest first."""
        a, b, counts = nodes[self.a], nodes[self.b], list(map(int.bit_count, self.answers))
        answers = sorted(zip(counts, (f"{a} -> {b}", f"{b} -> {a}", "no edge"), strict=True))
        likely = answers if answers[0][0] > sum(counts) / 10 else answers[1:]
        return " or ".join(text for _, text in reversed(likely))

    def _split(self, target: int) -> list[Graphs]:
        groups = self.groups
        for happens in self.outcomes[target]:
            groups = [part for g in groups for part in (g & happens, g & ~happens) if part]
        return groups

    def _entropy(self, groups: Iterable[Graphs]) -> tuple[float, int]:
        """The entropy of the answer within groups, and the degrees of freedom behind it."""
        bits, freedom = 0.0, 0
        for group in groups:
            counts = [count for answer in self.answers if (count := (group & answer).bit_count())]
            bits += sum(count * math.log2(group.bit_count() / count) for count in counts)
            freedom += len(counts) - 1
        return bits / sum(map(int.bit_count, self.answers)), freedom


def open_questions(
    present: Mapping[Pair, Graphs], visible: Mapping[Pair, Graphs], count: int
) -> list[Question]:
    """The pairs on which ``count`` graphs differ, each with what would be observed about it.

    ``present`` has the graphs with each edge, and ``visible`` those in which perturbing the parent
    would be seen to move the child. Perturbing an end of a pair shows whether the other end moves.
    Where only the direction is open, so does perturbing any node joined to the pair by further
    open directions: it shows which of the two ends lie downstream.
    """
    everything = (1 << count) - 1
    questions = []
    unoriented: dict[int, dict[int, Question]] = defaultdict(dict)
    for a, b in sorted({(min(pair), max(pair)) for pair in present}):
        forward, backward = present.get((a, b), 0), present.get((b, a), 0)
        answers = (forward, backward, everything & ~(forward | backward))
        if max(map(int.bit_count, answers)) >= count - 1:
            continue
        question = Question(a, b, answers, [everything])
        question.outcomes = {end: (visible.get((end, a + b - end), 0),) for end in (a, b)}
        questions.append(question)
        if forward and backward and (forward | backward).bit_count() >= SURE * count:
            unoriented[a][b] = unoriented[b][a] = question
    for target in unoriented:
        below = _downstream(target, unoriented, present, visible)
        for a in below:
            for b in unoriented[a].keys() - {target}:
                unoriented[a][b].outcomes[target] = (below[a], below.get(b, 0))
    return questions


def _downstream(
    target: int,
    unoriented: Mapping[int, Iterable[int]],
    present: Mapping[Pair, Graphs],
    visible: Mapping[Pair, Graphs],
) -> dict[int, Graphs]:
    """The graphs in which each node descends from ``target`` along ``unoriented``.

    Only the first edge need be visible: once it is oriented, Meek's rules orient the rest.
    """
    below = {node: visible.get((target, node), 0) for node in unoriented[target]}
    changed = set(below)
    while changed:
        parent = changed.pop()
        for child in unoriented[parent]:
            if new := below[parent] & present[parent, child] & ~below.get(child, 0):
                below[child] = below.get(child, 0) | new
                changed.add(child)
    return below
