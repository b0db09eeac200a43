"""Runs one entrant on one data set, in a process of its own and in the entrant's environment."""

import json
import math
import pkgutil
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers.entrants import Outcome

WARM_UP_COLUMNS = 14
"""Enough for every program to load or compile the code that the timed call needs."""

REPEAT_WITHIN_SECONDS = 2.0
MOST_REPEATS = 20


def measure(entrant, frame, options):
    """The least time of a few calls, and the process's peak memory, data and imports included."""
    call, _ = entrant(frame.iloc[:, :WARM_UP_COLUMNS], **options)
    call()
    call, to_pairs = entrant(frame, **options)
    times = []
    while len(times) < MOST_REPEATS and sum(times) < REPEAT_WITHIN_SECONDS:
        start = time.perf_counter()
        result = call()
        if isinstance(result, Outcome):
            return result
        times.append(time.perf_counter() - start)
    return Outcome(min(times), peak_megabytes(), to_pairs(result))


def peak_megabytes():
    """On Linux only. getrusage would count the memory of the process that started this one."""
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(peak[1]) / 1024 if peak else math.nan


if __name__ == "__main__":
    folder, function, options = Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
    with np.load(folder / "data.npz") as saved:
        table = pd.DataFrame(saved["values"], columns=saved["columns"].tolist())
        if "target" in saved:
            table.insert(0, "target", saved["target"].tolist())
    outcome = measure(pkgutil.resolve_name(f"benchmarks.peers.entrants.{function}"), table, options)
    (folder / "outcome.json").write_text(json.dumps(outcome))
