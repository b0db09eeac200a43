"""A table of effects in the form that the model takes: nodes by conditions, and what was hit."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from knockgraph.data.dataset import Target
from knockgraph.effects.table import Effects
from knockgraph.structure.numerics import Floats, Integers, Singles

Flags = NDArray[np.bool_]

RESPONSE = 3.0
"""The z-score from which a change is treated as a response."""

DOSE_ERROR = 0.1
"""The share by which a target's measured change may misstate the change in its activity."""

_ENOUGH_TO_RECENTRE = 10
_GENE_SYMBOL = re.compile(r"[A-Z][A-Z0-9]{0,6}?\d{0,3}[A-Z]?(-[A-Z0-9]+)?|ENS[A-Z]*G[\d.]+")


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
    sd, centre, offset_variance
        Each node's SD in one cell or sample; its control level, in the data's units; and the
        variance, in SDs, by which controls differ beyond sampling.
    change, precision
        The precision is 0 where nothing was measured, and leaves out the controls' own error.
    control_variance
        For each node, of the error that all conditions share.
    hit_node, hit_condition
        Sorted by node.
    hit_shift
        The prior mean and variance of each hit's u.
    regulated
        Whether a node can have regulators. A drug and a constant cannot, nor an unmeasured gene
        whose own experiment moved nothing, as only its children could show it.
    silent
        The unmeasured targets whose experiments moved nothing clearly, and so may have failed.
    """

    nodes: tuple[str, ...]
    genes: int
    unit: Floats
    sd: Floats
    centre: Floats
    offset_variance: float
    change: Singles
    precision: Singles
    control_variance: Floats
    hit_node: Integers
    hit_condition: Integers
    hit_shift: Floats
    regulated: Flags
    silent: Flags

    @property
    def hits(self) -> tuple[Integers, Integers]:
        return self.hit_node, self.hit_condition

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
    def worked(self) -> Flags:
        """The hits that clearly moved their target, or that acted where it cannot be seen."""
        precision = self.precision[self.hits]
        return (precision == 0) | (
            self.dose**2 * precision * (1 + (RESPONSE * DOSE_ERROR) ** 2) > RESPONSE**2
        )

    @cached_property
    def alone(self) -> Flags:
        """The hits that are their condition's only one."""
        return np.bincount(self.hit_condition)[self.hit_condition] == 1

    @cached_property
    def tested(self) -> Flags:
        """The nodes that have a working experiment of their own."""
        return np.bincount(self.hit_node[self.worked], minlength=len(self.nodes)) > 0

    def without(self, hidden: Flags) -> "Observed":
        """The same nodes, in the conditions that are not ``hidden``."""
        kept = ~hidden[self.hit_condition]
        return replace(
            self,
            change=np.ascontiguousarray(self.change[:, ~hidden]),
            precision=np.ascontiguousarray(self.precision[:, ~hidden]),
            hit_node=self.hit_node[kept],
            hit_condition=(np.cumsum(~hidden) - 1)[self.hit_condition[kept]],
            hit_shift=self.hit_shift[kept],
        )

    def fingerprint(self) -> tuple[object, ...]:
        return self.nodes, self.change, self.precision, self.hit_condition, self.hit_shift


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
    control_variance = np.zeros(len(nodes))
    control_variance[:genes] = np.nan_to_num(effects.control_se.iloc[0] / unit[:genes]) ** 2
    change, precision = np.zeros((2, len(nodes), len(effects.conditions)), np.float32)
    np.divide(effects.change.to_numpy().T, unit[:genes, None], out=change[:genes], casting="unsafe")
    variance = precision[:genes]
    np.divide(effects.se.to_numpy().T, unit[:genes, None], out=variance, casting="unsafe")
    usable = (variance > 0) & np.isfinite(variance) & np.isfinite(change[:genes])
    usable &= ~np.isin(effects.genes, inert)[:, None]
    variance **= 2
    np.maximum(variance - np.float32(control_variance[:genes, None]), variance / 10, out=variance)
    np.divide(1, variance, out=variance, where=usable)
    change[:genes][~usable] = variance[~usable] = 0

    if len(effects.conditions) >= _ENOUGH_TO_RECENTRE:
        _recentre(change, precision, control_variance)

    if (effects.offset_sd**2 * effects.rows["cells"].fillna(0)).median() > 1:
        _widen_by_condition(change, precision)

    targets = [target for _, target in aimed]
    is_gene = _are_genes(targets, hit_node < genes, bool((effects.rows["guides"] > 0).any()))
    hits = hit_node, hit_condition
    shift, unseen, acted = _shifts(change, precision, control_variance, hits, targets, is_gene)
    precision[hit_node[unseen], hit_condition[unseen]] = 0
    precision[hits] /= 1 + precision[hits] * (DOSE_ERROR * change[hits]) ** 2
    regulated = np.count_nonzero(precision, axis=1) > 0
    absent = hit_node >= genes
    regulated[hit_node[absent & is_gene & acted]] = True
    silent = np.arange(len(nodes)) >= genes
    silent[hit_node[acted]] = False
    unit[hit_node[absent]] = 1 / np.abs(shift[absent, 0])
    sd, centre = np.ones(len(nodes)), np.zeros(len(nodes))
    sd[:genes] = (effects.sd.iloc[0] / unit[:genes]).where(lambda own: own > 0, 1)
    centre[:genes] = effects.level.iloc[0].fillna(0)
    return Observed(
        nodes,
        genes,
        unit,
        sd,
        centre,
        effects.offset_sd**2,
        change,
        precision,
        control_variance,
        *hits,
        shift,
        regulated,
        silent,
    )


def _recentre(change: Singles, precision: Singles, control_variance: Floats) -> None:
    """Take out the controls' own error, which the conditions that leave a gene alone reveal."""
    for gene in np.flatnonzero(control_variance):
        middle = np.median(change[gene, precision[gene] > 0]) if precision[gene].any() else 0
        quiet = precision[gene] * ((change[gene] - middle) ** 2 * precision[gene] < RESPONSE**2)
        # A common change far beyond that error is a common response.
        if middle**2 < RESPONSE**2 * control_variance[gene] + RESPONSE**2 / (quiet.sum() + 1e-9):
            control_variance[gene] = 1 / (quiet.sum() + 1 / control_variance[gene])
            change[gene] -= (precision[gene] > 0) * control_variance[gene] * (quiet @ change[gene])


def _widen_by_condition(change: Singles, precision: Singles) -> None:
    """Where even controls differ by more than sampling, each condition has offsets of its own size.

    The genes that move least show it: what moves everything says little about anything.
    """
    scores = np.where(precision > 0, np.abs(change) * np.sqrt(precision), np.nan)
    seen = np.count_nonzero(precision, axis=0) > 0
    genes = np.count_nonzero(precision[:, seen], axis=0)
    noise = least_noise(np.nanquantile(scores[:, seen], 0.25, axis=0), genes)
    precision[:, seen] /= np.maximum(noise, 1) ** 2


def least_noise(quartile: Floats, count: Integers | int) -> Floats:
    """The least SD that is likely for ``count`` scores whose sizes have this lower quartile."""
    return quartile / special.ndtri(0.625) / (1 + 3 / np.sqrt(count))


def _units(effects: Effects) -> Floats:
    """Logarithms share a unit, as do the columns of a published table. Otherwise each gene's SD."""
    sd = effects.sd.iloc[0].to_numpy(dtype=float)
    known = sd > 0
    if known.any() and (effects.pseudocount or effects.scale in (None, "linear")):
        return np.where(known, sd, 1)
    errors = effects.se.iloc[:50].to_numpy()
    return np.full(len(sd), np.median(errors[errors > 0]) * 10 if (errors > 0).any() else 1.0)


def _are_genes(targets: list[Target], measured: Flags, has_guides: bool) -> Flags:
    """An unmeasured target is a drug, unless the design, guides or its name make it a gene."""
    stated = np.array([t.direction is not None or t.kind != "auto" for t in targets], dtype=bool)
    symbol = np.array([bool(_GENE_SYMBOL.fullmatch(t.name)) for t in targets], dtype=bool)
    return measured | stated | has_guides | (symbol & measured.any())


def _shifts(
    change: Singles,
    precision: Singles,
    control_variance: Floats,
    hits: tuple[Integers, Integers],
    targets: list[Target],
    is_gene: Flags,
) -> tuple[Floats, Flags, Flags]:
    """Each hit's prior for u, whether its own reading hides what it did, and whether it acted.

    A drug blocks a protein and Cas9 breaks one, while its measured level may stay or even rise.
    Where other genes respond all the same, the target is taken to have moved as targets do.
    """
    node, condition = hits
    squares = change**2 * precision / (1 + precision * control_variance[:, None].astype(np.float32))
    own = np.sign(change[hits]) * np.sqrt(squares[hits])
    squares[hits] = 0
    responded = squares > special.ndtri(0.001 / max(squares.shape[0], 1)) ** 2
    strongest = np.abs(np.where(responded, change, 0)).max(axis=0)[condition]

    usual = 1.0 if (own > RESPONSE).sum() > (own < -RESPONSE).sum() else -1.0
    stated = np.array([{"up": 1.0, "down": -1.0, None: 0.0}[t.direction] for t in targets])
    guessed = np.where(np.abs(own) > RESPONSE, np.sign(own), np.where(is_gene, usual, 1.0))
    sign = np.where(stated != 0, stated, guessed)
    moved = own * sign > RESPONSE
    unseen = (precision[hits] == 0) | ((own * sign < 2) & (strongest > 0))

    sizes = np.abs(change[hits][moved]) if moved.any() else 2 * strongest[strongest > 0]
    typical = float(np.median(sizes)) if len(sizes) else 1.0
    largest = np.zeros(len(change))
    np.maximum.at(largest, node, strongest)
    dose = np.where(is_gene & moved.any() | (largest[node] == 0), typical, 2 * largest[node])
    free = np.column_stack([np.zeros(len(node)), 4 * np.maximum(change[hits] ** 2, typical**2)])
    return (
        np.where(unseen[:, None], np.column_stack([sign * dose, (dose / 4) ** 2]), free),
        unseen,
        strongest > 0,
    )
