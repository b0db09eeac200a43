"""The measurements, and what was done to each row."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from knockgraph.data import storage
from knockgraph.data.storage import BLOCK_VALUES, Beside, Matrix, Sliced, Store, StoredRows, dense
from knockgraph.data.subsets import TakenRows, sampled_rows
from knockgraph.io.directions import Direction

T = TypeVar("T")

Kind = Literal["hard", "soft", "activity", "auto"]
Transform = Literal["none", "log", "log1p"]
Scale = Literal["counts", "linear", "log", "log2", "log10"]

LOG_BASES: dict[Scale, float] = {"log": np.e, "log2": 2, "log10": 10}


@dataclass(frozen=True)
class Target:
    """One thing that a condition perturbs: a variable, or something unmeasured.

    The kind "activity" changes what a protein does, and need not change its measured level.
    Every ``dose`` and ``time`` of one thing has the same ``name``. Something unmeasured
    ``is_drug`` if nothing shows it to be a gene: it was given, and not knocked down.
    """

    name: str
    kind: Kind = "auto"
    direction: Direction | None = None
    dose: float | None = None
    time: float | None = None
    is_drug: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Condition:
    """A label that rows carry. A control has no targets.

    The doses or times of one treatment have its own label as their ``series``.
    """

    label: str
    targets: tuple[Target, ...] = ()
    series: str | None = None


def target_names(conditions: Iterable[Condition]) -> set[str]:
    return {target.name for condition in conditions for target in condition.targets}


def told_apart(conditions: Collection[Condition]) -> tuple[Condition, ...]:
    """Conditions that share a label get their directions, or else their kinds, added to it."""
    sharing = Counter(condition.label for condition in conditions)
    ways = Counter((c.label, *(t.direction for t in c.targets)) for c in conditions)

    def named(condition: Condition) -> Condition:
        if sharing[condition.label] == 1 or not condition.targets:
            return condition
        by_way = ways[condition.label, *(t.direction for t in condition.targets)] == 1
        how = ", ".join((t.direction if by_way else None) or t.kind for t in condition.targets)
        series = condition.series and f"{condition.series} ({how})"
        return replace(condition, label=f"{condition.label} ({how})", series=series)

    return tuple(map(named, conditions))


def phenotype_name(phenotype: str, level: str) -> str:
    """A phenotype's name as a variable."""
    return f"{phenotype}: {level}" if level else phenotype


@dataclass(frozen=True, eq=False)
class Guides:
    """Guides, hairpins or siRNAs. Where a row's condition and its guides differ, the former holds.

    Attributes
    ----------
    names
        Every guide that some row carries.
    targets
        For each guide the name of its target, as the conditions have it, or None for a control.
    carried
        ``carried[row, guide]``, of bools. A row may carry none.
    """

    names: tuple[str, ...]
    targets: tuple[str | None, ...]
    carried: sparse.csr_array

    @cached_property
    def first_of_row(self) -> NDArray[np.intp]:
        """The position of each row's first guide; one past the last guide if it has none."""
        ends, guides = self.carried.indptr, np.append(self.carried.indices, 0)
        return np.where(np.diff(ends) > 0, guides[ends[:-1]], len(self.names)).astype(np.intp)

    def take(self, rows: NDArray[np.intp]) -> "Guides":
        """These rows. Guides that none of them carries are dropped."""
        carried = self.carried[rows]
        kept = np.bincount(carried.indices, minlength=len(self.names)) > 0
        names, targets = compress(self.names, kept), compress(self.targets, kept)
        return Guides(tuple(names), tuple(targets), carried[:, np.flatnonzero(kept)])


@dataclass(frozen=True)
class Tie:
    """Logarithms of values that were divided by their row's total or geometric mean.

    Those values are ``exp(rate * x) - pseudocount``, or a power of them.
    """

    rate: float
    pseudocount: float = 0.0


class MemoryRows(StoredRows):
    """Rows held in an array."""

    def __init__(self, array: NDArray[np.floating]) -> None:
        super().__init__(Sliced(array))


def rows_of(store: Store) -> StoredRows:
    """A store's rows: in memory if they make one block, and otherwise left where they are."""
    rows, columns = store.shape
    if rows * columns <= BLOCK_VALUES:
        return MemoryRows(np.require(dense(store.read(0, rows)), requirements="O"))
    return StoredRows(store)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A table of measurements, with the condition of each row.

    Attributes
    ----------
    variables
        The measured variables, in the order of the columns of ``rows``.
    states
        For each variable its states from lowest to highest, or None if it is continuous.
    rows
        The values. A discrete value is the position of its state; a missing one is NaN.
    conditions
        Every condition that some row has.
    condition_of_row
        Positions in ``conditions``.
    covariates
        A column per nuisance term to adjust for, without an intercept. The last ``n_batch_terms``
        are the indicators of contexts and batches.
    transform
        What has been applied to the user's continuous values.
    notes
        How the input was understood and what was done to it, in sentences for the user.
    inert
        Variables with no information of their own: constants, copies and exact sums of others.
        They stay in the network, without edges.
    unused_labels
        A column that seems to name perturbations, but was not asked for as ``targets``.
    scale
        What the user's continuous values are, before any ``transform``. None if the input does
        not say and the values do not show it.
    batches, batch_of_row, contexts, context_of_row
        The names, and each row's position among them. Each context has its own controls.
    guides
        The guides that each row carries.
    assays
        Each variable's assay, such as "Antibody Capture". Each assay has its own depth.
    shares
        Groups of variables that add up to the same in every row, as percentages do.
    tie
        How the continuous variables are tied, if they are logarithms of shares or centred by row.
    roots
        Variables that can have no parents: the batches of a discrete table.
    subjects, subject_of_row
        The independent units, such as donors or animals, where those are not the rows.
    stratum_of_row
        Which times' or doses' controls each row is compared with, if there are several.
    off_scale
        Continuous variables of another kind, such as a score beside counts. ``scale`` and
        ``transform`` do not apply to them.
    phenotypes
        Columns to test that are not variables, headed by (phenotype, level). A score's level is
        empty, and a category has a column of 0 and 1 for each level.
    """

    variables: tuple[str, ...]
    states: tuple[tuple[str, ...] | None, ...]
    rows: StoredRows
    conditions: tuple[Condition, ...]
    condition_of_row: NDArray[np.int32]
    covariates: NDArray[np.floating] | None = None
    transform: Transform = "none"
    notes: tuple[str, ...] = ()
    inert: tuple[str, ...] = ()
    unused_labels: str | None = None
    scale: Scale | None = None
    batches: tuple[str, ...] = ()
    batch_of_row: NDArray[np.int32] | None = None
    contexts: tuple[str, ...] = ()
    context_of_row: NDArray[np.int32] | None = None
    n_batch_terms: int = 0
    guides: Guides | None = None
    assays: tuple[str, ...] | None = None
    shares: tuple[tuple[str, ...], ...] = ()
    tie: Tie | None = None
    roots: tuple[str, ...] = ()
    subjects: tuple[str, ...] = ()
    subject_of_row: NDArray[np.int32] | None = None
    stratum_of_row: NDArray[np.int32] | None = None
    off_scale: tuple[str, ...] = ()
    phenotypes: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return (
            f"Dataset({self.n_rows:,} rows, {len(self.variables):,} variables, "
            f"{len(self.conditions):,} conditions)"
        )

    @property
    def n_rows(self) -> int:
        return len(self.condition_of_row)

    @property
    def log_base(self) -> float | None:
        """The base, if the user's values are logarithms."""
        return LOG_BASES.get(self.scale) if self.scale else None

    @cached_property
    def is_control(self) -> NDArray[np.bool_]:
        """For each row, whether nothing is targeted in it."""
        return np.array([not c.targets for c in self.conditions], dtype=bool)[self.condition_of_row]

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """All rows at once, for methods that cannot work block by block."""
        if isinstance(self.rows, MemoryRows):
            return dense(self.rows.store.read(0, self.n_rows))
        values = np.empty(self.rows.shape)
        for rows, block in self.labelled_blocks():
            values[rows] = block
        return values

    @cached_property
    def continuous(self) -> NDArray[np.bool_]:
        return np.array([states is None for states in self.states], dtype=bool)

    @cached_property
    def on_scale(self) -> NDArray[np.bool_]:
        """The variables that ``scale`` describes."""
        apart = set(self.off_scale)
        return self.continuous & np.array([name not in apart for name in self.variables], bool)

    @cached_property
    def causes(self) -> tuple[str, ...]:
        """The targets that are not measured. Each is a root whose children are learned."""
        return tuple(sorted(target_names(self.conditions) - set(self.variables)))

    @property
    def nodes(self) -> tuple[str, ...]:
        """The nodes of a network on these data: the variables, then the unmeasured causes."""
        return self.variables + self.causes

    @cached_property
    def targeted(self) -> NDArray[np.bool_]:
        """``targeted[condition, node]``."""
        position = {name: index for index, name in enumerate(self.nodes)}
        targeted = np.zeros((len(self.conditions), len(position)), dtype=bool)
        for row, condition in zip(targeted, self.conditions, strict=True):
            row[[position[target.name] for target in condition.targets]] = True
        return targeted

    def nuisance_terms(self) -> sparse.csr_array:
        """The ``covariates``, with the quantities standardised and the indicators as they are."""
        terms = np.empty((self.n_rows, 0)) if self.covariates is None else self.covariates
        quantities, indicators = np.hsplit(terms, [terms.shape[1] - self.n_batch_terms])
        centred = quantities - quantities.mean(axis=0)
        centred /= np.where((spread := centred.std(axis=0)) > 0, spread, 1)
        return sparse.hstack([*map(sparse.csr_array, (centred, indicators))], "csr", np.float64)

    def stored_blocks(self) -> Iterator[tuple[slice, Matrix]]:
        """Each block as it is stored, sparse or dense, with the rows that it covers."""
        return storage.placed_pieces(self.rows.store)

    def labelled_blocks(self) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """Each block as an array, with the rows that it covers. Do not write to it."""
        return ((rows, dense(block)) for rows, block in self.stored_blocks())

    def take(self, rows: Sequence[int] | NDArray[np.integer]) -> "Dataset":
        """These rows. Conditions, batches, contexts and guides that are left empty are dropped."""
        index = np.asarray(rows, dtype=np.intp)
        conditions, condition_of_row = _occurring(self.conditions, self.condition_of_row[index])
        changes: dict[str, Any] = {}
        for names, one in (("batches", "batch"), ("contexts", "context"), ("subjects", "subject")):
            if (labels := getattr(self, codes := f"{one}_of_row")) is not None:
                changes[names], changes[codes] = _occurring(getattr(self, names), labels[index])
        return replace(
            self,
            rows=MemoryRows(self.values[index])
            if isinstance(self.rows, MemoryRows)
            else rows_of(TakenRows(self.rows.store, index)),
            conditions=conditions,
            condition_of_row=condition_of_row,
            covariates=None if self.covariates is None else self.covariates[index],
            guides=self.guides and self.guides.take(index),
            stratum_of_row=None if self.stratum_of_row is None else self.stratum_of_row[index],
            phenotypes=None if self.phenotypes is None else self.phenotypes.iloc[index],
            **changes,
        )

    def with_phenotypes(self) -> "Dataset":
        """With the phenotypes as further variables, such as "score" and "phase: G1"."""
        if self.phenotypes is None:
            return self
        names = tuple(phenotype_name(*column) for column in self.phenotypes)
        return replace(
            self,
            variables=self.variables + names,
            states=self.states + (None,) * len(names),
            rows=StoredRows(Beside([self.rows.store, Sliced(self.phenotypes.to_numpy())])),
            assays=self.assays and self.assays + ("Phenotype",) * len(names),
            off_scale=self.off_scale + names,
            phenotypes=None,
        )

    def sample(self) -> "Dataset":
        """Up to some thousands of rows, from all over the table."""
        return self.take(sampled_rows(self.rows.shape))

    def select(self, names: Sequence[str]) -> "Dataset":
        """These variables alone. Sparse storage is cut down before it is expanded."""
        position = {name: index for index, name in enumerate(self.variables)}
        columns, chosen = [position[name] for name in names], set(names)
        kept = [tuple(filter(chosen.__contains__, group)) for group in self.shares]
        return replace(
            self,
            variables=tuple(names),
            states=tuple(self.states[k] for k in columns),
            rows=rows_of(storage.select(self.rows.store, columns)),
            inert=tuple(sorted(set(self.inert) & chosen)),
            off_scale=tuple(filter(chosen.__contains__, self.off_scale)),
            assays=self.assays and tuple(self.assays[k] for k in columns),
            shares=tuple(group for group in kept if len(group) > 2),
            tie=self.tie if len(names) > 2 else None,
        )


def noted(data: Dataset, *notes: str, **changes: Any) -> Dataset:
    """With some fields changed, and notes that tell the user so."""
    return replace(data, notes=(*data.notes, *notes), **changes)


def transformed(data: Dataset, change: Callable[[slice, Matrix], Matrix]) -> Dataset:
    """With rows that pass through ``change(rows, block)`` each time they are read."""
    return replace(data, rows=StoredRows(storage.Changed(data.rows.store, change)))


def _occurring(
    names: Sequence[T], codes: NDArray[np.int32]
) -> tuple[tuple[T, ...], NDArray[np.int32]]:
    kept, position = np.unique(codes, return_inverse=True)
    return tuple(names[k] for k in kept), position.astype(np.int32)
