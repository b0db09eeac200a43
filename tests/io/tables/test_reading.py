import datetime
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockgraph import InputError, read
from knockgraph.io import text
from knockgraph.io.tables.cells import clean, to_number, to_numbers
from knockgraph.io.tables.layout import text_grid
from knockgraph.io.tables.reading import grid_table, read_table
from knockgraph.io.tables.writing import csv_text

pytestmark = pytest.mark.pandas


def table_of(content, expect=()):
    return grid_table(text_grid("t.csv", content.splitlines(keepends=True), expect))


@pytest.mark.parametrize(
    "content",
    [
        "condition,target\nA ko,A;B\nwt,\n",
        "condition,target\nA ko,A;B\nwt\n",
        "My design\nAuthor:,me\n\nCondition , TARGET\nA ko,A;B\nwt,\n",
        "# condition\ttarget\nA ko\tA;B\nwt\t\n",
        '"condition" "target"\n"1" "A ko" "A;B"\n"2" "wt" ""\n',
        'condition;target;\nA ko;"A;B";\n;;\nwt;;\n',
        "| condition | target |\n|---|---|\n| A ko | A;B |\n| wt | |\n",
    ],
)
def test_forms_of_a_small_table(content):
    table = table_of(content, expect=["condition", "target"])
    assert table.text("condition") == ["A ko", "wt"]
    assert table.text("target") == ["A;B", ""]


@pytest.mark.parametrize("foot", ["Total,4,6\nIn mg per ml\n", "In mg per ml\nTotal,4,6\n"])
def test_a_total_beside_a_footnote_is_no_sample(tmp_path, foot):
    (path := tmp_path / "t.csv").write_text(f"target,A,B\nWT,1.5,2.5\nA,2.5,3.5\n{foot}")
    assert read(path, "target").values.tolist() == [[1.5, 2.5], [2.5, 3.5]]


@pytest.mark.parametrize(("cell", "number"), [("7", 7), ("NA", np.nan), ("0,5", 0.5)])
def test_what_follows_the_first_rows_of_counts(tmp_path, cell, number):
    rows = "".join(f"WT;{k % 50};{k % 37}\n" for k in range(300))
    (path := tmp_path / "t.csv").write_text(f"target;A;B\n{rows}A;{cell};3\n")
    np.testing.assert_array_equal(read(path, "target").values[-2:], [[49, 3], [number, 3]])


def test_messages_count_the_lines_of_the_file():
    table = table_of('Title\n\nname,x\n"two\nlines",1\n\nb,oops\n')
    with pytest.raises(InputError, match=r"t\.csv, line 7, column 'x': 'oops' is not a number"):
        table.numbers("x")


@pytest.mark.parametrize(
    ("cell", "decimal", "number"),
    [
        ("−1.5", ".", -1.5),
        ("1,234.5", ".", 1234.5),
        ("1\u00a0234,5", ",", 1234.5),
        ("1.234", ",", 1234),
        ("1,5E-03", ",", 0.0015),
        ("1.5", ",", None),
        ("1,5", ".", None),
        ("1_2", ".", None),
        ("10²", ".", None),
    ],
)
def test_numbers(cell, decimal, number):
    assert to_number(cell, decimal) == number


SPELLINGS = [
    *("", " ", "NA", "NaN", "nan", "null", "ND", "-", "-Inf", "1e999", "1E-3", ".5", "-.5", "5."),
    *("+1", "007", "1,5", "1,234", "1.234", "1_2", "−1", "true", "[1]", '"1"', "1],[2", "NAN"),
]


@given(
    st.lists(
        st.sampled_from(SPELLINGS) | st.floats().map(repr) | st.integers().map(str), min_size=1
    ),
    st.sampled_from([".", ",", None]),
)
def test_many_numbers_are_read_as_each_one_is(cells, decimal):
    each = [to_number(cell, decimal) for cell in cells]
    together = to_numbers(";".join(cells), ";", decimal, (1, len(cells)))
    if None in each:
        assert together is None
    else:
        np.testing.assert_array_equal(together, [each])


@pytest.mark.parametrize("genes", [2, 30])
@pytest.mark.parametrize("form", [{}, {"quoting": 2}, {"sep": " ", "na_rep": "NA"}])
@pytest.mark.parametrize("position", [0, 1, 2])
def test_labels_in_any_column_leave_the_numbers_exact(tmp_path, genes, form, position):
    values = np.random.default_rng(0).normal(size=(150, genes))
    frame = pd.DataFrame(values).add_prefix("G")
    frame.insert(position, "target", np.resize(["WT", "G0"], 150))
    frame.to_csv(path := tmp_path / "t.csv", index=False, **form)
    np.testing.assert_array_equal(read(path, "target").values, values)


def test_thousands_are_not_guessed_where_they_look_like_whole_numbers(tmp_path):
    (path := tmp_path / "t.csv").write_text("A;B\n950;17\n2.000;3\n")
    with pytest.raises(InputError, match=r"line 3, column 'A'.*thousands"):
        read(path)


def test_a_frame_gives_numbers_as_they_are_and_names_as_text():
    table = read_table(pd.DataFrame({7124: [0.1, np.nan], "gene": [207.0, 208.0]}, ["a", "b"]))
    assert table.columns == ("", "7124", "gene")
    assert table.text("gene") == ["207", "208"]
    np.testing.assert_array_equal(table.numbers("7124"), [0.1, np.nan])
    nullable = read_table(pd.DataFrame({"a": [1, None], "b": [0.5, None]}).convert_dtypes())
    np.testing.assert_array_equal([nullable.numbers(k) for k in "ab"], [[1, np.nan], [0.5, np.nan]])


CELLS = st.text("'=+-@\",; aγ1\t\n", min_size=1, max_size=6).map(lambda cell: clean(cell + "z"))


@given(st.lists(CELLS, min_size=1, max_size=5))
def test_text_is_written_safely_and_comes_back(cells):
    written = csv_text(pd.DataFrame({"gene": cells, "effect": -1.5}))
    table = table_of(written, expect=["gene"])
    assert table.text("gene") == cells
    assert table.numbers("effect").tolist() == [-1.5] * len(cells)
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in table.cells[0])


@pytest.mark.parametrize("filler", [b"\n", b"0", b"0,0\n"])
@pytest.mark.parametrize("reader", [read_table, text.read_text])
def test_a_gzip_that_expands_without_bound(tmp_path, filler, reader):
    path = tmp_path / "small.csv.gz"
    path.write_bytes(gzip.compress(b"a,b\n") + gzip.compress(filler * 2**22) * 500)
    with pytest.raises(InputError, match="expands more than"):
        reader(path)


def test_a_workbook_that_expands_without_bound(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "small.xlsx"
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(InputError, match="stray cells"):
        read_table(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/filler.xml", bytes(2**25))
    with pytest.raises(InputError, match="expands more than"):
        read_table(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_longer_than_the_sample_for_its_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 64)
    for padding in range(4):
        content = "a" * padding + "IFN-γ\n" * 30
        (tmp_path / "t.txt").write_text(content, encoding)
        assert "".join(text.read_lines(tmp_path / "t.txt")) == content


def test_a_missing_file_offers_its_neighbour(tmp_path):
    (tmp_path / "design.csv").touch()
    with pytest.raises(InputError, match=r"Did you mean 'design\.csv'"):
        read_table(tmp_path / "desing.csv")


def test_merged_labels_numbers_and_dates_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["ko", 7124, datetime.date(2024, 3, 1)], ["A", 1.5, 2], [None, 0.1, "#N/A"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table.columns == ("ko", "7124", "2024-03-01")
    assert table.text("ko") == ["A", "A"]
    np.testing.assert_array_equal(table.numbers(2), [2, np.nan])
