"""`Solution.transfer` names the problems that it supports."""

import numpy as np
import pytest

import ermakov as ek


def test_transfer_rejects_unsupported_problem_and_solution():
    problem_1d = ek.Schrodinger(omega2=1, initial=ek.Gaussian(0, 0.5), T=1)
    problem_2d = ek.Schrodinger(omega2=np.eye(2), initial=ek.Gaussian([0, 0], 0.5), T=1)
    network_1d = ek.solve(problem_1d, "net", tolerance=0.1, progress=False)
    network_2d = ek.solve(problem_2d, "net", tolerance=0.1, progress=False)
    with pytest.raises(ek.InputError, match="transfer needs a problem on the line"):
        network_1d.transfer(problem_2d)
    for solution in (network_2d, ek.solve(problem_1d)):
        with pytest.raises(ek.InputError, match="harmonic trap in one dimension"):
            solution.transfer(solution.problem)
