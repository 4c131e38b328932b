"""Assembly of an instrument's segments into one table, with the time as its first column.

A *segment* is one acquisition, a *channel* is one signal in it, and a channel's *axis* gives the
times of its samples. See `instruments`.
"""

import re

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.io.tables.cells import (
    CellSource,
    NumberParser,
    infer_parser,
    parse_decimal_point,
    parse_rows,
    validate_unambiguous_cells,
)
from ermakov.io.tables.column_names import HEAD_ROW_COUNT, ColumnSelection, find_column
from ermakov.io.tables.instruments import Channel, Segment
from ermakov.io.tables.number_table import NumberTable

# A channel with such a name, with or without a unit, replaces the instrument's own axis.
VARIABLE_CHANNELS = {
    "t": re.compile(r"(t|(?i:time))\s*([(\[].*)?"),
    "x": re.compile(r"(x|position)\s*([(\[].*)?", re.IGNORECASE),
}
UNTIMED_AXIS_NAME = "sample index"  # must match `columns.INDEX_NAME`


def read_waveforms(
    source: CellSource, segments: list[Segment], selection: ColumnSelection
) -> NumberTable:
    """Read the selected channels of all segments.

    Parameters
    ----------
    source
        The file or worksheet.
    segments
        The segments of `source`, from `find_segments`.
    selection
        The channels to read. They must have the same times.

    Returns
    -------
    NumberTable
        The axis, in the unit of the file (seconds for an oscilloscope), then the channels.

    Raises
    ------
    InputError
        If a sample is invalid, or the channels differ between segments or in their times.
    """
    parser = infer_parser(source.get_head(HEAD_ROW_COUNT))
    names = [channel.name for channel in segments[0].channels]
    is_variable = VARIABLE_CHANNELS[selection.variable].fullmatch
    variable_indices = [index for index, name in enumerate(names) if is_variable(name)]
    requested_indices = [find_column(name, names) for name in selection.names]
    selected_indices = sorted({*requested_indices, *variable_indices})
    indices = selected_indices if selection.names else range(len(names))
    if not indices:
        raise InputError("the instrument's header names no channel; name each column of samples")

    blocks: list[Array] = []
    row_numbers = []
    is_shifted = False
    for segment in segments:
        if [channel.name for channel in segment.channels] != names:
            raise InputError(
                f"the segment at row {segment.first_row} has other channels than the first, "
                f"which has {', '.join(names)}; save each segment in its own file"
            )
        channels = [segment.channels[index] for index in indices]
        block, segment_rows = _read_segment(source, segment, channels, parser, selection)
        # With absolute time, each segment's axis restarts, and its timestamp gives the offset.
        first_timestamp = segments[0].timestamp
        if blocks and block[0, 0] <= blocks[-1][-1, 0] and first_timestamp and segment.timestamp:
            block[:, 0] += float(segment.timestamp - first_timestamp)
            is_shifted = True
        blocks.append(block)
        row_numbers.append(segment_rows)

    channels = [segments[0].channels[index] for index in indices]
    axis = channels[0].axis
    # `restore_uniform_grid` applies only to times that are read from the file unchanged.
    is_printed = (axis.start, axis.interval) == (0, 1) and not is_shifted
    axis_name = selection.variable if axis.is_timed or len(segments) > 1 else UNTIMED_AXIS_NAME
    table = NumberTable(
        [axis_name, *(channel.name for channel in channels)],
        np.vstack(blocks),
        np.concatenate(row_numbers),
        source,
        [axis.column if is_printed else None, *(channel.column for channel in channels)],
    )
    if variable_indices and len(channels) > 1:  # that channel replaces the axis
        return table.select_columns(list(range(1, len(table.names))))
    return table


def _read_segment(
    source: CellSource,
    segment: Segment,
    channels: list[Channel],
    parser: NumberParser | None,
    selection: ColumnSelection,
) -> tuple[Array, Array]:
    """Return the times and `channels`, shape (rows, 1 + len(channels)), and the row numbers."""
    columns = _list_columns(channels)
    block = None
    if parser is not None:
        block = source.parse_block(segment.first_row, segment.stop_row, parser, columns)
    values, row_numbers = block or _parse_segment_rows(source, segment, channels, parser, selection)

    def compute_times(channel: Channel) -> Array:
        axis = channel.axis
        if axis.column is None:
            return axis.start + axis.interval * np.arange(len(values))
        return axis.start + axis.interval * values[:, columns.index(axis.column)]

    first_axis = channels[0].axis
    with np.errstate(over="ignore"):
        times = compute_times(channels[0])
    if not np.isfinite(times).all():
        raise InputError(f"the times overflow with a sample interval of {first_axis.interval}")
    for channel in channels[1:]:
        if channel.axis != first_axis and not np.array_equal(times, compute_times(channel)):
            raise InputError(
                f"the channels {channels[0].name!r} and {channel.name!r} have different times; "
                f"select one with {selection.option}"
            )
    signals = [values[:, columns.index(channel.column)] for channel in channels]
    return np.column_stack([times, *signals]), row_numbers


def _parse_segment_rows(
    source: CellSource,
    segment: Segment,
    channels: list[Channel],
    parser: NumberParser | None,
    selection: ColumnSelection,
) -> tuple[Array, Array]:
    """Parse the cells one at a time, which accepts every number format and names invalid cells."""
    data_columns = _list_columns(segment.channels)
    rows = [
        row
        for row in source.get_rows(segment.first_row, segment.stop_row)
        if not row.is_comment and any(map(row.get_cell, data_columns))
    ]
    # Drop the trailing rows that belong only to longer channels.
    while rows and all(
        channel.ends_early and not rows[-1].get_cell(channel.column) for channel in channels
    ):
        rows.pop()
    if not rows:
        raise InputError(f"there are no samples below the header in row {segment.first_row - 1}")
    columns = _list_columns(channels)
    parser = parser or infer_parser(rows)
    if parser is None:
        validate_unambiguous_cells(rows, columns, marks=",")
        parser = parse_decimal_point
    values = parse_rows(rows, columns, parser, selection.hint)
    return values, np.array([row.number for row in rows])


def _list_columns(channels: list[Channel]) -> list[int]:
    """Return the sorted columns of `channels` and of their axes."""
    columns = [column for channel in channels for column in (channel.column, channel.axis.column)]
    return sorted({column for column in columns if column is not None})
