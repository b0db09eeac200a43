"""A small screen, and ways to compare what is read from it."""

import numpy as np
import pandas as pd

GENES = ["STAT1", "JAK2", "IRF1", "MYC"]


def small_screen(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(5, 2, (rows, len(GENES))).round(4), columns=GENES)
    frame.insert(0, "target", np.resize(["control", "STAT1", "JAK2", "STAT1+IRF1"], rows))
    return frame


def targets_of_rows(data):
    names = [tuple(target.name for target in c.targets) for c in data.conditions]
    return [names[k] for k in data.condition_of_row]


def targets_by_label(data):
    return {c.label: [target.name for target in c.targets] for c in data.conditions}


def assert_same(data, expected):
    assert data.variables == expected.variables
    assert data.states == expected.states
    assert data.inert == expected.inert
    assert targets_of_rows(data) == targets_of_rows(expected)
    np.testing.assert_array_equal(data.values, expected.values)


def noted(data, *words):
    """Whether one note holds all of these words."""
    return any(all(word in note for word in words) for note in data.notes)
