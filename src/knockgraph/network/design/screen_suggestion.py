"""Suggestions for the screen model: the missing regulators, and repeats that would settle a doubt.

Only a perturbed gene has edges. An unperturbed gene is a likely regulator if other genes follow its
changes through several experiments: each of those would become its child.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from knockgraph._runtime.errors import listing
from knockgraph._runtime.wording import count
from knockgraph.effects.significance import median, row_chunks
from knockgraph.network.design.questions import Suggestion
from knockgraph.network.evidence.tables import Evidence
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.result import Learned
from knockgraph.structure.numerics import Floats, Integers
from knockgraph.structure.screen.constants import DEVIATION, RESPONSE

_MOST_COMPARED = 1500
"""At most this many genes and perturbations are compared: those with most responses."""

_AFTER_FAILURE = 0.5
_REPEAT_WEIGHT = 0.25
"""More rows settle only some doubts, since two regulators that move together still will."""


def screen_suggestions(
    network: Learned, model: ScreenModel, feasible: list[int]
) -> Iterator[Suggestion]:
    """The gain is the number of edges that an experiment is expected to find or settle."""
    nodes, tried = np.array(model.nodes, dtype=object), abs(model.doses).sum(axis=0) > 0
    genes, follows = _followers(model, network.evidence)
    follows[tried[genes]] = 0
    # A follower is taken to have one untried regulator, so its chances add up to 1 at most.
    follows /= np.maximum(follows.sum(axis=0), 1)
    doubts = network.alternatives
    doubts = doubts.assign(node=pd.Index(nodes).get_indexer(doubts["source"]))
    left, place = list(feasible), dict(zip(genes.tolist(), range(len(genes)), strict=True))
    unseen, why = _undiscovered_share(model, network.evidence)
    usual = len(model.graphs.edges) / model.graphs.count / max(tried.sum(), 1)
    while left:
        gain = np.bincount(doubts["node"], 1 - doubts["probability"], len(nodes)) * _REPEAT_WEIGHT
        gain = gain + usual * unseen + np.bincount(genes, follows.sum(axis=1), len(nodes))
        best = left.pop(int(np.lexsort((tried[left], -gain[left].round(9)))[0]))
        settled = doubts["group"].isin(doubts["group"][doubts["node"] == best])
        rivals = doubts[settled].groupby(["group", "target"])["source"].agg(" or ".join)
        questions = {f"{sources} -> {target}": 1.0 for (_, target), sources in rivals.items()}
        doubts, reason = doubts[~settled], why[best]
        if questions:
            reason = f"A repeat may settle who regulates {count(len(questions), 'gene')}."
        if best in place and (own := follows[place[best]].copy()).any():
            order = np.argsort(-own, kind="stable")[: max(round(own.sum()), 1)]
            questions |= {f"{nodes[best]} -> {nodes[genes[k]]} or no edge": own[k] for k in order}
            reason = f"Not yet perturbed, and moves with {listing(nodes[genes[order]], 2)}."
            follows *= 1 - own
        yield nodes[best], float(gain[best]), bool(tried[best]), questions, reason


def _undiscovered_share(model: ScreenModel, evidence: Evidence) -> tuple[Floats, list[str]]:
    """For each node: how much of a usual target's edges is still to be found, and why."""
    checks, se = evidence.perturbations, model.effects.se
    typical = np.concatenate([median(se.to_numpy()[k], axis=1) for k in row_chunks(se.shape)])
    noise = checks["condition"].map(pd.Series(typical**2, se.index))
    failed = checks["verdict"].isin(["failed", "unclear"])
    share = (1 - noise.median() / noise).clip(0).fillna(0).mask(failed, _AFTER_FAILURE)
    shares = share.groupby(checks["target"]).min().reindex(model.nodes)
    cases = {
        "Not yet perturbed, and no other gene follows it.": shares.isna(),
        "It did not work, so try another way.": failed.groupby(checks["target"]).all(),
        "Its experiment was much noisier than most.": shares > 0.5,
    }
    holds = [case.reindex(model.nodes, fill_value=False).to_numpy() for case in cases.values()]
    reasons = np.select(holds, list(cases), "Little is left to learn from it.")
    return shares.fillna(1).to_numpy(), reasons.tolist()


def _followers(model: ScreenModel, evidence: Evidence) -> tuple[Integers, Floats]:
    """Some genes, and [leader, follower]: the chance that the one's changes give the other's."""
    change, se = model.effects.change.to_numpy(), model.effects.se.to_numpy()
    responds = np.vstack([np.abs(change[k]) > RESPONSE * se[k] for k in row_chunks(change.shape)])
    responds[model.effects.own_entries] = False
    rows, genes = (
        np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_COMPARED)]
        for counts in (responds.sum(axis=1), responds.sum(axis=0))
    )
    entries = np.ix_(rows, genes)
    level = np.nan_to_num(change[entries] - evidence.shared(rows)[:, genes])
    weight = np.nan_to_num(1 / (se[entries] ** 2 + (DEVIATION * level) ** 2))
    weight[model.doses[rows][:, genes].toarray() != 0] = 0
    leader = level * (level**2 > RESPONSE**2 * se[entries] ** 2)
    pull, information = leader.T @ (weight * level), (leader**2).T @ weight
    squares = ((leader != 0).T @ (weight * level**2)).astype(float)
    explained = pull**2 / np.maximum(information, 1e-300)
    # Each follower is regressed on the leader's responses. Residuals beyond chance count against.
    misfit = squares - explained - (np.count_nonzero(leader, axis=0)[:, None] - 1)
    log_odds = (
        np.minimum(explained, RESPONSE**2 * np.count_nonzero(leader, axis=0)[:, None])
        - misfit.clip(0)
    ) / 2
    follows = special.expit(log_odds - np.log(max(len(model.variables), 2)) - RESPONSE)
    np.fill_diagonal(follows, 0)
    return genes, follows
