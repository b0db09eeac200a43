"""What a network shows and how far to trust it, in sentences that a paper could use.

The summary, the command and the report all say these.
"""

import re
from typing import Literal

import pandas as pd

from knockgraph._runtime.wording import about, count, paragraph, series, wrapped
from knockgraph.effects.significance import FDR
from knockgraph.network.fitting.edges import SURE
from knockgraph.network.fitting.validation import overall_errors
from knockgraph.network.result import Learned, chances

CLEAR_GAIN = 0.05
"""An error within this share of the best simple guess's counts as the same."""
NOTABLE_RATE = 0.05
MOST_IN_A_PANEL = 200
"""More columns than this are called genes. Fewer may be proteins or sensors."""
WHY = re.compile(r"The (screen|DAG) model was fitted")
MODELS = {
    "screen": "which learns from the perturbations' effects alone",
    "dag": "a graph without loops that also learns from how variables vary together",
}
AMONG_PERTURBED = (
    "An edge A → B says that perturbing A changes B, by a route that passes no other perturbed "
    "gene."
)
AMONG_MEASURED = (
    "An edge A → B says that A acts on B, by a route that passes nothing else that was measured."
)


def model_of(network: Learned) -> str:
    """Which of the two models was fitted: "screen" or "dag"."""
    return "screen" if network.settings["score"] == "screen" else "dag"


def noun_of(network: Learned) -> str:
    """What to call a measured column."""
    effects = network.evidence.effects
    genes = effects.counts or len(effects.guides) or len(network.variables) > MOST_IN_A_PANEL
    return "gene" if genes else "variable"


def findings(network: Learned) -> list[str]:
    """Paragraphs on the experiments, on the edges, on how far to trust those, and on the model."""
    trust = paragraph(_self_check(network.validation), _reagents(network))
    return [text for text in (_experiments(network), _edges(network), trust, _why(network)) if text]


def summary(network: Learned) -> str:
    """What the experiments and the edges show, and how far to trust them."""
    return "\n\n".join(wrapped(text.replace("→", "->")) for text in findings(network))


def false_edges(reported: pd.DataFrame) -> float:
    """The expected number of false edges."""
    return float((1 - chances(reported)).sum())


def gain_in_self_check(validation: pd.DataFrame) -> float:
    """The share by which the network's error is below that of the best simple guess."""
    errors = overall_errors(validation)
    best = errors.drop("network").min()
    return float(1 - errors["network"] / best) if best else 0.0


def self_check_verdict(gain: float) -> Literal["better", "no better", "worse"]:
    """How the network's predictions compare with the best simple guess."""
    return "better" if gain > CLEAR_GAIN else "no better" if gain > -CLEAR_GAIN else "worse"


def _experiments(network: Learned) -> str:
    evidence, rows = network.evidence, network.experiments.rows
    noun = noun_of(network)
    measured = count(len(network.variables), noun)
    if not evidence.conditions:
        return f"The data are {count(rows, 'profile')} of {measured}, with no perturbation."
    moved = evidence.perturbations.groupby("condition", sort=False)["responders"].first()
    tried, most = count(len(moved), "perturbation"), moved[moved > 0].nlargest(3)
    source = (
        f"{count(rows, 'profile')} of {measured} under"
        if rows
        else f"a table of how {measured} responded to"
    )
    if most.empty:
        found = f"no perturbation changed any {noun} but its own target."
    else:
        found = (
            f"{(moved > 0).sum():,} of them changed {noun}s besides their own target, with "
            f"{count(moved.sum(), 'change')} in all."
        )
    return paragraph(
        f"The data are {source} {tried}. At a false discovery rate of {FDR:.0%}, {found}",
        len(moved) > 3
        and len(most)
        and f"The widest {'responses are' if len(most) > 1 else 'response is'} to "
        f"{series(f'{name} ({count(n, noun)})' for name, n in most.items())}.",
    )


def _edges(network: Learned) -> str:
    reported, doubtful = network.reported, network.alternatives["target"].nunique()
    meaning = paragraph(
        _meaning(network),
        doubtful
        and f"For {count(doubtful, noun_of(network))}, the data show that one of several "
        "regulators acts, but not which.",
    )
    if reported.empty:
        return f"No edge is more likely than not. {meaning}"
    undirected, likely = reported["direction"] == "unknown", (chances(reported) >= SURE).sum()
    size = f"The network has {count(len(reported), 'edge')}"
    if network.posterior.method == "bootstrap":
        size += f", and {likely:,} of them came up in {SURE:.0%} or more of resampled data sets."
    else:
        size += (
            f", with {about(false_edges(reported))} expected to be false. The probability "
            f"is {SURE} or more for {count(likely, 'edge')}."
        )
    return paragraph(
        size,
        undirected.any() and f"The direction is unknown for {count(undirected.sum(), 'edge')}.",
        network.differences is not None
        and f"The contexts differ in {count(len(network.differences), 'edge')}.",
        meaning,
    )


def _why(network: Learned) -> str:
    """Which of the default models was fitted, and why."""
    note = next((note for note in network.notes if WHY.match(note)), "")
    return note.replace(" was fitted", f", {MODELS[model_of(network)]}, was fitted", 1)


def _meaning(network: Learned) -> str:
    reported, tried = network.reported, network.evidence.perturbations["target"]
    untested = (~reported["source"].isin(tried) & (reported["support"] != "knowledge")).sum()
    if model_of(network) == "dag":
        return f"{AMONG_MEASURED} This model assumes no feedback and no hidden common cause."
    if untested:
        return f"{AMONG_MEASURED} Nobody perturbed the source of {count(untested, 'edge')}."
    return f"{AMONG_PERTURBED} The screen cannot tell what an unperturbed gene regulates."


def _self_check(validation: pd.DataFrame | None) -> str:
    if validation is None or validation.empty:
        return "The network was not tested on data that were hidden from it."
    gain = gain_in_self_check(validation)
    verdict = self_check_verdict(gain)
    result = f"with {gain:.0%} less error" if verdict == "better" else verdict
    likely = int(validation["sure"].sum()) if "sure" in validation else 0
    return paragraph(
        f"Learned again without part of the data, the network predicted that part {result} than "
        "the best simple guess.",
        likely
        and f"Among that fit's edges with a probability of {SURE} or more, the hidden part could "
        f"test {likely:,} and confirmed {validation['borne_out'].sum():,}.",
    )


def _reagents(network: Learned) -> str:
    """What it means that no second guide or hairpin confirms a response."""
    reagents = network.evidence.effects.rows["guides"].fillna(0)
    single = int((reagents <= 1).sum())
    if model_of(network) != "screen" or not single or network.reported.empty:
        return ""
    which = "The data name no second reagent"
    if single < len(reagents):
        which = f"Only one reagent was usable for {single:,} of the {len(reagents):,} perturbations"
    elif reagents.any():
        which = "Each perturbation had one reagent"
    rate = network.off_target_rate or 0
    return paragraph(
        f"{which}, so an edge may be a reagent's off-target effect, and not its target's doing.",
        rate >= NOTABLE_RATE
        and f"The probabilities allow for about {rate:.0%} of the responses being off-target.",
        "Confirm the edges that matter with another reagent.",
    )
