"""Any table file gives finite values or an `InputError`, through each public reader."""

import copy
import io
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from openpyxl import Workbook

import ermakov as ek
from ermakov.identification.datafile import read_covariances
from ermakov.inverse.datafile import read_densities
from tests.fuzzing import call_or_reject, splice_content, write_file
from tests.io.tables.instrument_files import LAYOUTS, create_signals, format_rows

COLUMN_NAMES = ["t", "x", "Time (s)", "a", "A", "rho0", "rho1", "n" + "9" * 5000, "", "0", "1"]
COVARIANCE_NAMES = ["xx", "xv", "vx", "x0x0", "x99v1", "var(v)", "xp", "samples"]
CELLS = ["0", "1", "2", "-2.5", "1,5", "1.234,5", "1 000", "1e308", "-1e308", "1e999", "٣", ""]
INVALID_CELLS = ["nan", "#N/A", "# note", '"', "1;2", "\0", "\n", "10:00", "µ"]
INSTRUMENT_CELLS = ["X_Value", "TIME", "Start", "Channels", "Record Length", "Comment", "t0=1"]
INSTRUMENT_TABLES = [create_rows(create_signals(8)) for create_rows in LAYOUTS.values()]
XML_FRAGMENTS = [*'<>"/&9A-', "<row>", 't="s"', 'r="B0"', 'r="ZZZ999999"', "99999999999"]

SEPARATORS = st.sampled_from([",", ";", "\t", " ", "|", ", "])
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
SELECTED_COLUMNS = st.none() | st.sampled_from(COLUMN_NAMES)
FINITE_FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@st.composite
def generate_rows(draw):
    """Draw a table with a few changed cells, since random text is rejected at the first check."""
    column_count = draw(st.integers(1, 4))
    names = st.sampled_from(COLUMN_NAMES)
    titles = draw(st.lists(st.lists(names, max_size=column_count + 1), max_size=1))
    headers = draw(st.lists(st.tuples(*[names] * column_count).map(list), max_size=1))
    rows = titles + headers
    for index in range(draw(st.integers(0, 4))):
        rows.append([str(index + column) for column in range(column_count)])
    cells = st.sampled_from(CELLS + INVALID_CELLS + COLUMN_NAMES)
    for _ in range(draw(st.integers(0, 3)) if rows else 0):
        row = rows[draw(st.integers(0, len(rows) - 1))]
        column = draw(st.integers(0, column_count))
        row[column : column + 1] = draw(st.lists(cells, max_size=2))
    return rows


def format_text(rows, separator):
    return "\n".join(map(separator.join, rows))


def format_workbook(rows):
    workbook = Workbook()
    for row in rows:
        cells = [cell.replace("\0", "") if isinstance(cell, str) else cell for cell in row]
        workbook.active.append(cells)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


WORKBOOK_CONTENT = format_workbook([["x", "a"], [0, 1.5], [1, 2.5], [2, 0.5]])


def check_all_readers(path, column=None):
    columns = [] if column is None else [column]
    call_or_reject(read_covariances, path, columns=columns)
    if result := call_or_reject(read_densities, path, columns=columns):
        x, densities = result
        assert densities.shape[1:] == x.shape
        assert np.isfinite(x).all() and np.isfinite(densities).all()
    if table := call_or_reject(ek.Table.read, path, column):
        assert np.isfinite(table(table.times)).all()


@settings(max_examples=200)
@given(generate_rows(), SEPARATORS, ENCODINGS, SELECTED_COLUMNS)
def test_any_text_table_gives_values_or_input_error(directory, rows, separator, encoding, column):
    content = format_text(rows, separator).encode(encoding)
    check_all_readers(write_file(directory / "table.csv", content), column)


@settings(max_examples=20)
@given(generate_rows(), SELECTED_COLUMNS)
def test_any_worksheet_gives_values_or_input_error(directory, rows, column):
    check_all_readers(write_file(directory / "table.xlsx", format_workbook(rows)), column)


@settings(max_examples=200)
@given(st.sampled_from(INSTRUMENT_TABLES), st.sampled_from([None, "CH1", "CH2"]), st.data())
def test_modified_instrument_file_gives_values_or_input_error(directory, rows, column, data):
    rows = copy.deepcopy(rows)
    cells = st.sampled_from(CELLS + INVALID_CELLS + INSTRUMENT_CELLS)
    for _ in range(data.draw(st.integers(1, 3))):
        row = data.draw(st.sampled_from(rows))
        start = data.draw(st.integers(0, len(row)))
        stop = start + data.draw(st.sampled_from([1, 99]))
        row[start:stop] = data.draw(st.lists(cells, max_size=2))
    check_all_readers(write_file(directory / "instrument.csv", format_rows(rows)), column)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.sampled_from([*CELLS, "1e-320", "0.0"]), st.integers(1, 5))))
def test_repeated_times_give_values_or_input_error(directory, runs):
    cells = [cell for cell, count in runs for _ in range(count)]
    text = format_text([[cell, str(index)] for index, cell in enumerate(cells)], "\t")
    check_all_readers(write_file(directory / "repeats.csv", text))


@settings(max_examples=80)
@given(st.sampled_from(["xl/worksheets/sheet1.xml", "xl/workbook.xml"]), st.data())
def test_corrupt_workbook_xml_gives_values_or_input_error(directory, corrupt_name, data):
    with ZipFile(io.BytesIO(WORKBOOK_CONTENT)) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    fragments = st.sampled_from(XML_FRAGMENTS)
    parts[corrupt_name] = data.draw(splice_content(parts[corrupt_name], fragments))
    path = directory / "corrupt.xlsx"
    with ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    check_all_readers(path)


@settings(max_examples=80)
@given(
    st.binary() | splice_content(WORKBOOK_CONTENT, st.binary(max_size=4)),
    st.sampled_from(["csv", "xlsx", "xls", "xlsb", "ods", "toml"]),
)
def test_any_bytes_with_any_suffix_give_result_or_input_error(directory, content, suffix):
    path = write_file(directory / f"bytes.{suffix}", content)
    check_all_readers(path)
    call_or_reject(ek.read_problem, path)
    assert call_or_reject(ek.load, path) is None


@settings(max_examples=60)
@given(st.lists(FINITE_FLOATS, min_size=2, max_size=5), SEPARATORS, ENCODINGS, st.booleans())
def test_valid_table_is_read_exactly(directory, values, separator, encoding, has_decimal_commas):
    rows = [[f"{index}.5", repr(value)] for index, value in enumerate(values)]
    text = format_text([["x", "a"], *rows], separator)
    if has_decimal_commas and "," not in separator:
        text = text.replace(".", ",")
    x, (density,) = read_densities(write_file(directory / "valid.csv", text.encode(encoding)))
    assert_array_equal([x, density], [np.arange(len(values)) + 0.5, values])


@settings(max_examples=60)
@given(
    st.permutations(["t", "xx", "xv", "vv"]),
    st.integers(3, 4),
    st.lists(st.sampled_from(COLUMN_NAMES + COVARIANCE_NAMES), max_size=2),
)
def test_any_header_gives_covariances_or_input_error(directory, names, kept_count, extra_names):
    header = names[-kept_count:] + extra_names
    rows = [[f"{index}.5"] * len(header) for index in range(3)]
    path = write_file(directory / "covariances.csv", format_text([header, *rows], ","))
    if result := call_or_reject(read_covariances, path):
        _, covariances, _ = result
        assert covariances.shape == (3, 2, 2)
