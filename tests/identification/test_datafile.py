"""The column names that `read_covariances` accepts and rejects."""

import pytest
from numpy.testing import assert_array_equal

from ermakov.identification.datafile import read_covariances


@pytest.mark.parametrize(
    "text",
    [
        "t,xx,xv,vv\n0,4,0.5,2\n1,3,-0.25,1\n",
        "Run 3\nTime (s);var(v);cov(x,v);var(x)\n0;2;0,5;4\n1;1;-0,25;3\n",
        ",t [s],x0x0,v0x0,v0v0\n0,0,4,0.5,2\n1,1,3,-0.25,1\n",
        "# t Sxx Sxv Svx Svv\n0 4 0.5 0.5 2\n1 3 -0.25 -0.25 1\n",
    ],
)
def test_read_covariances_accepts_header_variants(text, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    times, covariances, samples = read_covariances(tmp_path / "table.csv")
    assert (times.tolist(), samples) == ([0, 1], None)
    assert_array_equal(covariances, [[[4, 0.5], [0.5, 2]], [[3, -0.25], [-0.25, 1]]])


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("t,width_x,width_y,width_z", "widths alone cannot determine"),
        ("t,x1x1,x1x2,x2x2", "widths alone cannot determine"),
        ("t,xx,xp,pp", "divide each p by the mass"),
        ("t,x1x1,x1v1,v2v2", "x1x2 is missing"),
        ("t,xx,xv,xv", "repeats an earlier one"),
        ("t,xx,xv,power", "unknown column 'power'"),
        ("n,xx,xv,vv", "the times or the entries are missing"),
        ("a,b,c,d", "must be the header"),
        ("", "no header"),
    ],
)
def test_read_covariances_rejects_invalid_header(header, cause, tmp_path):
    (tmp_path / "table.csv").write_text(f"{header}\n0.1,4,0.5,2\n0.2,3,0.25,1\n")
    with pytest.raises(ValueError, match=f"table.csv.*{cause}"):
        read_covariances(tmp_path / "table.csv")
