"""Double an optical tweezer's stiffness, and reach equilibrium well within the relaxation time.

The protocol follows Martínez et al., Nat. Phys. 12, 843. The parameters are those of a micron-sized
bead in water.
"""

from scipy.constants import Boltzmann

import ermakov as ek

kT = 295 * Boltzmann  # J
friction = 9.4e-9  # kg/s
initial_stiffness = 0.5e-6  # N/m
final_stiffness = 1e-6  # N/m

gamma = (initial_stiffness / friction, final_stiffness / friction)
protocol = ek.design(gamma=gamma, D=kT / friction, T=5e-4)
variance_ratio = protocol.solution.covariance(protocol.T)[0, 0] / (kT / final_stiffness)

print(protocol)
print(f"The final variance is {variance_ratio:.12f} kT/k.")
print(f"The relaxation time is {friction / final_stiffness:.2g} s.")
protocol.solution.plot(until=2 * protocol.T).savefig("swift_equilibration.png")
