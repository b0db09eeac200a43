"""A race: one data set with a known graph, and the programs that run on it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

import knockgraph as kg
from benchmarks.peers.entrants import Outcome
from knockgraph.graph.equivalence import extend_to_dag, pattern_of

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
PEERS = ["flopsearch==0.3.0", "andrey-core==0.10.0", "pyagrum==3.3.1", "pandas"]

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1")


@dataclass(frozen=True)
class Entrant:
    """``function`` is "module:name" in `entrants`. ``r_package`` is one that it needs."""

    name: str
    function: str
    options: Mapping[str, object] = field(default_factory=dict)
    r_package: str | None = None

    @property
    def is_ours(self) -> bool:
        return "ours" in self.function.split(":")

    def is_available(self) -> bool:
        if self.r_package is None:
            return True
        check = ["Rscript", "-e", f"library({self.r_package})"]
        return (
            bool(shutil.which("Rscript"))
            and not subprocess.run(check, capture_output=True).returncode
        )


@dataclass(frozen=True)
class Case:
    """``make(seed)`` gives a table of numbers and the true graph. Ours at the peers' prior
    comes first.

    ``score`` holds the keywords of ``kg.score``, by which every entrant's graph is scored.
    """

    name: str
    make: Callable[[int], tuple[pd.DataFrame, object]]
    entrants: Sequence[Entrant]
    score: Mapping[str, object]


def install_peers(folder: Path, packages: list[str] = PEERS) -> Path:
    """The Python of the peers' own environment, which is made if need be."""
    python, receipt = folder / "bin" / "python", folder / "peers.txt"
    if not (receipt.is_file() and receipt.read_text().split() == packages):
        print(f"Installing the peers in {folder}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        receipt.write_text("\n".join(packages))
    return python


def run_case(case: Case, seed: int, peers_python: Path | None) -> Iterator[dict[str, object]]:
    """A row of results for the true graph, and for each entrant that can run."""
    frame, truth = case.make(seed)
    values = frame.drop(columns="target", errors="ignore")
    labels = {"target": frame["target"].to_numpy(str)} if "target" in frame else {}
    data = kg.read(frame, **({"targets": "target", "kind": "hard"} if labels else {}))
    true_dag = kg.read_graph(truth).has_edge(data.nodes)
    true_class = pattern_of(true_dag, data.targeted)

    def accuracy(pattern):
        dag = extend_to_dag(pattern)
        # A DAG stands for its class; a pattern is taken as it is.
        found = pattern_of(dag, data.targeted) if (dag == pattern).all() else pattern
        wrong = found != true_class
        score = kg.score(data, kg.Graph.from_matrix(dag, data.nodes), **case.score)
        return {"SHD": int(np.triu(wrong | wrong.T).sum()), "score": score}

    yield {"program": "the true graph", **accuracy(true_dag)}
    with tempfile.TemporaryDirectory() as folder:
        columns = values.columns.to_numpy(str)
        np.savez(Path(folder, "data.npz"), values=values.to_numpy(), columns=columns, **labels)
        for entrant in case.entrants:
            python = sys.executable if entrant.is_ours else peers_python
            if python is not None and entrant.is_available():
                seconds, megabytes, pairs = _run(python, entrant, folder)
                pattern = kg.read_graph(pairs).has_edge(data.nodes)
                yield {
                    "program": entrant.name,
                    "seconds": seconds,
                    "MB": megabytes,
                    **accuracy(pattern),
                }


def run_module(python: str | Path, module: str, *arguments: str) -> None:
    """On one thread."""
    settings = {**os.environ, **_ONE_THREAD}
    subprocess.run([python, "-m", module, *arguments], check=True, cwd=ROOT, env=settings)


def _run(python: str | Path, entrant: Entrant, folder: str) -> Outcome:
    options = json.dumps(dict(entrant.options))
    run_module(python, "benchmarks.peers.worker", folder, entrant.function, options)
    return Outcome(*json.loads(Path(folder, "outcome.json").read_text()))
