"""A cell has the same meaning in a workbook as in a CSV file."""

import csv
from zipfile import ZipFile

import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook

import ermakov as ek
from ermakov.inverse.datafile import read_densities

SUFFIXES = [".csv", ".xlsx"]


def create_workbook(**sheets):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


def write_rows(path, rows):
    if path.suffix == ".xlsx":
        create_workbook(data=rows).save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return path


def create_rows(cells):
    return [["t", "gamma"], *([index, cell] for index, cell in enumerate(cells))]


def replace_in_worksheet(path, old, new):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new) if "sheet1" in name else content)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,25", "2,5", "3,500"], [1.25, 2.5, 3.5]),
        (["1.250", "2.5", "3"], [1.25, 2.5, 3]),
        (["950.5", "1,250", "1,300.5"], [950.5, 1250, 1300.5]),
        (["950,5", "1.250", "1.300,5"], [950.5, 1250, 1300.5]),
        ([1.25, 2.125, 3.375], [1.25, 2.125, 3.375]),
        (["−1.5", " 2 ", "3  # checked"], [-1.5, 2, 3]),
    ],
)
def test_cells_have_same_values(tmp_path, suffix, cells, expected):
    path = write_rows(tmp_path / f"table{suffix}", create_rows(cells))
    assert_array_equal(ek.Table.read(path).values, expected)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,250", "2,500", "3,750"], "row 2, column 2: '1,250' could be 1250 or 1.25"),
        ([2.5, "3,500", 4.5], "row 3, column 2: '3,500' could be 3500 or 3.5"),
        (["2.5", "3,500", "4.5"], "row 3, column 2: '3,500' could be 3500 or 3.5"),
        ([2.5, "3,500", "4,000", 4.5], "row 3, column 2: '3,500' could be"),
        ([2.5, 3.5, "4,500"], "row 4, column 2: '4,500' could be"),
        (["2,5", "3.500", "4,5"], "row 3, column 2: '3.500' could be 3.5 or 3500"),
        ([1, "#DIV/0!", 3], "row 3, column 2: '#DIV/0!' is not a number"),
        ([1, True, 3], "row 3, column 2: 'True' is not a number"),
    ],
)
def test_invalid_cells_have_same_errors(tmp_path, suffix, cells, message):
    with pytest.raises(ek.InputError, match=message):
        ek.Table.read(write_rows(tmp_path / f"table{suffix}", create_rows(cells)))


def test_stored_numbers_do_not_depend_on_decimal_mark_of_text_cells(tmp_path):
    path = write_rows(tmp_path / "table.xlsx", create_rows([1.125, "2,5", 3.375]))
    assert_array_equal(ek.Table.read(path).values, [1.125, 2.5, 3.375])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_comment_rows_are_skipped(tmp_path, suffix):
    rows = [["# t", "gamma"], [0, 1], ["# 1", 9], [2, 3]]
    assert ek.Table.read(write_rows(tmp_path / f"table{suffix}", rows), "gamma")(1.0) == 2


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("index", [1, 2, 4])
def test_row_of_error_values_is_reported(tmp_path, suffix, index):
    rows = create_rows([1, 2, 3])
    rows.insert(index, ["#N/A", "#N/A"])
    with pytest.raises(ek.InputError, match=f"row {index + 1}, column 1: '#N/A'"):
        ek.Table.read(write_rows(tmp_path / f"table{suffix}", rows))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_column_of_error_values_is_reported_unless_ignored(tmp_path, suffix):
    rows = [["x", "a", "b"], [0, 1, "#REF!"], [1, 2, "#REF!"]]
    path = write_rows(tmp_path / f"table{suffix}", rows)
    with pytest.raises(ek.InputError, match="row 2, column 3: '#REF!'"):
        read_densities(path)
    assert_array_equal(read_densities(path, columns=["a"])[1], [[1, 2]])


@pytest.mark.parametrize(
    ("rows", "location"),
    [
        ([[0, 1, "=2*B2"], [1, 2, "=2*B3"]], "row 2, column 3"),
        ([[0, 1, 2], [1, 2, 4], ["=A3+1", "=B3+1", "=2*B4"]], "row 4, column 1"),
        ([["=0", "=1", "=2"], ["=1", "=2", "=4"]], "row 2, column 1"),
    ],
    ids=["last column", "last row", "all cells"],
)
@pytest.mark.parametrize("result", [b"<v />", b"<v>0</v>"], ids=["no result", "placeholder"])
def test_unevaluated_formula_is_reported(tmp_path, rows, location, result):
    path = write_rows(tmp_path / "table.xlsx", [["x", "a", "b"], *rows])
    replace_in_worksheet(path, b"<v />", result)
    with pytest.raises(ek.InputError, match=f"{location} is a formula with no stored result"):
        read_densities(path)


def test_unevaluated_formula_is_reported_without_recalculation_flag(tmp_path):
    workbook = create_workbook(data=[*create_rows([1, 2]), ["=2", "=3"]])
    workbook.calculation.fullCalcOnLoad = False
    workbook.save(path := tmp_path / "table.xlsx")
    with pytest.raises(ek.InputError, match="row 4, column 1 is a formula with no stored result"):
        ek.Table.read(path)


def test_formula_with_stored_result_is_read(tmp_path):
    path = write_rows(tmp_path / "table.xlsx", create_rows([1, "=B2+1.5"]))
    replace_in_worksheet(path, b"<v />", b"<v>2.5</v>")
    assert_array_equal(ek.Table.read(path).values, [1, 2.5])


def test_formula_that_returns_empty_text_is_empty_cell(tmp_path):
    path = write_rows(tmp_path / "table.xlsx", [*create_rows([1, 2]), ['=""', '=""']])
    replace_in_worksheet(path, b"><f>", b' t="str"><f>')
    assert_array_equal(ek.Table.read(path).values, [1, 2])


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_read_only_by_name(tmp_path, state):
    workbook = create_workbook(data=create_rows([1, 2]), old=create_rows([5, 6]))
    workbook["old"].sheet_state = state
    workbook.save(path := tmp_path / "table.xlsx")
    assert_array_equal(ek.Table.read(path).values, [1, 2])
    assert_array_equal(ek.Table.read(path, sheet="old").values, [5, 6])

    workbook["data"].delete_rows(2, 2)
    workbook.save(path)
    with pytest.raises(ek.InputError, match=r"no visible sheet holds a table.*old"):
        ek.Table.read(path)


def test_sheet_with_error_values_is_not_skipped_for_another(tmp_path):
    path = tmp_path / "table.xlsx"
    create_workbook(new=create_rows(["#REF!", "#REF!"]), old=create_rows([5, 6])).save(path)
    with pytest.raises(ek.InputError, match="new, old all hold tables"):
        ek.Table.read(path)
