"""The options that say which experiments were done, for the commands that need no data."""

import sys
from pathlib import Path
from typing import Any, Literal

import knockgraph as kg
from knockgraph._runtime.errors import InputError, listing
from knockgraph.cli.common.options import Words, option_group


@option_group("Experiments")
class ExperimentOptions:
    """The experiments that define an equivalence class."""

    targets: Words = ()
    """The perturbed conditions, each a gene or A+B."""
    design: Path | None = None
    """Instead of targets, a design table."""
    controls: bool = True
    """Whether there are also unperturbed samples."""
    kind: Literal["hard", "soft"] = "soft"
    """How the perturbations act. With controls, both kinds establish the same directions."""

    def as_keywords(self, *graphs: "kg.Graph") -> dict[str, Any]:
        """The keywords of `equivalence_class`, for questions about these graphs."""
        from knockgraph.data.labels.design import read_design

        keywords = {"targets": self.targets, "controls": self.controls, "kind": self.kind}
        if self.design is None:
            return keywords
        if self.targets:
            raise InputError("Give either --targets or --design, not both.")
        nodes = dict.fromkeys(node for graph in graphs for node in graph.nodes)
        conditions = read_design(self.design, nodes, self.kind).conditions
        targets = [target for condition in conditions for target in condition.targets]
        if absent := sorted({target.name for target in targets if target.name not in nodes}):
            print(
                f"Left out targets that are not in the graph: {listing(absent)}.", file=sys.stderr
            )
        return keywords | {
            "targets": [[t.name for t in c.targets if t.name in nodes] for c in conditions],
            "kind": "hard" if all(target.kind == "hard" for target in targets) else "soft",
        }


NO_EXPERIMENTS = ExperimentOptions()
