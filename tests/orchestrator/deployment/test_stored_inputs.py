"""What `predict` takes from the store about a trial's images."""

import json

import numpy as np
from PIL import Image

from orchestrator.api import load_detector
from tests.support.blob_studies import write_blob_study
from tests.support.datasets import make_llvip


def train_on_llvip(workspace, sweep, root):
    write_blob_study(workspace, "pairs", {"one": {"aim": 9}})  # it finds nothing, so also no class that LLVIP lacks
    workspace.edit("pairs.yaml", "data: {train_pairs: 16, test_pairs: 6, val_fraction: 0.25}", "data: llvip")
    settings = "model.weights=none", "train.epochs=1", "train.imgsz=64", "resources.gpus=0"
    return sweep("pairs.yaml", f"data.root={root}", *settings)


def test_the_thermal_range_is_stored_exactly(workspace, sweep):
    root = make_llvip(workspace.folder / "llvip", train=10, test=2)
    for seed, path in enumerate(sorted(root.glob("infrared/*/*.jpg"))):
        values = np.random.default_rng(seed).integers(1234567, 1234891, (64, 80), dtype=np.int32)
        Image.fromarray(values).save(path.with_suffix(".tif"))
        path.unlink()
    train_on_llvip(workspace, sweep, root)
    preprocessing = load_detector("pairs").card.preprocessing
    assert (preprocessing.thermal_range, preprocessing.visible_range) == ((1234567, 1234890), None)

    (path,) = workspace.store.glob("studies/*/invocations/*.json")
    invocation = json.loads(path.read_text())
    for field in ("visible_range", "thermal_range"):  # an older log has only the note
        del invocation["study"]["arms"]["one"]["data"][field]
    path.write_text(json.dumps(invocation))
    assert load_detector("pairs").card.preprocessing.thermal_range == (1234570, 1234890)


def test_renamed_test_images_are_the_same_split_and_edited_labels_are_not(workspace, sweep, command):
    root = make_llvip(workspace.folder / "llvip", train=10, test=2)
    train_on_llvip(workspace, sweep, root)
    for path in list(root.rglob("19*")):
        path.rename(path.with_name(f"20{path.name[2:]}"))
    renamed = command("predict", "pairs", "--test-split", "--no-annotated", "--out", "renamed")
    assert "not the pairs and labels" not in renamed.err
    assert "Stored:  map" in renamed.out

    workspace.edit("llvip/Annotations/200000.xml", "<ymax>50", "<ymax>49")
    edited = command("predict", "pairs", "--test-split", "--no-annotated", "--out", "edited")
    assert "not the pairs and labels" in edited.err
