"""A pooled CRISPRi screen: single cells with guides, in batches, as raw counts.

The network acts on log2 expression. What makes such a screen hard is there too: guides differ and
some fail, some cells escape their guide, and cells and batches differ in depth.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.options import whole
from knockgraph.data.dataset import Condition
from knockgraph.io.graphs.linear_tables import LinearNetwork
from knockgraph.simulation.equilibrium import Equilibrium
from knockgraph.simulation.networks import PILOT_ROWS, not_negative
from knockgraph.simulation.sampling import STRENGTH, check_size, draw_noise, sign_of

LABELS, GUIDE, BATCH = "condition", "guide", "batch"
CELL_SD = 0.5
"""The SD of a gene's log2 expression among unperturbed cells."""

_POTENCY = 0.8, 1.8
_FAILING_GUIDES = 0.15
_ESCAPING_CELLS = 0.1
_CONTROL_GUIDES_PER_GUIDE = 3
_MEAN_COUNTS = 5.0, 40.0
_BATCH_SD = 0.15
_DEPTH_SD = 0.4


def draw_pool(
    network: LinearNetwork,
    sizes: Mapping[Condition, int],
    rng: Generator,
    *,
    guides: int = 4,
    batches: int = 3,
    bystanders: int = 100,
    strength: float = STRENGTH,
    hidden: float = 0.0,
) -> tuple[pd.DataFrame, LinearNetwork, pd.DataFrame]:
    """The cells in random order, the network in their units, and what each guide does."""
    guides, batches = whole("guides", guides, least=1), whole("batches", batches, least=1)
    strength, hidden = not_negative("strength", strength), not_negative("hidden", hidden)
    rows = sum(sizes.values())
    check_size(rows, len(network.effects) + whole("bystanders", bystanders))
    if max(guides, batches) > rows:
        raise InputError(f"There are only {rows:,} cells. Ask for fewer guides or batches.")
    network = _in_log2_units(network, bystanders, rng)
    genes = {gene: k for k, gene in enumerate(network.effects)}
    if clash := genes.keys() & {LABELS, GUIDE, BATCH}:
        raise InputError(f"The gene {clash.pop()!r} clashes with a column's name. Rename it.")

    inputs = draw_noise(network, rows, rng, hidden)
    shifts: dict[str, NDArray[np.float64]] = {}  # a guide does the same in every condition
    carried, start = [], 0
    for condition, size in sizes.items():
        responds = rng.random(size) >= _ESCAPING_CELLS
        available = guides if condition.targets else guides * _CONTROL_GUIDES_PER_GUIDE
        numbers = np.arange(size) % available
        for target in condition.targets:
            if target.kind == "hard":
                raise InputError("Guides shift targets, so a pooled screen has only kind='soft'.")
            if target.name not in shifts:
                shifts[target.name] = sign_of(target) * strength * CELL_SD * _potencies(guides, rng)
            if (sign_of(target) * shifts[target.name] < 0).any():
                raise InputError(f"The guides of {target.name!r} can shift it only one way.")
            inputs[start : start + size, genes[target.name]] += (
                shifts[target.name][numbers] * responds
            )
        names = [target.name for target in condition.targets] or ["NT"]
        carried += ["+".join(f"{name}_g{number + 1}" for name in names) for number in numbers]
        start += size

    batch = rng.permutation(rows) % batches
    log2 = Equilibrium(network.effects).levels(inputs)
    lowest, highest = np.log2(_MEAN_COUNTS)
    log2 += rng.uniform(lowest, highest, len(genes))
    log2 += _BATCH_SD * rng.standard_normal((batches, len(genes)))[batch]
    log2 += _DEPTH_SD * (rng.standard_normal(batches)[batch] + rng.standard_normal(rows))[:, None]
    counts = pd.DataFrame(rng.poisson(np.exp2(np.minimum(log2, 20))), columns=list(genes))
    conditions = np.repeat([condition.label for condition in sizes], list(sizes.values()))
    cells = pd.DataFrame(
        {LABELS: conditions, GUIDE: carried, BATCH: [f"batch{k + 1}" for k in batch]}
    )
    table = cells.join(counts).iloc[rng.permutation(rows)].reset_index(drop=True)
    library = [(f"{n}_g{k + 1}", n, shifts[n][k] + 0.0) for n in shifts for k in range(guides)]
    return table, network, pd.DataFrame(library, columns=[GUIDE, "target", "shift"])


def _potencies(guides: int, rng: Generator) -> NDArray[np.float64]:
    """How strong each of a target's guides is. Some fail, but never all."""
    works = rng.random(guides) >= _FAILING_GUIDES
    works[rng.integers(guides)] = True
    return rng.uniform(*_POTENCY, guides) * works


def _in_log2_units(network: LinearNetwork, bystanders: int, rng: Generator) -> LinearNetwork:
    """The network with every gene's SD at `CELL_SD`, among genes that nothing regulates."""
    pilot = Equilibrium(network.effects).levels(draw_noise(network, PILOT_ROWS, rng, 0))
    unit = dict(zip(network.effects, CELL_SD / pilot.std(axis=0), strict=True))
    effects = {
        gene: {parent: effect * unit[gene] / unit[parent] for parent, effect in own.items()}
        for gene, own in network.effects.items()
    }
    sds = {gene: network.noise_sds[gene] * unit[gene] for gene in effects}
    for name in (f"BG{k + 1}" for k in range(bystanders)):
        effects.setdefault(name, {})
        sds.setdefault(name, CELL_SD)
    return LinearNetwork(dict.fromkeys(effects, 0.0), sds, effects)
