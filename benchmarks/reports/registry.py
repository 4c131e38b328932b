"""The result file of each benchmark, and the tables that make_tables_final.py builds from it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.reports import (
    feature_timings,
    gpu,
    identify,
    layer_examples,
    layer_speed,
    load_speed,
    net_speed,
    reproduction_time,
    solver,
    spline,
    training,
)
from benchmarks.reports.invert_robustness import RobustnessStudy, build_robustness_tables
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.store import read_document
from ermakov.experiments.sweep.tables import ReportTable, StudyReport

# Maps a parsed result file to its tables by name, or to one table that is named after the file.
type TableBuilder = Callable[[Any], ReportTable | dict[str, ReportTable]]

RESULT_FILES: dict[str, tuple[type[StoredDocument], TableBuilder]] = {
    "budget-search.json": (training.ConfigSearch, training.build_search_table),
    "budget-match.json": (training.BudgetMatch, training.build_match_table),
    "speed.json": (training.LossSpeed, training.build_speed_table),
    "solver-speed.json": (solver.SolverSpeed, solver.build_solver_tables),
    "coupled-speed.json": (solver.CoupledSpeed, solver.build_coupled_tables),
    "frame-gain.json": (solver.FrameGain, solver.build_frame_gain_table),
    "everything.json": (feature_timings.FeatureTimings, feature_timings.build_table),
    "layer-speed.json": (layer_speed.LayerSpeed, layer_speed.build_tables),
    "load-speed.json": (load_speed.LoadSpeed, load_speed.build_table),
    "net-speed.json": (net_speed.NetSpeed, net_speed.build_speed_tables),
    "reproduction-time.json": (reproduction_time.ReproductionTime, reproduction_time.build_table),
    "spline.json": (spline.SplineStudy, spline.build_spline_tables),
    "invert-robustness.json": (RobustnessStudy, build_robustness_tables),
    "identify.json": (identify.IdentifyStudy, identify.build_tables),
    "layer-examples.json": (layer_examples.LayerExamples, layer_examples.build_tables),
}


def build_benchmark_report(run_directory: Path) -> StudyReport:
    """Return the tables of every benchmark that has a result file in `run_directory`."""
    tables = gpu.build_tables(run_directory)
    numbers = []
    for filename, (document_type, build_tables) in RESULT_FILES.items():
        path = run_directory / filename
        if path.exists():
            result = read_document(path, document_type)
            new_tables = build_tables(result)
            tables |= {path.stem: new_tables} if isinstance(new_tables, ReportTable) else new_tables
            if isinstance(result, reproduction_time.ReproductionTime):
                numbers += reproduction_time.list_quoted_numbers(result)
    return StudyReport(tables, benchmark_numbers=numbers)
