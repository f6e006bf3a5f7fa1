"""`orchestrator predict`."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from orchestrator.deployment.loading import load_detector
from tests.orchestrator.deployment.conftest import refused, write_cells, write_study
from tests.support.datasets import draw, make_llvip
from tests.trainables.data.test_dronevehicle import make_tree
from tests.trainables.inference.support import scene, write_video

BOX = (32, 16, 40, 24)
FOLDERS = ("--rgb", "rgb", "--ir", "ir")


def read(path):
    return json.loads(path.read_text())


def stored_test(workspace, key):
    """The truth file and the detections of a trial's test split."""
    (folder,) = (path.parent for path in workspace.store.glob(f"trials/{key}/evaluations/*/examples.json"))
    return workspace.store / "truth" / f"{folder.name}.json", read(folder / "detections.json")


@pytest.fixture
def folders(workspace):
    for camera in ("rgb", "ir"):
        for name in ("a.png", "night/b.png"):
            (path := workspace.folder / camera / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(scene((128, 80), BOX, ground=100)).save(path)


def test_the_test_split_scores_what_the_trial_stored(study, command, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace.folder))
    finished = command("predict", "quick", "--arm", "good", "--seed", 1, "--test-split", "--out=~/predictions")
    assert "synthetic" in finished.out
    scored = command("score", "predictions/truth.json", "predictions/detections.json").json
    stored = study.by_trial("metrics")["good", 1]
    assert stored["map"] > 20
    assert {name: scored[name] for name in stored if name != "by_class"}.items() <= stored.items()


@pytest.mark.parametrize("model", ["early", "{_target_: cells.Cells}"])
def test_a_test_splits_folders_give_its_stored_detections_without_the_dataset(sweep, command, workspace, model):
    """With mixed shapes and sixteen-bit thermal images."""
    root = make_llvip(workspace.folder / "llvip", train=10, test=4)
    for camera in ("visible", "infrared"):
        draw(root / camera / "test/190001.jpg", [(6, 10, 26, 50)], size=(200, 60), seed=len(camera))
    for path in root.glob("infrared/*/*.jpg"):
        Image.fromarray(np.asarray(Image.open(path).convert("L"), np.uint16) * 9 + 7000).save(path.with_suffix(".png"))
        path.unlink()
    (workspace.folder / "one.yaml").write_text(f"seeds: 1\narms:\n  only:\n    model: {model}")
    write_cells(workspace)
    protocol = ["model.scale=n", "model.weights=none", "train.imgsz=64", "train.epochs=1", "resources.gpus=0"]
    (trial,) = sweep("one.yaml", "data=llvip", f"data.root={root}", *protocol).json["trials"]
    truth, detections = stored_test(workspace, trial["key"])
    assert {own["image_id"] for own in detections} == {1, 2, 3, 4}

    moved = root.rename(workspace.folder / "moved")
    refused(command("predict", "one", "--test-split"), "data.root", "does not exist")
    assert command("predict", "one", "--test-split", f"data.root={moved}").status == 0
    assert read(workspace.folder / "predictions/detections.json") == detections
    assert read(workspace.folder / "predictions/truth.json") == read(truth)

    for camera, name in (("visible", "rgb"), ("infrared", "ir")):
        (moved / camera / "test").rename(workspace.folder / name)
    shutil.rmtree(moved)
    assert command("predict", trial["key"], *FOLDERS, "--overwrite").status == 0
    assert read(workspace.folder / "predictions/detections.json") == detections
    assert not (workspace.folder / "predictions/truth.json").exists()


def test_dronevehicles_border_is_cropped_and_counts_in_the_sources_pixels(sweep, command, workspace):
    root = make_tree(workspace.folder / "drones")
    (workspace.folder / write_study(workspace)).write_text("{seeds: 1, arms: {only: {model._target_: blobs.Blobs}}}")
    settings = "model.aim=0.8 model.weights=none train.imgsz=128 train.epochs=4 train.lr=0.5 train.warmup_epochs=0"
    (trial,) = sweep(
        "quick.yaml",
        "data=dronevehicle",
        f"data.root={root}",
        "train.accumulate=1",
        "resources.gpus=0",
        *settings.split(),
    ).json["trials"]
    assert command("predict", "quick", "--rgb", root / "test/testimg", "--ir", root / "test/testimgr").status == 0
    inside = np.array([own["bbox"] for own in stored_test(workspace, trial["key"])[1]])
    found = np.array([own["bbox"] for own in read(workspace.folder / "predictions/detections.json")])
    assert len(inside)
    assert found == pytest.approx(inside + np.array([100, 100, 0, 0]))
    assert read(workspace.folder / "predictions/images.json")["images"][0]["width"] == 840


def test_coco_yolo_and_the_pictures_show_the_same_box(study, folders, command, workspace):
    finished = command("predict", "quick", *FOLDERS)
    out = workspace.folder / "predictions"
    assert (finished.json["pairs"], finished.json["boxes"]) == (2, {"car": 2, "person": 0})
    coco = COCO(out / "images.json").loadRes(str(out / "detections.json"))
    assert {coco.imgs[own["image_id"]]["file_name"]: own["bbox"] for own in coco.anns.values()} == {
        "a.png": list(BOX),
        "night/b.png": list(BOX),
    }
    assert (out / "labels/night/b.txt").read_text() == "0 0.406250 0.350000 0.312500 0.300000\n"
    assert (out / "classes.txt").read_text() == "car\nperson\n"
    sheet = np.asarray(Image.open(out / "annotated/a.jpg"), int)
    assert sheet.shape == (200, 640, 3)
    for left in (0, 320):  # the box's lower edge, in yellow on a grey scene
        assert (sheet[100, left + 90 : left + 170, 0] - sheet[100, left + 90 : left + 170, 2]).min() > 60
    assert load_detector("quick")("rgb/a.png", "ir/a.png")[0][:4] == BOX

    command(
        "predict", "quick", "--rgb=rgb/a.png", "--ir=ir/a.png", "--confidence=0.95", "--no-annotated", "--overwrite"
    )
    assert [path.read_text() for path in out.rglob("labels/**/*.txt")] == [""]
    assert len(read(out / "detections.json")) == 1
    assert not (out / "annotated").exists()


def test_two_videos_give_an_annotated_one_and_labels_for_each_frame(study, command, workspace):
    frames = [scene((128, 80), (8 * step, 16, 40, 24), ground=100) for step in range(3)]
    videos = [write_video(workspace.folder / name, frames) for name in ("day.mkv", "ir.mkv")]
    assert command("predict", "quick", "--rgb", videos[0], "--ir", videos[1]).status == 0
    out = workspace.folder / "predictions"
    assert [own["bbox"][0] for own in read(out / "detections.json")] == [0, 8, 16]
    assert sorted(path.name for path in (out / "labels").iterdir()) == [f"day_00000{n}.txt" for n in (1, 2, 3)]
    film = cv2.VideoCapture(str(out / "annotated.mp4"))
    assert (film.get(cv2.CAP_PROP_FPS), sum(iter(film.grab, False))) == (10, 3)


def test_bad_input_is_named_and_leaves_no_output(study, folders, command, workspace):
    def check(arguments, *words):
        refused(command("predict", *arguments.split()), *words)
        assert not (workspace.folder / "predictions").exists()

    for name, count in (("long.mkv", 4), ("short.mkv", 3)):
        write_video(workspace.folder / name, [scene((128, 80), BOX)] * count)
    (workspace.folder / "text.mp4").write_text("not a video")
    check("quick --rgb long.mkv --ir short.mkv", "differ in length", "long.mkv has 4 frames", "short.mkv has 3")
    check("quick --rgb long.mkv --ir text.mp4", "text.mp4 is unreadable")
    check("quick --rgb rgb --ir long.mkv", "rgb is a folder", "long.mkv is a video")
    check("quick --rgb rgb --ir ./rgb", "both cameras")
    check("quick --rgb rgb --ir nowhere", "no file or folder nowhere")
    check("quick --rgb rgb", "--ir")
    check("quick good --test-split", "'good'", "--arm")
    check("quick --test-split --confidence 25", "confidence 25")
    check("quick --test-split --device abacus", "no device 'abacus'")
    check("quick --rgb rgb --ir ir --thermal-range 9 1", "does not rise")
    check("quick --rgb rgb --ir ir --out rgb/found", "would mix with the input")
    check("abcdef12 --rgb rgb --ir ir", "no trial or study 'abcdef12'")

    cut = workspace.folder / "ir/a.png"
    cut.write_bytes(cut.read_bytes()[:60])
    check("quick --rgb rgb --ir ir", "thermal image ir/a.png is unreadable")
    cut.rename(cut.with_stem("c"))
    check("quick --rgb rgb --ir ir", "rgb/a.png has no thermal image", "ir/c.png has no visible image")


def test_nothing_is_overwritten_unasked_and_the_users_own_files_never(study, folders, command, workspace, monkeypatch):
    (own := workspace.folder / "data/labels/a.txt").parent.mkdir(parents=True)
    own.write_text("the user's")
    refused(command("predict", "quick", *FOLDERS, "--out", "data", "--overwrite"), "data/labels", "not from an earlier")
    refused(command("predict", "quick", *FOLDERS, "--out", own), "a file is in its way")
    assert own.read_text() == "the user's"

    assert command("predict", "quick", *FOLDERS).status == 0
    (workspace.folder / "predictions/notes.txt").write_text("mine")
    refused(command("predict", "quick", *FOLDERS), "--overwrite")
    assert command("predict", "quick", *FOLDERS, "--overwrite").status == 0
    assert (workspace.folder / "predictions/notes.txt").read_text() == "mine"

    for name in ("labels/hand.txt", "truth.json"):
        (added := workspace.folder / "predictions" / name).write_text("mine")
        refused(command("predict", "quick", *FOLDERS, "--overwrite"), name, "not from an earlier")
        added.unlink()
    into_output = command("predict", "quick", *FOLDERS, "--out=new", "--json=new/detections.json", with_json=False)
    refused(into_output, "Give it another name")

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = sorted((workspace.folder / "predictions").rglob("*"))
    monkeypatch.setattr("orchestrator.deployment.predicting.annotate", interrupt)
    assert command("predict", "quick", *FOLDERS, "--overwrite").status == 1
    assert sorted((workspace.folder / "predictions").rglob("*")) == before
