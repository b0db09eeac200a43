"""Three answers to whether a network can be believed, in plain words."""

import numpy as np

from knockgraph._runtime.wording import about, count, number, paragraph
from knockgraph.graph.drawing.looks import SUPPORTS
from knockgraph.network.findings import false_edges, gain_in_self_check, self_check_verdict
from knockgraph.network.fitting.validation import overall_errors
from knockgraph.network.network import Network
from knockgraph.report.page import Answer

NOMINAL_RATE = 0.01
FEW_FALSE = 0.15
PREDICTORS = {
    "network": "The network",
    "no_change": "Guess: no change",
    "mean_response": "Guess: the average",
}


def answers(network: Network) -> dict[str, Answer]:
    return {
        "self-check": _self_check(network),
        "calibration": _calibration(network),
        "false-edges": _false_edges(network),
    }


def error_unit(network: Network) -> str:
    """A table of effects may not say how much the controls vary."""
    if network.evidence.effects.sd.notna().any(axis=None):
        return "as a multiple of how much a gene varies among the controls"
    return "in the table's units"


def _self_check(network: Network) -> Answer:
    question, table = "Does it predict data that it has not seen?", network.validation
    if table is None or table.empty:
        detail = "No data were hidden and predicted, so its predictions are unchecked."
        return Answer(question, "unknown", "Not tested", detail)
    gain = gain_in_self_check(table)
    tone, verdict = "good", f"Yes: {gain:.0%} less error"
    if (words := self_check_verdict(gain)) != "better":
        tone, verdict = "caution", f"{words.capitalize()} than a simple guess"
    detail = (
        f"Bars show the typical error, {error_unit(network)}. Much of it is noise, which nothing "
        "predicts. “The average” is the gene's mean change over the perturbations."
    )
    errors = overall_errors(table)
    bars = tuple((PREDICTORS[name], error, number(error)) for name, error in errors.items())
    return Answer(question, tone, verdict, detail, bars)


def _calibration(network: Network) -> Answer:
    effects = network.evidence.effects
    controls = "control guides" if len(effects.guides) else "controls"
    question, posed = f"Do the {controls} stay quiet?", effects.calibration
    if not len(posed) or not posed["tests"].sum():
        detail = "That takes at least two control guides or control conditions."
        return Answer(question, "unknown", "Not tested", detail)
    tests, calls = int(posed["tests"].sum()), int(posed["calls"].sum())
    rate = float(np.average(posed["below_0.01"], weights=posed["tests"]))
    # Half as many again, or what chance allows among few tests.
    quiet = rate <= max(1.5 * NOMINAL_RATE, NOMINAL_RATE + 2 * np.sqrt(NOMINAL_RATE / tests))
    bars = ("Seen", rate, f"{rate:.1%}"), ("Expected by chance", NOMINAL_RATE, "1.0%")
    widening = np.hypot.reduce(posed["spread_before"]) / (np.hypot.reduce(posed["spread"]) or 1)
    detail = paragraph(
        f"The {controls} were tested as if they were {count(len(posed), 'target')}. Bars show "
        f"the share of their {count(tests, 'p-value')} that fell under 0.01.",
        widening > 1.05
        and f"They differ more than sampling explains, so all errors were first widened "
        f"{widening:.1f}-fold to match.",
    )
    if quiet and tests < 1 / NOMINAL_RATE:
        return Answer(question, "unknown", "Too few tests to tell", detail, bars)
    verdict = f"{count(calls, 'false call') if calls else 'no false call'}"
    verdict = f"Yes: {verdict}" if quiet else f"No: too many small p-values, and {verdict}"
    return Answer(question, "good" if quiet else "caution", verdict, detail, bars)


def _false_edges(network: Network) -> Answer:
    question, reported = "How many of the edges are false?", network.reported
    if reported.empty:
        return Answer(question, "unknown", "No edge is reported", "None is likelier than not.")
    if network.posterior.method == "bootstrap":
        detail = "Bootstrap frequencies say how stable an edge is, and give no error rate."
        return Answer(question, "unknown", "Not known", detail)
    false = network.expected_false_edges
    bars = tuple(
        (
            meaning.capitalize(),
            false_edges(edges) / len(edges),
            f"{_about(false_edges(edges))} of {len(edges):,}",
        )
        for support, meaning in SUPPORTS.items()
        if len(edges := reported[reported["support"] == support])
    )
    detail = (
        "The expected number, going by the edges' own probabilities, for each kind of evidence. "
        "Whatever the model leaves out can add to it."
    )
    verdict = about(false).capitalize()
    tone = "good" if false <= FEW_FALSE * len(reported) else "caution"
    return Answer(question, tone, f"{verdict} of {len(reported):,}", detail, bars, full=1)


def _about(expected: float) -> str:
    return f"{expected:.1f}" if expected < 10 else f"{expected:,.0f}"
