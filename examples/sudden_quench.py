"""Switch a trap from 250 Hz to 2.5 Hz instantaneously, and find the final level populations.

The particle is a ⁸⁷Rb atom. Units are SI.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.constants import atomic_mass, hbar

import ermakov as ek

problem = ek.Schrodinger(
    omega2=(2 * np.pi * 2.5) ** 2,
    initial=ek.Eigenstate(0, omega2=(2 * np.pi * 250) ** 2),
    mass=86.909 * atomic_mass,
    hbar=hbar,
    T=0.4,
)
solution = ek.solve(problem)
observables = solution.observables(np.linspace(0, problem.T, 801))
populations = solution.populations(problem.T, levels=60)
quanta = observables.quanta.iloc[-1]
ground_population = populations[0]
print(f"{quanta:.4f} quanta; the population of the ground state is {ground_population:.8f}")

figure = Figure(figsize=(8, 3), layout="constrained")
width_axes, population_axes = figure.subplots(1, 2)
width_axes.plot(observables.t, 1e6 * observables["std"])
width_axes.set(xlabel="t (s)", ylabel="std (µm)")
population_axes.bar(range(len(populations)), populations)
population_axes.set(xlabel="level", ylabel="population")
figure.savefig("sudden_quench.png")
