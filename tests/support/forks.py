"""An LLVIP folder, rearranged as each fork of Ultralytics would have it, and as COCO."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

# The folders of visible images, thermal images and labels, and the YAML's entries.
FORKS = {
    "cft": (
        "visible/{}",
        "infrared/{}",
        "labels/{}",
        "train_rgb: {root}/visible/train\ntrain_ir: {root}/infrared/train\nval_rgb: {root}/visible/val\n"
        "val_ir: {root}/infrared/val\nnc: 1\nnames: ['person']",
    ),
    "cft_lists": (
        "rgb/{}",
        "ir/{}",
        "rgb/{}",
        "train_rgb: rgb-train.txt\ntrain_ir: ir-train.txt\nval_rgb: rgb-val.txt\nval_ir: ir-val.txt\nnames: [person]",
    ),
    "deyolo": (
        "images/vis_{}",
        "images/Ir_{}",
        "labels/vis_{}",
        "path: {root}\ntrain: images/vis_train\ntrain2: images/Ir_train\nval: images/vis_val\n"
        "val2: images/Ir_val\ntest:\nnames:\n  0: person",
    ),
    "twostream": (
        "images/{}",
        "image/{}",
        "labels/{}",
        "train: images/train\ntrain_ir: image/train\nval: images/val\nval_ir: /gone/image/val\nnames: [person]",
    ),
    "yolofuse": (
        "images/{}",
        "imagesIR/{}",
        "labels/{}",
        "path: ../datasets/elsewhere\ntrain: images/train\nval: images/val\ntest: images/val\nnames:\n  - person",
    ),
    "rgbt": (
        "{}/visible",
        "{}/infrared",
        "{}/visible",
        "train: [train/visible]\nval: val/visible\nnames: {{0: person}}",
    ),
    "rgbt_lists": (
        "images/visible/{}",
        "images/infrared/{}",
        "labels/visible/{}",
        "path: .\ntrain: rgb-train.txt\nval: rgb-val.txt\nnames: [person]",
    ),
}
SPLITS = {"train": "train", "test": "val"}


def scenes(llvip, split):
    """Each pair's name, size and boxes, read without the product."""
    for image in sorted((llvip / "visible" / split).glob("*.jpg")):
        shapes = ElementTree.parse(llvip / "Annotations" / f"{image.stem}.xml").iter("bndbox")
        boxes = [[float(own.findtext(tag)) for tag in ("xmin", "ymin", "xmax", "ymax")] for own in shapes]
        with Image.open(image) as opened:
            yield image.stem, opened.size, boxes


def _place(llvip, split, name, folders):
    for modality, folder in zip(("visible", "infrared"), folders, strict=True):
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(llvip / modality / split / f"{name}.jpg", folder / f"{name}.jpg")


def as_fork(llvip, root, fork):
    """Returns the data YAML."""
    *patterns, entries = FORKS[fork]
    for split, own in SPLITS.items():
        rgb, ir, labels = (root / pattern.format(own) for pattern in patterns)
        labels.mkdir(parents=True, exist_ok=True)
        for name, (width, height), boxes in scenes(llvip, split):
            _place(llvip, split, name, (rgb, ir))
            rows = [
                ((a + c) / 2 / width, (b + d) / 2 / height, (c - a) / width, (d - b) / height) for a, b, c, d in boxes
            ]
            (labels / f"{name}.txt").write_text("".join("0 {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows))
        for word, folder in (("rgb", rgb), ("ir", ir)) if fork.endswith("lists") else ():
            paths = sorted(folder.glob("*.jpg"), reverse=word == "ir")  # so that pairing by position would fail
            lines = [str(path) if word == "ir" else f"./{path.relative_to(root)}" for path in paths]
            (root / f"{word}-{own}.txt").write_text("\n".join(lines))
    (root / "data.yaml").write_text(entries.format(root=root) + "\n")
    return root / "data.yaml"


def as_coco(llvip, root, images="{modality}/{split}", annotations="annotations/instances_{split}2017.json"):
    """With ids from 0, sizes and category ids as floats, and neither `area` nor `iscrowd`."""
    for split, own in SPLITS.items():
        content = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "person"}]}
        folders = [Path(images.format(modality=modality, split=own)) for modality in ("visible", "infrared")]
        for number, (name, (width, height), boxes) in enumerate(reversed(list(scenes(llvip, split)))):
            _place(llvip, split, name, [root / folder for folder in folders])
            file_name = f"{name}.jpg" if split == "train" else f"{folders[0]}/{name}.jpg"
            content["images"].append({"id": number, "file_name": file_name, "width": float(width), "height": height})
            content["annotations"] += [
                {"id": 0, "image_id": number, "category_id": 7.0, "bbox": [a, b, c - a, d - b]} for a, b, c, d in boxes
            ]
        (path := root / annotations.format(split=own)).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(content))
    return root
