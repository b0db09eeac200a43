"""A table of effects in the form that the model takes: nodes by conditions, and what was hit."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from knockgraph._runtime.compiled import kernel
from knockgraph.data.dataset import Target
from knockgraph.effects.table import Effects
from knockgraph.io.genome import neighbours
from knockgraph.structure.numerics import Floats, Integers, Singles
from knockgraph.structure.screen.constants import (
    BORNE_OUT,
    CLEAR,
    DOSE_ERROR,
    RESPONSE,
    WEIGHT_SIZES,
)

Flags = NDArray[np.bool_]

_LEAST_SHARE = 0.05
_BLOCK_ENTRIES, _FEWEST_ROWS = 2**18, 32


def blocks(matrix: Singles) -> list[slice]:
    """Its rows, so few at a time that work on them needs little memory and stays in the cache."""
    rows = max(_BLOCK_ENTRIES // max(matrix.shape[1], 1), _FEWEST_ROWS)
    return [slice(start, start + rows) for start in range(0, len(matrix), rows)]


@dataclass(frozen=True, eq=False)
class Observed:
    """Large matrices are [node, condition]. A hit is one target of one condition.

    Attributes
    ----------
    nodes, genes
        The measured genes, of which there are ``genes``, and then the unmeasured targets.
    unit
        What one of the model's units is in those of the effects. An unmeasured target counts −1
        when it is knocked down, and +1 if it is a drug or is raised.
    change, precision
        The precision is 0 where nothing was measured.
    hit_node, hit_condition
        Sorted by node.
    hit_shift
        The prior mean and variance of each hit's u.
    regulated
        Whether a node can have regulators. A drug and a constant cannot, nor an unmeasured gene
        whose own experiment moved nothing, as only its children could show it.
    is_gene, reagents
        For each target: whether it is a gene and no drug; and the number of its independent guides,
        hairpins or constructs, or 0 if that is not known.
    control_responses
        The number of genes that each control reagent clearly lowered.
    """

    nodes: tuple[str, ...]
    genes: int
    unit: Floats
    change: Singles
    precision: Singles
    hit_node: Integers
    hit_condition: Integers
    hit_shift: Floats
    regulated: Flags
    is_gene: Flags
    reagents: Integers
    control_responses: Integers

    @property
    def hits(self) -> tuple[Integers, Integers]:
        return self.hit_node, self.hit_condition

    @property
    def magnitude(self) -> float:
        """The log10 of a sweep's cost. A gene's visit costs as much as a hundred conditions."""
        return math.log10(max(len(self.nodes), 1) * max(self.change.shape[1], 100))

    @cached_property
    def measured(self) -> Flags:
        return np.count_nonzero(self.precision, axis=1) > 0

    @cached_property
    def dose(self) -> Floats:
        """How far each hit moved its target: as measured, or else as assumed."""
        return np.where(self.precision[self.hits] > 0, self.change[self.hits], self.hit_shift[:, 0])

    @cached_property
    def doses(self) -> sparse.csr_array:
        """[node, condition]: ``dose``, where the hit worked."""
        return sparse.csr_array((self.dose * self.worked, self.hits), shape=self.change.shape)

    @cached_property
    def aimed(self) -> sparse.csr_array:
        """[node, condition]: whether it is a hit."""
        return sparse.csr_array((np.ones(len(self.hit_node), bool), self.hits), self.change.shape)

    @cached_property
    def worked(self) -> Flags:
        """The hits that clearly moved their target, or that acted where it cannot be seen."""
        precision = self.precision[self.hits]
        squares = self.dose**2 * precision * (1 + (RESPONSE * DOSE_ERROR) ** 2)
        worked = (precision == 0) | (squares > RESPONSE**2)
        # In a very rough experiment, several targets that moved a little bear each other out.
        slight = squares > BORNE_OUT**2
        return slight if slight.sum() > 1 and not worked.any() else worked

    @cached_property
    def alone(self) -> Flags:
        """The hits that are their condition's only one."""
        return np.bincount(self.hit_condition)[self.hit_condition] == 1

    @cached_property
    def tested(self) -> Flags:
        """The nodes that have a working experiment of their own."""
        return np.bincount(self.hit_node[self.worked], minlength=len(self.nodes)) > 0

    @cached_property
    def latent(self) -> Flags:
        """The unmeasured genes that their children show."""
        return self.regulated & ~self.measured

    @cached_property
    def one_reagent(self) -> Flags:
        """The perturbed genes whose responses no second reagent is known to confirm."""
        return self.is_gene & (self.reagents <= 1)

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        """[target, gene]: whether they lie side by side on a chromosome."""
        targets = np.flatnonzero(self.is_gene)
        target, gene = neighbours([self.nodes[k] for k in targets], self.nodes).nonzero()
        ends = targets[target], gene
        return sparse.csr_array((np.ones(len(gene)), ends), shape=(len(self.nodes),) * 2)

    def own_scores(self, sources: Integers, targets: Integers) -> Floats:
        """Each edge's z-score in its source's own experiments; NaN if there is none."""
        own = self.alone & self.worked
        hits = self.hit_node[own], self.hit_condition[own]
        return self.slope_scores(
            sparse.csr_array((self.dose[own], hits), self.change.shape), sources, targets
        )

    def slope_scores(
        self, levels: sparse.csr_array, sources: Integers, targets: Integers
    ) -> Floats:
        """The same over the conditions in which the source has one of these ``levels``."""
        pull, information = self.regress(self.change, self.precision, levels, sources, targets)
        return pull / np.sqrt(np.where(information > 0, information, np.nan))

    def regress(
        self,
        values: Singles,
        precision: Singles,
        levels: sparse.csr_array,
        sources: Integers,
        targets: Integers,
    ) -> Floats:
        """Each target's ``values`` on its source's ``levels``, outside its own experiments.

        The second row is the slope's precision, and the first is that times the slope.
        """
        moved = levels.indptr.astype(int), levels.indices.astype(int), levels.data.astype(float)
        worked = self.hit_node[self.worked], self.hit_condition[self.worked]
        hits = np.searchsorted(worked[0], np.arange(len(self.nodes) + 1)), worked[1]
        return _regress(values, precision, *hits, *moved, sources.astype(int), targets.astype(int))

    def fingerprint(self) -> tuple[object, ...]:
        return self.nodes, self.change, self.precision, self.hit_condition, self.hit_shift


@kernel
def _regress(
    values: Singles,
    precision: Singles,
    hit_start: Integers,
    hit_condition: Integers,
    level_start: Integers,
    level_condition: Integers,
    level: Floats,
    sources: Integers,
    targets: Integers,
) -> Floats:
    """Edge by edge, because all the edges' conditions together can fill the memory."""
    sums = np.zeros((2, len(sources)))
    is_hit = np.zeros(values.shape[1], np.bool_)
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        hits = hit_condition[hit_start[target] : hit_start[target + 1]]
        is_hit[hits] = True
        for k in range(level_start[source], level_start[source + 1]):
            condition = level_condition[k]
            weighted = 0.0 if is_hit[condition] else level[k] * precision[target, condition]
            sums[0, edge] += weighted * values[target, condition]
            sums[1, edge] += weighted * level[k]
        is_hit[hits] = False
    return sums


def observe(
    effects: Effects, inert: tuple[str, ...] = (), causes: tuple[str, ...] = ()
) -> Observed:
    """For the effects of one context. ``causes`` are nodes even if no row names them."""
    aimed = [(c, t) for c, condition in enumerate(effects.conditions) for t in condition.targets]
    genes = len(effects.genes)
    nodes = (*effects.genes, *sorted({*causes, *(t.name for _, t in aimed)} - {*effects.genes}))
    position = {name: k for k, name in enumerate(nodes)}
    aimed.sort(key=lambda hit: position[hit[1].name])
    hit_node = np.array([position[target.name] for _, target in aimed], dtype=np.int64)
    hit_condition = np.array([condition for condition, _ in aimed], dtype=np.int64)

    unit = np.append(_units(effects), np.ones(len(nodes) - genes))
    seen, se = effects.recentred()
    change, precision = np.zeros((2, len(nodes), len(effects.conditions)), np.float32)
    np.divide(seen.T, unit[:genes, None], out=change[:genes], casting="unsafe")
    root = np.divide(unit[:genes, None], se.T, out=precision[:genes], casting="unsafe")
    usable = (root > 0) & np.isfinite(root) & np.isfinite(change[:genes])
    usable &= ~np.isin(effects.genes, inert)[:, None]
    change[:genes][~usable] = root[~usable] = 0
    precision **= 2

    targets, hits = [target for _, target in aimed], (hit_node, hit_condition)
    guides = effects.rows["guides"].fillna(0).to_numpy(int)
    are_genes = np.array([not target.is_drug for target in targets], dtype=bool)
    shift, unseen, acted = _shifts(change, precision, hits, targets, are_genes)
    precision[hit_node[unseen], hit_condition[unseen]] = 0
    precision[hits] /= 1 + precision[hits] * (DOSE_ERROR * change[hits]) ** 2
    regulated = np.count_nonzero(precision, axis=1) > 0
    absent = hit_node >= genes
    regulated[hit_node[absent & are_genes & acted]] = True
    unit[genes:] = np.inf
    np.minimum.at(unit, hit_node[absent], 1 / np.abs(shift[absent, 0]))
    unit[np.isinf(unit)] = 1
    reagents = np.zeros(len(nodes), np.int64)
    np.maximum.at(reagents, hit_node, guides[hit_condition])
    null_z = effects.null_z.to_numpy()[: len(effects.null_z) * guides.any()]
    return Observed(
        nodes=nodes,
        genes=genes,
        unit=unit,
        change=change,
        precision=precision,
        hit_node=hit_node,
        hit_condition=hit_condition,
        hit_shift=shift,
        regulated=regulated,
        is_gene=np.isin(np.arange(len(nodes)), hit_node[are_genes]),
        reagents=reagents,
        control_responses=np.count_nonzero(null_z < -CLEAR, axis=1),
    )


def _units(effects: Effects) -> Floats:
    """Logarithms share a unit, as do the columns of a published table. Otherwise each gene's SD."""
    sd = effects.sd.iloc[0].to_numpy(dtype=float)
    known = sd > 0
    if known.any() and (effects.pseudocount or effects.scale in (None, "linear")):
        return np.where(known, sd, 1)
    errors = effects.se.iloc[:50].to_numpy()
    shared = np.median(errors[errors > 0]) * 10 if (errors > 0).any() else 1.0
    return np.where(known & np.isin(effects.genes, effects.phenotype_columns), sd, shared)


def _shifts(
    change: Singles,
    precision: Singles,
    hits: tuple[Integers, Integers],
    targets: list[Target],
    is_gene: Flags,
) -> tuple[Floats, Flags, Flags]:
    """Each hit's prior for u, whether its own reading hides what it did, and whether it acted.

    A drug blocks a protein and Cas9 breaks one, while its measured level may stay or even rise.
    Where other genes respond all the same, the target is taken to have moved as targets do.
    """
    node, condition = hits
    own = change[hits] * np.sqrt(precision[hits])
    least = special.ndtri(0.001 / max(len(change), 1)) ** 2
    responded = np.vstack([change[rows] ** 2 * precision[rows] > least for rows in blocks(change)])
    responded[hits] = False
    largest_by_block = [np.abs(change[k] * responded[k]).max(axis=0) for k in blocks(change)]
    strongest = np.max(largest_by_block, axis=0)[condition]

    usual = 1.0 if (own > RESPONSE).sum() > (own < -RESPONSE).sum() else -1.0
    stated = np.array([{"up": 1.0, "down": -1.0, None: 0.0}[t.direction] for t in targets])
    # A reading far smaller than the responses to it is not the change in activity.
    telling = (np.abs(own) > RESPONSE) & (WEIGHT_SIZES[-1] * np.abs(change[hits]) > strongest)
    guessed = np.where(telling, np.sign(own), np.where(is_gene, usual, 1.0))
    sign = np.where(stated != 0, stated, guessed)
    by_activity = np.array([t.kind == "activity" for t in targets], dtype=bool)
    sign[by_activity & (stated == 0)] = -1
    moved = telling & (own * sign > 0) & ~by_activity
    unseen = (precision[hits] == 0) | by_activity | (~moved & (strongest > 0))

    sizes = np.abs(change[hits][moved]) if moved.any() else 2 * strongest[strongest > 0]
    typical = float(np.median(sizes)) if len(sizes) else 1.0
    largest = np.zeros(len(change))
    np.maximum.at(largest, node, strongest)
    dose = np.where(is_gene & moved.any() | (largest[node] == 0), typical, 2 * largest[node])
    dose *= _shares_of_dose(change, responded, condition, targets)
    free = np.column_stack([np.zeros(len(node)), 4 * np.maximum(change[hits] ** 2, typical**2)])
    return (
        np.where(unseen[:, None], np.column_stack([sign * dose, (dose / 4) ** 2]), free),
        unseen,
        strongest > 0,
    )


def _shares_of_dose(
    change: Singles, responded: Flags, condition: Integers, targets: list[Target]
) -> Floats:
    """For a target at several doses or times: each one's response over the strongest."""
    series: dict[str, dict[Target, int]] = defaultdict(dict)
    alone = np.bincount(condition)[condition] == 1
    for target, row, single in zip(targets, condition.tolist(), alone, strict=True):
        if single and (target.dose, target.time) != (None, None):
            series[target.name][target] = row
    share: dict[Target, float] = {}
    for levels in series.values():
        rows = list(levels.values())
        seen = change[responded[:, rows].any(axis=1)][:, rows]
        if len(seen):
            along = np.abs(seen[:, (seen**2).sum(axis=0).argmax()] @ seen)
            share |= zip(levels, np.maximum(along / along.max(), _LEAST_SHARE), strict=True)
    return np.array([share.get(target, 1.0) for target in targets])
