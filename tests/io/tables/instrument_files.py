"""Generators of files in the layouts of oscilloscopes and LabVIEW, as lists of rows."""

from itertools import zip_longest

import numpy as np

START = -2e-3
INTERVAL = 5e-4


def create_signals(row_count=40):
    indices = np.arange(row_count)
    return {"CH1": 1 + 0.02 * indices, "CH2": 0.4 * (indices % 3)}


def format_cells(*values):
    return [f"{value:.6e}" for value in values]


def format_samples(signals, has_time):
    rows = enumerate(zip(*signals.values(), strict=True))
    return [
        format_cells(START + INTERVAL * index, *values)[0 if has_time else 1 :]
        for index, values in rows
    ]


def create_rigol_sequence(signals, first_index=0):
    samples = enumerate(format_samples(signals, has_time=False), first_index)
    settings = format_cells(START - first_index * INTERVAL, INTERVAL)
    return [
        ["X", *signals, "Start", "Increment", ""],
        ["Sequence", *["Volt"] * len(signals), *settings, ""],
        *([str(index), *cells, ""] for index, cells in samples),
    ]


def create_rigol_time(signals):
    units = ["Second", *["Volt"] * len(signals)]
    return [[*row, ""] for row in (["X", *signals], units, *format_samples(signals, True))]


def create_rigol_memory(signals):
    header = [*signals, f"t0 ={START:e}", f" tInc = {INTERVAL:e}", ""]
    return [header, *([*cells, "", ""] for cells in format_samples(signals, has_time=False))]


def create_tektronix_side(signals, has_time=True):
    blocks = []
    for name, values in signals.items():
        settings = [
            ["Record Length", *format_cells(len(values)), "Points"],
            ["Sample Interval", *format_cells(INTERVAL), "s"],
            ["Trigger Point", *format_cells(-START / INTERVAL), "Samples"],
            ["", "", ""],
            ["Source", name, ""],
            ["Vertical Scale", "5.000000e-01", ""],
        ]
        rows = zip_longest(settings, format_samples({name: values}, has_time), fillvalue=[""] * 3)
        blocks.append([[*setting, *cells, ""] for setting, cells in rows])
    return [[cell for block in row for cell in block] for row in zip(*blocks, strict=True)]


def create_tektronix_top(signals, has_time=True):
    settings = {
        "Waveform Type": "ANALOG",
        "Sample Interval": f"{INTERVAL:e}",
        "Record Length": str(len(signals["CH1"])),
        "Zero Index": f"{-START / INTERVAL:f}",
        "Vertical Scale": "0.5",
    }
    return [
        ["Model", "MSO54"],
        ["Firmware Version", "1.30"],
        [],
        *([key, *[value] * len(signals)] for key, value in settings.items()),
        ["", ""],
        ["TIME", *signals] if has_time else list(signals),
        *format_samples(signals, has_time),
    ]


def create_labview(signals, x_columns="No", segment_count=1, is_absolute=False):
    def create_setting(key, value):
        return [key, *([value, ""] if x_columns == "Multi" else [value]) * len(signals)]

    def insert_x_cells(x_cell, cells):
        if x_columns == "Multi":
            return [entry for cell in cells for entry in (x_cell, cell)]
        return [x_cell, *cells]

    rows = [
        ["LabVIEW Measurement", ""],
        ["Writer_Version", "2"],
        ["X_Columns", x_columns],
        ["Time_Pref", "Absolute" if is_absolute else "Relative"],
        ["***End_of_Header***", ""],
    ]
    samples = format_samples(signals, has_time=False)
    sample_count = len(samples) // segment_count
    for first in range(0, len(samples), sample_count):
        start = START if is_absolute else START + first * INTERVAL
        rows += [
            ["", ""],
            ["Channels", str(len(signals))],
            create_setting("Samples", str(sample_count)),
            create_setting("Date", "2020/01/01"),
            create_setting("Time", f"12:00:{first * INTERVAL:022.19f}"),
            create_setting("X0", f"{start:.16E}"),
            create_setting("Delta_X", f"{INTERVAL:f}"),
            ["***End_of_Header***", ""],
            [*insert_x_cells("X_Value", signals), "Comment"],
        ]
        for index, cells in enumerate(samples[first : first + sample_count]):
            x_cell = "" if x_columns == "No" else f"{start + index * INTERVAL:f}"
            rows.append(insert_x_cells(x_cell, cells) + (["relocked"] if index == 3 else []))
    return rows


LAYOUTS = {
    "rigol sequence": create_rigol_sequence,
    "rigol sequence from 22": lambda signals: create_rigol_sequence(signals, first_index=22),
    "rigol time": create_rigol_time,
    "rigol memory": create_rigol_memory,
    "tektronix side": create_tektronix_side,
    "tektronix side without time": lambda signals: create_tektronix_side(signals, False),
    "tektronix top": create_tektronix_top,
    "tektronix top without time": lambda signals: create_tektronix_top(signals, False),
    "labview no x": create_labview,
    "labview one x": lambda signals: create_labview(signals, "One"),
    "labview multi x": lambda signals: create_labview(signals, "Multi"),
    "labview segments": lambda signals: create_labview(signals, "No", 4),
    "labview absolute segments": lambda signals: create_labview(signals, "One", 4, True),
}


def format_rows(rows, separator=",", decimal_mark="."):
    return "".join(separator.join(row).replace(".", decimal_mark) + "\r\n" for row in rows)
