"""A uniform grid is restored from rounded values only if it fits every printed digit."""

from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose
from openpyxl import Workbook

import ermakov as ek
from ermakov.inverse.datafile import read_densities

INDICES = np.arange(40)
RAMP = 1 + 0.02 * INDICES
TIMES = 0.02 + 2.5e-5 * INDICES


def write_trace(tmp_path, cells, values):
    rows = (f"{cell},{value:.6g}\n" for cell, value in zip(cells, values, strict=True))
    path = tmp_path / "trace.csv"
    path.write_text("x-axis,1\nsecond,Volt\n" + "".join(rows))
    return path


def format_times(times, specification):
    return [format(time, specification) for time in times]


@pytest.mark.parametrize("specification", [".2E", ".4f", ".3g"])
def test_rounded_times_are_restored(tmp_path, specification):
    table = ek.Table.read(write_trace(tmp_path, format_times(TIMES, specification), RAMP), "1")
    assert_allclose(table.times, TIMES, rtol=0, atol=1e-5)
    assert_allclose(table.values, 1 + 800 * (table.times - 0.02), atol=0.01)


def test_rounded_times_are_restored_in_workbook(tmp_path):
    workbook = Workbook()
    for time, value in zip(TIMES.round(4).tolist(), RAMP.tolist(), strict=True):
        workbook.active.append([time, value])
    workbook.save(path := tmp_path / "trace.xlsx")
    assert_allclose(ek.Table.read(path).times, TIMES, rtol=0, atol=1e-5)


def test_restored_grid_covers_printed_zero(tmp_path):
    times = 0.003 * INDICES
    table = ek.Table.read(write_trace(tmp_path, format_times(times, ".2f"), RAMP))
    assert table(0.0) == 1
    assert_allclose(table.times, times, atol=1e-12)


def test_rounded_descending_positions_are_restored(tmp_path):
    positions = 1.02 - 0.043 * INDICES
    x, _ = read_densities(write_trace(tmp_path, format_times(positions, ".1f"), RAMP))
    assert_allclose(x, positions, atol=0.01)


@pytest.mark.parametrize("seed", range(30))
def test_restored_grid_rounds_to_printed_values(tmp_path, seed):
    generator = np.random.default_rng(seed)
    times = generator.uniform(-3, 3) + generator.uniform(0.001, 0.008) * np.arange(1000)
    specification = ".2e" if seed % 2 else ".2f"
    cells = format_times(times, specification)
    table = ek.Table.read(write_trace(tmp_path, cells, generator.normal(size=1000)))
    resolutions = [10.0 ** Decimal(cell).as_tuple().exponent for cell in cells]
    assert (np.abs(table.times - np.array(cells, float)) <= 0.50001 * np.array(resolutions)).all()
    assert_allclose(table.times, times, rtol=0, atol=1e-3)


BREAKPOINTS = [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6]
INVALID_REPEATS = {
    "more digits printed": (format_times(TIMES.round(4), ".6f"), RAMP),
    "gap": (format_times(TIMES + 3e-4 * (INDICES > 20), ".2E"), RAMP),
    "two rates": (format_times(np.maximum(TIMES, 2 * TIMES - 0.0205), ".2E"), RAMP),
    "out of order": (format_times(np.roll(TIMES, 7), ".2E"), RAMP),
    "one jump": ([0, 1, 2, 3, 3, 4, 5, 6], [1, 2, 3, 4, 9, 8, 7, 6]),
    "staircase": (BREAKPOINTS, np.repeat([1, 3, 2, 2, 9, 4], 2)),
    "sawtooth": (BREAKPOINTS, [0, 1] * 6),
    "duplicated rows": (BREAKPOINTS, np.square(BREAKPOINTS)),
    "replicates": (np.repeat(np.arange(10), 4), RAMP),
    "constant": ([5] * 40, RAMP),
}


@pytest.mark.parametrize(("cells", "values"), INVALID_REPEATS.values(), ids=INVALID_REPEATS)
def test_other_repeats_are_rejected(tmp_path, cells, values):
    with pytest.raises(ek.InputError, match="must be distinct and in order; see row"):
        ek.Table.read(write_trace(tmp_path, cells, values))
