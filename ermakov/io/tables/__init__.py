"""The reader for numeric tables from text files, workbooks and instruments.

`reader.read_table` is the entry point, and `columns` selects the independent variable from its
result. A file becomes a `CellSource` in `delimited` or `workbooks`. If `instruments` recognizes its
header, `waveforms` assembles the table; otherwise `layout` finds the header and the data rows.
`cells` converts text to numbers for both.

Row numbers are 1-based, as in an editor, and column indices are 0-based. The *head* of a file is
its first `HEAD_ROW_COUNT` non-empty rows, which are searched for the header.
"""
