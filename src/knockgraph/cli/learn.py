"""``knockgraph learn``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import knockgraph as kg
from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.files import ROUNDED, Folder, as_csv
from knockgraph.cli.common.meaning import FILES, Meaning, read_sets
from knockgraph.cli.common.model import USUAL_MODEL, USUAL_TESTS, IndependenceOptions, ModelOptions
from knockgraph.cli.common.options import Data, GeneSets, Out, Switch, given, option_group
from knockgraph.cli.common.reading import USUAL_READING, ReadOptions
from knockgraph.cli.common.running import USUAL_RUN, RunOptions
from knockgraph.cli.effects import MATRICES, MOST_SHOWN, effect_files

ALWAYS_WRITTEN = ("edges.csv", "genes.csv", "network.json", "network.graphml", "report.html")
EVIDENCE = ("perturbations.csv", "off_targets.csv", "total_effects.csv")
FINDINGS = ("validation.csv", "programs.csv", "associations.csv", "alternatives.csv")
CONTEXTS = ("differences.csv", "context_edges.csv")
CHANGES = tuple(f"{name}.csv" for name in MATRICES)
MOST_CHANGES_WRITTEN = 20_000_000
"""Beyond this, the fold changes as text would take gigabytes."""


@option_group("Probabilities")
class ProbabilityOptions:
    """How the probabilities of edges are found."""

    posterior: str | None = None
    """auto (the default: exact up to 14 variables), exact or mcmc."""
    chains: int | None = None
    """For mcmc: how many chains; 4 by default, and up to 16 in the screen model."""
    max_sweeps: int | None = None
    """For mcmc: the budget of each chain."""
    tolerance: float | None = None
    """For mcmc: stop when the standard errors of the probabilities are no larger."""
    bootstrap: int | None = None
    """Report frequencies over this many resamples instead. pc and sgs take 100 by default."""


def learn(
    *data: Data,
    out: Out[Path],
    se: Path | None = None,
    gene_sets: GeneSets = None,
    reference: Path | None = None,
    validate: Switch = False,
    kind: Annotated[str, Parameter(name="--model")] = "auto",
    reading: ReadOptions = USUAL_READING,
    model: ModelOptions = USUAL_MODEL,
    probabilities: ProbabilityOptions = ProbabilityOptions(),  # noqa: B008
    testing: Annotated[IndependenceOptions, Parameter(group="Probabilities")] = USUAL_TESTS,
    running: RunOptions = USUAL_RUN,
) -> None:
    """Learn a causal network from a table of perturbed samples.

    Parameters
    ----------
    data
        A table with a row per sample and a column per gene, or one such file per condition; or a
        table of effects.
    out
        The folder for edges.csv, network.json, network.graphml, report.html and further tables.
    se
        The standard errors of a table of effects.
    reference
        A network such as CollecTRI, to mark each edge as known, opposite or new. It is no prior.
    validate
        Hide perturbations and report how well they are predicted. The default models always do.
    kind
        screen, where only perturbed genes have edges; dag, which also learns from covariation; or
        auto, which says which of them the data support.
    """
    from knockgraph.network.reference import MARKS, mark_known, read_reference

    inputs = [*reading.inputs(data), *model.inputs(), se, gene_sets, reference]
    names = [*ALWAYS_WRITTEN, *EVIDENCE, *FINDINGS, *CONTEXTS, *CHANGES, *FILES]
    folder, sets = Folder(out, inputs, names), read_sets(gene_sets)
    options = model.as_keywords() | given(probabilities, testing)
    with running.started() as how:
        found = reading.either(data, se)
        nodes = found.genes if isinstance(found, kg.Effects) else found.nodes
        known = None if reference is None else read_reference(reference, nodes)
        network = kg.learn(found, model=kind, validate=validate, **options, **how)
        how["progress"]("Finding groups and gene sets", 0, 1)
        meaning = Meaning.of(network, sets)
        how["progress"]("Writing the results", 0, 1)
        folder.write(_contents(network, f"Causal network of {data[0].name}", meaning, known))
    _summarise(network)
    if known is not None:
        marks = mark_known(network.reported, known)
        say(f"Against the reference: {', '.join(f'{(marks == m).sum():,} {m}' for m in MARKS)}.")
    meaning.show()
    if meaning.effects is not None and meaning.effects.change.size > MOST_CHANGES_WRITTEN:
        say("The fold changes are too many to write unasked. knockgraph effects writes them.")
    folder.say_written()
    say(f"Open {out / 'report.html'} to see the network.")


def _contents(
    network: kg.Network, title: str, meaning: Meaning, known: kg.Graph | None
) -> dict[str, str | bytes]:
    import pandas as pd

    from knockgraph.network.reference import mark_known
    from knockgraph.report.writing import report_html

    edges = network.edges
    if known is not None:
        edges = edges.assign(reference=mark_known(edges, known))
    contents: dict[str, str | bytes] = {
        "edges.csv": as_csv(edges),
        "genes.csv": network.to_text("genes"),
        "network.json": network.to_json(),
        "network.graphml": network.to_text("graphml"),
        "report.html": report_html(network, title=title, labels=meaning.gene_sets, reference=known),
    }
    evidence = network.evidence
    if evidence.conditions:
        tables = evidence.perturbations, evidence.off_targets, evidence.total_effects()
        for name, table in zip(EVIDENCE, tables, strict=True):
            contents[name] = as_csv(table, ROUNDED)
    findings = network.validation, network.programs, network.associations, network.alternatives
    for name, found in zip(FINDINGS, findings, strict=True):
        if found is not None and len(found):
            contents[name] = as_csv(found, ROUNDED)
    if network.differences is not None:
        by_context = {name: own.edges for name, own in network.contexts.items()}
        edges = pd.concat(by_context, names=["context"]).reset_index(level=0)
        contents |= zip(CONTEXTS, map(as_csv, (network.differences, edges)), strict=True)
    if (effects := meaning.effects) is not None and effects.change.size <= MOST_CHANGES_WRITTEN:
        genes = effects.change.columns.difference(effects.phenotype_columns, sort=False)
        changes = effect_files(effects.select(genes))
        # Both have a perturbations.csv, and the network's says more.
        contents |= {name: text for name, text in changes.items() if name not in contents}
    return contents | meaning.files()


def _summarise(network: kg.Network) -> None:
    say(*network.notes)
    verdicts = network.evidence.perturbations["verdict"].value_counts()
    if len(verdicts):
        say(f"Perturbed targets: {', '.join(f'{n:,} {word}' for word, n in verdicts.items())}.")
    say(_how_found(network))

    if len(network.reported):
        _show_edges(network)
    say(f"\n{network.summary()}")
    if network.differences is not None and len(network.differences):
        show_table(network.differences, most=MOST_SHOWN)
    if network.warnings:
        say("".join(f"\nWarning: {warning}" for warning in network.warnings))


def _show_edges(network: kg.Network) -> None:
    import pandas as pd

    rows = []
    for edge, row in zip(network.graph.edges, network.reported.itertuples(), strict=True):
        mark = "->" if edge.directed else "<->" if row.feedback else "--"
        why = "feedback" if mark == "<->" else row.direction
        name = f"{edge.source} {mark} {edge.target}"
        rows.append((name, f"{edge.probability:.2f}", row.effect, why, row.support))
    chance = "frequency" if network.posterior.method == "bootstrap" else "probability"
    columns = ["edge", chance, "effect", "direction", "support"]
    say("")
    show_table(pd.DataFrame(rows, columns=columns), most=MOST_SHOWN)


def _how_found(network: kg.Network) -> str:
    settings, run = network.settings, network.posterior.convergence
    if network.posterior.method == "bootstrap":
        return (
            f"The method {settings['method']} was run on resampled rows. The figures are "
            "bootstrap frequencies, not posterior probabilities."
        )
    model = f"Score {settings['score']}, {settings['prior']} prior."
    which = "typical" if settings["score"] == "screen" else "largest"
    if run is None:
        return f"{model} The probabilities are exact sums over all graphs."
    verdict = "agree" if run.stopped_by == "agreement" else "do not yet agree"
    return (
        f"{model} {run.chains} chains {verdict} after {run.steps:,} sweeps: the {which} standard "
        f"error of a probability is {run.disagreement:.3f}, and the tolerance {run.tolerance:g}."
    )
