"""Rendering of a table in each output format."""

import csv
import io
from math import nan

import pytest

from ermakov.experiments.sweep.tables import (
    Number,
    ReportTable,
    SeedErrors,
    format_csv,
    format_latex,
    format_markdown,
)

TABLE = ReportTable(
    "Table 9. 50% of λ_ic & more",
    ["Variant", "Error", "Paper"],
    [
        ["=a|b_{c}", SeedErrors({0: 1e-3, 1: 2e-3, 2: 6e-3}), Number(nan)],
        ["τ", SeedErrors({}), Number(12.5)],
    ],
)


def test_markdown_escapes_pipes_and_marks_missing_values():
    assert format_markdown(TABLE).splitlines()[-2:] == [
        r"| =a\|b_{c} | 3.00e-3 ± 2.6e-3 | – |",
        "| τ | – | 1.25e1 |",
    ]


def test_csv_has_plain_numbers_and_escapes_formulas():
    first, second = csv.DictReader(io.StringIO(format_csv(TABLE)))
    assert first["Variant"] == "'=a|b_{c}"
    assert float(first["Error sd"]) == pytest.approx(7**0.5 * 1e-3)
    assert (first["Error seeds"], second["Error mean"], second["Paper"]) == ("3", "", "12.5")


def test_latex_is_escaped_and_ascii():
    source = format_latex(TABLE)
    assert r"\caption{50\% of $\lambda$\_ic \& more}" in source
    assert r"=a$|$b\_\{c\} & $3.00\times10^{-3}$ $\pm$ $2.6\times10^{-3}$ & -- \\" in source
    assert source.isascii()
