"""Write the version 1 solutions and their expected values. Run it in a checkout of 9cdb870.

Between them the cases cover every solver, coefficient type and initial-state type.
"""

import json
import sys
from pathlib import Path

import numpy as np

import ermakov as ek

SAMPLE_X = np.linspace(-7, 7, 281)
COUPLING = [[1, 0.3], [0.3, 2]]
TWO_PEAKS = "exp(-2*(x - 1)^2) + exp(-2*(x + 1)^2)"


def rotating_trap(t):
    return np.array([[1 + 0.2 * np.cos(t), 0.2 * np.sin(t)], [0.2 * np.sin(t), 2]])


def wave(method="auto", tolerance=None, **arguments):
    return ek.Schrodinger(T=1, **arguments), method, tolerance


def density(method="auto", tolerance=None, **arguments):
    return ek.FokkerPlanck(T=1, **arguments), method, tolerance


CASES = {
    "exact-density-tables-samples": density(
        D=ek.Table([0, 1, 2], [1, 2, 1]),
        gamma=ek.Table([0, 0.5, 2], [1, 3, 3], "hold"),
        center=ek.Table([0, 0.4, 2], [0, 1, 1.5], "pchip"),
        initial=(SAMPLE_X, np.exp(-(SAMPLE_X**2))),
    ),
    "exact-density-function-quench": density(
        D=0.5, gamma=1, center="t", initial=ek.Equilibrium(drift=lambda x, t: -((x - 1) ** 3))
    ),
    "exact-wave-piecewise-eigenstate": wave(
        omega2=ek.Piecewise([0.4, 1], ["1 + t", np.cos, np.exp]),
        force="t^2",
        mass=2,
        hbar=0.7,
        initial=ek.Eigenstate(2, omega2=3),
    ),
    "exact-wave-functions": wave(
        omega2=lambda t: 1 + (t > 0.7), initial=lambda x: np.exp(-(x**2) + 1j * x)
    ),
    "grid-harmonic-density": density("grid", D=0.5, gamma="1 + t", initial=ek.Equilibrium()),
    "grid-harmonic-wave": wave("grid", omega2=2, initial=ek.Gaussian(1, 0.3, momentum=1)),
    "grid-drift-formula": density(D=0.3, drift="x - x^3", initial=ek.Gaussian(1, 0.1)),
    "grid-drift-function": density(
        D=1, drift=lambda x, t: -(1 + t) * (x - 20) ** 3, initial=ek.Equilibrium()
    ),
    "grid-potential-formula": wave("grid", omega2=1, potential="0.1*t*x^4", initial=TWO_PEAKS),
    "frame-condensate": wave("frame", omega2=0, g="5 + t", initial=ek.Equilibrium(omega2=1)),
    "auto-potential-function": wave(
        omega2=1, g=2, potential=lambda x, t: 0.05 * x**4, initial=ek.Equilibrium(center=0.5)
    ),
    "porous": (ek.PorousMedium(D=1, gamma="t", initial="max(1 - x^2, 0)", T=1), "auto", None),
    "net-density": density("net", 1e-3, D="1 + t", gamma=1, initial=TWO_PEAKS),
    "net-wave": wave("net", 1e-3, omega2="1 + t", initial="(1 + x)*exp(-x^2/2)"),
    "net-chain-density": density("net", 0.1, D=1, drift="-x^3", initial=ek.Gaussian(0, 0.5)),
    "net-chain-wave": wave("net", 0.1, omega2=1, g=0.5, initial=ek.Gaussian(0, 0.5)),
    "coupled-wave-entries-formula": wave(
        omega2=[[1, "0.3*sin(t)"], ["0.3*sin(t)", 2]], initial="(1 + x*y)*exp(-(x^2 + y^2)/2)"
    ),
    "coupled-wave-functions": wave(
        omega2=rotating_trap, initial=lambda x: (1 + x[..., 0]) * np.exp(-(x**2).sum(axis=-1) / 2)
    ),
    "coupled-wave-table-eigenstate": wave(
        omega2=ek.Table([0, 1], [COUPLING, np.eye(2)]),
        center=["t", 0],
        initial=ek.Eigenstate([1, 0]),
    ),
    "coupled-wave-thermal": wave(
        omega2=ek.Piecewise([0.5], [np.array(COUPLING), 1]), initial=ek.Gaussian(0, 2 * np.eye(4))
    ),
    "coupled-wave-scalar-mean": wave(omega2=np.eye(2), initial=ek.Gaussian(0, np.diag([1, 2]))),
    "coupled-density-equilibrium": density(
        D=1, gamma=COUPLING, center=["t", 0], initial=ek.Equilibrium()
    ),
    "coupled-grid": wave("grid", 1e-6, omega2=COUPLING, initial=ek.Gaussian([0.5, 0], 0.4)),
    "coupled-net": wave("net", 0.1, omega2=COUPLING, initial=ek.Gaussian([0.5, 0], 0.4)),
}


def write_solutions(output_directory):
    expected = {}
    for name, (problem, method, tolerance) in CASES.items():
        solution = ek.solve(problem, method, tolerance=tolerance, progress=False)
        solution.save(output_directory / f"{name}.safetensors")
        t = [0, 0.37, 1]
        columns = solution.columns(t)
        if problem.dimension:
            x = np.array([[0, 0], [0.5, -0.3], [-1, 0.7]])
            is_mixed = problem.cloud.is_mixed
            values = solution.marginal(x, t, [0, 1]) if is_mixed else solution(x, t)
        else:
            x = columns["mean"][0] + np.linspace(-1.5, 1.5, 5)
            values = solution(x, t)
        expected[name] = {
            "method": solution.method,
            "error_estimate": solution.error_estimate,
            "x": x.tolist(),
            "real": values.real.tolist(),
            "imag": values.imag.tolist(),
            "columns": {key: column.tolist() for key, column in columns.items()},
        }
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in expected.items()]
    (output_directory / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_solutions(Path(sys.argv[1]))
