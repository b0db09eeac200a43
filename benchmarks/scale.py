"""Time and memory of the whole default ``learn``, report included, as screens grow.

python -m benchmarks.scale genes [100 300 1000]   150 cells a gene, beside one XᵀX
python -m benchmarks.scale cells                  60 genes, from 11,000 to 1,100,000 cells

Each run is a process of its own that reads an .h5ad file, so its peak memory is its own.
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import knockgraph as kg

SHARED = Path(__file__).parents[2] / "shared"


def write_screen(folder: Path, genes: int, scale: int) -> None:
    import anndata

    simulate = runpy.run_path(str(SHARED / "screens.py"))["screen"]
    cells, truth = simulate(genes, controls=2000 * scale, per_target=150 * scale)
    obs = cells[["target"]].astype("category").rename(index=str)
    values = cells.iloc[:, 1:].to_numpy()
    var = pd.DataFrame(index=cells.columns[1:].astype(object))
    anndata.AnnData(np.ascontiguousarray(values), obs=obs, var=var).write_h5ad(
        folder / "cells.h5ad"
    )
    truth.to_csv(folder / "truth.csv", index=False)
    start = time.perf_counter()
    values.T @ values
    print(json.dumps({"genes": genes, "cells": len(cells), "XᵀX, s": time.perf_counter() - start}))


def learn_screen(folder: Path) -> None:
    from knockgraph.cli.main import main

    start = time.perf_counter()
    command = ["learn", folder / "cells.h5ad", "--targets", "target", "-o", folder / "out"]
    if main([str(word) for word in command]):
        sys.exit(1)
    seconds = time.perf_counter() - start
    status = Path("/proc/self/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    found = kg.compare(folder / "out" / "network.json", folder / "truth.csv")
    figures = {
        "learn, s": seconds,
        "peak, GB": peak,
        "precision": found.precision,
        "recall": found.recall,
    }
    print(json.dumps(figures))


def in_new_process(function: str, folder: str, *numbers: int) -> dict[str, float]:
    call = f"import sys, benchmarks.scale as b; b.{function}(b.Path(sys.argv[1]), *{numbers})"
    done = subprocess.run([sys.executable, "-c", call, folder], check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout.splitlines()[-1])


def measure(genes: int, scale: int = 1) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        made = in_new_process("write_screen", folder, genes, scale)
        return made | in_new_process("learn_screen", folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("growing", choices=["genes", "cells"])
    parser.add_argument("genes", nargs="*", type=int, default=[100, 300, 1000])
    arguments = parser.parse_args()
    measure(30)  # compiles
    if arguments.growing == "genes":
        rows = [measure(genes) for genes in arguments.genes]
    else:
        rows = [measure(60, scale) for scale in (1, 10, 100)]
    print(pd.DataFrame(rows).round(3).to_string(index=False))
