import runpy
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data, which is not part of the project."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data are absent")
    return SHARED / "data"


@pytest.fixture(scope="session")
def screen():
    """``screen(scenario, genes, seed=)`` gives (cells, truth) from the independent simulator."""
    if not (SHARED / "screens.py").is_file():
        pytest.skip("the independent simulator is absent")
    module = runpy.run_path(str(SHARED / "screens.py"))

    def simulate(scenario, genes=50, **settings):
        return module["screen"](genes, **{**module["SCENARIOS"][scenario], **settings})

    return simulate
