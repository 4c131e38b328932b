"""Test problems in two and three dimensions, with time-dependent couplings between the axes."""

from typing import Any

from ermakov.problems.equations import FokkerPlanck, Schrodinger

COUPLING = "0.35*sin(0.9*t + 0.1*t^2)"
TRAP: dict[str, Any] = {  # keyword arguments of Schrodinger
    "omega2": [
        ["1 + 0.4*sin(1.1*t + 0.15*t^2)", COUPLING],
        [COUPLING, "1.8 + 0.5*cos(0.7*t + 0.1*t^2)"],
    ],
    "center": ["0.4*sin(0.8*t)", "0.3*(1 - cos(t))"],
}
TWO_PEAKS = (
    "(exp(-((x - 1.1)^2 + 1.3*(y - 0.3)^2)/2) + 0.7*i*exp(-(1.2*(x + 0.7)^2 + (y + 0.4)^2)/2))"
    " * (1 + 0.3*x*y) * exp(i*(0.3*x + 0.1*x^2 + 0.15*x*y))"
)


def create_planar_problem(initial: Any = TWO_PEAKS) -> Schrodinger:
    """Create the problem of the chirped planar `TRAP`, with the state `initial` at t = 0."""
    return Schrodinger(**TRAP, initial=initial, T=6)


def create_3d_problem() -> Schrodinger:
    """Create a problem in three dimensions, in which every pair of axes is coupled."""
    xy = "0.3*sin(1.3*t)"
    xz = "0.25*cos(0.8*t)"
    yz = "0.2*sin(2*t + 1)"
    return Schrodinger(
        omega2=[["1 + 0.3*sin(t)", xy, xz], [xy, 1.3, yz], [xz, yz, "0.9 + 0.2*t"]],
        initial="(1 + x*y + i*z^2) * exp(-(x^2 + y^2 + z^2)/2)",
        T=1.5,
    )


def create_underdamped_problem() -> FokkerPlanck:
    """Create the problem of an underdamped particle, with position x and velocity y."""
    return FokkerPlanck(
        D=[[0, 0], [0, 0.4]],
        gamma=[[0, -1], ["1 + 0.5*sin(2*t)", 0.4]],
        initial="(1 + x^2) * exp(-((x - 0.5)^2 + y^2)/2)",
        T=1,
    )
