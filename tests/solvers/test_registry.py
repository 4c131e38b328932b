"""A new solver needs only a module and a registration."""

from types import SimpleNamespace

import pytest
from numpy.testing import assert_array_equal

import ermakov as ek
from ermakov.solvers import registry
from ermakov.solvers.exact.scalar import ExactDensity

DIFFUSION = ek.FokkerPlanck(D=1, initial=ek.Gaussian(0, 1), T=1)


def test_registered_solver_is_selected_saved_and_restored(monkeypatch, tmp_path):
    def create_solution(problem, state):
        solution = ExactDensity(problem, state)
        solution.method = solution.solver = "custom"
        return solution

    module = SimpleNamespace(
        solve_problem=lambda problem, options: create_solution(problem, None),
        restore_solution=lambda problem, header: create_solution(problem, header["state"]),
    )
    solver = registry.SolverEntry(("custom",), ("custom",), lambda problem: True, lambda: module)
    with monkeypatch.context() as patch:
        patch.setattr(registry, "SOLVERS", [*registry.SOLVERS, solver])
        solution = ek.solve(DIFFUSION, "custom")
        solution.save(tmp_path / "solution")
        loaded = ek.load(tmp_path / "solution")
    assert loaded.method == "custom"
    assert_array_equal(loaded([0, 1], 1), solution([0, 1], 1))
    with pytest.raises(ek.InputError, match="unknown solver 'custom'"):
        ek.load(tmp_path / "solution")


def test_unsupported_method_lists_the_supported_ones():
    with pytest.raises(ek.InputError) as error:
        ek.solve(DIFFUSION, "frame")
    assert str(error.value) == (
        'method="frame" does not support FokkerPlanck problems; use method="auto" or '
        'method="exact" or method="grid" or method="net"'
    )


@pytest.mark.parametrize("method", ["exakt", None, ["exact"]])
def test_unknown_method_is_rejected(method):
    with pytest.raises(ek.InputError, match="unknown method"):
        ek.solve(DIFFUSION, method)
