"""Studies that range over datasets."""

import pytest

from tests.orchestrator.planning.test_study import resolve
from tests.orchestrator.test_refusals import assert_refused
from tests.support.datasets import make_llvip, make_vedai


def roots(study):
    return {name: arm.data.root for name, arm in study.arms.items()}


def test_as_it_stands_it_runs_on_two_draws_of_the_demo():
    arms = resolve("cross_dataset").arms
    assert {name: arm.data.seed for name, arm in arms.items()} == {
        "demo/baseline": 0,
        "demo/cefd_daf": 0,
        "demo2/baseline": 1,
        "demo2/cefd_daf": 1,
    }


@pytest.mark.parametrize(
    "overrides",
    ["data=[vedai,llvip] data.root=[/v,/l]", "data=VEDAI,llvip data.llvip.root=/l data.vedai.root=/v"],
)
def test_each_dataset_has_its_own_root_and_keys(overrides):
    study = resolve(
        "cross_dataset", *overrides.split(), "data.fold=4", "data.llvip.val_fraction=0.2", "arms=[baseline]"
    )
    assert roots(study) == {
        "vedai/baseline": "/v",
        "vedai/cefd_daf": "/v",
        "llvip/baseline": "/l",
        "llvip/cefd_daf": "/l",
    }
    assert study.chosen == ("vedai/baseline", "llvip/baseline")
    vedai, llvip = (study.arms[name].data for name in study.chosen)
    assert (vedai.fold, vedai.val_fraction, llvip.val_fraction) == (4, 0.1, 0.2)


def test_one_dataset_gives_plain_names():
    assert roots(resolve("cross_dataset", "data=llvip", "data.root=/l")) == {"baseline": "/l", "cefd_daf": "/l"}


def test_a_site_can_know_every_root():
    site = {"data": {"name": "llvip", "root": "/l", "vedai": {"root": "/v"}}}
    assert set(roots(resolve("modality", "data=[llvip,vedai]", site=site)).values()) == {"/l", "/v"}
    assert set(roots(resolve("modality", "data=vedai", site=site)).values()) == {"/v"}


def test_its_trials_are_those_of_each_dataset_alone(plan, tmp_path):
    make_llvip(tmp_path / "l"), make_vedai(tmp_path / "v")
    both = plan("cross_dataset", "data=[vedai,llvip]", "data.root=[v,l]", "model.weights=none").by_trial("key")
    alone = plan("modality", "data=llvip", "data.root=l", "model.weights=none").by_trial("key")
    assert len(set(both.values())) == 12
    assert both["llvip/baseline", 2] == alone["baseline", 2]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("data=[vedai,llvip] data.root=/v", ["data.root", "2 datasets"]),
        ("data=llvip data.root=[/v,/l]", ["data.root", "2 folders"]),
        ("data=[llvip,llvip]", ["each dataset once"]),
        ("data=[]", ["each dataset once"]),
        ("data=[llvip,vedia]", ["vedia", "vedai?"]),
        ("data=llvip data.vedai.root=/v", ["data.vedai.root", "used by no arm"]),
        ("data=[llvip,vedai] data.llvip.fold=2", ["data.llvip.fold", "used by no arm"]),
        ("evaluate.robustness=nihgt", ["nihgt", "night?"]),
        ("train.modality_dropout=0.3", ["train.modality_dropout", "switch off"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(command, workspace, overrides, words):
    assert_refused(command("sweep", "cross_dataset", *overrides.split()), workspace, *words)
