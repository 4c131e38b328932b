"""The function `solve`, which validates its options and runs a registered solver."""

from ermakov.core.backend import require_device, require_device_name
from ermakov.core.errors import InputError
from ermakov.problems.coefficients.inputs import parse_float
from ermakov.problems.equations import Problem
from ermakov.solutions.solution import Solution
from ermakov.solvers.options import SolverOptions, parse_seed, parse_tolerance
from ermakov.solvers.registry import select_solver


def solve(
    problem: Problem,
    method: str = "auto",
    *,
    tolerance: float | None = None,
    seed: int = 0,
    max_seconds: float = 60,
    progress: bool = True,
    device: str = "cpu",
) -> Solution:
    """Solve a problem on the interval [0, T].

    Parameters
    ----------
    problem : FokkerPlanck, Schrodinger or PorousMedium
        The equation, its coefficients, the initial state and T.
    method : {"auto", "exact", "frame", "grid", "net"}
        "exact" propagates the initial state in closed form in the Ermakov frame, and requires a
        linear equation in a harmonic trap. "frame" integrates in time on a grid in that frame.
        "grid" does so in the lab frame, and is therefore an independent check of the others. "net"
        trains a network. "auto" selects "exact" where it applies, and otherwise the cheaper of
        "frame" and "grid".
    tolerance : float, optional
        The relative L2 error to reach, from 1e-10 to 0.1. With anharmonic terms, the default is
        1e-6 on a grid and 1e-4 for a network; for a porous medium it is 1e-3 and 1e-2. In a
        harmonic trap each method has a default near its best accuracy.
    seed : int
        For "net": the seed of the initial weights.
    max_seconds : float
        For "net": the time limit. At the limit, or on Ctrl-C, the best network so far is returned.
    progress : bool
        For "net": whether to print the progress on standard error.
    device : str
        For "net" on a scalar problem: "cuda" runs the Gauss-Newton steps on a GPU.

    Returns
    -------
    Solution
        The density or the wavefunction, with its observables and an error estimate.

    Raises
    ------
    InputError
        If an argument is invalid, `method` does not support `problem`, or the solve would exceed a
        limit on its work.

    Warns
    -----
    AccuracyWarning
        If the error estimate exceeds the tolerance.

    Examples
    --------
    The populations of the three lowest levels after the trap frequency is suddenly doubled:

    >>> import ermakov as ek
    >>> quench = ek.Schrodinger(omega2=4, initial=ek.Eigenstate(0, omega2=1), T=1)
    >>> ek.solve(quench).populations(1, levels=3).round(4)
    array([0.9428, 0.    , 0.0524])
    """
    if not isinstance(problem, Problem):
        raise InputError(
            f"problem must be a FokkerPlanck, a Schrodinger or a PorousMedium; got {problem!r:.60}"
        )
    solver = select_solver(problem, method)
    tolerance = parse_tolerance(tolerance)
    seed = parse_seed(seed)
    max_seconds = parse_float("max_seconds", max_seconds, positive=True)
    require_device_name(device)
    if device != "cpu" and not solver.supports_gpu:
        raise InputError(
            f'device {device} needs the method "net" and a scalar problem: method="{method}" '
            "runs only on the CPU for this problem"
        )
    require_device(device)
    options = SolverOptions(method, tolerance, seed, max_seconds, progress, device)
    # These solvers may call the user's functions again, which must still give the same values.
    if problem.anharmonic_terms or method not in ("auto", "exact"):
        problem.require_unchanged([problem.field_name, "initial"])
    solution = solver.get_module().solve_problem(problem, options)
    solution.warn_if_inaccurate()
    solution.replace_functions()
    return solution


def solve_without_warning(
    problem: Problem, method: str, tolerance: float | None = None
) -> Solution:
    """Solve `problem` by `method` to `tolerance`, with no validation and no `AccuracyWarning`."""
    module = select_solver(problem, method).get_module()
    return module.solve_problem(problem, SolverOptions(method, tolerance))
