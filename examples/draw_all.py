"""Run the examples, and save their figures in a directory (by default runs/examples).

Usage: python examples/draw_all.py [OUTPUT_DIRECTORY]
"""

import contextlib
import runpy
import sys
from pathlib import Path

import ermakov as ek
from ermakov.identification.datafile import read_covariances
from ermakov.inverse.datafile import read_densities

THIS_SCRIPT = Path(__file__).resolve()
EXAMPLES_DIRECTORY = THIS_SCRIPT.parent
DOUBLE_WELL_ENERGIES = [0.552, 1.067, 1.866]
PROBLEM_NAMES = [
    "driven_oscillator",
    "tweezer_recapture",
    "condensate_release",
    "porous_humps",
    "rotating_trap",
    "levitated_particle",
]

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/examples")
output_directory.mkdir(parents=True, exist_ok=True)
with contextlib.chdir(output_directory):
    for script in sorted(EXAMPLES_DIRECTORY.glob("[!.]*.py")):
        if script != THIS_SCRIPT:
            runpy.run_path(str(script))

    densities = read_densities(EXAMPLES_DIRECTORY / "double_well.csv")
    ek.invert(*densities, DOUBLE_WELL_ENERGIES).plot().savefig("double_well.png")

    covariances = read_covariances(EXAMPLES_DIRECTORY / "coupled_covariances.csv")
    ek.identify(*covariances).plot().savefig("coupled_covariances.png")

    for name in PROBLEM_NAMES:
        problem = ek.read_problem(EXAMPLES_DIRECTORY / f"{name}.toml")
        ek.solve(problem).plot().savefig(f"{name}.png")
