"""Race knockgraph against its peers, on one thread, and print time, memory and accuracy.

SHD is between equivalence classes. "ratio" is a program's time over ours with the uniform prior,
which is what the peers maximise.
"""

import argparse
import fnmatch
import importlib
import pkgutil
from pathlib import Path

from benchmarks.peers import cases
from benchmarks.peers.race import ROOT, install_peers, run_case

CASES = [
    case
    for module in pkgutil.iter_modules(cases.__path__, f"{cases.__name__}.")
    for case in importlib.import_module(module.name).CASES
]
FORMATS = {"seconds": ".4f", "ratio": ".1f", "MB": ".0f", "SHD": "d", "score": ".1f"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    names = ", ".join(case.name for case in CASES)
    parser.add_argument(
        "cases", nargs="*", default=["*"], help=f"patterns; all by default: {names}"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="run no peers")
    parser.add_argument("--environment", type=Path, default=ROOT / ".venv-peers")
    arguments = parser.parse_args()
    chosen = [c for c in CASES if any(fnmatch.fnmatch(c.name, p) for p in arguments.cases)]
    if not chosen:
        parser.error(f"no such case. The cases are: {names}")
    python = None if arguments.alone else install_peers(arguments.environment.absolute())

    print(f"{'case':<22}{'program':<26}" + "".join(f"{column:>12}" for column in FORMATS))
    for case in chosen:
        ours = None
        for row in run_case(case, arguments.seed, python):
            if "seconds" in row:
                ours = ours or row["seconds"]
                row["ratio"] = row["seconds"] / ours
            cells = (format(row[key], spec) if key in row else "" for key, spec in FORMATS.items())
            line = f"{case.name:<22}{row['program']:<26}" + "".join(f"{c:>12}" for c in cells)
            print(line, flush=True)


main()
