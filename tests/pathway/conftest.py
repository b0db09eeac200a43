from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def liver():
    """200 simulated samples of the liver pathway, with a response of each kind."""
    return pd.read_csv(Path(__file__).parent / "reference" / "data.csv")
