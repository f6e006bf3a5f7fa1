"""`orchestrator check-data`, and the same checks in a sweep."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.orchestrator.test_refusals import assert_refused
from tests.support.datasets import make_llvip, make_vedai, voc_xml
from tests.support.forks import as_coco, as_fork

TWO_GIGABYTES = ["prlimit", f"--as={2 * 10**9}"]
FROM_SCRATCH = ["model.weights=none", "model.scale=n", "train.imgsz=64"]


@pytest.fixture
def llvip(workspace):
    return make_llvip(workspace.folder / "my данные (1), v=2" / "LLVIP")


def files(root):
    return {path: path.stat().st_ctime_ns for path in root.rglob("*")}


def test_it_counts_lists_and_draws_and_leaves_the_dataset_alone(command, llvip):
    (llvip / "infrared/train/010003.jpg").unlink()
    (llvip / "Annotations/010000.xml").write_text(voc_xml((5, 10, 25, 50), (-9, 0, 70, 60)))
    before = files(llvip)
    checked = command("check-data", "data=llvip", f"data.root={llvip}")
    assert (checked.status, files(llvip)) == (0, before)
    assert {name: (own["pairs"], own["objects"]) for name, own in checked.json["splits"].items()} == {
        "train": (17, 18),
        "val": (2, 2),
        "test": (4, 4),
    }
    assert checked.json["splits"]["train"]["by_size"] == {"small": 17, "medium": 1, "large": 0}
    assert checked.json["problem_counts"] == {"pairs dropped": 1, "boxes clipped to the image": 1}
    assert all(text in checked.out for text in checked.json["problems"])
    assert f"{llvip}/Annotations/010000.xml: clipped 1 of 2" in checked.out

    sheet = np.asarray(Image.open(checked.json["contact_sheet"]))
    outlined = (sheet == (255, 230, 0)).all(axis=2)
    assert all(band.sum() > 500 for band in np.array_split(outlined, 4))  # three splits, and the batch


def test_oriented_boxes_and_polygons_are_counted_as_converted(command, workspace):
    data_yaml = as_fork(make_llvip(workspace.folder / "llvip", train=4, test=1), workspace.folder / "fork", "yolofuse")
    oriented, polygon = "0 0.2 0.5 0.4 0.2 0.6 0.5 0.4 0.8\n", "0 0.1 0.1 0.3 0.1 0.2 0.4\n"
    (data_yaml.parent / "labels/train/010000.txt").write_text(f"{oriented}0 0.5 0.5 0.2 0.2\n{polygon}")
    (data_yaml.parent / "labels/val/190000.txt").write_text(oriented)
    checked = command("check-data", "data=yolo", f"data.root={data_yaml}", "data.val_fraction=0", "train.imgsz=64")
    assert checked.json["problem_counts"] == {"oriented boxes or polygons converted to axis-aligned boxes": 3}
    assert "Nothing was dropped" not in checked.out
    assert "010000.txt" in checked.out


def test_it_needs_no_cache(command, workspace, monkeypatch):
    llvip = make_llvip(workspace.folder / "llvip", train=4, test=1)
    (workspace.folder / "file").touch()
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(workspace.folder / "file" / "cache"))
    checked = command("check-data", "data=llvip", f"data.root={llvip}", "data.val_fraction=0", "train.imgsz=64")
    assert (checked.status, checked.err) == (0, "")


def test_a_sweep_makes_the_same_checks(command, plan, llvip):
    (llvip / "infrared/train/010003.jpg").unlink()
    given = "data=yolo", f"data.root={as_fork(make_llvip(llvip.parent / 'whole'), llvip.parent / 'fork', 'deyolo')}"
    (llvip.parent / "fork/images/Ir_train/010003.jpg").unlink()
    planned = plan("position_ablation", *given, *FROM_SCRATCH)
    assert planned.json["data"][0]["problems"] == command("check-data", *given).json["problems"] != []
    in_own_layout = plan("position_ablation", "data=llvip", f"data.root={llvip}", *FROM_SCRATCH)
    assert planned.by_trial("key") == in_own_layout.by_trial("key")


@pytest.mark.parametrize(
    ("reader", "given", "meant", "expected"),
    [
        ("llvip", "all", "llvip data.root={}/all/LLVIP", "Annotations/"),
        ("llvip", "all/LLVIP/visible", "llvip data.root={}/all/LLVIP", "Annotations/"),
        ("dronevehicle", "all/LLVIP", "llvip data.root={}/all/LLVIP", "trainimg/"),
        ("yolo", "vedai", "vedai data.root={}/vedai", "data YAML"),
        ("vedai", "vedai/Vehicules512", "vedai data.root={}/vedai", "Vehicules512/"),
        ("coco", "fork", "yolo data.root={}/fork/data.yaml", "annotations/train.json"),
        ("llvip", "fork/data.yaml", "yolo data.root={}/fork/data.yaml", "Annotations/"),
        ("llvip", "coco", "coco data.root={}/coco", "Annotations/"),
    ],
)
def test_a_wrong_reader_or_root_is_told_what_would_do(command, workspace, reader, given, meant, expected):
    llvip = make_llvip(workspace.folder / "all/LLVIP", train=2, test=1)
    make_vedai(workspace.folder / "vedai", pairs=3)
    as_fork(llvip, workspace.folder / "fork", "yolofuse")
    as_coco(llvip, workspace.folder / "coco")
    refused = command("check-data", f"data={reader}", f"data.root={given}")
    assert_refused(refused, workspace, expected, "found", f"Did you mean data={meant.format(workspace.folder)}?")


@pytest.mark.parametrize("setting", ["data.lables=ir", "data.fold=2", "model=concat", "data.fraction=0"])
def test_a_setting_that_the_dataset_lacks_is_refused(command, workspace, setting):
    assert_refused(command("check-data", "data=dronevehicle", setting), workspace, setting.partition("=")[0])


def entity_bomb(llvip):
    levels = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    text = f'<!DOCTYPE annotation [<!ENTITY e0 "person">{levels}]><annotation><folder>&e10;</folder></annotation>'
    (llvip / "Annotations/010001.xml").write_text(text)


def huge_image(side):
    def write(llvip):
        Image.new("RGB", (1, 1)).save(path := llvip / "visible/train/010001.jpg", "PNG")
        content = bytearray(path.read_bytes())
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        path.write_bytes(content)

    return write


@pytest.mark.integration
@pytest.mark.parametrize(
    ("spoil", "words"),
    [(entity_bomb, "XML entities"), (huge_image(6400), "40 megapixels"), (huge_image(60_000), "40 megapixels")],
)
def test_input_that_would_exhaust_memory_is_refused_under_a_cap_of_2_gb(workspace, llvip, spoil, words):
    spoil(llvip)
    process = workspace.start(
        "check-data", "data=llvip", f"data.root={llvip}", module="orchestrator", wrapper=TWO_GIGABYTES
    )
    _, error = process.communicate(timeout=120)
    assert (process.returncode, len(error.splitlines())) == (2, 1), error
    assert "010001" in error
    assert words in error
