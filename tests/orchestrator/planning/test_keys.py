"""What is, and what is not, part of a trial's key."""

import shutil

import pytest
import torch
from torchvision.models import ResNet18_Weights, ResNet50_Weights, resnet18

from orchestrator.planning.weights import weights_source
from tests.support.datasets import make_llvip, voc_xml
from tests.support.peer import write_checkpoint
from trainables.detectors.concat import Concat
from trainables.detectors.retinanet import RetinaNet
from trainables.detectors.yolov5 import Yolov5

SMALL = ["data.train_pairs=8", "data.test_pairs=2", "seeds=1"]
ARMS = {"baseline", "p3", "p4", "p5"}


def touched(before, after):
    return {arm for (arm, seed), key in before.by_trial("key").items() if after.by_trial("key")[arm, seed] != key}


@pytest.mark.parametrize(
    ("override", "arms"),
    [
        ("train.lr=0.1", ARMS),
        ("train.precision=bf16", ARMS),
        ("model.scale=s", ARMS),
        ("data.seed=1", ARMS),
        ("data.val_fraction=0.3", ARMS),
        ("model.window=4", {"p3", "p4", "p5"}),
        ("model.lambda=0.2", {"p3", "p4", "p5"}),
        ("model.sim_level=p3", {"p4", "p5"}),
        ("model.window=8", set()),
        ("train.lr=3e-3", set()),
        ("+train.optimizer=AdamW", set()),
        ("data.test_pairs=3", set()),
        ("resources.cpus=0.5", set()),
        ("store=elsewhere", set()),
    ],
)
def test_a_setting_touches_exactly_the_arms_that_it_affects(plan, override, arms):
    assert touched(plan("position_ablation", *SMALL), plan("position_ablation", *SMALL, override)) == arms


def test_studies_share_the_trials_that_they_have_in_common(plan):
    position, module = (plan(study, *SMALL[:2]).by_trial("key") for study in ("position_ablation", "module_ablation"))
    assert (len(set(position.values())), len(set(module.values()))) == (12, 18)
    assert len(set(position.values()) & set(module.values())) == 6
    assert position["p3", 2] == module["full", 2]


def test_cefd_dafs_studies_share_what_they_have_in_common(plan):
    ablation, weights, robustness = (
        plan(study, *SMALL).by_trial("key") for study in ("cefd_ablation", "edge_weight_sweep", "robustness")
    )
    assert len(set(ablation.values())) == len(set(weights.values())) == 6
    assert (weights["edge_weight=0", 0], weights["edge_weight=0.5", 0]) == (
        ablation["daf", 0],
        ablation["edge_loss", 0],
    )
    assert len(set(robustness.values()) & set(ablation.values())) == 3
    cooler, heavier = (plan("cefd_ablation", *SMALL, key) for key in ("model.temperature=0.5", "model.edge_weight=1"))
    assert touched(plan("cefd_ablation", *SMALL), cooler) == {"daf", "edge_loss", "robust"}
    assert touched(plan("cefd_ablation", *SMALL), heavier) == {"edge_loss", "robust"}


def test_seeds_run_in_order_across_arms_and_a_plan_changes_nothing(plan, workspace):
    planned = plan("modality", *SMALL, "seeds=[7,3]", "arms=baseline,rgb")
    assert list(planned.by_trial("key")) == [("rgb", 7), ("baseline", 7), ("rgb", 3), ("baseline", 3)]
    assert planned.counts == {"pending": 4}
    assert not workspace.store.exists()


def test_a_studys_identity_ignores_seeds_subsets_and_resources(plan):
    def identity(*overrides):
        return plan("modality", *SMALL, *overrides).json["mlflow"]["experiment"]

    assert identity() == identity("seeds=4", "arms=[ir]", "resources.concurrent=1")
    assert len({identity(), identity("train.epochs=9"), identity("data.test_pairs=3")}) == 3
    assert "synthetic" in identity()


def test_data_counts_by_content(plan, tmp_path):
    def planned(root):
        return plan("position_ablation", "data=llvip", f"data.root={root}", "model.weights=none", "seeds=1")

    before = planned(make_llvip(tmp_path / "llvip"))
    moved = shutil.move(tmp_path / "llvip", tmp_path / "my data, été (1)")
    assert touched(before, planned(moved)) == set()
    (moved / "Annotations/190001.xml").write_text(voc_xml((1, 1, 30, 30)))
    assert touched(before, planned(moved)) == set()
    (moved / "Annotations/010001.xml").write_text(voc_xml((1, 1, 30, 30)))
    assert touched(before, planned(moved)) == ARMS


def test_pretrained_weights_count_by_content(plan, tmp_path):
    weights = write_checkpoint(tmp_path / "a.pt")
    renamed = shutil.copy(weights, tmp_path / "it's renamed.bin")
    first, second = (plan("position_ablation", *SMALL, f"model.weights={path}") for path in (weights, renamed))
    assert touched(first, second) == set()
    assert touched(first, plan("position_ablation", *SMALL)) == ARMS
    assert "rgb 162, ir 162" in first.out


@pytest.mark.integration
def test_each_detector_takes_its_own_official_weights_from_the_current_folder(plan, tmp_path):
    write_checkpoint(tmp_path / "yolov8n.pt"), write_checkpoint(tmp_path / "yolov5nu.pt", "yolov5n.yaml")
    torch.save(resnet18().state_dict(), tmp_path / "resnet18-f37072fd.pth")
    out = plan("main_comparison", *SMALL, "model.weights=official").out
    assert out.count("tensors loaded") == 19
    assert "retinanet_ir: 120 tensors loaded (backbone 120)" in out


def test_official_weights_follow_the_scale():
    assert weights_source(Concat(scale="m")).endswith("/yolov8m.pt")
    assert (
        weights_source(Concat(weights="yolov8s.pt"))
        == weights_source(Concat(weights="YOLOv8s"))
        == weights_source(Concat())
    )
    assert weights_source(Yolov5()).endswith("/yolov5su.pt")
    assert weights_source(RetinaNet(scale="n")) == ResNet18_Weights.DEFAULT.url
    assert weights_source(RetinaNet()) == ResNet50_Weights.DEFAULT.url
    assert weights_source(RetinaNet(weights="none")) is None
    assert weights_source(Concat(weights=None)) is weights_source(Concat(weights="None")) is None
