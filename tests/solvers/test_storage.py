"""A saved solution loads with identical values, and a corrupt file is rejected."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ermakov as ek
from tests.support import ROOT, run_python

X = np.linspace(-4, 4, 17)
TIMES = [0, 0.3, 1]
SAMPLE_POSITIONS = np.linspace(-7, 7, 1401)
PROBLEMS = {
    "functions": lambda: ek.Schrodinger(
        omega2=ek.Piecewise([0.4, 2], [np.cos, ek.Table([0, 3], [1, 2], "pchip"), np.sin]),
        center=lambda t: 1.0 * (t > 0.7),
        force="t^2",
        mass=2,
        initial=lambda x: np.exp(-(x**2) + 1j * x),
        T=1,
    ),
    "level": lambda: ek.Schrodinger(omega2=2, initial=ek.Eigenstate(2, omega2=1), T=1),
    "packet": lambda: ek.Schrodinger(omega2=2, initial=ek.Gaussian(1, 0.3, momentum=1), T=1),
    "samples": lambda: ek.FokkerPlanck(
        D=0.1, initial=(SAMPLE_POSITIONS, np.exp(-(SAMPLE_POSITIONS**2))), T=1
    ),
    "equilibrium": lambda: ek.FokkerPlanck(D=0.5, gamma="1 + t", initial=ek.Equilibrium(), T=1),
}


@pytest.mark.parametrize("method", ["exact", "grid"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_loaded_solution_has_identical_values(name, method, tmp_path):
    solution = ek.solve(PROBLEMS[name](), method)
    solution.save(tmp_path / "s")
    loaded = ek.load(tmp_path / "s")
    assert_array_equal(loaded(X, TIMES), solution(X, TIMES))
    assert_array_equal(loaded.observables(TIMES), solution.observables(TIMES))
    assert (loaded.method, loaded.error_estimate) == (method, solution.error_estimate)


def test_solution_loads_in_a_new_process_and_rejects_a_function_past_the_horizon(tmp_path):
    solution = ek.solve(PROBLEMS["functions"]())
    solution.save(path := tmp_path / "s")
    result = run_python(
        "-c", f"import ermakov as ek; print(complex(ek.load({str(path)!r})(0.5, 1)))"
    )
    assert complex(result.stdout) == solution(0.5, 1)
    with pytest.raises(ValueError, match="a function is saved only up to T"):
        ek.load(path)(0, 1.5)


def test_format_version_1_still_opens():
    loaded = ek.load(ROOT / "tests/data/solution-v1.safetensors")
    assert_allclose(loaded(X, TIMES), ek.solve(PROBLEMS["functions"]())(X, TIMES), atol=1e-11)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data[: len(data) // 2], "corrupt"),
        (lambda data: data[:-1], "corrupt"),
        (lambda data: data[:-3] + b"\x00\x00\x41", "corrupt"),
        (lambda data: b"t,x\n", "corrupt"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 7'), "needs a later ermakov"),
    ],
)
def test_load_rejects_a_corrupt_file(corrupt, message, tmp_path):
    (path := tmp_path / "s").write_bytes(
        corrupt((ROOT / "tests/data/solution-v1.safetensors").read_bytes())
    )
    with pytest.raises(ValueError, match=message):
        ek.load(path)
