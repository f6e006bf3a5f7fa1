"""Small drawn datasets in the real ones' layouts."""

import numpy as np
from PIL import Image


def draw(path, boxes=(), size=(80, 64), seed=0, mode="RGB"):
    """Dark noise with a bright rectangle for each box."""
    pixels = np.random.default_rng(seed).integers(0, 40, (size[1], size[0], 3), dtype=np.uint8)
    for x1, y1, x2, y2 in boxes:
        pixels[y1:y2, x1:x2] = 230
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).convert(mode).save(path)


def voc_xml(*boxes, name="person"):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        "</bndbox></object>\n"
        for x1, y1, x2, y2 in boxes
    )
    return f"<annotation>\n{objects}</annotation>\n"


def make_llvip(root, train=20, test=4):
    """One training scene, 01, and one test scene, 19, with one person a pair."""
    (root / "Annotations").mkdir(parents=True)
    for split, scene, count in (("train", "01", train), ("test", "19", test)):
        for index in range(count):
            name, box = f"{scene}{index:04}", (5 + index, 10, 25 + index, 50)
            draw(root / "visible" / split / f"{name}.jpg", [box], seed=int(name))
            draw(root / "infrared" / split / f"{name}.jpg", [box], seed=int(name) + 1)
            (root / "Annotations" / f"{name}.xml").write_text(voc_xml(box))
    return root


def make_vedai(root, pairs=12):
    """Fold 1 tests on the last two pairs. Each has one tilted pickup, labelled in both formats."""
    labels = root / "Annotations512"
    labels.mkdir(parents=True)
    names = [f"{index:08}" for index in range(pairs)]
    corners = "10 30 34 14 12 8 20 24"
    for index, name in enumerate(names):
        draw(root / "Vehicules512" / f"{name}_co.png", seed=index)
        draw(root / "Vehicules512" / f"{name}_ir.png", seed=100 + index, mode="L")
        (labels / f"{name}.txt").write_text(f"22 16 0.2 11 1 0 {corners}\n")
    (labels / "annotation512.txt").write_text("".join(f"{name} 22 16 0.2 {corners} 011 1 0\n" for name in names))
    (labels / "fold01.txt").write_text("\n".join(names[:-2]))
    (labels / "fold01test.txt").write_text("\n".join(names[-2:]))
    return root
