"""Fuzz the reader of network.json. Anything but an InputError is a finding.

python -m fuzz.network CORPUS -max_total_time=600
"""

import contextlib
import shutil
import sys
from pathlib import Path

import atheris
import pandas  # noqa: F401  (imported first, so that it is not instrumented)

with atheris.instrument_imports(include=["knockgraph.network"]):
    from knockgraph.errors import InputError
    from knockgraph.network.loading import parse

FIXTURES = Path(__file__).parents[1] / "tests" / "network" / "fixtures"


def try_one(content: bytes) -> None:
    with contextlib.suppress(InputError):
        parse(content, "fuzzed.json")


if __name__ == "__main__":
    shutil.copytree(FIXTURES, sys.argv[1], dirs_exist_ok=True)
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()
