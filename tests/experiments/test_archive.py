"""The committed results, and the documents that quote them."""

import re
import shutil

import pytest

import make_tables_final
import run_trap
import tise_inverse
from ermakov.cli.command import run_app
from ermakov.core.errors import InputError
from ermakov.experiments.ladders.claims import list_claims
from ermakov.experiments.ladders.constants_grid import (
    CONSTANTS_GRID,
    judge_grid_claims,
    read_grid_results,
)
from ermakov.experiments.ladders.records import LadderStore
from ermakov.experiments.ladders.results import FamilyResults, LadderResults
from ermakov.experiments.ladders.study import LadderStudy, create_ladder_protocol
from ermakov.experiments.ladders.verdicts import Verdict
from ermakov.experiments.project2.tables import NetworkResults
from ermakov.experiments.sweep.options import RunOptions
from ermakov.experiments.sweep.settings import ARCHIVE_SEEDS, BUDGETS, DEFAULT_SEEDS
from run_all import app, load_studies
from tests.support import ROOT, run_python

FAMILIES = [study.family for study in load_studies() if issubclass(study, LadderStudy)]


@pytest.fixture(scope="module")
def archived_reports():
    return make_tables_final.build_reports(ROOT / "results")


@pytest.fixture
def project_copy(tmp_path):
    """Return a directory with a copy of the archive and of the documents."""
    for name in ("results", "docs"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "README.md", tmp_path)
    return tmp_path


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_archive_matches_current_models_and_training_config(family, budget):
    store = LadderStore.from_budget(ROOT / "results", family.name, budget)
    archived = FamilyResults.read(store)
    expected = create_ladder_protocol(family, family.get_config(budget), quick=False, device="cpu")
    assert archived.protocol.model_copy(update={"ic_weights": {}}) == expected
    assert archived.seeds >= set(ARCHIVE_SEEDS if budget == "matched" else DEFAULT_SEEDS)
    for case_name in family.cases:
        for variant in family.variants:
            runs = archived.list_runs(case_name, variant)
            assert {run.settings.seed for run in runs} == archived.seeds
            assert {run.settings.seed for run in runs if run.has_weights} >= set(DEFAULT_SEEDS)


def test_archived_grid_matches_current_models_and_has_every_verdict(tmp_path):
    grid = read_grid_results(ROOT / "results")
    archived_settings = {record.settings for each in grid.values() for record in each.records}
    study = run_trap.TrapConstantsStudy(RunOptions(out=tmp_path))
    assert archived_settings == {job.settings for job in study.list_jobs()}
    assert {len(claim.by_constants) for claim in judge_grid_claims(grid)} == {len(CONSTANTS_GRID)}


@pytest.mark.parametrize("budget", BUDGETS)
def test_every_claim_has_verdict_and_every_record_has_clean_commit(budget):
    results = LadderResults.read(ROOT / "results", budget)
    network = NetworkResults.read(ROOT / "results")
    assert Verdict.NOT_RUN not in {claim.verdict for _, claim in list_claims(results)}
    assert network.protocol.network_configs == tise_inverse.NETWORK_CONFIGS
    for record in results.records + network.records:
        assert re.fullmatch("[0-9a-f]{40}", record.provenance.commit)


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("README.md", "<!--/-->", "9<!--/-->"),
        ("README.md", ".paper-->3.3×", ".paper-->4.0×"),
        ("docs/replication.md", "| holds |", "| does not |"),
        ("results/tables/table4.tex", "PINN", "PIN"),
    ],
)
def test_stale_file_fails_check_and_is_regenerated(
    project_copy, archived_reports, path, old, new, monkeypatch
):
    monkeypatch.chdir(project_copy)
    monkeypatch.setattr(make_tables_final, "build_reports", lambda _: archived_reports)
    original = (project_copy / path).read_text()
    (project_copy / path).write_text(original.replace(old, new, 1))
    with pytest.raises(InputError, match=f"out of date: {path};"):
        make_tables_final.main(check=True)
    make_tables_final.main()
    assert (project_copy / path).read_text() == original


def test_check_option_exits_with_error_for_stale_file(project_copy):
    (project_copy / "results/tables/table4.tex").write_text("stale")
    process = run_python(ROOT / "make_tables_final.py", "--check", cwd=project_copy)
    assert process.returncode == 1
    assert "results/tables/table4.tex" in process.stderr
    assert (project_copy / "results/tables/table4.tex").read_text() == "stale"


def test_non_utf8_document_is_rejected_without_traceback(project_copy):
    (project_copy / "docs/notes.md").write_bytes("Schrödinger".encode("latin-1"))
    process = run_python(ROOT / "make_tables_final.py", cwd=project_copy)
    expected = "error: docs/notes.md has an invalid byte at offset 4; save it as UTF-8\n"
    assert process.returncode == 1
    assert process.stderr == expected


@pytest.mark.parametrize("content", ["{}", "[1]", '{"seconds": 60.0}', "not JSON"])
def test_training_hours_ignore_unrelated_files(tmp_path, content):
    shutil.copytree(ROOT / "results/trap/records", tmp_path / "trap/records")
    expected = make_tables_final.compute_training_hours(tmp_path)
    (tmp_path / "other/records").mkdir(parents=True)
    (tmp_path / "other/records/a.json").write_text(content)
    assert expected.ours.value > 0
    assert make_tables_final.compute_training_hours(tmp_path) == expected


def test_directory_without_results_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not a run directory"):
        make_tables_final.main(tmp_path)
    with pytest.raises(SystemExit, match="holds no runs"):
        run_app(app, ["rescore", str(tmp_path)])


def test_rescore_table_verifies_only_its_family_and_prints_table(project_copy, capsys):
    shutil.rmtree(project_copy / "results/trap/matched")
    for record in project_copy.glob("results/trap/records/*.json"):
        if not re.match("gaussian_eb-net_.*_seed[012]_", record.name):
            record.unlink()
    run_app(app, ["rescore", str(project_copy / "results"), "--table", "4"])
    output = capsys.readouterr().out
    errors = re.findall(r"ok   trap/gaussian_eb-net_\S+ error (\S+),", output)
    assert len(errors) == output.count("ok   ") == len(DEFAULT_SEEDS)
    mean = re.search(r"Table 4.*EB-Net +(\S+)", output, re.DOTALL)[1]
    assert float(mean) == pytest.approx(sum(map(float, errors)) / len(errors), rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["results/trap"], "give the run directory, results"), (["--table", "6"], "must be 1 to 5")],
)
def test_rescore_rejects_invalid_argument(arguments, message, monkeypatch):
    monkeypatch.chdir(ROOT)
    with pytest.raises(SystemExit, match=message):
        run_app(app, ["rescore", *arguments])
