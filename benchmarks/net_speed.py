"""Compare method="net" with tuned DeepXDE and Fourier solvers, and time one Gauss-Newton step.

python -m benchmarks.net_speed --out results

Every solver runs on one core, in one pool of workers. A stopped benchmark resumes, if the commit,
the versions and the hardware are the same.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import joblib

from benchmarks.net_cases import CASE_TITLES, CASES
from benchmarks.net_curves import (
    DEEPXDE_NAMES,
    LARGER_DEEPXDE_NAME,
    measure_deepxde_curves,
    measure_fourier_curves,
    measure_larger_deepxde_curves,
    measure_network_curves,
)
from benchmarks.net_steps import time_pointwise_step, time_projected_step
from benchmarks.reports.net_speed import NETWORK_SOLVER, ErrorCurve, NetSpeed, build_speed_tables
from ermakov.cli.command import create_app, run_app
from ermakov.core.errors import InputError
from ermakov.core.runtime import limit_torch_threads
from ermakov.core.validation import require_known
from ermakov.experiments.extensions.figures import ERROR_AXIS_LABEL
from ermakov.experiments.sweep.figures import create_figure
from ermakov.experiments.sweep.options import RunOptions
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import read_document, write_document
from ermakov.experiments.sweep.tables import print_table

SOLVER_STYLES = {  # (color, marker)
    NETWORK_SOLVER: ("#D55E00", "o"),
    DEEPXDE_NAMES[False]: ("#332288", "s"),
    LARGER_DEEPXDE_NAME: ("#88CCEE", "s"),
    DEEPXDE_NAMES[True]: ("#44AA99", "^"),
    "Fourier collocation": ("#000000", "D"),
    "split-step": ("#999999", "v"),
}
# The function that measures each group of solvers on a case, and its further arguments.
SOLVER_GROUPS: dict[str, tuple[Callable[..., list[ErrorCurve]], tuple[bool, ...]]] = {
    "net": (measure_network_curves, ()),
    "deepxde": (measure_deepxde_curves, (False,)),
    "deepxde-larger": (measure_larger_deepxde_curves, ()),
    "deepxde-layer": (measure_deepxde_curves, (True,)),
    "fourier": (measure_fourier_curves, ()),
}


def plot_error_curves(result: NetSpeed, figure_directory: Path) -> None:
    """Plot the curves in `result`, with a panel for each case, into `figure_directory`."""
    curves_by_case = result.average_curves()
    with create_figure(figure_directory, "net-race", height=2.9) as figure:
        panels = figure.subplots(1, len(curves_by_case), sharex=True, sharey=True)
        lines = {}
        for axes, (case_name, curves) in zip(panels, curves_by_case.items(), strict=True):
            for name, curve in curves.items():
                color, marker = SOLVER_STYLES[name]
                style = {"color": color, "marker": marker, "markersize": 2, "linewidth": 0.9}
                (lines[name],) = axes.loglog(curve.seconds, curve.errors, label=name, **style)
            axes.set(title=CASE_TITLES[case_name], xlabel="time (s)")
        panels[0].set_ylabel(f"{ERROR_AXIS_LABEL} on $[0, T]$")
        figure.legend(handles=list(lines.values()), loc="outside lower center", ncols=3)


def main(*, out: Path = Path("runs"), only: str | None = None) -> None:
    """Write OUT/net-speed.json and its figure, and print its tables.

    Parameters
    ----------
    out
        The output directory.
    only
        Measure only these solvers, and keep the rest of OUT/net-speed.json: net, deepxde,
        deepxde-larger, deepxde-layer or fourier.
    """
    provenance = get_provenance()
    if only:
        require_known("--only", only, SOLVER_GROUPS)
        stored = read_document(out / "net-speed.json", NetSpeed)
        if stored.provenance.summary != provenance.summary:
            raise InputError(f"--only needs the stored setup, {stored.provenance.summary}")
    else:
        with limit_torch_threads():
            steps = [time_projected_step(name, n) for name in ("trap", "quantum") for n in (2, 6)]
            steps += [time_pointwise_step(width) for width in (16, 22)]
        stored = NetSpeed(curves=(), steps=tuple(steps), provenance=provenance)
    cache_directory = out / "net-speed-cache"
    cache = joblib.Memory(cache_directory / joblib.hash(provenance.model_dump()), verbose=0).cache
    groups = [SOLVER_GROUPS[only]] if only else SOLVER_GROUPS.values()
    tasks = [
        joblib.delayed(cache(measure_curves))(case_name, *arguments)
        for case_name in CASES
        for measure_curves, arguments in groups
    ]
    curves = [curve for curves in joblib.Parallel(-1, batch_size=1)(tasks) for curve in curves]
    measured_names = {curve.solver_name for curve in curves}
    curves += [curve for curve in stored.curves if curve.solver_name not in measured_names]
    curves.sort(
        key=lambda each: (list(CASES).index(each.case), list(SOLVER_STYLES).index(each.solver_name))
    )
    result = NetSpeed(curves=tuple(curves), steps=stored.steps, provenance=provenance)
    write_document(out / "net-speed.json", result)
    shutil.rmtree(cache_directory)
    plot_error_curves(result, RunOptions(out=out).figure_directory)
    for table in build_speed_tables(result).values():
        print_table(table)


if __name__ == "__main__":
    run_app(create_app("benchmarks.net_speed", __doc__, main))
