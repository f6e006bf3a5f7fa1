"""How a search's winners and diverged points reach its verdict and its exit status."""

import pytest

from orchestrator.report.search_summary import get_counted_status
from orchestrator.search.point import Point
from tests.orchestrator.search.conftest import points
from trainables.errors import FP16_OVERFLOW

SMALL = ["data.train_pairs=24", "data.test_pairs=12", "train.batch=6", "train.epochs=4", "search.pruner=none"]


@pytest.mark.integration
def test_a_new_winner_is_judged_at_the_level_that_the_earlier_one_left(search, workspace):
    (workspace.folder / "aim.yaml").write_text("model.aim: {low: 0.35, high: 0.8}")
    first, second = (search(f"search.trials={count}", "seeds=2") for count in (2, 8))
    assert 0 != first.json["searches"][0]["best"]["point"] != second.json["searches"][0]["best"]["point"]
    (before,), (after,) = first.json["contrasts"], second.json["contrasts"]
    assert (before["levels"], after["levels"]) == ([0.04], pytest.approx([0.04, 0.005]))
    assert after["p_adjusted"] == pytest.approx(min(1, 10 * after["p"]))
    assert "An earlier winner was also put to the test split. The adjusted p accounts for" in second.out


def test_a_diverged_point_counts_as_pruned(search, command, workspace):
    (workspace.folder / "aim.yaml").write_text("model.fault: [none, nan]")
    for _ in range(2):
        finished = search(*SMALL)
        assert [point["status"] for point in points(finished)] == ["finished", "diverged"]
        assert (finished.status, finished.counts["pruned"], finished.json["counts"]["failed"]) == (0, 1, 0)
        assert "Point 1 diverged" in finished.out
    assert command("status").json["studies"][0]["counts"] == {"done": 2, "running": 0, "failed": 0, "pending": 0}


def test_a_search_fails_when_every_point_diverges(search):
    finished = search(*SMALL, "model.fault=nan", "search.trials=2")
    assert (finished.status, finished.counts) == (1, {"failed": 2})


@pytest.mark.parametrize(("error", "status"), [(f"{FP16_OVERFLOW} in epoch 2", "pruned"), ("out of memory", "failed")])
def test_of_failed_points_only_an_fp16_overflow_counts_as_pruned(error, status):
    finished = Point(number=0, values={}, key="a-1", fate="finished")
    failed = Point(number=1, values={}, key="b-1", fate="failed", error=error)
    assert get_counted_status(failed, [finished, failed]) == status
