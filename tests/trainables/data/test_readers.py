import os
import shutil
from pathlib import Path

import pytest
import ultralytics  # noqa: F401  (it patches Pillow, and is always loaded when a study reads its data)

from tests.support.datasets import draw, make_llvip, make_vedai, voc_xml
from trainables.data.loading import check_dataset, load_dataset
from trainables.data.readers.demo import Demo
from trainables.data.readers.llvip import Llvip
from trainables.data.readers.vedai import Vedai
from trainables.errors import InputError


@pytest.fixture
def llvip(tmp_path):
    return make_llvip(tmp_path / "llvip")


@pytest.fixture
def vedai(tmp_path):
    return make_vedai(tmp_path / "vedai")


def load(kind, root, **settings):
    return load_dataset(kind(root=str(root), **{"val_fraction": 0} | settings))


def counts(dataset):
    return [(len(split), split.objects) for split in (dataset.train, dataset.test)]


@pytest.mark.parametrize(
    ("kind", "folder", "settings", "expected"),
    [
        (Llvip, "llvip", {}, [(50, 222), (50, 153)]),
        (Vedai, "vedai", {"fold": 1}, [(85, 173), (8, 23)]),
        (Vedai, "vedai", {"fold": 4}, [(78, 167), (15, 29)]),
    ],
)
def test_the_real_samples_give_their_known_counts(real_data, kind, folder, settings, expected):
    assert counts(load(kind, real_data / folder, **settings)) == expected


def test_validation_is_held_out_of_training_and_leaves_test_alone(llvip):
    whole, held = load(Llvip, llvip), load(Llvip, llvip, val_fraction=0.1)
    assert [pair.name for pair in held.val.pairs] == ["010018", "010019"]
    assert len(held.train) == 18
    assert held.test.digest == whole.test.digest


def test_a_missing_image_drops_its_own_pair_and_shifts_no_other(llvip):
    (llvip / "infrared/train/010003.jpg").unlink()
    dataset = load(Llvip, llvip)
    assert dataset.problems == (f"{llvip}/visible/train/010003.jpg has no infrared image: dropped from train",)
    assert len(dataset.train) == 19
    assert all(Path(pair.rgb.source).stem == Path(pair.ir.source).stem == pair.name for pair in dataset.train.pairs)


@pytest.mark.parametrize("kept", [0, -300], ids=["empty", "truncated"])
def test_an_unreadable_image_is_dropped_and_shown(llvip, kept):
    path = llvip / "visible/train/010001.jpg"
    path.write_bytes(path.read_bytes()[:kept])
    assert load(Llvip, llvip).problems == (f"{path} is an unreadable visible image: dropped from train",)


def test_too_many_unusable_pairs_are_refused(llvip):
    for index in range(3):
        (llvip / f"Annotations/01000{index}.xml").unlink()
    with pytest.raises(InputError, match=r"3 of 20 train pairs are unusable.*010000.jpg has no label file"):
        load(Llvip, llvip)


def test_boxes_are_clipped_or_dropped_and_counted(llvip):
    (llvip / "Annotations/010000.xml").write_text(
        voc_xml((-5, 10, 20, 99), (90, 1, 95, 9), ("nan", 1, 5, 5), ("", 1, 2, 3))
    )
    dataset = load(Llvip, llvip)
    assert dataset.train.pairs[0].boxes.tolist() == [[0, 0, 10, 20, 64]]
    assert len(dataset.problems) == 4


def test_litter_letter_case_and_line_endings_change_nothing(llvip):
    clean = load(Llvip, llvip).training_digest
    (llvip / "visible/train/._010000.jpg").write_bytes(b"litter")
    (llvip / "visible/train/Thumbs.db").write_bytes(b"litter")
    (llvip / "infrared/train/010001.jpg").rename(llvip / "infrared/train/010001.JPG")
    label = llvip / "Annotations/010002.xml"
    label.write_bytes(b"\xef\xbb\xbf" + label.read_bytes().replace(b"\n", b"\r\n").replace(b"person", b" Person "))
    assert load(Llvip, llvip).training_digest == clean


def test_a_label_file_that_cannot_be_parsed_costs_its_pair(llvip):
    (llvip / "Annotations/010002.xml").write_text("<annotation>")
    dataset = load(Llvip, llvip)
    assert len(dataset.train) == 19
    assert "010002.xml is not valid XML" in dataset.problems[0]


def test_an_unknown_class_is_refused_by_its_file(llvip):
    (llvip / "Annotations/010002.xml").write_text(voc_xml((1, 1, 9, 9), name="dog"))
    with pytest.raises(InputError, match=r"010002\.xml.*class 'dog'"):
        load(Llvip, llvip)


def test_identity_follows_content_and_not_place(llvip, tmp_path):
    original = load(Llvip, llvip)
    moved = shutil.copytree(llvip, tmp_path / "данные 2")
    assert load(Llvip, moved).training_digest == original.training_digest

    (moved / "Annotations/190000.xml").write_text(voc_xml((1, 1, 9, 9)))
    assert load(Llvip, moved).training_digest == original.training_digest
    assert load(Llvip, moved).test.digest != original.test.digest

    image = moved / "infrared/train/010000.jpg"
    before = image.stat()
    draw(image, seed=99)
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load(Llvip, moved).training_digest != original.training_digest


def test_vedai_boxes_enclose_the_corners_in_both_label_formats(vedai):
    per_image = load(Vedai, vedai)
    assert per_image.train.pairs[0].boxes.tolist() == [[per_image.classes.index("pickup"), 10, 8, 34, 24]]
    for path in (vedai / "Annotations512").glob("0*.txt"):
        path.unlink()
    assert load(Vedai, vedai).training_digest == per_image.training_digest


def test_vedai_counts_its_oriented_boxes_in_one_problem(vedai):
    (problem,) = check_dataset(Vedai(root=str(vedai))).problems
    assert (problem.kind, problem.amount) == ("oriented boxes or polygons converted to axis-aligned boxes", 12)
    assert "00000000.txt and 11 more label files" in problem.text


def test_vedai_reads_text_as_windows_saves_it(vedai):
    clean = load(Vedai, vedai).training_digest
    for path in (vedai / "Annotations512").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b" ", b"\t").replace(b"\n", b" \r\n\r\n"))
    draw(vedai / "Vehicules512/00000001_ir.png2.png")
    assert load(Vedai, vedai).training_digest == clean


def test_vedai_drops_rare_classes_and_keeps_empty_images(vedai):
    (vedai / "Annotations512/00000000.txt").write_text("22 16 0.2 7 1 0 10 30 34 14 12 8 20 24")
    dataset = load(Vedai, vedai)
    assert counts(dataset) == [(10, 9), (2, 2)]
    assert "rare classes" in dataset.problems[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("00000001.txt", "\n1 2 3", r"00000001\.txt, line 2"),
        ("00000001.txt", "22 16 0.2 3 1 0 10 30 34 14 12 8 20 24", "3 is not one of VEDAI's classes"),
        ("fold01test.txt", "00000000", "both training and testing"),
    ],
)
def test_vedai_refuses_what_would_be_wrong(vedai, name, content, message):
    (vedai / "Annotations512" / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load(Vedai, vedai)


def test_vedai_at_1024_px_takes_the_folds_from_either_size(vedai):
    small = load(Vedai, vedai)
    for path in (vedai / "Vehicules512").iterdir():
        draw(vedai / "Vehicules1024" / path.name, size=(160, 128), seed=list(path.name.encode()))
    (vedai / "Annotations1024").mkdir()
    rows = (f"{index:08} 44 32 0.2 20 60 68 28 24 16 40 48 11 1 0" for index in range(12))
    (vedai / "Annotations1024/annotation1024.txt").write_text("\n".join(rows))
    assert load(Vedai, vedai).training_digest == small.training_digest
    large = load(Vedai, vedai, size="1024")
    assert counts(large) == counts(small)
    assert large.test.pairs[0].boxes[0, 1:].tolist() == (2 * small.test.pairs[0].boxes[0, 1:]).tolist()
    shutil.rmtree(vedai / "Vehicules512")
    assert load(Vedai, vedai).training_digest == large.training_digest


def test_vedai_with_eight_classes_drops_planes(vedai):
    (vedai / "Annotations512/00000000.txt").write_text("22 16 0.2 31 1 0 10 30 34 14 12 8 20 24")
    nine, eight = load(Vedai, vedai), load(Vedai, vedai, classes="8")
    assert (nine.classes[:8], nine.train.objects, eight.train.objects) == (eight.classes, 10, 9)
    assert "dropped 1 of the class plane" in eight.problems[0]


def test_the_demo_is_a_function_of_its_seed():
    first, again, other = (load_dataset(Demo(train_pairs=12, test_pairs=3, seed=seed)) for seed in (0, 0, 1))
    assert first.training_digest == again.training_digest != other.training_digest
    assert not {pair.rgb.digest for pair in first.train.pairs} & {pair.rgb.digest for pair in first.test.pairs}
