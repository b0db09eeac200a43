"""Reading measurements, and what was done to each row."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from knockgraph._runtime.errors import InputError, choose
from knockgraph._runtime.running import quiet_numpy
from knockgraph.data.columns.outliers import without_outliers, without_zeros
from knockgraph.data.columns.recognition import choose_columns
from knockgraph.data.columns.roles import OneOrMany, Roles, listed, worth_asking
from knockgraph.data.columns.scale import LARGEST_LOG, with_scale
from knockgraph.data.columns.variables import make_dataset
from knockgraph.data.dataset import Dataset, Kind, Scale, noted
from knockgraph.data.experiment.layout import with_design
from knockgraph.data.experiment.levels import split_amounts
from knockgraph.data.labels.column import LabelOptions, find_guides, read_labels
from knockgraph.data.labels.conditions import find_conditions, observations, targets_written
from knockgraph.data.labels.design import design_scale, open_design
from knockgraph.data.preparation import discretise as cutting
from knockgraph.data.sources.arranging import arrange
from knockgraph.data.sources.source import Request
from knockgraph.io.identifiers import GeneIds
from knockgraph.io.tables.cells import Decimal
from knockgraph.io.tables.headings import names_batch, names_guides
from knockgraph.io.tables.reading import TableSource


@quiet_numpy
def read(
    source: Any,
    targets: str | None = None,
    design: TableSource | None = None,
    kind: Kind = "auto",
    ignore: OneOrMany = (),
    discrete: bool | OneOrMany | None = None,
    *,
    guides: Any = None,
    context: OneOrMany = (),
    subject: OneOrMany = (),
    dose: str | None = None,
    time: str | None = None,
    phenotypes: OneOrMany = (),
    scale: Scale | Literal["auto", "ct"] = "auto",
    gene_ids: GeneIds | None = None,
    outliers: Literal["missing", "keep"] = "missing",
    controls: OneOrMany = (),
    pattern: str | None = None,
    column_numbers: bool | None = None,
    samples: TableSource | None = None,
    batch: OneOrMany = (),
    covariates: OneOrMany = (),
    keep: OneOrMany = (),
    genes_in_rows: bool | None = None,
    layer: str | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    discretise: str | None = None,
    levels: int | None = None,
) -> Dataset:
    r"""Read a table with a row per sample, a column per gene, and what was done to each row.

    The result's ``notes`` say how the input was understood. Large input is not copied into
    memory, so leave a large DataFrame, AnnData or .h5ad file unchanged while the result is in use.

    Parameters
    ----------
    source
        A DataFrame, an AnnData, a file (delimited text, plain or gzipped; Excel; Parquet; .h5ad),
        or a list of these. Several files without labels are one condition each, named by the file.
    targets
        The column that names each row's perturbation or condition, in the table, in ``obs`` or
        in the sample sheet. Without it, all rows are observations.
    design
        A table of condition, target and, optionally, kind and direction. Without it, a variable's
        name targets that variable, "A+B" targets both, the usual words for a control target
        nothing, and any other label is a perturbation of something unmeasured.
    kind
        "hard", "soft", "activity" or "auto": how perturbations act, where the design does not say.
    ignore
        Columns that are not variables.
    discrete
        True, False, or the discrete columns. By default each is judged by what the table holds.
    guides
        The column that names each row's guides; or calls or counts of guides, as a file, a
        DataFrame or an AnnData, or a list of these with one per lane. By default a column that
        plainly holds guides is used, or the guide features of the matrix; False uses neither.
        Without ``targets``, a guide's target is that of the feature reference, or in its name.
    context
        A column such as cell line or stimulus. Each context has its own controls and effects.
    subject
        The column of independent units: donors, animals, clones or wells. Errors come from how
        these differ. By default it is found from how the columns nest.
    dose, time
        Columns of amounts. Each level of a treatment is a condition, and is compared with the
        controls of its own level. By default they are recognised by their headings or units.
    phenotypes
        Columns to test that are not genes, such as a score, a cell-cycle phase or a cluster.
    scale
        What the values are: "counts", "linear", "log" (natural), "log2", "log10", or "ct" for
        qPCR's cycles. By default, what the input says or the values show.
    gene_ids
        A table of genes' ids and symbols, where the labels use one and the columns the other.
    outliers
        Codes such as -999, and single values far from all others, are "missing"; or "keep" them.
    controls
        The labels of the controls. By default, the usual words for one.
    pattern
        A regular expression whose first group is the target, as ``(.+)_g\d+`` for STAT1_g2.
    column_numbers
        Whether labels are the numbers of the targets' columns, with 0 for none. By default they
        are so only in a column named INT.
    samples
        A sample sheet. It is joined by the column whose names the data share.
    batch, covariates
        Columns to adjust for: categories, and quantities or categories. By default the batches
        are the columns headed batch, lane, plate, replicate or the like.
    keep
        Columns that are variables even though they look like annotations, or are in ``obs``.
    genes_in_rows
        Whether each row is a gene. By default it is if the first column is headed "gene" or the
        like, or if the sample sheet names the columns. The samples' names are then the column
        "sample" and, without replicate numbers, the column "condition".
    layer
        The layer of an AnnData, or "raw". By default, X.
    sheet
        The sheet of a workbook that has several tables.
    decimal
        "." or ",", for numbers such as 1,234 that leave the decimal mark ambiguous.
    discretise, levels
        "quantile" or "hartemink", to cut continuous variables into ``levels`` (3) ordered levels.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"ko": ["WT", "A", "A+B"], "A": [1.2, 0.1, 0.2], "B": [2.1, 1.3, 0.1]})
    >>> read(table, targets="ko")
    Dataset(3 rows, 2 variables, 3 conditions)
    """
    choose("kind", kind, dict.fromkeys(get_args(Kind)))
    choose("scale", scale, dict.fromkeys(("auto", "ct", *get_args(Scale))))
    choose("outliers", outliers, dict.fromkeys(("missing", "keep")))
    if decimal is not None:
        choose("decimal", decimal, dict.fromkeys(".,"))
    if discretise is not None:
        choose("discretise", discretise, cutting.METHODS)
    elif levels is not None:
        raise InputError("levels only applies with the discretise option: quantile or hartemink.")
    lists = ignore, keep, batch, context, covariates, subject, dose, time, phenotypes
    roles = Roles.given(targets, discrete, *lists)
    plan = None if design is None else open_design(design, roles.targets)
    options = LabelOptions(
        roles.targets, plan, kind, listed(controls), pattern, column_numbers, gene_ids
    )

    # Open the input, and arrange it with a row per sample.
    named = listed(guides if isinstance(guides, str) else None)
    is_column = named and not Path(guides).expanduser().exists()
    named += listed(options.planned_heading)
    request = Request(
        targets=roles.targets,
        wanted=(*roles.design, *roles.phenotypes, *roles.variables, *named),
        ignore=roles.ignore,
        genes_in_rows=genes_in_rows,
        layer=layer,
        sheet=sheet,
        decimal=decimal,
        row_names=not (guides is None or guides is False or is_column),
        notices=lambda heading: names_guides(heading) or names_batch(heading),
    )
    table = arrange(source, request, samples)

    # Find what was done to each row, and which columns are variables.
    roles, calls = find_guides(table, roles.found_in(table), options, source, guides)
    options, unused = replace(options, column=roles.targets), None
    if roles.targets is None and calls is None:
        columns, unused = choose_columns(table, roles, None, ()), worth_asking(table, roles)
        conditions, labels, notes, carried = observations(table, unused, options)
    else:
        table, roles = split_amounts(table, roles, options)
        table, written = read_labels(table, calls, options)
        columns = choose_columns(table, roles, written.words, targets_written(written, options))
        conditions, labels, notes, carried = find_conditions(table, columns, written, options)

    # Judge the values, and then the columns beside them.
    stated = (plan and design_scale(plan)) or table.scale
    if outliers == "missing":
        columns = without_outliers(columns, conditions, labels, table.place)
        if scale != "counts" and (quantified := without_zeros(columns, conditions)):
            # Like counts, intensities have a depth in each sample, and are compared as logarithms.
            columns = quantified
            stated = "counts" if columns.numbers.profile.high.max() > LARGEST_LOG else stated
    data, scaled = make_dataset(table, columns, roles, conditions, labels)
    data = noted(data, *notes, guides=carried, unused_labels=unused)
    data = with_scale(data, scaled, scale, stated)
    data = with_design(data, table, roles, columns.spare, options.has_named_controls)
    if discretise is None:
        return data
    return cutting.discretise(data, discretise, 3 if levels is None else levels)


def as_dataset(data: Any) -> Dataset:
    """A Dataset as it is, and anything else as ``read`` understands it."""
    return data if isinstance(data, Dataset) else read(data)
