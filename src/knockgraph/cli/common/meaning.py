"""The groups and gene sets that the commands write and show beside their results."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from knockgraph.cli.common.console import say, show_table
from knockgraph.cli.common.files import as_csv

if TYPE_CHECKING:
    import pandas as pd

    import knockgraph as kg
    from knockgraph.pathway.gene_sets import Sets

FILES = GENE_SETS, GROUPS, SIMILARITY = "gene_sets.csv", "groups.csv", "similarity.csv"
MOST_PARTNERS = 20
MOST_SHOWN = 15
_MOST_MEMBERS_SHOWN = 10


def read_sets(path: Path | None) -> Sets | None:
    """Read before the long work, so that a faulty file stops a command early."""
    from knockgraph.io.gmt import read_gmt

    return None if path is None else read_gmt(path)


@dataclass(frozen=True)
class Meaning:
    """A screen's effects, if anything was perturbed, and a table of `enrich`."""

    effects: kg.Effects | None
    gene_sets: pd.DataFrame

    @classmethod
    def of(cls, results: kg.Effects | kg.Network, sets: Sets | None) -> Meaning:
        """With the significant gene sets."""
        from knockgraph.network.enrichment import effects_of, labels

        return cls(effects_of(results), labels(results, sets))

    def files(self) -> dict[str, str | bytes]:
        from knockgraph.effects.similarity import nearest_partners

        tables = {GENE_SETS: self.gene_sets} if self.gene_sets.attrs["sets"] else {}
        if self.effects is not None and len(self.effects.change) > 1:
            tables[GROUPS] = self.effects.groups
            tables[SIMILARITY] = nearest_partners(self.effects.similarity, MOST_PARTNERS)
        return {name: as_csv(table, "%.4g") for name, table in tables.items()}

    def show(self, per_name: int = 1, most: int = MOST_SHOWN) -> None:
        """Print the groups, and each name's best sets."""
        from knockgraph.effects.significance import FDR

        if self.effects is not None and self.effects.groups["group"].notna().any():
            members = self.effects.groups.groupby("group")["perturbation"].agg(_some_of)
            say("\nPerturbations that act alike:")
            show_table(members.rename("members").reset_index(), most=most)
        called = self.gene_sets[self.gene_sets["q_value"] <= FDR]
        if len(called):
            best = called.groupby(["kind", "name"]).head(per_name)
            strongest = best.groupby(["kind", "name"])["q_value"].transform("min")
            best = best.loc[strongest.sort_values(kind="stable").index]
            say("\nGene sets that stand out:")
            show_table(best[["kind", "name", "gene_set", "direction", "q_value"]], most=most)
        elif self.gene_sets.attrs["sets"]:
            say(f"\nNo gene set stands out at a false discovery rate of {FDR:.0%}.")
        say(*self.gene_sets.attrs["notes"])


def _some_of(names: pd.Series) -> str:
    more = len(names) - _MOST_MEMBERS_SHOWN
    return ", ".join(names.head(_MOST_MEMBERS_SHOWN)) + f" and {more:,} more" * (more > 0)
