"""Options that commands share are declared once, and each command still shows their help."""

import pytest

from knockgraph.cli.main import main


@pytest.mark.parametrize(
    ("command", "flag", "text"),
    [
        ("learn", "--alpha", "For pc and sgs: the level of each test."),
        ("search", "--alpha", "For pc and sgs: the level of each test."),
        ("effects", "--threads", "How many threads to use."),
        ("check", "--dose", "A column of doses."),
        ("suggest", "--out", "A CSV file for the table."),
        ("nearest", "--targets-file", "The same from a file"),
        ("predict", "--shift", "GENE=AMOUNT adds to a gene"),
        ("simulate", "--rows", "The number of unperturbed rows."),
    ],
)
def test_an_option_is_shown_with_its_help(command, flag, text, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert main([command, "--help"]) == 0
    assert any(flag in row and text in row for row in capsys.readouterr().out.splitlines())
