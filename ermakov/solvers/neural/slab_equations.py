"""The equations that a `TimeSlabNetwork` fits on one time slab (the interval of one network).

A `Stepper1D` supplies the problem, its schedule and the coordinates: those of the frame or of the
laboratory. Each equation returns its right-hand side together with the derivatives that
Gauss-Newton needs, at collocation times and points that are fixed when it is created. Its
argument, the *jet*, stacks the solution and its first two spatial derivatives.
"""

import numpy as np

from ermakov.core.arrays import Array
from ermakov.nn.training.nonlinear_projection import EvolutionEquation, RightHandSide
from ermakov.problems.equations import Schrodinger
from ermakov.solvers.grid.frame_stepper import FrameSplitStepper
from ermakov.solvers.grid.stepper import Stepper1D

# Relative to the peak of u. It keeps the derivative of |u|ⁿ⁻¹ finite at a front, where u = 0.
DENSITY_REGULARIZATION = 1e-3


def compute_drift_velocity(stepper: Stepper1D, x: Array, t: Array) -> Array:
    """Return v = f − γ(x − c) for the problem of `stepper`, with shape (len(`t`), len(`x`))."""
    _, gamma, center = stepper.schedule(t[:, None])
    drift = stepper.problem.field
    return (drift(x, t) if drift else 0) - gamma * (x - center)


def create_flux_equation(stepper: Stepper1D, x: Array, t: Array) -> EvolutionEquation:
    """Create the equation ∫u_t dx = D(uⁿ)_x − vu of a density.

    Unlike the differential equation, this integrated form is continuous at a front.

    Parameters
    ----------
    stepper : Stepper1D
        Holds a Fokker-Planck or porous medium problem, in laboratory coordinates.
    x : ndarray, shape (points,)
    t : ndarray, shape (times,)

    Returns
    -------
    EvolutionEquation
        It needs only u and u_x, each of shape (times, points).
    """
    D, _, _ = stepper.schedule(t[:, None])
    velocity = compute_drift_velocity(stepper, x, t)
    n = stepper.problem.exponent

    def evaluate_rhs(jet: Array) -> RightHandSide:
        u, u_x = jet[:2]
        diffusivity = n * D * np.abs(u) ** (n - 1)
        regularized_square = u**2 + (DENSITY_REGULARIZATION * u.max()) ** 2
        derivative_by_u = (n - 1) * diffusivity * u_x * u / regularized_square - velocity
        return RightHandSide(diffusivity * u_x - velocity * u, (derivative_by_u, diffusivity, 0))

    return evaluate_rhs


def create_wave_equation(stepper: Stepper1D, xi: Array, t: Array) -> EvolutionEquation:
    """Create the equation iφ_t = −aφ_ξξ + (V + g|φ|²)φ of a wavefunction.

    In the laboratory, ξ = x and a = ħ/2m. In the frame, a = ħ/2mρ² and the harmonic part of V is
    aξ². V and g are in units of ħ.

    Parameters
    ----------
    stepper : Stepper1D
        Holds a Schrödinger problem. A `FrameSplitStepper` selects the frame.
    xi : ndarray, shape (points,)
    t : ndarray, shape (times,)

    Returns
    -------
    EvolutionEquation
    """
    problem = stepper.problem
    assert isinstance(problem, Schrodinger)
    times = t[:, None]
    g = stepper.schedule.values.get("g", np.zeros_like)(times) / problem.hbar
    kinetic_coefficient = problem.hbar / (2 * problem.mass)
    a: Array | float = kinetic_coefficient
    if isinstance(stepper, FrameSplitStepper):
        state = stepper.frame(times)
        x = state.q + state.rho * xi
        g = g / state.rho
        a = kinetic_coefficient / state.rho**2
        V = a * xi**2
    else:
        x = xi
        V = problem.evaluate_harmonic_potential(x, *stepper.schedule(times)) / problem.hbar
    if problem.field:
        V = V + problem.field(x, t) / problem.hbar

    def evaluate_rhs(jet: Array) -> RightHandSide:
        phi, _, second_derivative = jet
        interaction_potential = g * np.abs(phi) ** 2
        value = 1j * (a * second_derivative - (V + interaction_potential) * phi)
        derivative_by_phi = -1j * (V + 2 * interaction_potential)
        return RightHandSide(value, (derivative_by_phi, 0, 1j * a), -1j * g * phi**2)

    return evaluate_rhs
