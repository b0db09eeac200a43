"""How far a network can be believed, in sentences."""

import pandas as pd

from knockgraph.network.fitting.self_check import SURE
from knockgraph.network.fitting.validation import overall_errors
from knockgraph.network.model.causal_model import CausalModel
from knockgraph.network.model.screen_model import ScreenModel


def set_aside(model: CausalModel | ScreenModel) -> str:
    """What to say if the self-check gave the network no part in predictions; otherwise nothing."""
    if isinstance(model, ScreenModel) and not model.blend.network:
        return "The network lost, so untried genes are predicted from the mean response alone."
    return ""


def false_edges(reported: pd.DataFrame) -> float:
    """The expected number. An edge of unknown direction is false only if neither way holds."""
    either_way = (reported["direction"] == "unknown").to_numpy()
    return float((1 - reported["adjacency"].where(either_way, reported["probability"])).sum())


def self_check(validation: pd.DataFrame | None) -> str:
    """The error on hidden experiments, and what they said of the sure edges."""
    if validation is None or not len(validation):
        return "Too few measured genes were perturbed to hide some and check the predictions."
    error = overall_errors(validation)
    text = (
        f"On {len(validation):,} hidden experiments the error of prediction was "
        f"{error['network']:.3g} control SDs, against {error['no_change']:.3g} for 'nothing "
        f"changes' and {error['mean_response']:.3g} for the mean response."
    )
    if "sure" not in validation:
        return text
    sure, borne_out = validation["sure"].sum(), validation["borne_out"].sum()
    if not sure:
        return f"{text} Without their experiments, no edge from those genes had probability {SURE}."
    return (
        f"{text} They bore out {borne_out:,} of the {sure:,} edges from those genes that had "
        f"probability {SURE} or more without them."
    )
