"""Time and memory of reading large input.

python -m benchmarks.reading [CASE ...]
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from knockgraph.data.reading import read


def screen(cells: int, genes: int) -> pd.DataFrame:
    values = np.random.default_rng(0).random((genes, cells)).T
    frame = pd.DataFrame(values, columns=[f"G{k}" for k in range(genes)], copy=False)
    frame.insert(0, "target", np.resize(["control", *frame.columns[:100]], cells))
    return frame


def saved(path: Path, write: Callable[[Path], object]) -> Path:
    write(path)
    return path


def h5ad(folder: Path, values: object) -> Path:
    cells = np.arange(values.shape[0]).astype(str)
    obs = pd.DataFrame({"target": pd.Categorical(np.resize(["NT", "1", "2"], len(cells)))}, cells)
    return saved(folder / "cells.h5ad", anndata.AnnData(values, obs).write_h5ad)


def transcriptome(cells: int, genes: int, per_cell: int) -> sparse.csr_matrix:
    rng, step = np.random.default_rng(0), genes // per_cell
    columns = np.arange(per_cell) * step + rng.integers(step, size=(cells, per_cell))
    counts = rng.geometric(0.5, columns.size).astype(np.float32)
    ends = np.arange(cells + 1) * per_cell
    return sparse.csr_matrix((counts, columns.ravel(), ends), (cells, genes))


def write_csv(path: Path) -> None:
    header, rows = screen(2000, 500).round(5).to_csv(index=False).split("\n", 1)
    path.write_text(f"{header}\n{rows * 10}")


CASES: dict[str, Callable[[Path], object]] = {
    "frame": lambda _: screen(152_000, 1000),
    "csv": lambda folder: saved(folder / "cells.csv", write_csv),
    "parquet": lambda folder: saved(folder / "cells.parquet", screen(20_000, 500).to_parquet),
    "h5ad": lambda folder: h5ad(folder, np.random.default_rng(0).random((100_000, 60))),
    "h5ad-tenfold": lambda folder: h5ad(folder, np.random.default_rng(0).random((1_000_000, 60))),
    "transcriptome": lambda folder: h5ad(folder, transcriptome(20_000, 30_000, 1500)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    for name in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder:
            source = CASES[name](Path(folder))
            start = time.perf_counter()
            data = read(source, "target")
            reading = time.perf_counter() - start
            for _ in data.rows.blocks():
                pass
            passing = time.perf_counter() - start - reading
            line = f"{name:14} {data}: read {reading:.2f} s, each later pass {passing:.2f} s"
            if name not in ("csv", "parquet"):  # tracing would miss Arrow's memory, or crawl
                tracemalloc.start()
                read(source, "target")
                line += f", {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB allocated at most"
                tracemalloc.stop()
            print(line, flush=True)


if __name__ == "__main__":
    main()
