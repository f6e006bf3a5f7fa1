import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.planning.layers import Layer, command_line_layer
from orchestrator.planning.study import resolve_study
from tests.support.properties import seeded


def resolve(study, *overrides, site=None):
    machine = [Layer.of("the site file", site)] if site else []
    return resolve_study(str(study), overrides, machine)


def test_a_real_dataset_brings_the_papers_protocol():
    arm = resolve("position_ablation", "data=llvip").arms["p3"]
    train = arm.train
    assert (arm.model.scale, arm.model.weights) == ("s", "official")
    assert (train.imgsz, train.batch, train.epochs, train.patience, train.optimizer) == (640, 8, 150, 50, "sgd")
    assert (train.accumulate, train.lr, arm.data.val_fraction) == (8, 0.01, 0.1)


def test_the_module_ablation_has_the_switches_of_table_two():
    arms = resolve("module_ablation").arms
    assert arms.pop("baseline").model_name == "concat"
    switches = {name: [s for s in ("ti", "rt", "rsp", "wr") if getattr(arm.model, s)] for name, arm in arms.items()}
    assert switches == {
        "m1": ["ti"],
        "m2": ["ti", "rt"],
        "m3": ["ti", "rt", "rsp"],
        "m4": ["ti", "rt", "wr"],
        "full": ["ti", "rt", "rsp", "wr"],
    }


def test_order_of_strength(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("train: {batch: 3, lr: 0.3, lrf: 0.3}\narms:\n  a: {train.lr: 0.4, train.lrf: 0.4}")
    site = {"train": {"epochs": 2, "batch": 2, "lr": 0.2, "lrf": 0.2}}
    train = resolve(path, "train.lrf=0.5", site=site).arms["a"].train
    assert (train.imgsz, train.epochs, train.batch, train.lr, train.lrf) == (64, 2, 3, 0.4, 0.5)


def test_a_sites_root_applies_to_its_own_dataset_only():
    site = {"data": {"name": "llvip", "root": "/data/llvip"}, "model.window": 4}
    assert resolve("modality", site=site).arms["rgb"].data.root == "/data/llvip"
    assert resolve("modality", "data=vedai", site=site).arms["rgb"].data.root is None


def test_names_stay_as_typed_and_anchors_work(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "arms:\n  on: &a {model: sim_pcsr}\n  off: {<<: *a, model.wr: off}\n  010: {train.epochs: 010}\n  0.50:"
    )
    study = resolve(path, "arms=[off,0.50]")
    assert list(study.arms) == ["on", "off", "010", "0.50"]
    assert study.chosen == ("off", "0.50")
    assert study.arms["off"].model.wr is False
    assert study.arms["010"].train.epochs == 10


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_study_file_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "mine.yaml"
    path.write_bytes("\r\narms:  \r\n\r\n  été:\r\n    model: SIM_PCSR \r\n".encode(encoding))
    assert resolve(path).arms["été"].model_name == "sim_pcsr"


@seeded
@given(st.text(min_size=1))
def test_a_path_needs_no_quoting(path):
    assert command_line_layer([f"data.root=/{path}"]).values == {"data.root": f"/{path}"}
