"""Transport a ⁹Be⁺ ion by 370 µm in 8 µs in a 2 MHz trap, and compare three profiles.

The parameters follow Bowler et al., arXiv:1206.0780. Units are SI.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.constants import atomic_mass, hbar

import ermakov as ek

T = 8e-6
distance = 370e-6
ion = {"omega2": (2 * np.pi * 2e6) ** 2, "mass": 9.0121831 * atomic_mass, "hbar": hbar}
profiles = {
    "constant velocity": f"t/{T}",
    "sin²": f"sin(pi*t/(2*{T}))^2",
    "quintic": f"10*(t/{T})^3 - 15*(t/{T})^4 + 6*(t/{T})^5",
}

figure = Figure(figsize=(7, 3.2), layout="constrained")
axes = figure.subplots()
quanta = []
for name, profile in profiles.items():
    problem = ek.Schrodinger(**ion, center=f"{distance}*({profile})", initial=ek.Eigenstate(0), T=T)
    observables = ek.solve(problem).observables(np.linspace(0, T, 2001))
    quanta.append(observables.quanta.iloc[-1])
    axes.semilogy(1e6 * observables.t, observables.quanta, label=name, linewidth=1)
    print(f"{name}: {quanta[-1]:.6g} quanta")
print(ek.design(**ion, center=(0, distance), T=T))

axes.set(xlabel="t (µs)", ylabel="quanta in the moving trap", ylim=(1e-3, 1e5))
figure.legend(loc="outside upper center", ncols=3, frameon=False)
figure.savefig("ion_transport.png")
