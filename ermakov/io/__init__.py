"""Atomic files and directories, checksums, the table reader and the plot style."""
