"""The stored results of the comparison of method="net" with other solvers, and their tables."""

from operator import attrgetter
from statistics import geometric_mean
from typing import Annotated

from pydantic import Field

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.settings import Name
from ermakov.experiments.sweep.tables import Cell, Number, ReportTable, create_ratio_cell

NETWORK_SOLVER = 'method="net"'


class ErrorCurve(StoredModel):
    """The relative L2 error on [0, T] of one solver on one case and seed, against its time."""

    case: Name
    solver_name: Annotated[str, Field(alias="who")]
    seconds: tuple[float, ...]
    errors: tuple[float, ...]
    settings: tuple[str, ...] = ()  # of each point, if the solver was tuned

    def find_fastest_point(self, target_error: float) -> int:
        """Return the index of the shortest time with an error of at most `target_error`."""
        indices = [index for index, error in enumerate(self.errors) if error <= target_error]
        return min(indices, key=self.seconds.__getitem__)


class StepTiming(StoredModel):
    """The time of one Gauss-Newton step, and of its largest products and factorizations alone."""

    network: str
    seconds: float
    algebra_seconds: float


class NetSpeed(StoredDocument):
    """The result of `benchmarks.net_speed`."""

    curves: tuple[ErrorCurve, ...]  # a solver that depends on a seed has one for each
    steps: tuple[StepTiming, ...]
    provenance: Provenance

    def group_curves(self) -> dict[str, dict[str, list[ErrorCurve]]]:
        """Return the curves by case name and then by solver name, in their stored order."""
        groups: dict[str, dict[str, list[ErrorCurve]]] = {}
        for curve in self.curves:
            groups.setdefault(curve.case, {}).setdefault(curve.solver_name, []).append(curve)
        return groups

    def average_curves(self) -> dict[str, dict[str, ErrorCurve]]:
        """Return the geometric means over the seeds, by case name and then by solver name."""
        return {
            case_name: {name: _average_seeds(curves) for name, curves in by_solver.items()}
            for case_name, by_solver in self.group_curves().items()
        }


def _average_seeds(curves: list[ErrorCurve]) -> ErrorCurve:
    means = {
        name: tuple(map(geometric_mean, zip(*map(attrgetter(name), curves), strict=True)))
        for name in ("seconds", "errors")
    }
    return curves[0].model_copy(update=means)


def _list_solver_rows(result: NetSpeed) -> list[list[Cell]]:
    """Compare each solver with method="net" at the lowest error that both reach."""
    rows: list[list[Cell]] = []
    seed_curves = result.group_curves()
    for case_name, curves in result.average_curves().items():
        network = curves[NETWORK_SOLVER]
        for name, curve in curves.items():
            target_error = max(min(curve.errors), min(network.errors))
            index = curve.find_fastest_point(target_error)
            error = Number(curve.errors[index], ".1e")
            if len(errors := [each.errors[index] for each in seed_curves[case_name][name]]) > 1:
                error = error.with_interval(min(errors), max(errors))
            seconds = curve.seconds[index]
            ratio = seconds / network.seconds[network.find_fastest_point(target_error)]
            settings = curve.settings[index] if curve.settings else ""
            row: list[Cell] = [get_label(case_name), name, settings, error, Number(seconds, ".3g")]
            rows.append([*row, "" if curve is network else create_ratio_cell(ratio)])
    return rows


def build_speed_tables(result: NetSpeed) -> dict[str, ReportTable]:
    """Return the tables of the solvers and of the Gauss-Newton steps in `result`, by name."""
    step_rows: list[list[Cell]] = [
        [
            step.network,
            Number(1e3 * step.seconds, ".1f"),
            Number(1e3 * step.algebra_seconds, ".1f"),
            create_ratio_cell(step.seconds / step.algebra_seconds),
        ]
        for step in result.steps
    ]
    return {
        "net-peers": ReportTable(
            f"Errors on [0, T] and times on one core ({result.provenance.summary}). For the "
            "networks, they are geometric means over the seeds, whose range is in brackets.",
            ["Case", "Solver", "Settings", "Error", "Time (s)", 'Time over that of method="net"'],
            _list_solver_rows(result),
        ),
        "net-steps": ReportTable(
            "Time of one Gauss-Newton step, and of its largest products and factorizations alone.",
            ["Network", "Step (ms)", "Linear algebra (ms)", "Ratio"],
            step_rows,
        ),
    }
