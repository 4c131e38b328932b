"""The file layouts of Rigol and Tektronix oscilloscopes and of LabVIEW.

Each header is reduced to `Segment`s, which state where the samples are and how to compute their
times. A layout with an ordinary time column and no preamble needs no code here. The *head* is the
first `HEAD_ROW_COUNT` rows of the file, less its comments. A `_parse_*_header` function returns
None if the head is not in its layout.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from ermakov.core.errors import InputError
from ermakov.io.tables.cells import (
    MISSING_VALUE,
    CellSource,
    NumberParser,
    Row,
    format_location,
    infer_parser,
    is_number,
    parse_cell,
    parse_decimal_point,
)
from ermakov.io.tables.column_names import HEAD_ROW_COUNT, VARIABLE_PATTERNS, find_columns

RIGOL_SETTING = re.compile(r"(?P<key>t0|tInc)\s*=\s*(?P<value>.*?)\s*s?", re.IGNORECASE)
SCOPE_CHANNEL = re.compile(r"(CH|MATH|REF)\d*", re.IGNORECASE)
TEKTRONIX_DATA_OFFSET = 3  # a key, its value and its unit precede the samples in each row
LABVIEW_HEADER_END = "***End_of_Header***"
LABVIEW_X_COLUMN = "X_Value"
# The keys with which the header of a segment may start.
LABVIEW_SEGMENT_KEYS = ("Channels", "Notes", "Test_", "UUT_", "***Start_Special***")


class TimeAxis(NamedTuple):
    """The sample times `start + interval * n`, in seconds.

    n is the value in the 0-based `column`, or the sample's index if `column` is None.
    `is_timed` is false if the file records only the order of the samples.
    """

    column: int | None
    start: float = 0.0
    interval: float = 1.0
    is_timed: bool = True


class Channel(NamedTuple):
    """A signal in the 0-based `column`. If it `ends_early`, its last cells are empty."""

    name: str
    column: int
    axis: TimeAxis
    ends_early: bool = False


class Segment(NamedTuple):
    """One acquisition, in the 1-based rows `first_row` ≤ row < `stop_row`.

    A `stop_row` of None is the end of the file. `timestamp` is the start of the acquisition, in
    seconds since `datetime.min`, if the file states it.
    """

    channels: list[Channel]
    first_row: int
    stop_row: int | None = None
    timestamp: Decimal | None = None


def find_segments(source: CellSource) -> list[Segment]:
    """Recognize an instrument's layout from its header.

    Parameters
    ----------
    source
        A text file or a worksheet.

    Returns
    -------
    list of Segment
        In the order of the file. It is empty if `source` is in none of the layouts.

    Raises
    ------
    InputError
        If the layout is recognized, but one of its settings is missing or invalid.
    """
    head = [row for row in source.get_head(HEAD_ROW_COUNT) if not row.is_comment]
    for row, next_row in pairwise(head):
        if LABVIEW_HEADER_END in row.cells and LABVIEW_X_COLUMN in next_row.cells:
            return list(_parse_labview_headers(source, head))
    for parse_header in (
        _parse_rigol_sequence_header,
        _parse_rigol_memory_header,
        _parse_tektronix_side_header,
        _parse_tektronix_top_header,
    ):
        if segment := parse_header(head):
            return [segment]
    return []


def _select_header_parser(head: list[Row]) -> NumberParser:
    return infer_parser(head) or parse_decimal_point


def _parse_interval(row: Row, column: int, parser: NumberParser) -> float:
    interval = parse_cell(row, column, parser)
    if interval <= 0:
        location = format_location(row, column)
        raise InputError(f"{location}: the sample interval must be positive; got {interval:g}")
    return interval


def _find_key_row(rows: list[Row], key: str, column: int) -> Row | None:
    """Return the first of `rows` that has `key` in `column`, ignoring case."""
    return next((row for row in rows if row.get_cell(column).lower() == key.lower()), None)


def _create_column_axis(time_columns: list[int], column: int) -> TimeAxis:
    """Return the `TimeAxis` of the nearest of `time_columns` to the left of `column`."""
    return TimeAxis(max(time_column for time_column in time_columns if time_column < column))


def _create_channels(header: Row, axis: TimeAxis, other_columns: list[int]) -> list[Channel]:
    """Create a channel on `axis` for each name in `header` outside `other_columns`."""
    return [
        Channel(header.cells[column], column, axis)
        for column in header.get_filled_columns()
        if column not in other_columns
    ]


def _parse_rigol_sequence_header(head: list[Row]) -> Segment | None:
    """Parse `X,CH1,Start,Increment` above `Sequence,Volt,-2e-3,5e-4`."""
    for header, next_row in pairwise(head):
        columns = {cell.lower(): column for column, cell in enumerate(header.cells)}
        if not {"start", "increment"} <= columns.keys():
            continue
        rows = [row for row in head if row.number > header.number]
        interval_rows = (row for row in rows if is_number(row.get_cell(columns["increment"])))
        settings_row = next(interval_rows, next_row)
        has_scope_channel = any(map(SCOPE_CHANNEL.fullmatch, header.cells))
        if not (has_scope_channel or find_columns("Sequence", settings_row.cells)):
            return None  # an ordinary table with columns named Start and Increment
        # X holds times if its unit is "Second". Otherwise it holds n, or is empty or absent.
        x_column = columns.get("x")
        if x_column is not None and settings_row.get_cell(x_column).lower() == "second":
            axis = TimeAxis(x_column)
        else:
            parser = _select_header_parser(head)
            has_index = x_column is not None and any(row.get_cell(x_column) for row in rows[1:])
            start = parse_cell(settings_row, columns["start"], parser)
            interval = _parse_interval(settings_row, columns["increment"], parser)
            axis = TimeAxis(x_column if has_index else None, start, interval)
        other_columns = [columns[key] for key in ("x", "start", "increment") if key in columns]
        channels = _create_channels(header, axis, other_columns)
        # The row with the values of Start and Increment may also hold the first sample.
        has_sample = any(is_number(settings_row.get_cell(channel.column)) for channel in channels)
        return Segment(channels, settings_row.number if has_sample else settings_row.number + 1)
    return None


def _parse_rigol_memory_header(head: list[Row]) -> Segment | None:
    """Parse `CH1V,t0 =-2e-3, tInc = 5e-4`."""
    for header in head:
        matches = list(map(RIGOL_SETTING.fullmatch, header.cells))
        columns = {match["key"].lower(): column for column, match in enumerate(matches) if match}
        setting_columns = [column for column, match in enumerate(matches) if match]
        # The header has both t0 and tInc, after at least one channel name.
        if len(columns) < 2 or setting_columns[0] == header.get_filled_columns()[0]:
            continue
        if any(map(VARIABLE_PATTERNS["t"].fullmatch, header.cells[: setting_columns[0]])):
            return None  # an ordinary table, with a time column
        settings_row = Row(header.number, [match["value"] if match else "" for match in matches])
        parser = _select_header_parser([settings_row])
        start = parse_cell(settings_row, columns["t0"], parser)
        axis = TimeAxis(None, start, _parse_interval(settings_row, columns["tinc"], parser))
        return Segment(_create_channels(header, axis, setting_columns), header.number + 1)
    return None


def _compute_tektronix_axis(head: list[Row], key_column: int) -> TimeAxis:
    """Compute the times of a record with no time column, with t = 0 at the trigger if stated."""
    parser = _select_header_parser(head)
    interval_row = _find_key_row(head, "Sample Interval", key_column)
    assert interval_row is not None  # the caller recognized the layout by this row
    interval = _parse_interval(interval_row, key_column + 1, parser)
    trigger_row = _find_key_row(head, "Trigger Point", key_column)
    trigger_row = trigger_row or _find_key_row(head, "Zero Index", key_column)
    trigger_index = parse_cell(trigger_row, key_column + 1, parser) if trigger_row else 0.0
    return TimeAxis(None, -trigger_index * interval, interval)


def _parse_tektronix_side_header(head: list[Row]) -> Segment | None:
    """Parse `Record Length,2500,,TIME,VALUE`, with a block of such columns for each channel."""
    for row, next_row in pairwise(head):
        channels: list[Channel] = []
        for key_column in find_columns("Record Length", row.cells):
            data_column = key_column + TEKTRONIX_DATA_OFFSET
            # Samples begin in this row or the next, after a unit cell that is not a number.
            has_samples = any(
                is_number(candidate.get_cell(data_column))
                and not is_number(candidate.get_cell(data_column - 1))
                for candidate in (row, next_row)
            )
            if not (has_samples and _find_key_row([next_row], "Sample Interval", key_column)):
                continue
            source_row = _find_key_row(head, "Source", key_column)
            name = source_row.get_cell(key_column + 1) if source_row else ""
            name = name or f"channel {len(channels) + 1}"
            if any(is_number(other.get_cell(data_column + 1)) for other in (row, next_row)):
                # The block has a time column, and then the values.
                channels.append(Channel(name, data_column + 1, TimeAxis(data_column)))
            else:  # the block has only values
                axis = _compute_tektronix_axis(head, key_column)
                channels.append(Channel(name, data_column, axis))
        if channels:
            return Segment(channels, row.number)
    return None


def _parse_tektronix_top_header(head: list[Row]) -> Segment | None:
    """Parse rows of `key,value` above `TIME,CH1,CH2`, above `CH1,CH2`, or above one column."""
    length_row = next((row for row in head if "Record Length" in row.cells), None)
    if length_row is None:
        return None
    key_column = length_row.cells.index("Record Length")
    interval_row = _find_key_row(head, "Sample Interval", key_column)
    if interval_row is None:
        return None
    last_key_number = max(length_row.number, interval_row.number)
    for header, row in pairwise(row for row in head if row.number >= last_key_number):
        first_cell = row.get_cell(key_column)
        columns = header.get_filled_columns()
        has_only_channels = all(SCOPE_CHANNEL.fullmatch(cell) for cell in header.cells if cell)
        # Skip the remaining key,value rows, until `header` names channels or `row` holds a sample.
        if not (has_only_channels or is_number(first_cell) or MISSING_VALUE.fullmatch(first_cell)):
            continue
        time_columns = find_columns("TIME", header.cells)
        if time_columns and time_columns[0] == columns[0]:
            channels = [
                Channel(header.cells[column], column, _create_column_axis(time_columns, column))
                for column in columns
                if column not in time_columns
            ]
        elif has_only_channels:
            if len(row.get_filled_columns()) > len(columns):
                return None  # a column of samples has no name
            channels = _create_channels(header, _compute_tektronix_axis(head, key_column), [])
        elif row.get_filled_columns() == (key_column,):
            name = header.cells[columns[0]] if len(columns) == 1 else "channel 1"
            channels = [Channel(name, key_column, _compute_tektronix_axis(head, key_column))]
        else:
            return None
        return Segment(channels, row.number)
    return None


def _parse_labview_headers(source: CellSource, head: list[Row]) -> Iterator[Segment]:
    """Parse a measurement file (.lvm), with a header for every segment or only for the first."""
    parser = _select_header_parser(head)
    row_ranges = []  # (first header row, first sample row) for each segment
    header_start = None
    for row in source.find_rows((*LABVIEW_SEGMENT_KEYS, LABVIEW_X_COLUMN)):
        header_start = header_start or row.number
        if LABVIEW_X_COLUMN in row.cells:
            row_ranges.append((header_start, row.number + 1))
            header_start = None
    # The samples end at the next header. The last may be incomplete, if the file was truncated.
    stop_rows = [start for start, _ in row_ranges[1:]] + [header_start]
    for (start, first_row), stop_row in zip(row_ranges, stop_rows, strict=True):
        header_rows = source.get_rows(start, first_row)
        key_column = header_rows[-1].cells.index(LABVIEW_X_COLUMN)
        # Earlier headers in `head` supply the keys that the header of this segment lacks.
        rows_by_key = {row.get_cell(key_column): row for row in head if row.number < first_row}
        rows_by_key |= {row.get_cell(key_column): row for row in header_rows}
        if channels := _create_labview_channels(rows_by_key, parser):
            timestamp = _parse_timestamp(rows_by_key, channels[0].column)
            yield Segment(channels, first_row, stop_row, timestamp)


def _create_labview_channels(rows_by_key: dict[str, Row], parser: NumberParser) -> list[Channel]:
    """Create the channels that have samples, from the rows of a segment's header by key."""
    header = rows_by_key[LABVIEW_X_COLUMN]
    for key in ("X_Columns", "Samples", "X0", "Delta_X"):
        if key not in rows_by_key:
            raise InputError(f"the LabVIEW header above row {header.number} has no {key} row")
    x_columns = find_columns(LABVIEW_X_COLUMN, header.cells)
    x_mode = rows_by_key["X_Columns"].get_cell(x_columns[0] + 1)
    sample_counts = {
        column: parse_cell(rows_by_key["Samples"], column, parser)
        for column in header.get_filled_columns()
        if column > x_columns[0] and column not in x_columns and header.cells[column] != "Comment"
    }
    channels = []
    first_axis = None
    for column, sample_count in sample_counts.items():
        if sample_count == 0:
            continue
        start = parse_cell(rows_by_key["X0"], column, parser)
        interval = parse_cell(rows_by_key["Delta_X"], column, parser)
        # A loop that writes one scalar at a time leaves Delta_X at its default of 1.
        axis = TimeAxis(None, start, interval, is_timed=(sample_count, interval) != (1, 1))
        first_axis = first_axis or axis
        # With X_Columns One, the column is valid only for channels sampled like the first.
        if x_mode == "Multi" or (x_mode == "One" and (axis == first_axis or not axis.is_timed)):
            axis = _create_column_axis(x_columns, column)
        ends_early = sample_count < max(sample_counts.values())
        channels.append(Channel(header.cells[column], column, axis, ends_early))
    return channels


def _parse_timestamp(rows_by_key: dict[str, Row], column: int) -> Decimal | None:
    """Return the segment's Date and Time in seconds, with more digits than `datetime` keeps."""
    rows = [rows_by_key[key] for key in ("Date", "Time") if key in rows_by_key]
    text = " ".join(row.get_cell(column) for row in rows)
    whole_text, _, fraction_text = text.replace(",", ".").partition(".")
    if fraction_text and not fraction_text.isdecimal():  # `float` would accept an exponent
        return None
    try:
        elapsed = datetime.strptime(whole_text, "%Y/%m/%d %H:%M:%S") - datetime.min
        return Decimal(elapsed.total_seconds()) + Decimal(float(f"0.{fraction_text}"))
    except ValueError:
        return None
