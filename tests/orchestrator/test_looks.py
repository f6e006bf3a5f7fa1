"""Seeds only where they are needed, through the real command, on a store of invented scores."""

import shutil

import pytest

from benchmarks import invented_results
from orchestrator.execution.workforce import Workforce
from orchestrator.store.store import Store
from orchestrator.tracking.background import BackgroundMirror
from orchestrator.tracking.subjects import subjects
from tests.support import blobs
from tests.support.commands import TINY, mlflow_runs
from tests.support.in_process import without_ray_mlflow_or_figures
from trainables.storage.disk import DiskPlace

STUDY = ["three.yaml", *TINY, "train.epochs=1"]
REAL_MIRROR_ATTEMPT = BackgroundMirror._attempt
GAINS = {
    "base": [0] * 6,
    "clear": [5, 5.01, 4.99, 5, 5.02, 4.98],
    "faint": [1, -0.2, 0.9, 0.8, 1.2, 0.7],
}


@pytest.fixture
def invent(workspace, command, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    shutil.copy(blobs.__file__, workspace.folder)
    (workspace.folder / "three.yaml").write_text(
        "model._target_: blobs.Blobs\narms: {base: , clear: {train.lr: 0.001}, faint: {train.lr: 0.002}}"
    )

    def fill(gains=GAINS):
        def score(entry):
            gain = gains[entry.arm][entry.seed] if entry.seed < len(gains[entry.arm]) else None
            return gain if gain in (None, "diverged") else 50 + 3 * entry.seed + gain

        invented_results.invent_results(Store(DiskPlace(workspace.store)), STUDY[0], [*STUDY[1:], "seeds=6"], score)

    return fill


def seeds_by_arm(finished):
    arms = [arm for arm, _ in finished.by_trial("key")]
    return {arm: arms.count(arm) for arm in arms}


def test_settled_contrasts_stop_and_the_rest_go_on(invent, command, plan, workspace):
    invent({**GAINS, "faint": GAINS["faint"][:3]})
    study = [*STUDY, "looks=[3,4,5]"]
    planned = plan(*study)
    assert seeds_by_arm(planned) == {"base": 3, "clear": 3, "faint": 3}
    assert "Later looks train up to 2 more" in planned.out

    finished = command("sweep", *study)
    assert (finished.status, finished.err, finished.counts) == (0, "", {"reused": 11, "trained": 2})
    assert seeds_by_arm(finished) == {"base": 5, "clear": 3, "faint": 5}
    assert finished.verdicts == {"clear": "better", "faint": "inconclusive"}
    spent = [100 * level for contrast in finished.json["contrasts"] for level in contrast["levels"]]
    assert spent == pytest.approx([1.44, 1.44, 1.12, 1.44])
    compute = finished.report_file("tables/compute.md").read_text()
    assert all(row in compute for row in ("spent | 2 |", "from the store | 11 |", "looks spared (estimated) | 2 |"))

    again = command("sweep", *study)
    assert (again.counts, again.json["contrasts"]) == ({"reused": 13}, finished.json["contrasts"])
    assert plan(*study).counts == {"reused": 13}


@pytest.mark.integration
def test_mlflow_has_the_trials_of_every_look(invent, command, monkeypatch):
    monkeypatch.setattr(BackgroundMirror, "_attempt", REAL_MIRROR_ATTEMPT)
    invent({**GAINS, "faint": GAINS["faint"][:3]})
    finished = command("sweep", *STUDY, "looks=[3,4,5]")
    assert [run.info.status for run in mlflow_runs(finished)] == ["FINISHED"] * 13


def test_the_log_knows_of_seeds_added_by_hand_and_of_a_changed_question(invent, command):
    invent()
    first = command("sweep", *STUDY, "seeds=3")
    assert first.json["contrasts"][1]["levels"] == [0.04]
    assert "question changed" not in first.out
    added = command("sweep", *STUDY, "seeds=[3,4,5]", "margin=0.1")
    faint = added.json["contrasts"][1]
    assert (faint["n"], faint["levels"]) == (6, pytest.approx([0.04, 0.005]))
    assert faint["p"] < 0.04
    assert added.verdicts == {"clear": "better", "faint": "inconclusive"}
    assert "The question changed after results were seen" in added.out
    assert "seeds=3\npython -m orchestrator.sweep three.yaml" in added.report_file().read_text()


def test_editing_the_study_file_does_not_undo_a_look(invent, command, workspace):
    invent()
    first = command("sweep", *STUDY, "seeds=3")
    workspace.edit(STUDY[0], "faint:", "renamed:")
    edited = command("sweep", *STUDY, "seeds=6")
    assert edited.json["study"] != first.json["study"]
    assert edited.json["contrasts"][1]["levels"] == pytest.approx([0.04, 0.005])


def test_a_subset_does_not_go_on_for_a_contrast_that_it_leaves_out(invent, command):
    invent()
    command("sweep", *STUDY, "seeds=3")
    assert seeds_by_arm(command("sweep", *STUDY, "arms=[base,clear]", "looks=[3,6]")) == {"base": 3, "clear": 3}


@pytest.fixture
def failing_workers(monkeypatch):
    def fail(_, feed, __):
        while job := feed.next_job():
            job.record.set_error("out of memory")

    monkeypatch.setattr("orchestrator.execution.workforce.Workforce.run", fail)


def test_a_failed_robustness_test_leaves_the_verdicts_alone(invent, command, failing_workers):
    invent()
    clean, tested = command("sweep", *STUDY), command("sweep", *STUDY, "evaluate.robustness=haze_1")
    assert (tested.status, tested.counts) == (1, {"failed": 9})
    assert "base seed 0 failed a robustness test: out of memory" in tested.out
    assert tested.json["contrasts"] == clean.json["contrasts"]


def test_mlflow_follows_a_study_whose_commands_ask_for_different_robustness_tests(
    invent, command, failing_workers, workspace
):
    invent()
    for test in ("haze_1", "night_1"):
        command("sweep", *STUDY, f"evaluate.robustness={test}")
    store = Store(DiskPlace(workspace.store))
    (log,) = store.study_logs()
    assert {tuple(own.entry.evaluations)[-2:] for own in subjects(store, log).values()} == {("haze_1", "night_1")}


def test_a_failed_seed_holds_its_contrast_until_the_same_command_mends_it(invent, command, failing_workers):
    invent({**GAINS, "faint": GAINS["faint"][:3]})
    study = [*STUDY, "looks=[3,4,6]"]
    failed = command("sweep", *study)
    assert (failed.status, seeds_by_arm(failed)) == (1, {"base": 4, "clear": 3, "faint": 4})
    assert "fewer seeds than were asked for" in failed.out
    invent()
    mended = command("sweep", *study)
    assert (mended.status, [own["n"] for own in mended.json["contrasts"]]) == (0, [3, 6])


def test_a_diverged_seed_is_shown_and_costs_its_arm_the_win(invent, command):
    invent({**GAINS, "clear": [5, 5.01, 4.99, "diverged"]})
    finished = command("sweep", *STUDY, "seeds=4", "arms=[base,clear]")
    assert (finished.status, finished.verdicts) == (1, {"clear": "inconclusive"})
    assert "clear seed 3 diverged" in finished.report_file().read_text()
    assert "| clear | 3 of 4 |" in finished.report_file("tables/results.md").read_text()
    assert "corrected for 2 contrasts" in finished.report_file("tables/verdicts.md").read_text()


def test_where_nothing_learned_there_is_no_winner_and_no_second_look(invent, command):
    invent({arm: [gain / 10 - 50 - 3 * seed + 0.1 for seed, gain in enumerate(own)] for arm, own in GAINS.items()})
    finished = command("sweep", *STUDY, "looks=[3,6]")
    assert finished.json["answer"].startswith("Nothing learned")
    assert (finished.verdicts, finished.counts) == ({"clear": None, "faint": None}, {"reused": 9})


@pytest.fixture
def interrupt(command, monkeypatch):
    """Runs a sweep that gets Ctrl-C before it trains anything."""

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    def run(*overrides):
        with monkeypatch.context() as patch:
            patch.setattr(Workforce, "_run_jobs", raise_interrupt)
            finished = command("sweep", *STUDY, *overrides)
        assert finished.status == 1
        return finished

    return run


def get_levels(finished):
    return pytest.approx(finished.json["contrasts"][0]["levels"])


def test_a_study_with_one_poor_trial_done_is_called_incomplete(invent, interrupt):
    invent({"base": [-49.9], "clear": [], "faint": []})
    finished = interrupt("seeds=1")
    assert finished.json["answer"] == "The study is incomplete, with 1 of 3 trials done, so there is no verdict yet."
    assert finished.json["answer"] in finished.out


PROMISING = {"base": [0] * 6, "clear": [1, 1.3, 0.8, 1.1, 0.9, 1.2], "faint": []}
PAIR = "arms=[base,clear]"


def take_seeds(gains, count):
    return {arm: arm_gains[:count] for arm, arm_gains in gains.items()}


def test_stopping_on_a_result_meets_a_stricter_level_and_finishing_does_not(invent, command, interrupt):
    invent(take_seeds(PROMISING, 3))
    interrupt(PAIR, "seeds=6")
    stopped = command("sweep", *STUDY, PAIR, "seeds=3")
    assert stopped.json["contrasts"][0]["p"] < 0.02  # enough for a first look, at 4 % over two contrasts
    assert (stopped.verdicts, get_levels(stopped)) == ({"clear": "inconclusive"}, [0.005 / 4])
    assert "A command for 6 seeds stopped after some test scores were visible" in stopped.out
    assert stopped.json["answer"].startswith("The study is incomplete, with 6 of 12 trials done. On mAP50:95")

    invent({arm: [None] * 3 + gains[3:] for arm, gains in PROMISING.items()})
    finished = command("sweep", *STUDY, PAIR, "seeds=6")
    assert (finished.verdicts, get_levels(finished)) == ({"clear": "better"}, [0.005 / 4, 0.04])
    assert "stopped after" not in finished.out


@pytest.mark.integration
@pytest.mark.parametrize(
    ("finished_count", "first", "second", "invented_count", "levels"),
    [
        (1, "seeds=6", "seeds=3", 1, [0.04]),
        (2, "seeds=3", "seeds=6", 6, [0.005]),
        (2, "looks=[3,6]", "looks=[3,6]", 6, [0.01, 0.03]),
    ],
    ids=["no paired test was possible", "more seeds after seeing scores", "the same command"],
)
def test_an_interruption_counts_only_if_scores_were_visible_and_the_seeds_change(
    invent, command, interrupt, finished_count, first, second, invented_count, levels
):
    invent(take_seeds(PROMISING, finished_count))
    interrupt(PAIR, first)
    invent({arm: [None] * finished_count + gains[finished_count:invented_count] for arm, gains in PROMISING.items()})
    assert get_levels(command("sweep", *STUDY, PAIR, second)) == levels


def test_renaming_an_arm_does_not_undo_an_early_stop(invent, command, interrupt, workspace):
    invent(take_seeds(PROMISING, 3))
    interrupt(PAIR, "seeds=6")
    workspace.edit(STUDY[0], "clear:", "renamed:")
    assert get_levels(command("sweep", *STUDY, "arms=[base,renamed]", "seeds=3")) == [0.005 / 4]


@pytest.mark.integration
def test_looks_at_an_earlier_version_of_the_code_count(invent, command, workspace):
    invent(PROMISING)
    first = command("sweep", *STUDY, PAIR)
    assert first.verdicts == {"clear": "better"}
    workspace.edit("blobs.py", "0.45", "0.46")
    edited = command("sweep", *STUDY, PAIR, "on_code_change=retrain")
    assert get_levels(edited) == [0.04, 0.005]
    workspace.edit("blobs.py", "0.46", "0.45")
    restored = command("sweep", *STUDY, PAIR)
    assert (restored.verdicts, restored.json["contrasts"][0]["p_adjusted"]) == (
        first.verdicts,
        first.json["contrasts"][0]["p_adjusted"],
    )
