"""Tables in each dialect are read exactly, and an error names the invalid cell."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook

import ermakov as ek
from ermakov.cli.command import run_app
from ermakov.cli.main import app
from ermakov.identification.datafile import read_covariances
from ermakov.inverse.datafile import read_densities
from ermakov.io.tables.columns import read_profile, read_time_series
from ermakov.io.tables.reader import read_table

VALID_CSV = "x,n0,n1\n-1.5,0.25,1200\n0,1e-3,7\n2.25,0.125,0.5\n"
VALUES = np.array([[-1.5, 0.25, 1200], [0, 1e-3, 7], [2.25, 0.125, 0.5]])
DATA_LINES = VALID_CSV.partition("\n")[2]


def read_content(tmp_path, content, name="data.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    x, densities = read_densities(path)
    return np.column_stack([x, densities.T])


DIALECTS = {
    "plain CSV": VALID_CSV,
    "no header": DATA_LINES,
    "tabs": VALID_CSV.replace(",", "\t"),
    "aligned": "   x   state 0   state 1\n" + DATA_LINES.replace(",", "     "),
    "semicolons and decimal commas": VALID_CSV.replace(",", ";").replace(".", ","),
    "aligned with decimal commas": VALID_CSV.replace(",", "  ").replace(".", ","),
    "quoted decimal commas": 'x,a,b\n"-1,5","0,25",1200\n0,1e-3,7\n"2,25","0,125","0,5"\n',
    "thousands": VALID_CSV.replace("1200", '"1,200"'),
    "european thousands": VALID_CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "titles and empty rows": "Run 7, 2027\nPoints,3\n\n" + VALID_CSV.replace("\n", "\n,,\n"),
    "comments": "# made today\n" + VALID_CSV.replace(",7\n", ",7  # checked\n"),
    "trailing separators": VALID_CSV.replace("\n", ",\n"),
    "an empty first column": "," + VALID_CSV.replace("\n", "\n,"),
    "windows": ("\ufeff" + VALID_CSV.replace("\n", "\r\n")).encode(),
    "utf-16": VALID_CSV.replace(",", "\t").encode("utf-16"),
    "latin-1": VALID_CSV.replace("x", "x (µm)").encode("cp1252"),
    "typeset minus and fortran": VALID_CSV.replace("-1.5", "−1.5").replace("1e-3", "1.0D-03"),
    "numbered states": "x,0,1\n" + DATA_LINES,
    "unnamed data frame": "0,1,2\n" + DATA_LINES,
    "data frame index": ",x,a,b\n"
    + "".join(f"{n},{row}\n" for n, row in enumerate(DATA_LINES.split())),
    "states out of order": "x,rho_1,rho_0\n-1.5,1200,0.25\n0,7,1e-3\n2.25,0.5,0.125\n",
    "numpy's header": "# x,rho1,rho0\n-1.5,1200,0.25\n0,7,1e-3\n2.25,0.5,0.125\n",
    "matlab's header": "% x rho0 rho1\n" + DATA_LINES.replace(",", " "),
    "units": "n1,n0,x\n1/m,1/m,m\n1200,0.25,-1.5\n7,1e-3,0\n0.5,0.125,2.25\n",
    "a row commented out": VALID_CSV.replace("\n0,", "\n# 9,9,9\n0,"),
    "energies as headers": "x,0.5,1.5\n" + DATA_LINES,
    "uneven tabs": VALID_CSV.replace(",", "\t").replace("0\t1e", "0\t\t1e"),
    "position": "a,Position (µm),b\n0.25,-1.5,1200\n1e-3,0,7\n0.125,2.25,0.5\n",
    "x as a data frame's index": ",a,b\n" + DATA_LINES,
    "notes left blank": "x,n1,n0,notes\n-1.5,1200,0.25,\n0,7,1e-3,\n2.25,0.5,0.125,\n",
    "states headed like x": "z,x_0,position density\n" + DATA_LINES,
    "x beside its error": "x_err,x,b\n0.25,-1.5,1200\n1e-3,0,7\n0.125,2.25,0.5\n",
    "R row names": '"x" "a" "b"\n'
    + "".join(f'"{n}" {row}\n' for n, row in enumerate(DATA_LINES.split(), 1)).replace(",", " "),
    "index written twice": VALID_CSV.replace("x,", "Unnamed: 0,x,").replace("\n", "\n7,", 3),
    "comment rulers": "#####\n#\n" + VALID_CSV + "#\n#####\n",
    "aligned names of two words": "state 1  state 0  x (um)\n"
    "1200     0.25     -1.5\n7        1e-3     0\n0.5      0.125    2.25\n",
    "units after spaces": "# x (um) n1 [au] n0\n-1.5 1200 0.25\n0 7 1e-3\n2.25 0.5 0.125\n",
    "x last": "a,b,X\n0.25,1200,-1.5\n1e-3,7,0\n0.125,0.5,2.25\n",
}


@pytest.mark.parametrize("content", DIALECTS.values(), ids=DIALECTS)
def test_read_densities_accepts_common_dialects(tmp_path, content):
    assert_array_equal(read_content(tmp_path, content), VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_CSV.replace("1e-3", "n/a"), "row 3, column 2: 'n/a' is not a number"),
        (VALID_CSV.replace("1e-3", "#N/A"), "row 3, column 2: '#N/A'"),
        (VALID_CSV.replace("-1.5", "#DIV/0!"), "row 2, column 1"),
        (VALID_CSV.replace("\n", ",note\n"), "row 2, column 4: 'note'"),
        (VALID_CSV.replace("-1.5,0.25,1200", "nan,nan,nan"), "row 2, column 1"),
        (VALID_CSV.replace("1e-3", "nan"), "row 3, column 2"),
        (VALID_CSV.replace("1e-3", "1e999"), "row 3, column 2"),
        (VALID_CSV.replace("1e-3", ""), "row 3, column 2 is empty"),
        (VALID_CSV.replace("0.25,1200", "oops,1200"), "row 2, column 2"),
        (VALID_CSV.replace("0.25,1200", "-,-"), "row 2, column 2"),
        (VALID_CSV.replace("-1.5,0.25,1200", "a,b,1200"), "row 2, column 1"),
        (DATA_LINES.replace("-1.5", "-1.5x"), "row 1, column 1"),
        (VALID_CSV.replace(",7\n", ",7,8\n"), "row 3 has 4 cells"),
        (VALID_CSV + "total,1,2\n", "row 5, column 1"),
        (VALID_CSV.replace("2.25", "-1.5"), "x = -1.5 is repeated, in rows 2 and 4"),
        ("x;a\n1;1,234\n2;5\n", "row 2, column 2: '1,234' could be 1234 or 1.234"),
        ("x,a,b\n,1,2\n,3,4\n", "column 1, 'x', is empty"),
        ("x,1,2,3\na,4,5,6\n", "transpose"),
        ("t,a\n10:00,1\n10:01,2\n", "row 2, column 1: '10:00' is not a number"),
        ("n,x (px),x (um)\n5,1,2\n6,3,4\n", "could both be x"),
        (VALID_CSV.replace("0,1e-3,7", "#NV,#NV,#NV"), "row 3, column 1: '#NV'"),
        (VALID_CSV.replace("0,1e-3,7", "#¡VALOR!,1,2"), "row 3, column 1: '#¡VALOR!'"),
        (VALID_CSV.replace("0,1e-3,7", "####,1,2"), "row 3, column 1: '####'"),
        (VALID_CSV.encode("utf-16-le"), "null bytes.*save it as UTF-8"),
        (VALID_CSV.replace("1200", "1\xa0200").encode("cp1252"), "row 2, column 3.*as UTF-8"),
        (VALID_CSV.replace("-1.5", "–1.5").encode("cp1252"), "row 2, column 1.*as UTF-8"),
        ("x,a\n", "no row holds"),
        ("", "no row holds"),
        (bytes(range(256)) * 9, "data.csv: "),
    ],
)
def test_invalid_file_error_names_reason(tmp_path, content, message):
    with pytest.raises(ek.InputError, match=message):
        read_content(tmp_path, content)


def test_missing_file_and_misnamed_workbook_raise(tmp_path):
    with pytest.raises(ek.InputError, match="No such file"):
        read_densities(tmp_path / "absent.csv")
    with pytest.raises(ek.InputError, match=r"data\.xlsx: "):
        read_content(tmp_path, VALID_CSV, "data.xlsx")


def test_workbook_sheet_selection(tmp_path):
    workbook = Workbook()
    path = tmp_path / "data.xlsx"
    workbook.active.append(["Notes on the run"])
    sheet = workbook.create_sheet("monday")
    for row in [["A title"], [], [None, "x", 0, 1], *([None, *row] for row in VALUES.tolist())]:
        sheet.append(row)
    workbook.save(path)
    assert_array_equal(read_densities(path)[1], VALUES.T[1:])

    workbook.copy_worksheet(sheet)["C5"] = "lost"
    workbook.save(path)
    with pytest.raises(ek.InputError, match="choose one with --sheet"):
        read_densities(path)
    assert_array_equal(read_densities(path, "monday")[0], VALUES[:, 0])
    with pytest.raises(ek.InputError, match="row 5, column 3: 'lost'"):
        read_densities(path, "monday Copy")


@pytest.mark.parametrize(
    ("text", "expected_row"),
    [
        ("t,g\n0,1\n0.5,3\n1,3\n", [0, 1]),
        ("0,1\n0.5,3\n1,3\n", [0, 1]),
        ("t,a,b\n0,1,2\n1,3,4\n", [0, 1, 2]),
        ("0,1\n0,5\n1,6\n2,7\n", [0, 5]),
    ],
)
def test_first_row_counting_from_zero_is_data_unless_header(tmp_path, text, expected_row):
    (tmp_path / "t.csv").write_text(text)
    assert read_table(tmp_path / "t.csv").values[0].tolist() == expected_row


ANNOTATED_ROWS = [
    ["ground", "excited"],
    ["shot", "Excited", "error", "x (µm)", "ground", "spread", "notes"],
    ["a1", 1200, 30, -1.5, 0.25, "n/a", "warming up"],
    ["a2", 7, 2, 0, 1e-3, 0.1, None],
    ["a3", 0.5, None, 2.25, 0.125, 0.1, 5],
]


def write_rows(rows, path):
    if path.suffix == ".xlsx":
        workbook = Workbook()
        workbook.active.append(["A cover sheet"])
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
        workbook.save(path)
    else:
        lines = (";".join("" if cell is None else str(cell) for cell in row) for row in rows)
        path.write_text("\n".join(lines).replace(".", ","), encoding="utf-8")
    return path


@pytest.mark.parametrize("name", ["lab.csv", "lab.xlsx"])
def test_selected_columns_ignore_notes_and_error_bars(tmp_path, name):
    path = write_rows(ANNOTATED_ROWS, tmp_path / name)
    x, densities = read_densities(path, columns=["ground", "excited"])
    assert_array_equal(np.column_stack([x, densities.T]), VALUES)
    with pytest.raises(ek.InputError, match="row 3, column 6: 'n/a'"):
        read_densities(path, columns=["ground", "spread"])
    with pytest.raises(ek.InputError, match="did you mean 'ground'"):
        read_densities(path, columns=["grond", "excited"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,n,e,n\n1,2,3,4\n2,3,4,5\n", "2 columns are named 'n'"),
        ("x,nn,e\n1,2,3\n2,3,4\n", "did you mean 'nn'"),
        ("x state n\n1 2\n2 3\n", "no row holds"),
        ("x,e,n\n9,1,2,3\n9,2,3,4\n", "no header"),
    ],
)
def test_missing_or_duplicate_column_name_raises(tmp_path, text, message):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(ek.InputError, match=message):
        read_densities(tmp_path / "d.csv", columns=["n"])


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("scan of gamma in time\nt gamma n\n0 1 7\n4 3 7\n", "gamma"),
        ("at,gamma,n\ns,1/s,-\n0,1,7\n4,3,7\n", "gamma"),
        ("gamma,t\n1/s,s\n1,0\n3,4\n", None),
        ("t,gamma,changed\n0,1,gamma\n4,3,power\n", "gamma"),
        ("gamma,t,t_err\n1,0,7\n3,4,8\n", "gamma"),
        (",at,gamma\n5,0,1\n9,4,3\n", None),
    ],
    ids=["title", "units", "units and t last", "note", "error of t", "index with gaps"],
)
def test_header_is_distinguished_from_titles_and_units(tmp_path, text, column):
    (tmp_path / "g.csv").write_text(text)
    assert ek.Table.read(tmp_path / "g.csv", column)(1.0) == 1.5


def test_pixel_index_is_read_as_x(tmp_path):
    (tmp_path / "d.csv").write_text(",a,b\n0,5,6\n1,7,8\n")
    assert read_densities(tmp_path / "d.csv")[0].tolist() == [0, 1]


def test_invert_command_reads_selected_columns(tmp_path, capsys):
    x = np.linspace(-4, 4, 41).tolist()
    rows = [["pixel", "x", "counts"]]
    rows += [[index, position, np.exp(-(position**2))] for index, position in enumerate(x)]
    command = ["invert", str(write_rows(rows, tmp_path / "d.xlsx")), "--energies", "0.5", "--json"]
    with pytest.raises(SystemExit, match="name the states with --columns"):
        run_app(app, command)
    run_app(app, [*command, "--columns", "counts"])
    assert json.loads(capsys.readouterr().out)["potential"][25] == pytest.approx(0.5, abs=0.02)


RAMP_ROWS = [["who", "Time (ms)", "f (Hz)"], ["AB", 0, 250], ["AB", 2, 200], ["CD", 4, 100]]
PROBLEM_PREFIX = 'equation = "schrodinger"\nT = 4e-3\ninitial = { kind = "eigenstate" }\nomega2 = '


def test_table_converts_units(tmp_path):
    path = write_rows(RAMP_ROWS, tmp_path / "ramp.xlsx")
    table = '{ table = "ramp.xlsx", column = "f (Hz)", convert = "(k*value)^2", time_unit = "ms" }'
    (tmp_path / "p.toml").write_text(
        f'{PROBLEM_PREFIX}{table}\n[let]\nvalue = 2\nk = "value*pi"\nms = 1e-3'
    )
    python_table = ek.Table.read(path, "f (Hz)", convert="(2*pi*value)^2", time_unit=1e-3)
    for omega2 in (python_table, ek.read_problem(tmp_path / "p.toml").omega2):
        assert omega2(2e-3) == pytest.approx((2 * np.pi * 200) ** 2)


@pytest.mark.parametrize(
    ("omega2", "message"),
    [
        ('"ramp.xlsx"', 'use { table = "FILE" }'),
        ('"f^2"\nlet.f = { table = "ramp.xlsx" }', "a table has convert"),
        ('{ table = "ramp.xlsx", column = 3 }', "column must be a column name"),
        ('{ table = "ramp.xlsx", convert = 1000 }', "convert: it must be a formula in value"),
    ],
)
def test_invalid_table_specification_error_states_fix(tmp_path, omega2, message):
    (tmp_path / "p.toml").write_text(PROBLEM_PREFIX + omega2)
    with pytest.raises(ek.InputError, match=message):
        ek.read_problem(tmp_path / "p.toml")


def test_read_problem_rejects_workbook(tmp_path):
    with pytest.raises(ek.InputError, match="a problem is a TOML file"):
        ek.read_problem(write_rows(RAMP_ROWS, tmp_path / "ramp.xlsx"))


@pytest.mark.parametrize(
    ("separator", "decimal_mark"), [(",", "."), (";", ","), ("\t", ","), ("  ", ".")]
)
def test_long_table_is_read_exactly_and_late_invalid_cell_is_reported(
    separator, decimal_mark, tmp_path
):
    values = np.random.default_rng(0).normal(size=(4000, 3))
    rows = [separator.join(map(repr, row)).replace(".", decimal_mark) for row in values.tolist()]
    lines = ["A title", separator.join("tab"), *rows[:2000], "", *rows[2000:]]
    path = tmp_path / "long.csv"
    path.write_text("\n".join(lines))
    table = read_table(path)
    assert (table.names, table.row_numbers[-1]) == (["t", "a", "b"], 4003)
    assert np.array_equal(table.values, values)
    for cell in ("nan", "1e999", "1_0", "0x1"):
        path.write_text("\n".join([*lines, separator.join(["1", "2", cell])]))
        with pytest.raises(ek.InputError, match="row 4004, column 3"):
            read_table(path)


@pytest.mark.parametrize("separator", [",", "\t"])
def test_long_table_returns_selected_columns(separator, tmp_path):
    values = np.random.default_rng(0).normal(size=(4000, 4))
    path = tmp_path / "long.csv"
    np.savetxt(path, values, delimiter=separator, header=separator.join("axbc"))
    x, densities = read_densities(path, columns=["c", "a"])
    assert_array_equal([x, *densities], values.T[[1, 3, 0]])


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("x – position,trap’s n0,n1 (µm)", "cp1252"),
        ("位置,基态,激发态", "gbk"),
        ("位置,基底状態,ポテンシャル表", "shift_jis"),
        ("положение,основное,первое", "cp1251"),
        ("位置,基态,激发态", "utf-16"),
        ("\ufeffx (µm),ρ₀,ρ₁", "utf-16-be"),
    ],
)
def test_numbers_are_read_under_header_in_any_encoding(tmp_path, header, encoding):
    assert_array_equal(read_content(tmp_path, f"{header}\n{DATA_LINES}".encode(encoding)), VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_non_ascii_column_name_is_selected(tmp_path, encoding):
    path = tmp_path / "power.csv"
    path.write_text("t (µs),P (mW),P (µW)\n0,1,1000\n2,3,3000\n", encoding=encoding)
    assert ek.Table.read(path, "P (µW)")(1.0) == 2000
    assert ek.Table.read(path, "P (mW)")(1.0) == 2


@pytest.mark.parametrize("name", ["index", "Sample", "Sample No.", "#", "", "Unnamed: 0"])
def test_sample_index_is_time_only_with_known_interval(tmp_path, name):
    path = tmp_path / "trace.csv"
    path.write_text(f"{name},power\n0,1.5\n1,2.5\n2,4.5\n")
    with pytest.raises(ek.InputError, match=r"counts samples.*time_unit"):
        read_time_series(path, "power", None)
    times, values = read_time_series(path, "power", None, allow_sample_index=True)
    assert_array_equal([times, values], [[0, 1, 2], [1.5, 2.5, 4.5]])


def test_time_column_is_preferred_to_sample_index(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("sample,time,power\n0,0.5,1\n1,0.75,2\n")
    assert_array_equal(read_time_series(path, None, None), [[0.5, 0.75], [1, 2]])


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("", [2 + 3j, 4 + 5j]),
        ("x,real,imag", [2 + 3j, 4 + 5j]),
        ("x,a,b", [2 + 3j, 4 + 5j]),
        ("x,imag,real", [3 + 2j, 5 + 4j]),
        ("x,Im(psi),Re(psi)", [3 + 2j, 5 + 4j]),
        ("x,psi_im,psi_re", [3 + 2j, 5 + 4j]),
    ],
)
def test_read_profile_orders_real_and_imaginary_parts_by_name(tmp_path, header, expected):
    path = tmp_path / "initial.csv"
    path.write_text(f"{header}\n-1,2,3\n1,4,5\n")
    assert_array_equal(read_profile(path, None, None), [[-1, 1], expected])


@pytest.mark.parametrize("header", ["x,psi,error", "x,psi,phase", "x,psi,density"])
def test_read_profile_rejects_auxiliary_column_as_imaginary_part(tmp_path, header):
    path = tmp_path / "initial.csv"
    path.write_text(f"{header}\n-1,2,3\n1,4,5\n")
    with pytest.raises(ek.InputError, match="Choose one with column"):
        read_profile(path, None, None)
    assert_array_equal(read_profile(path, "psi", None), [[-1, 1], [2, 4]])


@pytest.mark.parametrize("name", ["notes.csv", "notes.xlsx"])
@pytest.mark.parametrize(
    "notes", [["ok", "ok", "relocked"], [None, "relocked", None], ["ok", None, None], [7, 8, 9]]
)
def test_notes_column_error_suggests_columns_option(tmp_path, name, notes):
    rows = [[note, 4, index, 0.5, 2, 100] for index, note in enumerate(notes)]
    path = write_rows([["notes", "xx", "T", "xv", "vv", "samples"], *rows], tmp_path / name)
    with pytest.raises(ek.InputError, match="--columns"):
        read_covariances(path)
    times, covariances, samples = read_covariances(path, columns=["vv", "xv", "xx", "samples"])
    assert_array_equal([times, samples], [[0, 1, 2], [100] * 3])
    assert_array_equal(covariances, [[[4, 0.5], [0.5, 2]]] * 3)
    assert read_covariances(path, columns=["xx", "xv", "vv"])[2] is None
    with pytest.raises(ek.InputError, match="did you mean 'samples'"):
        read_covariances(path, columns=["xx", "xv", "vv", "sampels"])


def test_notes_column_error_names_option_of_each_reader(tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text("x,n,notes\n0,1,ok\n1,2,ok\n")
    with pytest.raises(ek.InputError, match=r"row 2, column 3: 'ok'.*--columns"):
        read_densities(path)
    with pytest.raises(ek.InputError, match=r"row 2, column 3: 'ok'.*column="):
        read_time_series(path, None, None)


@pytest.mark.parametrize("cell", ["NaN", "", "#DIV/0!", "about 0", "0 s"])
@pytest.mark.parametrize("value", [0, 1])
def test_invalid_first_time_is_not_mistaken_for_numeric_header(tmp_path, cell, value):
    path = tmp_path / "ramp.csv"
    path.write_text(f"time,gamma\n{cell},{value}\n0.5,2\n1,3\n")
    with pytest.raises(ek.InputError, match="row 2, column 1"):
        ek.Table.read(path)
