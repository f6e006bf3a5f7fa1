"""Studies at their real size."""

import pytest

from tests.support.commands import mlflow_runs

pytestmark = [pytest.mark.full, pytest.mark.longest]
# Each modality is blind in a third of the demo's scenes, so one alone reaches an mAP50 of about 67.
FUSION_MAP50 = 80


def test_on_the_demo_every_arm_learns_and_fusion_beats_either_modality(workspace):
    position = workspace.sweep("position_ablation")
    assert (position.status, position.counts) == (0, {"trained": 12})
    assert min(metrics["map50"] for metrics in position.by_trial("metrics").values()) >= FUSION_MAP50
    assert [run.info.status for run in mlflow_runs(position)] == ["FINISHED"] * 12
    assert workspace.sweep("module_ablation", "--plan").counts == {"reused": 6, "pending": 12}

    modality = workspace.sweep("modality")
    assert modality.counts == {"trained": 6, "reused": 3}
    assert min(metrics["map50"] for metrics in modality.by_trial("metrics").values()) >= 60
    verdicts = [(own["arm"], own["verdict"], own["reference"]) for own in modality.json["contrasts"]]
    assert verdicts == [("baseline", "better", "rgb"), ("baseline", "better", "ir")]

    faults = workspace.sweep("robustness", "arms=[baseline,baseline_robust]", "evaluate.robustness=thermal_dropout")
    (dropout,) = (own for own in faults.json["exploratory"] if own["metric"] == "map50[thermal_dropout]")
    assert dropout["difference"] > 10


def test_a_single_modality_detector_learns_the_demo_and_stays_below_the_fusion_threshold(workspace):
    """The torchvision ones take minutes each, so docs/measurements.md has them."""
    finished = workspace.sweep("main_comparison", "seeds=1", "arms=[yolov5_rgb]")
    assert 60 <= finished.by_trial("metrics")["yolov5_rgb", 0]["map50"] < FUSION_MAP50


def test_the_other_fusion_detectors_learn_both_modalities(workspace):
    arms = "early,halfway,add,cbam,deyolo,cft,cefd_daf"
    finished = workspace.sweep("main_comparison", "seeds=1", f"arms=[{arms}]")
    assert finished.counts == {"trained": 7}
    assert min(metrics["map50"] for metrics in finished.by_trial("metrics").values()) >= FUSION_MAP50


@pytest.mark.parametrize(
    ("arm", "overrides"),
    [("icafusion", ["seeds=[1]"]), ("superyolo", ["train.robust=true", "train.modality_dropout=1"])],
)
def test_detectors_that_first_learn_one_modality_can_learn_both(workspace, arm, overrides):
    """With seed 0 and the demo's 195 steps, these learn one modality. No override can help a block that drops one."""
    study = ["main_comparison", f"arms=[{arm}]", "seeds=1"]
    (default_metrics,) = workspace.sweep(*study).by_trial("metrics").values()
    (metrics,) = workspace.sweep(*study, *overrides).by_trial("metrics").values()
    assert default_metrics["map50"] >= 60
    assert metrics["map50"] >= FUSION_MAP50


@pytest.mark.parametrize("data", ["llvip", "vedai"])
def test_all_four_arms_train_on_real_pairs(workspace, real_data, data):
    protocol = ["model.scale=n", "model.weights=none", "train.imgsz=192", "train.epochs=2", "seeds=1"]
    finished = workspace.sweep("position_ablation", f"data={data}", f"data.root={real_data / data}", *protocol)
    assert (finished.status, finished.counts) == (0, {"trained": 4})
    assert set(finished.by_trial("epochs").values()) == {2}
    assert len(set(finished.by_trial("weights_digest").values())) == 4
    assert "synthetic" not in finished.out


def test_vedais_folds_are_the_replicates_beside_another_dataset(workspace, real_data):
    roots = [f"data.{name}.root={real_data / name}" for name in ("vedai", "llvip")]
    protocol = ["model.scale=n", "model.weights=none", "train.imgsz=64", "train.epochs=1", "seeds=1"]
    finished = workspace.sweep("cross_dataset", "data=[vedai,llvip]", *roots, "data.vedai.fold=[1,4]", *protocol)
    assert (finished.status, finished.counts) == (0, {"trained": 6})
    assert [(own["arm"], own["n"]) for own in finished.json["contrasts"]] == [
        ("vedai/cefd_daf", 2),
        ("llvip/cefd_daf", 1),
    ]
    assert "Nadeau and Bengio" in finished.report_file().read_text()
    runs = {run.info.run_name: run.data.params.get("data.fold") for run in mlflow_runs(finished)}
    assert (runs["vedai/baseline-fold4-seed0"], runs["llvip/baseline-seed0"]) == ("4", None)
