"""The options of ``kg.read``, shared by every command that reads data."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from inspect import signature
from pathlib import Path
from typing import Any, Literal

import knockgraph as kg
from knockgraph._runtime.errors import InputError
from knockgraph.cli.common.options import Repeated, Switch, given, option_group


@option_group("Reading the data")
class ReadOptions:
    """How to read a table."""

    targets: str | None = None
    """The column that names each row's perturbation or condition."""
    design: Path | None = None
    """A table with the columns condition and target, and optionally kind and direction."""
    kind: Literal["auto", "hard", "soft", "activity"] = "auto"
    """How perturbations act, where the design does not say."""
    guides: Repeated[str] = ()
    """The column that names each row's guides, or a file of calls or counts; repeat it for
    lanes."""
    context: Repeated[str] = ()
    """A column such as cell line or stimulus. Each context has its own controls and effects."""
    subject: Repeated[str] = ()
    """The column of independent units, such as donors or animals. By default it is found."""
    dose: str | None = None
    """A column of doses. Each dose of a treatment is a condition."""
    time: str | None = None
    """A column of times. Each is compared with its own controls."""
    phenotypes: Repeated[str] = ()
    """Columns to test that are not genes, such as a score or a cell-cycle phase."""
    scale: Literal["auto", "counts", "linear", "log", "log2", "log10", "ct"] = "auto"
    """What the values are; log is natural, and ct is qPCR's. By default, what the values show."""
    gene_ids: Path | None = None
    """A table of genes' ids and symbols, where the labels use one and the columns the other."""
    outliers: Literal["missing", "keep"] = "missing"
    """What becomes of codes such as -999, and of single values far from all others."""
    controls: Repeated[str] = ()
    """The label of the controls. Repeat the option for several."""
    pattern: str | None = None
    r"""A regular expression whose first group is the target, as '(.+)_g\d+' for STAT1_g2."""
    column_numbers: bool | None = None
    """Labels are the numbers of the targets' columns, with 0 for none."""
    samples: Path | None = None
    """A sample sheet, joined to the data by the samples' names."""
    batch: Repeated[str] = ()
    """Columns of batches to adjust for, with commas between. By default, those so headed."""
    covariates: Repeated[str] = ()
    """Further columns to adjust for."""
    ignore: Repeated[str] = ()
    """Columns that are not variables."""
    keep: Repeated[str] = ()
    """Columns that are variables even though they look like annotations."""
    discrete: Repeated[str] = ()
    """The columns that are discrete. By default each is judged by what the table holds."""
    all_discrete: Switch = False
    """Every variable is discrete."""
    continuous: Switch = False
    """Every variable is continuous."""
    discretise: Literal["quantile", "hartemink"] | None = None
    """Cut continuous variables into ordered levels."""
    levels: int | None = None
    """How many levels to cut into; 3 by default."""
    genes_in_rows: bool | None = None
    """Each row is a gene. By default this is judged from the first column's heading."""
    layer: str | None = None
    """The layer of an .h5ad file, or raw."""
    sheet: str | None = None
    """The sheet of a workbook that has several tables."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where numbers such as 1,234 leave it ambiguous."""

    def inputs(self, paths: Sequence[Path]) -> list[Path | str | None]:
        """Every file that ``read`` may open, which no output may replace."""
        guides = filter(os.path.exists, self.guides)
        return [*paths, self.design, self.samples, self.gene_ids, *guides]

    def read(self, paths: Sequence[Path] | Path) -> "kg.Dataset":
        """The data in these files. Perturbed rows are pooled only if the user says so."""
        data = self.look(paths)
        if data.unused_labels is not None:
            column = shlex.quote(data.unused_labels)
            raise InputError(
                f"The column {data.unused_labels!r} seems to say what was perturbed. Add "
                f"--targets {column} to use it, or --ignore {column} to pool all rows."
            )
        return data

    def look(self, paths: Sequence[Path] | Path) -> "kg.Dataset":
        """The data in these files, even if ``--targets`` seems to have been forgotten."""
        options = asdict(self)
        every, none = options.pop("all_discrete"), options.pop("continuous")
        if every + none + bool(self.discrete) > 1:
            raise InputError("Give only one of --discrete, --all-discrete and --continuous.")
        options["discrete"] = every if every or none else self.discrete or None
        options["guides"] = self.guides[0] if len(self.guides) == 1 else self.guides or None
        return kg.read(paths, **options)

    def either(self, paths: Sequence[Path], se: Path | None = None) -> "kg.Dataset | kg.Effects":
        """Effects if there is ``se``, or if the files hold them and no option speaks of samples."""
        from knockgraph.effects.reading import holds_effects

        options = given(self)
        for_samples = sorted(options.keys() - signature(kg.read_effects).parameters.keys())
        if se is None and (for_samples or not holds_effects(list(paths), self.targets)):
            return self.read(list(paths))
        if for_samples:
            name = for_samples[0].replace("_", "-")
            raise InputError(f"--se is for a table of effects, and --{name} for samples. Drop one.")
        if len(self.context) > 1:
            raise InputError("A table of effects takes one --context column.")
        if self.context:
            options["context"] = self.context[0]
        return kg.read_effects(list(paths), se, **options)

    def effects(self, paths: Sequence[Path], se: Path | None = None, **how: Any) -> "kg.Effects":
        """The effects that these files hold, or those estimated from their samples."""
        found = self.either(paths, se)
        return found if isinstance(found, kg.Effects) else kg.estimate_effects(found, **how)


USUAL_READING = ReadOptions()
