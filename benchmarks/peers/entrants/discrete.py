"""Searches with BDeu and an equivalent sample size of 1, on columns of state numbers."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.peers.entrants import Outcome

HILL_CLIMB = """
library(bnlearn)
rows <- read.csv(commandArgs(TRUE)[1], colClasses = "factor", check.names = FALSE)
seconds <- system.time(found <- hc(rows, score = "bde", iss = 1))[["elapsed"]]
cat(seconds, sum(gc()[, 6]), "\\n")
write.table(arcs(found), quote = FALSE, row.names = FALSE, col.names = FALSE)
"""


def agrum(frame, timed_reading=False):
    """Greedy hill climbing. The time leaves out reading the DataFrame, unless ``timed_reading``."""
    import pyagrum

    def read():
        learner = pyagrum.BNLearner(frame)
        learner.useScoreBDeu()
        learner.useNoPrior()
        learner.useGreedyHillClimbing()
        return learner

    pyagrum.setNumberOfThreads(1)
    learner = read()
    name = learner.nameFromId
    return (
        lambda: (read() if timed_reading else learner).learnDAG(),
        lambda dag: [(name(a), name(b)) for a, b in dag.arcs()],
    )


def bnlearn(frame):
    """Hill climbing. R times the search alone, and counts only its own heap."""

    def call():
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(Path(folder, "rows.csv"), index=False)
            Path(folder, "climb.R").write_text(HILL_CLIMB)
            printed = subprocess.check_output(
                ["Rscript", "climb.R", "rows.csv"], cwd=folder, text=True
            )
        figures, *pairs = (line.split() for line in printed.splitlines())
        return Outcome(*map(float, figures), pairs)

    return call, None
