"""The forks' layouts and COCO, as users have them."""

import json
import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from tests.support.datasets import draw, make_llvip
from tests.support.forks import FORKS, as_coco, as_fork
from tests.support.properties import seeded
from tests.trainables.data.test_readers import counts, load
from trainables.data.loading import check_dataset
from trainables.data.readers.coco import Coco
from trainables.data.readers.llvip import Llvip
from trainables.data.readers.yolo import Yolo
from trainables.data.tree import Tree
from trainables.errors import InputError
from trainables.evaluation.scores import score
from trainables.evaluation.truth import Truth

PLACES = ["plain", "my данные 数据 [2], v=1", "visible/images/infrared"]


@pytest.fixture
def llvip(tmp_path):
    return make_llvip(tmp_path / "llvip")


@pytest.fixture
def fuse(llvip, tmp_path):
    return as_fork(llvip, tmp_path / "fuse", "yolofuse")


def content(dataset):
    return dataset.classes, [
        [(pair.name, pair.rgb.digest, pair.ir.digest, pair.boxes.tolist()) for pair in split.pairs]
        for split in dataset.splits.values()
    ]


def rearranged(llvip, root, layout):
    return (Coco, as_coco(llvip, root)) if layout == "coco" else (Yolo, as_fork(llvip, root, layout))


@pytest.mark.parametrize("layout", [*FORKS, "coco"])
def test_the_llvip_sample_is_the_same_in_every_layout_and_place(real_data, tmp_path, layout):
    original = load(Llvip, real_data / "llvip", val_fraction=0.1)
    for place in PLACES:
        found = load(*rearranged(real_data / "llvip", tmp_path / place, layout), val_fraction=0.1)
        assert content(found) == content(original)
        assert (found.training_digest, found.test.digest) == (original.training_digest, original.test.digest)


@pytest.mark.parametrize(
    "layout",
    [
        {"images": "{split}/{modality}", "annotations": "{split}/_annotations.coco.json"},
        {"images": "images/{split}_{modality}", "annotations": "{split}.json"},
        {"images": "{modality}", "annotations": "{split}.json"},
    ],
)
def test_cocos_parts_are_found_by_their_names(llvip, tmp_path, layout):
    assert content(load(Coco, as_coco(llvip, tmp_path / "coco", **layout))) == content(load(Llvip, llvip))


def test_cocos_only_evaluation_split_goes_by_either_name_and_unlisted_images_are_counted(llvip, tmp_path):
    root = as_coco(llvip, tmp_path / "coco", annotations="{split}.json")
    (root / "val.json").rename(root / "test.json")
    draw(root / "infrared/val/stray.jpg")
    dataset = load(Coco, root)
    assert content(dataset) == content(load(Llvip, llvip))
    assert dataset.problems == (f"{root}/infrared/val/stray.jpg is in no pair",)


def test_cocos_parts_can_be_named_in_a_yaml(llvip, tmp_path):
    root = as_coco(llvip, tmp_path / "coco", annotations="{split}.json")
    (root / "infrared").rename(root / "camera2")
    with pytest.raises(InputError, match=r"no folder of thermal images.*train_json"):
        load(Coco, root)
    lines = (f"{own}_json: {own}.json\n{own}_rgb: visible/{own}\n{own}_ir: camera2/{own}\n" for own in ("train", "val"))
    (root / "parts.yaml").write_text("".join(lines))
    assert content(load(Coco, root / "parts.yaml")) == content(load(Llvip, llvip))


def edit_json(path, change):
    change(file := json.loads(path.read_text()))
    path.write_text(json.dumps(file))


def test_a_crowd_is_no_object_and_absorbs_detections(llvip, tmp_path):
    root = as_coco(llvip, tmp_path / "coco", annotations="{split}.json")
    plain = load(Coco, root)
    crowd = {"image_id": 3, "category_id": 7, "bbox": [50, 0, 30, 60], "iscrowd": 1}
    edit_json(root / "val.json", lambda file: file["annotations"].append(crowd))
    crowded = load(Coco, root)
    assert counts(crowded) == counts(plain)
    assert crowded.test.digest != plain.test.digest
    detections = Truth.of_split(plain.test, plain.classes).objects[[0, 0, 1, 2, 3], :7]
    detections[:, 5] = 0.5
    detections[0, 1:6] = 55, 10, 10, 20, 0.9
    scores = [score(Truth.of_split(own.test, own.classes), detections).overall["map"] for own in (plain, crowded)]
    assert scores == pytest.approx([80, 100])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["annotations"][0].update(category_id=9), "class id 9"),
        (lambda file: file["categories"][0].update(name="dog"), "training split has no class 'dog'"),
        (lambda file: file["images"][0].update(id=1), "image id 1 2 times"),
        (lambda file: file["images"][0].update(width=160), "80×64, but its labels are for 160×64"),
        (lambda file: file["annotations"].clear(), "no labelled object"),
        (lambda file: file["annotations"][0].update(image_id="0"), "1 of 4 annotations are unusable"),
        (lambda file: file.pop("images"), "does not hold COCO labels"),
    ],
)
def test_coco_labels_that_would_give_a_wrong_result_are_refused(llvip, tmp_path, change, message):
    root = as_coco(llvip, tmp_path / "coco", annotations="{split}.json")
    edit_json(root / "val.json", change)
    with pytest.raises(InputError, match=message):
        load(Coco, root)


@pytest.mark.parametrize("fork", ["cft_lists", "deyolo", "yolofuse"])
def test_text_as_windows_and_people_save_it_changes_nothing(llvip, tmp_path, fork):
    file = as_fork(llvip, tmp_path / "fork", fork)
    clean = content(load(Yolo, file))
    for path in [file, *file.parent.rglob("*.txt")]:
        text = path.read_text()
        text = re.sub(r"(?m)^ +|(?<=:) ", "\t", text) if path == file else text.replace(" ", "\t")
        path.write_bytes(("\ufeff\n" + text.replace("\n", " \t\n\n")).replace("\n", "\r\n").encode())
    for number, path in enumerate(sorted(file.parent.rglob("*.jpg")) if fork != "cft_lists" else ()):
        path.rename(path.with_suffix([".JPG", ".jpeg", ".Png"][number % 3]))
        for litter in (f"._{path.name}", "Thumbs.db", ".DS_Store"):
            path.with_name(litter).write_bytes(b"litter")
    assert content(load(Yolo, file)) == clean


@pytest.mark.parametrize(
    "row",
    [
        "0 0.25 0.5 0.25 0.5",
        "0.0,0.25,0.5,0.25,0.5",
        "0, 0.25, 0.5, 0.25, 0.5",
        "0;0,25;0,5;0,25;0,5",
        "0 0.125 0.5 0.25 0.25 0.375 0.5 0.25 0.75",
    ],
)
def test_a_box_may_be_written_in_several_ways(fuse, row):
    (fuse.parent / "labels/train/010000.txt").write_text(row)
    assert load(Yolo, fuse).train.pairs[0].boxes.tolist() == [[0, 10, 16, 30, 48]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 20 32 20 32", "line 2 has pixel coordinates"),
        ("1 0.5 0.5 0.1 0.1", "line 2 has the class id 1"),
        ("-1 0.5 0.5 0.1 0.1", "line 2 has the class id -1"),
        ("0 0.5 0.5 0.1 0.1 0.93", "line 2 has 6 numbers"),
        ("person 0.5 0.5 0.1 0.1", "line 2: expected only numbers"),
        ("0 nan 0.5 0.1 0.1", "line 2: expected only numbers"),
    ],
)
def test_a_wrong_row_is_refused_by_its_file_and_line(fuse, row, message):
    (fuse.parent / "labels/train/010003.txt").write_text(f"\n{row}")
    with pytest.raises(InputError, match=rf"010003\.txt, {message}"):
        load(Yolo, fuse)


def test_empty_and_missing_label_files_are_backgrounds_until_most_are_missing(fuse):
    (fuse.parent / "labels/train/010000.txt").write_text("")
    (fuse.parent / "labels/train/010001.txt").unlink()
    dataset = load(Yolo, fuse)
    assert counts(dataset)[0] == (20, 18)
    assert [text.split("/")[-1] for text in dataset.problems] == [
        "010001.jpg has no label file: taken to have no objects"
    ]
    shutil.rmtree(fuse.parent / "labels/val")
    with pytest.raises(InputError, match="4 of 4 test pairs have no label file"):
        load(Yolo, fuse)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("names:", "nc: 2\nnames:", "nc: 2, but has 1 names"),
        ("- person", "- a\n  - a", "'a' twice"),
        ("names:", "classes:", "needs `names`"),
        ("train: images/train", "train: images/trian", "images/trian, which does not exist"),
        ("val: images/val\ntest: images/val", "", "needs `train` and `val`"),
        ("test: images/val", "test: images/train", "20 of 20 train pairs are also in test"),
        ("train: images/train", "train: imagesIR/train", "No thermal images were found"),
        ("train: images/train", "train: [images/train", "not valid YAML"),
    ],
)
def test_a_wrong_yaml_is_refused_by_its_cause(fuse, old, new, message):
    fuse.write_text(fuse.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load(Yolo, fuse)


@pytest.mark.parametrize("key", ["valid", "validation", "Validation"])
def test_val_may_be_spelled_out(fuse, key):
    expected = content(load(Yolo, fuse))
    fuse.write_text(f"train: images/train\n{key}: images/val\nnames: [person]")
    assert content(load(Yolo, fuse)) == expected


def test_val_takes_precedence_over_validation(fuse):
    fuse.write_text("train: images/train\nval: images/val\nvalidation: every epoch\nnames: [person]")
    assert counts(load(Yolo, fuse)) == [(20, 20), (4, 4)]


def test_a_refusal_lists_the_keys_as_they_are_written(fuse):
    fuse.write_text("train: images/train\nvalidated: images/val\nnames: [person]")
    with pytest.raises(InputError, match="It has: train, validated, names"):
        load(Yolo, fuse)


def test_with_three_splits_nothing_is_held_out(fuse):
    for folder in ("images", "imagesIR", "labels"):
        (fuse.parent / folder / "test").mkdir()
        for path in sorted((fuse.parent / folder / "train").iterdir())[:3]:
            path.rename(fuse.parent / folder / "test" / path.name)
    fuse.write_text(fuse.read_text().replace("test: images/val", "test: images/test"))
    for share in (0, 0.1):
        assert list(map(len, load(Yolo, fuse.parent, val_fraction=share).splits.values())) == [17, 4, 3]
    assert Yolo(root=str(fuse), val_fraction=0).has_validation()
    with pytest.raises(InputError, match="val_fraction has no effect"):
        load(Yolo, fuse, val_fraction=0.2)


def test_an_image_in_two_splits_leaves_training_and_a_pair_of_one_file_is_dropped(fuse):
    shutil.copy(fuse.parent / "images/val/190001.jpg", fuse.parent / "images/train/010004.jpg")
    shutil.copy(fuse.parent / "images/train/010007.jpg", fuse.parent / "imagesIR/train/010007.jpg")
    dataset, problems = check_dataset(Yolo(root=str(fuse), val_fraction=0))
    assert counts(dataset) == [(18, 18), (4, 4)]
    assert re.search(r"010007.jpg and its thermal image.*are the same file", problems[0].text)
    assert re.search(r"010004.jpg is the same image as .*190001.jpg in test", problems[1].text)


def test_blank_frames_in_both_splits_are_not_taken_for_a_leak(fuse):
    for name in ("train/010001", "train/010002", "train/010003", "val/190001"):
        Image.new("RGB", (80, 64)).save(fuse.parent / f"images/{name}.jpg")
    assert counts(load(Yolo, fuse)) == [(20, 20), (4, 4)]


def test_a_stale_test_entry_a_foreign_comment_and_a_foreign_file_name_are_noted_and_passed_over(fuse):
    fuse.write_bytes(fuse.read_bytes().replace(b"test: images/val", "test: images/test  # 测试".encode("gbk")))
    draw(fuse.parent / "images/train" / os.fsdecode("副本.jpg".encode("gbk")))
    dataset = load(Yolo, fuse)
    assert counts(dataset) == [(20, 20), (4, 4)]
    assert "`test` does not exist" in " ".join(dataset.notes)
    assert "`path`, ../datasets/elsewhere, does not exist" in " ".join(dataset.notes)
    assert b"has no infrared image" in dataset.problems[0].encode()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("infrared/train", "aligned/train", "aligned/train, which does not exist"),
        ("val_rgb: {0}/visible/val\nval_ir: {0}/infrared", "val_rgb: {0}/infrared/val\nval_ir: {0}/visible", "swapped"),
    ],
)
def test_no_other_folder_stands_in_for_the_thermal_one(llvip, tmp_path, old, new, message):
    file = as_fork(llvip, tmp_path / "cft", "cft")
    file.write_text(file.read_text().replace(old.format(file.parent), new.format(file.parent)))
    with pytest.raises(InputError, match=message):
        load(Yolo, file)


def test_one_splits_labels_never_serve_another(tmp_path):
    for seed, folder in enumerate(("train_rgb", "train_ir", "val_rgb", "val_ir")):
        draw(tmp_path / folder / "1.jpg", seed=seed)
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/1.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "d.yaml").write_text("train: train_rgb\ntrain2: train_ir\nval: val_rgb\nval2: val_ir\nnames: [a]")
    with pytest.raises(InputError, match="would label both"):
        load(Yolo, tmp_path)


FRAMES = [f"{scene}/{frame}" for scene in ("set0/v0", "set0/v1", "set1/v0") for frame in range(3)]
TREES = {
    "folders": ("visible/{scene}/{frame}.jpg", "infrared/{scene}/{frame}.png", "train: visible"),
    "named": ("a/{scene}/{frame}.jpg", "b/{scene}/{frame}.jpg", "train: a\ntrain2: b"),
    "suffixes": ("a/{scene}/{frame}_rgb.jpg", "b/{scene}/{frame}_ir.jpg", "train: a\ntrain_ir: b"),
    "nameless": ("a/{scene}/{frame}.jpg", "b/{scene}/{frame}.jpg", "train: 0.txt\ntrain2: 1.txt"),
    "one list": ("{scene}/visible/{frame}.jpg", "{scene}/infrared/{frame}.jpg", "train: 0.txt"),
    "two lists": ("{scene}/visible/{frame}.jpg", "{scene}/lwir/{frame}.jpg", "train_rgb: 0.txt\ntrain_ir: 1.txt"),
}


@seeded
@example("two lists", (["set0/v0/0"], ["set1/v0/0"]), random.Random(0))
@example("nameless", (["set0/v0/0"], ["set0/v1/0"]), random.Random(0))
@given(
    st.sampled_from(list(TREES)),
    st.tuples(*[st.lists(st.sampled_from(FRAMES), unique=True, min_size=1)] * 2),
    st.randoms(use_true_random=False),
)
def test_no_order_and_no_missing_file_ever_pairs_two_scenes(layout, present, luck):
    *patterns, entries = TREES[layout]
    scandir = os.scandir
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for modality, (pattern, frames) in enumerate(zip(patterns, present, strict=True)):
            names = {own: pattern.format(scene=own[:-2], frame=own[-1]) for own in frames}
            for frame, name in names.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(frame)
                Path(folder, name).with_suffix(".txt").touch()
            Path(folder, f"{modality}.txt").write_text("\n".join(names.values()))
        Path(folder, "data.yaml").write_text(f"{entries}\n{entries.replace('train', 'val')}\nnames: [a]")
        patch.setattr(os, "scandir", lambda path: luck.sample(own := list(scandir(path)), len(own)))
        try:
            pairs = Yolo(root=folder).list_pairs(Tree()).splits["train"]
        except InputError:
            pairs = []
        found = [(Path(pair.rgb).read_text(), Path(pair.ir).read_text()) for pair in pairs]
    assert sorted(found) == [(frame, frame) for frame in sorted(set(present[0]) & set(present[1]))]
