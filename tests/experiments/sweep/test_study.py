"""A new kind of study needs one class and one entry in the registry."""

import shutil
from typing import NamedTuple

import pytest

import make_tables_final
import run_all
from ermakov.cli.command import run_app
from ermakov.experiments.sweep.options import LadderOptions
from ermakov.experiments.sweep.records import RunRecord
from ermakov.experiments.sweep.resources import ResourceTimer
from ermakov.experiments.sweep.settings import RunSettings
from ermakov.experiments.sweep.store import RunStore
from ermakov.experiments.sweep.study import Study, create_study_app
from ermakov.experiments.sweep.tables import Number, ReportTable, StudyReport
from tests.support import ROOT, run_python


class HalvingSettings(RunSettings):
    seed: int
    label = property(lambda self: f"seed{self.seed}")


class HalvingRecord(RunRecord):
    settings: HalvingSettings
    error: float
    primary_error = property(lambda self: self.error)


def get_halving_store(run_directory):
    return RunStore(run_directory, "halving", HalvingRecord)


class HalvingJob(NamedTuple):
    """Its "weights" are the digits of 2^-seed, which is also its error."""

    settings: HalvingSettings
    work = 1
    get_store = staticmethod(get_halving_store)

    def run(self, provenance):
        error = 0.5**self.settings.seed
        weights = str(error).encode()
        fields = ResourceTimer(provenance).get_record_fields(weights)
        record = HalvingRecord(settings=self.settings, error=error, stop_reason="precise", **fields)
        return record, weights


class HalvingStudy(Study):
    record_type = HalvingRecord

    @classmethod
    def describe_experiments(cls):
        return {"halving": "an error that halves with each seed"}

    def save_protocol(self):
        pass

    def list_jobs(self):
        return [HalvingJob(HalvingSettings(seed=seed)) for seed in self.options.selected_seeds]

    def analyze_results(self):
        return self.build_report(self.options.run_directory).tables.values()

    @staticmethod
    def build_report(run_directory):
        records = get_halving_store(run_directory).read_records()
        rows = [[record.settings.label, Number(record.error, "g")] for record in records]
        return StudyReport({"halving": ReportTable("Halving errors.", ["Run", "Error"], rows)})

    @classmethod
    def rescore_records(cls, run_directory):
        store = get_halving_store(run_directory)
        for record in store.read_records():
            yield record, abs(record.error / float(store.read_weights(record)) - 1)


def test_registered_study_is_run_tabulated_and_rescored(tmp_path, monkeypatch, capsys):
    entry = make_tables_final.StudyEntry(lambda: HalvingStudy)
    monkeypatch.setattr(make_tables_final, "STUDIES", [*make_tables_final.STUDIES, entry])
    run_app(run_all.app, ["--experiments", "halving", "--jobs", "1", "--out", str(tmp_path)])
    assert "Halving errors." in capsys.readouterr().out
    assert "| seed2 | 0.25 |" in (tmp_path / "tables/halving.md").read_text(encoding="utf-8")
    run_app(run_all.app, ["rescore", str(tmp_path)])
    assert "all 3 runs give their stored errors" in capsys.readouterr().out


def test_study_command_line_trains_only_missing_runs(tmp_path, capsys):
    app = create_study_app("halving", "A minimal study.", HalvingStudy)
    arguments = ["--jobs", "1", "--out", str(tmp_path), "--seeds", "0"]
    run_app(app, arguments)
    assert "halving seed0" in capsys.readouterr().err
    run_app(app, [*arguments, "1"])
    progress = capsys.readouterr().err
    assert "halving seed1" in progress
    assert "seed0" not in progress


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"variants": ["heat-control"]}, ["TrapStudy"]),
        (
            {"variants": ["adiabatic"], "experiments": ["ladder", "pod-frames"]},
            ["QuantumStudy", "PODStudy"],
        ),
        ({"experiments": ["constants"]}, ["DiffusionStudy", "TrapStudy"]),
    ],
)
def test_options_select_studies(selection, expected):
    options = LadderOptions(**selection)
    selected = [study.__name__ for study in run_all.load_studies() if study.is_selected(options)]
    assert selected == expected


def test_registry_lists_the_report_builder_of_each_study():
    for entry in make_tables_final.STUDIES:
        assert entry.build_report in (None, entry.load().build_report)


def test_rescore_rejects_unregistered_family(tmp_path):
    shutil.copytree(ROOT / "tests/data/v1/records/run/trap", tmp_path / "drag")
    with pytest.raises(SystemExit, match=r"drag; add the family's study to STUDIES"):
        run_app(run_all.app, ["rescore", str(tmp_path)])


@pytest.mark.parametrize(
    "code",
    [
        "import make_tables_final as script; script.generate_files(script.ARCHIVE_DIRECTORY)",
        "import pod; pod.weighted_pod([0, 1], [[1], [2]])",
    ],
    ids=["make_tables_final", "pod"],
)
def test_script_does_not_load_torch(code):
    process = run_python("-c", f"{code}; import sys; assert 'torch' not in sys.modules")
    assert process.returncode == 0, process.stderr


def test_tables_are_current_without_the_benchmarks(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(make_tables_final, "HAS_BENCHMARKS", False)
    make_tables_final.main(check=True)
    assert "up to date" in capsys.readouterr().out
