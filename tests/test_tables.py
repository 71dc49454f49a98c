import csv
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from trephine import spreadsheets
from trephine.errors import InputError
from trephine.tables import read_table, write_table

NAMES = ["007", "1e5", "=1+1", "'=x", "-a", "+49", "@me", "NA", 'é, "b"; c', "two\nlines", "#N/A"]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_text_and_numbers_come_back_as_written(tmp_path, name):
    frame = pd.DataFrame({"slide": NAMES, "=x": [np.nan, -1 / 4, *range(9)], "n": range(11), "reviewed": True})
    write_table(tmp_path / name, frame)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), frame)


def test_no_cell_is_a_formula_and_missing_values_are_empty(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@a", None], "value": [-1.5, np.inf, np.nan], "n": 1})
    write_table(tmp_path / "t.csv", frame)
    write_table(tmp_path / "t.xlsx", frame)
    with (tmp_path / "t.csv").open(newline="") as file:
        assert [row[:2] for row in csv.reader(file)] == [["'=name", "value"], ["'=1+1", "-1.5"], ["'@a", ""], ["", ""]]
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"][:3]} == {"s"}


@pytest.mark.parametrize(
    "text",
    [
        "slide,age\n007,1.5\n08,\n",
        "\ufeffSlide ; AGE\r\n 007 ; 1,5\r\n;\r\n08;n/a",
        "slide\tage\t\t\n007\t1.5\t\t\n08\n",
        'Marrow study, 2026\n\nslide,age\n"=""007""","1,5"\nslide,age\n08,NA\n',
        "sep=;\nslide;age\n007;1,500\n08;-\n",
        ",slide,age\n0,007,1.5\n1,08,\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    found = read_table(tmp_path / "t.csv", required=["slide", "age"])
    pd.testing.assert_frame_equal(found, pd.DataFrame({"slide": ["007", "08"], "age": [1.5, np.nan]}))


def test_thousands_that_are_set_off_by_spaces(tmp_path):
    (tmp_path / "t.csv").write_bytes("slide\tn\tarea\na\t12\u202f345\t1,234\nb\t1 000,5\t2".encode())
    assert read_table(tmp_path / "t.csv").to_numpy().tolist() == [["a", 12345, 1.234], ["b", 1000.5, 2]]


def test_a_workbook_as_it_looks_on_screen(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in ["Marrow study"], [], ["Slide", "Cellularity"], [7, 0.01], [12.0, 60]:
        sheet.append(row)
    sheet["A4"].number_format, sheet["B4"].number_format = "000", "0%"
    book.save(tmp_path / "t.XLSX")
    found = read_table(tmp_path / "t.XLSX", required=["slide", "cellularity"])
    assert found.to_numpy().tolist() == [["007", "1%"], ["12", "60"]]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.XLSX")
    with pytest.raises(InputError, match="2 sheets"):
        read_table(tmp_path / "t.XLSX", required=["slide"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"name,age\na,1", "columns slide; its first row has 'name', 'age'"),
        ("t.csv", "slide\né".encode("cp1252"), "not UTF-8"),
        ("t.csv", "slide\na".encode("utf-16-le"), "not UTF-8"),
        ("t.csv", b"slide,age\na,1,5", "row 2 has 3 cells"),
        ("t.csv", b"slide,Slide\na,b", "'slide' twice"),
        ("t.csv", b'slide,n\na,"1,234"\nb,900', "'1,234' may mark decimals or thousands"),
        ("t.csv", b"slide;n\na;1.234\nb;9,5", "may mark decimals or thousands"),
        ("t.csv", b'slide,n\na,"open\nb,2\n', "quot"),
        ("t.csv", b"slide;n;area\na;1.234;0,5", "'1.234' may mark decimals or thousands"),
        ("t.xlsx", b"slide\na", "not an xlsx workbook"),
        ("t.xls", b"\xd0\xcf", "Save it as .xlsx"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_table(tmp_path / name, required=["slide"])


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "MAX_BYTES", 2**20)
    monkeypatch.setattr(spreadsheets, "MAX_CELLS", 1000)
    (tmp_path / "long.csv").write_text("slide,a\n" + "a,1\n" * 600)
    (tmp_path / "large.csv").write_text("slide\n" * 2**18)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("xl/sharedStrings.xml", " " * 2**21)
    write_table(tmp_path / "long.xlsx", pd.DataFrame({"a": range(1000)}))
    for name, cause in (
        ("long.xlsx", "1,000 cells"),
        ("long.csv", "1,000 cells"),
        ("large.csv", "larger than"),
        ("packed.xlsx", "unpacks to"),
    ):
        with pytest.raises(InputError, match=cause):
            read_table(tmp_path / name)
