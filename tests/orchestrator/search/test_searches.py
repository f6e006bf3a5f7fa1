"""What searches find and say. They train for real, in this process."""

import shutil
from unittest.mock import Mock

import pytest

from tests.orchestrator.search.conftest import points
from tests.support.commands import TINY
from trainables.detectors.attention import WindowCrossAttention
from trainables.detectors.sim_pcsr import SelectiveInteraction
from trainables.training.loop import Training


@pytest.fixture
def search(search, workspace):
    """Half the pairs and no colour jitter, with the same two steps an epoch."""
    workspace.edit("blobs.yaml", "train_pairs: 72", "train_pairs: 36")
    workspace.edit("blobs.yaml", "batch: 18", "batch: 9, hsv_h: 0, hsv_s: 0, hsv_v: 0")
    return search


def space(workspace, text):
    (workspace.folder / "aim.yaml").write_text(text)


def modules(detector, kind):
    return [module for module in detector.modules() if isinstance(module, kind)]


@pytest.fixture
def trained(monkeypatch):
    """The detector of each epoch that is trained."""
    detectors, run_epoch = [], Training.run_epoch
    monkeypatch.setattr(Training, "run_epoch", lambda own, beat: detectors.append(own.detector) or run_epoch(own, beat))
    return detectors


@pytest.mark.integration
def test_sim_pcsrs_five_settings_reach_the_model_that_trains(search, trained):
    finished = search(*TINY, "train.epochs=1", "search.trials=3", study="search_sim_pcsr")
    for point, detector in zip(points(finished), trained, strict=True):
        (interaction,) = modules(detector, SelectiveInteraction)
        (window,) = {attention.window for attention in modules(detector, WindowCrossAttention)}
        used = interaction.settings.model_dump(include={"topk_intra", "topk_inter", "topk_final", "lambda_"})
        assert {f"model.{name}": value for name, value in (used | {"window": window}).items()} == point["values"]
    assert all(len({own["values"][name] for own in points(finished)}) > 1 for name in point["values"])


@pytest.mark.integration
def test_cefd_dafs_two_settings_reach_the_model_that_trains(search, trained):
    finished = search(*TINY, "train.epochs=1", "search.trials=3", study="search_cefd_daf")
    for point, detector in zip(points(finished), trained, strict=True):
        for name, value in point["values"].items():
            held = [getattr(module, name.removeprefix("model."), None) for module in detector.modules()]
            assert [own for own in held if own is not None] == [value] * 3
    assert all(len({own["values"][name] for own in points(finished)}) == 3 for name in point["values"])


def test_a_setting_that_does_nothing_gives_no_gain_and_is_called_inert(search, workspace):
    space(workspace, "model.dead: {low: 0, high: 10}")
    finished = search("search.trials=4")
    (summary,) = finished.json["searches"]
    assert (finished.status, finished.counts, finished.verdicts) == (0, {"trained": 4}, {})
    assert (summary["best"]["point"], summary["idle"]) == (0, {"model.dead": "same_weights"})
    assert finished.json["answer"].startswith("The search found no gain")
    assert finished.json["answer"] in finished.out


@pytest.mark.integration
def test_a_gain_that_is_only_luck_does_not_survive_confirmation(search, workspace):
    space(workspace, "model.salt: {low: 0, high: 63}")
    finished = search("search.pruner=none", "train.epochs=6")
    searched, best = points(finished), finished.json["searches"][0]["best"]
    assert best["score"] > searched[0]["validation_metrics"]["map"] + 5
    assert finished.verdicts == {"tuned": "inconclusive"}


def test_when_every_point_fails_no_best_is_named_and_the_same_command_tries_again(search):
    finished = search("model.fault=crash", "search.trials=3")
    assert (finished.status, finished.counts, finished.json["searches"][0]["best"]) == (1, {"failed": 3}, None)
    assert "No best point is named: no point finished." in finished.out
    assert search("model.fault=crash", "search.trials=3", "--plan").counts == {"pending": 3}


@pytest.mark.integration
def test_a_budget_in_hours_ends_the_search_and_replaces_the_count(search):
    whole = search("search.trials=2", "search.pruner=none", "seeds=1").json["searches"][0]["hours"]
    finished = search(f"search.gpu_hours={2 * whole}", "search.pruner=none", "seeds=1")
    (summary,) = finished.json["searches"]
    assert summary["trials"] > 2
    assert summary["hours"] >= 2 * whole
    assert search(f"search.gpu_hours={2 * whole}", "search.pruner=none", "seeds=1").counts.keys() == {"reused"}


def test_a_small_space_ends_early_and_repeats_no_point(search, workspace):
    space(workspace, "model.aim: [0.1, 0.3, 0.8]")
    finished = search("seeds=1")
    assert sorted(own["values"]["model.aim"] for own in points(finished)) == [0.1, 0.3, 0.8]
    assert "The best model.aim, 0.8, is at the high edge of its range" in finished.out
    assert "pending" not in search("seeds=1", "--plan").counts


@pytest.mark.integration
def test_two_objectives_keep_cheap_points_and_a_score_to_reach_picks_the_cheapest(search, workspace):
    space(workspace, "model.width: [1, 4, 8, 16]")
    overrides = "model.aim=0.8", "search.objectives=[gflops,map]", "seeds=1"
    finished = search(*overrides)
    (summary,) = finished.json["searches"]
    assert [points(finished)[number]["values"]["model.width"] for number in summary["front"]] == [8, 4, 1]
    assert summary["best"]["values"] == {"model.width": 8}
    needed = points(finished)[summary["front"][1]]["validation_metrics"]["map"] - 0.1
    assert search(*overrides, f"search.min_score={needed}").json["searches"][0]["best"]["values"] == {"model.width": 4}


@pytest.mark.integration
def test_any_study_can_include_the_winner_and_reuses_its_confirmation(search, workspace):
    finished = search("search.trials=5", "seeds=2")
    shutil.copy(finished.json["searches"][0]["best_file"], workspace.folder / "won.yaml")
    shared = (workspace.folder / "blobs.yaml").read_text().partition("search:")[0]
    (workspace.folder / "later.yaml").write_text(shared + "arms: {default: {}, tuned: {include: won.yaml}}")
    later = search("seeds=2", "--plan", study="later.yaml")
    assert later.counts == {"reused": 4}
    assert later.by_trial("key").items() <= finished.by_trial("key").items()


@pytest.mark.integration
def test_a_later_winner_replaces_the_earlier_in_the_verdict(search, workspace):
    space(workspace, "model.aim: {low: 0.35, high: 0.8}")
    first, second = (search(f"search.trials={count}", "seeds=2") for count in (2, 8))
    assert first.json["searches"][0]["best"]["point"] == 1 != second.json["searches"][0]["best"]["point"]
    assert first.json["study"] == second.json["study"]
    assert second.by_trial("key")["tuned", 0] != first.by_trial("key")["tuned", 0]
    scores = second.by_trial("metrics")
    difference = sum(scores["tuned", seed]["map"] - scores["default", seed]["map"] for seed in (0, 1)) / 2
    assert second.json["contrasts"][0]["difference"] == pytest.approx(difference)
    assert "An earlier winner was also put to the test split" in second.out


@pytest.mark.integration
def test_an_interrupted_extension_keeps_the_verdict_and_says_that_it_is_unfinished(search, monkeypatch):
    whole = search("search.trials=5", "seeds=2")
    monkeypatch.setattr("orchestrator.execution.search_work.SearchWork.run", Mock(side_effect=KeyboardInterrupt))
    cut = search("search.trials=9", "seeds=2")
    assert (cut.status, cut.counts["pending"]) == (1, 4)
    assert cut.json["contrasts"] == whole.json["contrasts"] != []
    assert "The search is being extended" in cut.out
    assert "The search is unfinished" in search("search.seed=1").out


@pytest.mark.full
def test_arms_are_searched_alike_then_judged_against_each_other_and_keep_their_searches(search, workspace):
    study = workspace.folder / "blobs.yaml"
    study.write_text(study.read_text() + "arms:\n  narrow: {model.width: 1}\n  wide: {search.model.salt: [0, 1]}\n")
    finished = search("search.trials=6", "seeds=5")
    assert [(own["arm"], own["trials"]) for own in finished.json["searches"]] == [("narrow", 6), ("wide", 6)]
    assert {own["arm"]: len(own["values"]) for own in points(finished)} == {"narrow": 1, "wide": 2}
    assert finished.verdicts == {"wide": "better"}
    assert "not searched equally" not in finished.out

    study.write_text(study.read_text() + "  middle: {model.width: 4}\n")
    assert search("search.trials=6", "--plan").counts["pending"] == 6
    search("search.trials=8", "arms=[wide]", "seeds=1")
    assert "not searched equally" in search("search.trials=6", "arms=[narrow,wide]", "seeds=1").out


def test_an_edit_of_the_users_code_starts_the_search_again_unless_they_ask_for_reuse(search, workspace):
    before = search("search.trials=2", "train.epochs=1")
    workspace.edit("blobs.py", "0.45", "0.46")
    reused = search("search.trials=3", "train.epochs=1", "on_code_change=reuse")
    assert reused.counts == {"reused": 2, "trained": 1}
    assert "the search began before changes to blobs.py" in reused.out
    again = search("search.trials=2", "train.epochs=1")
    assert again.counts == {"trained": 2}
    assert {own["key"] for own in points(again)}.isdisjoint(own["key"] for own in points(before))


def test_an_upgrade_does_not_quietly_repeat_a_costly_search(search, monkeypatch):
    search("search.trials=2", "train.epochs=1")
    monkeypatch.setattr("trainables.spec.library_versions", lambda _: {"torch": "99.0", "ultralytics": "99.0"})
    monkeypatch.setattr("orchestrator.planning.code_change.CHEAP_SECONDS", 0.001)
    refused = search("search.trials=2", "train.epochs=1")
    assert refused.status == 2
    assert "2 stored trials differ from the planned ones by code alone: torch, ultralytics" in refused.err
