"""``learn``: the stages that lead from a data set to a network."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from knockgraph._runtime.errors import InputError
from knockgraph._runtime.options import Options
from knockgraph._runtime.running import Run, one_blas_thread, start_run
from knockgraph.data.dataset import Dataset
from knockgraph.data.reading import as_dataset
from knockgraph.effects.table import Effects
from knockgraph.network.contexts.differences import difference_table
from knockgraph.network.contexts.pooling import context_notes, pool_contexts
from knockgraph.network.evidence.experiments import Experiments, experiments_of
from knockgraph.network.evidence.tables import Evidence, perturbation_checks
from knockgraph.network.fitting import structure as stages
from knockgraph.network.fitting.beside_edges import association_table, program_table
from knockgraph.network.fitting.edges import edge_table
from knockgraph.network.fitting.record import design_warnings, settings_of, versions
from knockgraph.network.fitting.screens import model_and_evidence
from knockgraph.network.fitting.self_check import hide_experiments, self_check, split_data
from knockgraph.network.fitting.validation import choose_folds, own_folds, validate_folds
from knockgraph.network.model.scale import measure_scale, scale_of_effects
from knockgraph.network.model.screen_model import ScreenModel
from knockgraph.network.network import Network
from knockgraph.structure.dag_model.building import LEAST_TRUST, Screen
from knockgraph.structure.default_model import (
    Fit,
    Model,
    choose_model,
    covariation_of,
    fit_model,
    prepare_screen,
    with_phenotypes,
)
from knockgraph.structure.learning import LearningOptions, choose_options
from knockgraph.structure.screen.observed import Flags, observe


@one_blas_thread
def learn(
    data: Any,
    method: str = "auto",
    score: str = "auto",
    prior: str = "sparse",
    seed: int = 0,
    threads: int | None = None,
    required: Any = (),
    forbidden: Any = (),
    *,
    model: str = "auto",
    **options: Any,
) -> Network:
    """Learn a causal network, with a probability and a signed effect for every edge.

    Parameters
    ----------
    data
        The result of `read`, or anything that it takes without further arguments; or a table of
        effects, from `estimate_effects` or `read_effects`.
    method
        The search: "auto", "exhaustive", "exact", "hill-climb", "anneal" or "order". "pc" and
        "sgs" use independence tests, and their probabilities are bootstrap frequencies.
    score
        "auto", "bdeu", "k2", "bge", "bic" or "cg". A named score uses the values as given.
    prior
        "sparse", where each edge divides the prior by the number of nodes, or "uniform".
    seed, threads
        The same seed gives the same network, with any number of threads.
    required, forbidden
        Edges as pairs, a DataFrame with the columns source and target, or a graph file.
    model
        For experiments on continuous values or counts: "screen", where only perturbed genes have
        edges; "dag", which also learns from covariation; or "auto", which says in ``notes`` which
        of them the data support.
    **options
        One that is misspelt, or does not apply to the choices above, is an error.

        - ``validate``: a number of folds, or target genes, to hide and predict. The default models
          check themselves unasked; True does so for the others;
        - ``bootstrap``: True or a number of resamples, for frequencies by any method;
        - ``posterior``, ``chains``, ``max_sweeps``, ``tolerance``: how probabilities are found;
        - ``genes``, ``transform``: what the default score does to the values first;
        - ``alpha``, ``test``, ``depth``: for "pc" and "sgs";
        - prior knowledge, the search's and the score's options, and how to run: as in `search`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> a, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> network = learn(pd.DataFrame({"A": a, "B": 2 * a + noise}), forbidden=[("B", "A")])
    >>> network.edges[["source", "target", "effect", "direction"]].round(1)
      source target  effect  direction
    0      A      B     2.0  knowledge
    """
    options = {"required": required, "forbidden": forbidden, **options}
    # Pairs from zip or a generator are read more than once.
    options = {k: list(v) if isinstance(v, Iterator) else v for k, v in options.items()}
    for name in sorted(options.keys() & {"targets", "design", "kind", "ignore", "discrete"}):
        raise InputError(f"{name} belongs to `read`. Write learn(read(data, {name}=...)).")
    given = Options(options)
    run, hiding = start_run(seed, threads, **given.take(start_run)), given.take(choose_folds)
    data = data if isinstance(data, Effects) else as_dataset(data)
    chosen = choose_options(data, method, score, prior, given).with_model(model, data)
    resampled = " and a bootstrap" if chosen.resamples else ""
    given.refuse_rest(f"the method {method!r} with the score {score!r}{resampled} on these data")
    genes = data.genes if isinstance(data, Effects) else data.variables
    folds = choose_folds(data.conditions, genes, run, **hiding)
    if isinstance(data, Effects) or chosen.is_default(data):
        return _from_screen(data, chosen, folds, options, run)
    return _from_score(data, chosen, folds, options, run)


def _from_screen(
    given: Dataset | Effects,
    chosen: LearningOptions,
    folds: list[list[str]],
    options: dict[str, Any],
    run: Run,
) -> Network:
    """The default for continuous data with experiments, in any number of contexts."""
    if isinstance(given, Effects):
        screen, notes = Screen(with_phenotypes(given)), given.notes
    else:
        screen, notes = prepare_screen(given, chosen.model, run, **chosen.builder.preparation or {})
    (model, why), effects = choose_model(screen, chosen), screen.effects
    if model == "screen" and options.get("validate") is True:
        folds = []  # it has no edge from a gene whose experiment is hidden, so it splits the data
    targets = {target.name for each in effects.conditions for target in each.targets}
    causes = targets.difference(effects.genes)
    screen = screen if len(effects.contexts) == 1 else replace(screen, causes=tuple(sorted(causes)))
    chosen = chosen.sized_for(len(effects.genes) + len(causes))
    settings = settings_of(options, chosen, "screen" if model == "screen" else "offsets", run)
    job = _Job(model, chosen, folds, settings | {"model": model}, (*notes, why))
    if len(effects.contexts) == 1:
        return job.network(screen, given, run)

    tried = [name for name in effects.contexts if (effects.rows["context"] == name).any()]
    tables, networks = {name: effects.in_context(name) for name in tried}, {}
    for number, (name, table) in enumerate(tables.items()):
        part = replace(screen, effects=table, covariation=None)
        turn = _turn(run, f"context-{number + 1}", 1 / (len(tried) + 1 - number))
        networks[name] = job.network(part, _in_context(given, name), turn)
    shared = job.network(replace(screen, effects=pool_contexts(list(tables.values()))), given, run)
    return replace(
        shared,
        contexts=networks,
        differences=difference_table(shared, networks),
        notes=(*shared.notes, *context_notes(effects.contexts, tables)),
    )


def _turn(run: Run, name: str, share: float) -> Run:
    """With a share of the time that is left, and a checkpoint of its own."""
    return replace(run.for_share(share), checkpoint=run.checkpoint and run.checkpoint / name)


def _in_context(given: Dataset | Effects, name: str) -> Dataset | Effects:
    if isinstance(given, Effects):
        return given
    return given.take(np.flatnonzero(given.context_of_row == given.contexts.index(name)))


@dataclass(frozen=True)
class _Job:
    """What the fits to all contexts have in common."""

    model: Model
    chosen: LearningOptions
    folds: list[list[str]]
    settings: dict[str, Any]
    notes: tuple[str, ...]

    def network(self, screen: Screen, given: Dataset | Effects, run: Run) -> Network:
        data = given if isinstance(given, Dataset) else None
        folds = self.folds or (own_folds(screen.effects, run) if self.model == "dag" else [])
        network, model = self._unchecked(screen, given, data, run)
        if self._covaried(screen) and not folds:
            return network
        screen.free_memory()

        def refit(part: Screen, fold: int) -> Fit:
            turn = replace(_turn(run, f"fold-{fold}", 0.5), progress=None)
            part = replace(part, causes=model.causes)
            return fit_model(
                part, self.model, self.chosen, model.scale.place_in_range, turn, quick=True
            )

        def without(hidden: Flags) -> Screen:
            return self._without(screen, data, hidden, run)

        trials = hide_experiments(screen, folds, without) if folds else split_data(screen, run)
        return replace(network, validation=self_check(model, trials, refit, run))

    def _covaried(self, screen: Screen) -> bool:
        """Whether the covariation within conditions counts as evidence."""
        return self.model == "dag" and bool(screen.trust and screen.trust.share >= LEAST_TRUST)

    def _unchecked(
        self, screen: Screen, given: Dataset | Effects, data: Dataset | None, run: Run
    ) -> tuple[Network, ScreenModel]:
        observed, scale = screen.observed, scale_of_effects(screen.effects, data)
        fit = fit_model(screen, self.model, self.chosen, scale.place_in_range, run.for_share(0.7))
        model, evidence = model_and_evidence(screen, fit, scale, run)
        experiments = experiments_of(observed.nodes, evidence, data)
        warnings = design_warnings(experiments, given, acyclic=self.model == "dag")
        network = Network(
            model=model,
            experiments=experiments,
            edges=edge_table(fit, experiments, observed, self._covaried(screen)),
            posterior=fit.posterior,
            known=fit.known,
            validation=None,
            settings=self.settings,
            versions=versions(),
            notes=tuple(dict.fromkeys((*self.notes, *fit.notes))),
            warnings=(*fit.posterior.notes, *warnings),
            programs=program_table(screen, fit),
            associations=association_table(screen, fit.posterior.probabilities),
            trust=screen.trust.share if screen.trust and screen.trust.tests else None,
            off_target_rate=fit.off_target_rate,
        )
        return network, model

    def _without(self, screen: Screen, data: Dataset | None, hidden: Flags, run: Run) -> Screen:
        """The hidden experiments' rows must not count in the covariation either."""
        effects, covariation = screen.effects, None
        if data is not None and self.model == "dag" and screen.covariation is not None:
            labels = {effects.conditions[row].label for row in np.flatnonzero(hidden)}
            kept = np.array([condition.label not in labels for condition in data.conditions])
            rows = data.take(np.flatnonzero(kept[data.condition_of_row])).with_phenotypes()
            transform = (self.chosen.builder.preparation or {}).get("transform", "auto")
            covariation = covariation_of(rows.select(screen.covariation.genes), transform, run)
        return replace(screen, effects=effects.take(~hidden), covariation=covariation)


def _from_score(
    given: Dataset,
    chosen: LearningOptions,
    folds: list[list[str]],
    options: dict[str, Any],
    run: Run,
) -> Network:
    """Every other case: a score, a search, and a sum over DAGs or a bootstrap."""
    data = chosen.builder.prepare(given, run)
    chosen = chosen.checked_for(data)
    score = chosen.builder.build(data, run)
    scale = measure_scale(data, given)
    effects = stages.fitted_effects(data, run)
    observed = observe(effects, data.inert, data.causes) if effects.conditions else None
    doses = stages.doses_of(observed, len(data.nodes))
    scale = scale.centred_on(effects.level.iloc[0].to_numpy(float))
    fit, model = stages.fit_families(data, score, scale, doses, chosen, run)

    assert fit.reported is not None
    checks = perturbation_checks(effects, stages.ways_of(data, score, fit.reported))
    slopes = stages.reported_slopes(model)
    evidence = Evidence(effects, slopes, sparse.csr_array(slopes.shape), doses, None, checks)
    rows = tuple(np.bincount(data.condition_of_row).tolist()), data.n_rows
    experiments = Experiments(data.nodes, data.conditions, *rows, evidence, data.roots)
    validation, unfinished = validate_folds(data, evidence, folds, chosen, run)

    warnings = design_warnings(experiments, given, acyclic=True)
    return Network(
        model=model,
        experiments=experiments,
        edges=edge_table(fit, experiments, observed, covaried=True),
        posterior=fit.posterior,
        known=fit.known,
        validation=validation,
        settings=settings_of(options, chosen, score.name, run) | {"model": "dag"},
        versions=versions(),
        notes=tuple(dict.fromkeys((*data.notes, *score.notes, *fit.notes))),
        warnings=(*fit.posterior.notes, *warnings, *unfinished),
    )
