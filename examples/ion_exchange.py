"""Two ⁹Be⁺ ions in wells 40 µm apart exchange a quantum of motion through their Coulomb force.

The coordinates x and y are the displacements of the two ions. Units are SI.
"""

import numpy as np
from scipy.constants import atomic_mass, elementary_charge, epsilon_0, hbar

import ermakov as ek

mass = 9.012 * atomic_mass
omega = 2 * np.pi * 4.04e6
separation = 40e-6
coupling = elementary_charge**2 / (2 * np.pi * epsilon_0 * mass * separation**3)
exchange_time = np.pi * omega / coupling  # half a beat period of the two normal modes

ground_variance = hbar / (2 * mass * omega)
problem = ek.Schrodinger(
    omega2=[[omega**2, -coupling], [-coupling, omega**2]],
    initial=f"x * exp(-(x^2 + y^2)/(4*{ground_variance}))",  # one quantum in the first ion
    mass=mass,
    hbar=hbar,
    T=exchange_time,
)
solution = ek.solve(problem)
variances = solution.covariance(exchange_time).diagonal() / ground_variance  # positions, velocities
quanta = (variances[:2] + variances[2:] / omega**2) / 4 - 0.5

print(f"Quanta after {1e6 * exchange_time:.0f} µs: {quanta[0]:.4f} and {quanta[1]:.4f}")
solution.plot().savefig("ion_exchange.png")
