"""From the fit of a default model to the causal model and the evidence."""

import numpy as np
from scipy import sparse

from knockgraph._runtime.running import Run
from knockgraph.network.evidence.tables import Evidence, perturbation_checks
from knockgraph.network.fitting.edges import is_reported
from knockgraph.network.fitting.structure import doses_of
from knockgraph.network.model.saturation import fit_ceiling
from knockgraph.network.model.scale import Scale
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.model.weighted_graphs import WeightedGraphs
from knockgraph.structure.dag_model.building import Screen
from knockgraph.structure.default_model import Fit, Model

MOST_ENTRIES = 2_000_000
"""Of rows times genes. A genome-wide screen is checked on a sample of its rows."""


def model_and_evidence(
    screen: Screen, fit: Fit, scale: Scale, run: Run
) -> tuple[ScreenModel, Evidence]:
    observed, effects = screen.observed, screen.effects
    size, genes = len(observed.nodes), observed.genes
    graphs = WeightedGraphs(fit.drawn, len(fit.posterior.samples), size)
    reported, doses = fit.listed[is_reported(fit)], doses_of(observed, size)
    ends = reported["source"], reported["target"]
    own = graphs.own_share(*ends)
    # An edge that mostly passes on a level is a path, and any other is not.
    own = np.where(own < 0.5, own, 1)
    passed, direct = (
        sparse.csr_array((reported["effect"] * share, ends), (size, size))
        for share in (1 - own, own)
    )
    passed.eliminate_zeros()
    evidence = Evidence(effects, passed, direct, doses, fit.programs, perturbation_checks(effects))

    unit = np.append(observed.unit[:genes], np.ones(size - genes))
    rows = spread_out(np.arange(doses.shape[0]), size)
    inflow, variance = evidence.inflow(rows)
    seen = np.where(doses[rows].toarray()[:, :genes], np.nan, effects.change.to_numpy()[rows])
    ceiling = fit_ceiling(inflow / unit[:genes], seen / unit[:genes], variance / unit[:genes] ** 2)
    named = effects.genes, (None,) * genes, observed.nodes[genes:], scale, run.seed
    kind: Model = "screen" if fit.reported is None else "dag"
    return ScreenModel(*named, kind, graphs, effects, doses, unit, ceiling), evidence


def spread_out(rows: np.ndarray, entries_per_row: int) -> np.ndarray:
    return rows[:: max(-(-len(rows) * entries_per_row // MOST_ENTRIES), 1)]
