"""Rigol, Tektronix and LabVIEW files give the instrument's times through every reader."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from openpyxl import Workbook

import ermakov as ek
from ermakov.identification.datafile import read_covariances
from ermakov.inverse.datafile import read_densities
from ermakov.io.tables.columns import read_time_series
from tests.io.tables.instrument_files import (
    INTERVAL,
    LAYOUTS,
    START,
    create_labview,
    create_rigol_sequence,
    create_signals,
    create_tektronix_side,
    create_tektronix_top,
    format_rows,
)

SIGNALS = create_signals()
TIMES = START + INTERVAL * np.arange(40)
each_layout = pytest.mark.parametrize("create_rows", LAYOUTS.values(), ids=LAYOUTS)


def write_rows(tmp_path, rows, separator=",", decimal_mark="."):
    path = tmp_path / "trace.csv"
    path.write_text(format_rows(rows, separator, decimal_mark), newline="")
    return path


def assert_trace(table, values, times=TIMES):
    assert_allclose(table.times, times, rtol=0, atol=1e-12)
    assert_allclose(table.values, values)


@each_layout
@pytest.mark.parametrize("dialect", [",.", "\t.", "\t,", ";,"])
def test_channels_are_read_with_instrument_times(tmp_path, create_rows, dialect):
    path = write_rows(tmp_path, create_rows(SIGNALS), *dialect)
    for name, values in SIGNALS.items():
        assert_trace(ek.Table.read(path, name), values)


@each_layout
def test_layout_is_read_from_workbook(tmp_path, create_rows):
    def convert_cell(cell):
        try:
            return float(cell)
        except ValueError:
            return cell or None

    workbook = Workbook()
    workbook.active.append(["A cover sheet"])
    sheet = workbook.create_sheet()
    for row in create_rows(SIGNALS):
        sheet.append(list(map(convert_cell, row)))
    workbook.save(path := tmp_path / "trace.xlsx")
    assert_trace(ek.Table.read(path, "CH2"), SIGNALS["CH2"])


@each_layout
def test_column_is_required_only_for_several_channels(tmp_path, create_rows):
    path = write_rows(tmp_path, create_rows({"CH1": SIGNALS["CH1"]}))
    assert_trace(ek.Table.read(path), SIGNALS["CH1"])
    path = write_rows(tmp_path, create_rows(SIGNALS))
    with pytest.raises(ek.InputError, match="choose one with column from CH1, CH2"):
        read_time_series(path, None, None)
    with pytest.raises(ek.InputError, match="unknown column 'CH3'"):
        ek.Table.read(path, "CH3")


@each_layout
def test_long_record_is_read(tmp_path, create_rows):
    signals = create_signals(4000)
    table = ek.Table.read(write_rows(tmp_path, create_rows(signals)), "CH1")
    assert_trace(table, signals["CH1"], START + INTERVAL * np.arange(4000))


@each_layout
@pytest.mark.parametrize("index", [0, 17, 39])
@pytest.mark.parametrize("cell", ["inf", "#N/A", "clipped"])
def test_invalid_sample_is_reported(tmp_path, create_rows, index, cell):
    rows = create_rows(SIGNALS)
    sample = f"{SIGNALS['CH1'][index]:.6e}"
    number = next(number for number, row in enumerate(rows, 1) if sample in row)
    column = rows[number - 1].index(sample)
    rows[number - 1][column] = cell
    with pytest.raises(ek.InputError, match=f"row {number}, column {column + 1}: '{cell}'"):
        ek.Table.read(write_rows(tmp_path, rows), "CH1")


@each_layout
def test_problem_file_reads_instrument_file(tmp_path, create_rows):
    write_rows(tmp_path, create_rows(SIGNALS))
    (tmp_path / "problem.toml").write_text(
        'equation = "schrodinger"\nT = 0.01\ninitial = { kind = "eigenstate" }\n'
        'omega2 = { table = "trace.csv", column = "CH1" }'
    )
    assert ek.read_problem(tmp_path / "problem.toml").omega2(0.003) == pytest.approx(1.2)


@each_layout
def test_read_densities_uses_instrument_axis(tmp_path, create_rows):
    x, densities = read_densities(write_rows(tmp_path, create_rows(SIGNALS)))
    assert_allclose([x, *densities], [TIMES, *SIGNALS.values()], atol=1e-12)


def test_channel_named_as_variable_replaces_axis(tmp_path):
    path = write_rows(tmp_path, create_labview({"n": SIGNALS["CH2"], "x (um)": SIGNALS["CH1"]}))
    x, (density,) = read_densities(path)
    assert_allclose([x, density], list(SIGNALS.values()))
    assert_trace(ek.Table.read(path, "x (um)"), SIGNALS["CH1"])


@pytest.mark.parametrize("x_columns", ["No", "One", "Multi"])
def test_read_covariances_reads_labview_channels(tmp_path, x_columns):
    signals = {"xx": SIGNALS["CH1"], "power": TIMES, "xv": SIGNALS["CH2"], "vv": SIGNALS["CH1"]}
    path = write_rows(tmp_path, create_labview(signals, x_columns), "\t")
    times, covariances, _ = read_covariances(path, columns=["xx", "xv", "vv"])
    assert_allclose([times, *covariances[:, 0].T], [TIMES, *SIGNALS.values()], atol=1e-12)


def test_rigol_rows_deleted_by_user_keep_their_times(tmp_path):
    rows = create_rigol_sequence(SIGNALS)
    del rows[2:7]
    assert_trace(ek.Table.read(write_rows(tmp_path, rows), "CH1"), SIGNALS["CH1"][5:], TIMES[5:])


def test_rigol_header_without_increment_is_rejected(tmp_path):
    rows = create_rigol_sequence(SIGNALS)
    del rows[1]
    with pytest.raises(ek.InputError, match="row 2, column 4 is empty"):
        ek.Table.read(write_rows(tmp_path, rows), "CH1")


def test_ordinary_columns_named_start_and_increment_are_not_settings(tmp_path):
    rows = [["t", "start", "increment"], ["0", "5", "1"], ["2", "7", "1"]]
    assert_trace(ek.Table.read(write_rows(tmp_path, rows), "start"), [5, 7], [0, 2])


def test_tektronix_blocks_with_separate_time_columns(tmp_path):
    first = create_tektronix_top({"CH1": SIGNALS["CH1"]})
    second = [*first[:9], ["TIME", "CH2"], *([f"{index}.5", "7"] for index in range(40))]
    rows = [[*left, "", *right] for left, right in zip(first, second, strict=True)]
    path = write_rows(tmp_path, rows)
    assert_trace(ek.Table.read(path, "CH1"), SIGNALS["CH1"])
    assert_trace(ek.Table.read(path, "CH2"), 7, np.arange(40) + 0.5)
    with pytest.raises(ek.InputError, match="'CH1' and 'CH2' have different times"):
        read_densities(path)


def test_tektronix_record_shorter_than_its_settings(tmp_path):
    rows = create_tektronix_side(create_signals(3))
    assert_trace(ek.Table.read(write_rows(tmp_path, rows), "CH1"), SIGNALS["CH1"][:3], TIMES[:3])


def test_labview_single_header_covers_later_segments(tmp_path):
    rows = create_labview(SIGNALS)
    rows[7] = ["Samples", "10", "10"]
    rows.insert(24, [])
    assert_trace(ek.Table.read(write_rows(tmp_path, rows, "\t"), "CH1"), SIGNALS["CH1"])


def test_labview_channel_with_different_rate_and_length(tmp_path):
    rows = create_labview(SIGNALS, "One")
    rows[7][2] = "20"
    rows[11][2] = f"{2 * INTERVAL:f}"
    for row in rows[-20:]:
        row[2] = ""
    path = write_rows(tmp_path, rows, "\t")
    assert_trace(ek.Table.read(path, "CH1"), SIGNALS["CH1"])
    assert_trace(ek.Table.read(path, "CH2"), SIGNALS["CH2"][:20], TIMES[::2])


def test_labview_scalars_without_times_are_rejected(tmp_path):
    rows = create_labview(SIGNALS)
    rows[7] = ["Samples", "1", "1"]
    rows[10:12] = [["X0", "0", "0"], ["Delta_X", "1.000000", "1.000000"]]
    with pytest.raises(ek.InputError, match="counts samples"):
        read_time_series(write_rows(tmp_path, rows, "\t"), "CH1", None)


def test_labview_segments_with_other_channels_are_rejected(tmp_path):
    rows = create_labview(SIGNALS) + create_labview({"other": SIGNALS["CH1"]})[5:]
    with pytest.raises(ek.InputError, match="has other channels than the first"):
        ek.Table.read(write_rows(tmp_path, rows, "\t"), "CH1")


@pytest.mark.parametrize("first_invalid_segment", [0, 1])
def test_labview_timestamp_with_exponent_is_rejected(tmp_path, first_invalid_segment):
    rows = create_labview(SIGNALS, "One", segment_count=4, is_absolute=True)
    time_rows = [row for row in rows if row[0] == "Time"]
    for row in time_rows[first_invalid_segment:]:
        row[1:] = ["12:00:00.5e999"] * len(SIGNALS)
    with pytest.raises(ek.InputError, match="must be distinct and in order"):
        ek.Table.read(write_rows(tmp_path, rows), "CH1")
