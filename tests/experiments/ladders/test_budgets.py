"""Two budgets in one run directory, checkpoints, and pruned weights."""

import shutil
from dataclasses import replace

import pytest

import make_tables_final
import run_all
from ermakov.cli.command import run_app
from ermakov.core.errors import InputError
from ermakov.experiments.ladders import effort_figure, run
from ermakov.experiments.ladders.report import build_ladder_report
from ermakov.experiments.ladders.results import LadderResults, read_budgets
from ermakov.experiments.sweep.options import LadderOptions
from ermakov.experiments.sweep.settings import ARCHIVE_SEEDS, BUDGETS
from tests.experiments import tiny_family

STUDY = tiny_family.create_study()
LADDER_OPTIONS = ("--experiments", "ladder", "--initial-weight", 10, "--jobs", 1)
SEEDS_BY_BUDGET = {"matched": (0, 1, 2, 3), "converged": (0, 1)}
CHECKPOINT_COUNTS = (5, 20, 30)  # the tiny budgets have 12 and 30 evaluations


def train_budget(run_directory, budget):
    arguments = (*LADDER_OPTIONS, "--budget", budget, "--seeds", *SEEDS_BY_BUDGET[budget])
    tiny_family.run_command(run_directory, *arguments)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("budgets")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(run, "CHECKPOINT_COUNTS", CHECKPOINT_COUNTS)
        for budget in BUDGETS:
            train_budget(directory, budget)
    return directory


def test_each_budget_trains_its_own_configuration_and_keeps_the_other(run_directory):
    for results, expected_count in zip(read_budgets(run_directory), (12, 30), strict=True):
        assert results["trap"].seeds == set(SEEDS_BY_BUDGET[results.budget])
        assert {record.evaluation_count for record in results.records} == {expected_count}


def test_table_shows_both_budgets_and_three_seed_view_omits_other_seeds(run_directory):
    tables = build_ladder_report(run_directory).tables
    table = tables["table4"]
    assert table.header[2:5] == ["On [0, T], matched", "On [0, T], converged", "Paper"]
    assert "seeds 0 to 3 at the matched budget and seeds 0, 1 at the converged" in table.caption
    for column, budget in enumerate(BUDGETS, 2):
        expected = LadderResults.read(run_directory, budget)["trap"].get_errors("gaussian", "pinn")
        assert table.rows[0][column] == expected
    assert list(tables["table4-three-seeds"].rows[0][2].by_seed) == [0, 1, 2]
    assert [row[2] for row in tables["table6"].rows] == [*BUDGETS, *BUDGETS]


def test_matched_budget_alone_is_tabulated_and_its_subdirectory_is_rejected(
    run_directory, tmp_path
):
    shutil.copytree(run_directory / "trap/matched", tmp_path / "trap/matched")
    make_tables_final.main(tmp_path)
    assert "at the matched budget." in (tmp_path / "tables/table4.md").read_text()
    for subdirectory in ("trap", "trap/matched"):
        with pytest.raises(InputError, match=f"give the run directory, {tmp_path}$"):
            make_tables_final.main(tmp_path / subdirectory)
    assert "holds a full run" in tiny_family.run_expecting_error(tmp_path, "--quick")


def test_family_without_matched_config_trains_its_only_budget(tmp_path):
    study = tiny_family.define_study(replace(STUDY.family, matched_config=None))
    job = study(LadderOptions(out=tmp_path, budget="matched")).list_jobs()[0]
    assert job.settings.training_config == STUDY.family.training_config
    assert job.get_store(tmp_path).directory == tmp_path / "trap"


def test_inherited_matched_config_of_another_network_is_rejected(tmp_path):
    config = STUDY.family.training_config.model_copy(update={"hidden": (4,)})
    study = tiny_family.define_study(replace(STUDY.family, training_config=config))
    assert study(LadderOptions(out=tmp_path)).list_jobs()
    with pytest.raises(InputError, match="matched_config may differ from training_config only"):
        study(LadderOptions(out=tmp_path, budget="matched"))


def test_pruning_keeps_weights_of_the_lowest_seeds_present(run_directory, tmp_path):
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("**/records/*seed[01]_*"):
        path.unlink()
    assert STUDY.prune_weights(tmp_path) == 0


def test_checkpoint_equals_run_that_stops_there(run_directory, tmp_path):
    study = tiny_family.create_study(lbfgs_evaluations=10)  # 20 evaluations with Adam's
    tiny_family.run_command(tmp_path, *LADDER_OPTIONS, "--seeds", 0, study_type=study)
    (expected,) = LadderResults.read(tmp_path)["trap"].list_runs("bimodal", "eb-net")
    record = LadderResults.read(run_directory)["trap"].list_runs("bimodal", "eb-net")[0]
    assert [each.evaluation_count for each in record.checkpoints] == [5, 20]
    assert record.checkpoints[1].trained == pytest.approx(expected.errors.trained, rel=1e-4)
    assert record.checkpoints[1].trained != pytest.approx(record.errors.trained, rel=1e-4)


def test_effort_figure_follows_checkpoints_and_marks_published_gain(run_directory, monkeypatch):
    figures = []
    monkeypatch.setattr(
        "ermakov.experiments.sweep.figures.save_figure", lambda figure, *_: figures.append(figure)
    )
    budgets = [results["trap"] for results in read_budgets(run_directory)]
    effort_figure.draw_effort_figure(budgets, run_directory)
    gain_lines = figures[0].axes[2].lines
    errors = [budgets[1].get_errors("gaussian", name).by_seed for name in ("pinn", "eb-net")]
    expected_gain = (errors[0][0] * errors[0][1] / errors[1][0] / errors[1][1]) ** 0.5
    curves = [line for line in gain_lines if line.get_label() == "EB-Net"]
    assert [list(line.get_xdata()) for line in curves] == [[5, 12], [20, 30]]
    assert curves[1].get_ydata()[-1] == pytest.approx(expected_gain)
    (paper_line,) = (line for line in gain_lines if line.get_marker() == "*")
    assert paper_line.get_ydata()[0] == pytest.approx(1.19e-2 / 1.01e-3)


def test_pruning_keeps_tables_and_does_not_cause_retraining(run_directory, tmp_path):
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    expected_tables = build_ladder_report(tmp_path).tables
    assert STUDY.prune_weights(tmp_path) == 4  # seed 3: two variants on two cases
    assert not list(tmp_path.glob("**/weights/*seed3*"))
    train_budget(tmp_path, "matched")
    assert not list(tmp_path.glob("**/weights/*seed3*"))
    assert build_ladder_report(tmp_path).tables["table4"] == expected_tables["table4"]
    assert STUDY.count_unscorable_records(tmp_path).total() == 4
    changes = [change for _, change in STUDY.rescore_records(tmp_path)]
    assert len(changes) == 4 * (3 + 2)
    assert max(changes) < 1e-9
    with pytest.raises(InputError, match=r"keeps only the errors of gaussian_pinn.*seed3"):
        STUDY.load_model(tmp_path, "gaussian", "pinn", seed=3, budget="matched")


def test_archive_option_selects_every_experiment_and_both_budgets():
    stages = run_all.list_archive_stages(LadderOptions(jobs=3))
    studies = run_all.load_studies()
    selected = {name for stage in stages for name in stage.experiments}
    assert selected == {name for study in studies for name in study.describe_experiments()}
    assert [(stage.budget, stage.seeds) for stage in stages[:2]] == [
        (budget, list(ARCHIVE_SEEDS)) for budget in BUDGETS
    ]
    assert {stage.jobs for stage in stages} == {3}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--archive --seeds 0", "--archive selects its own runs"),
        ("--archive --quick", "--archive selects its own runs"),
        ("--budget paper", "matched"),
        ("prune missing", "missing is not a directory"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as exit_info:
        run_app(run_all.app, arguments.split())
    assert message in f"{exit_info.value.code} {capsys.readouterr().err}"
    assert not list(tmp_path.iterdir())
