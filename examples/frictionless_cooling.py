"""Lower a trap's frequency from 250 Hz to 2.5 Hz without exciting a ⁸⁷Rb atom.

See Chen et al., PRL 104, 063002. Units are SI.
"""

from scipy.constants import atomic_mass, hbar

import ermakov as ek

trap = {"frequency": (250, 2.5), "mass": 86.909 * atomic_mass, "hbar": hbar}
protocol = ek.design(**trap, T=6e-3)
quanta = protocol.residual
shortest_duration = ek.design(**trap, min_stiffness=0).T

print(protocol)
print(f"The trap is never expulsive if T is at least {1e3 * shortest_duration:.4f} ms.")
protocol.plot().savefig("frictionless_cooling.png")
