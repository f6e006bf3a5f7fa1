"""A drawn tree with the oddities that others report of the real archive."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.trainables.data.test_readers import load
from trainables.data.loading import check_dataset
from trainables.data.pack import Pack
from trainables.data.problems import by_kind
from trainables.data.readers.dronevehicle import DroneVehicle
from trainables.errors import InputError

# In the pixels of the whole 840×712 image.
CAR, LEFT, RIGHT, NIGHT = (300, 300, 340, 330), (110, 400, 150, 430), (690, 200, 730, 240), (400, 450, 440, 480)
IN_BORDER, OFF_CANVAS, ALL_BORDER = (80, 150, 130, 190), (700, 580, 860, 720), (10, 10, 60, 60)
USUAL = [("car", CAR, "polygon"), ("bus", RIGHT, "bndbox")]
ODD = {
    1: [
        (name, (200 + 50 * n, 120, 240 + 50 * n, 150), "polygon")
        for n, name in enumerate(("feright car", "feright_car", "feright", "freight_car", "freight car", "truvk", "*"))
    ],
    2: [("van", IN_BORDER, "polygon"), ("van", OFF_CANVAS, "polygon"), ("van", ALL_BORDER, "polygon")],
    3: [("car", LEFT, "point"), ("truck", LEFT, "bndbox")],
    4: [("car", NIGHT, "polygon")],  # which the visible labels lack
}


def xml(objects, shift, width):
    def geometry(box, shape):
        x1, y1, x2, y2 = (own - shift for own in box)
        corners = {"x1": x1 + 4, "y1": y1, "x2": x2, "y2": y1 + 4, "x3": x2 - 4, "y3": y2, "x4": x1, "y4": y2 - 4}
        tags = {"polygon": corners, "bndbox": {"xmin": x1, "ymin": y1, "xmax": x2, "ymax": y2}, "point": {"x": x1}}
        return f"<{shape}>{''.join(f'<{tag}>{own}</{tag}>' for tag, own in tags[shape].items())}</{shape}>"

    body = "".join(f"<object><name>{name}</name>{geometry(*rest)}</object>" for name, *rest in objects)
    head = f"<annotation><path>D:\\数据\\9.jpg</path><size><width>{width}</width></size>"
    return f"{head}{body}</annotation>".encode("gbk")


def make_tree(root, *, cropped=False, shift=0, width=840):
    """Names restart in each split. Pair 5 of train is truncated, and its label 99 has no image."""
    for tone, (split, count) in enumerate({"train": 12, "val": 6, "test": 6}.items()):
        for part in ("img", "imgr", "label", "labelr"):
            (root / split / f"{split}{part}").mkdir(parents=True)
        for number in range(1, count + 1):
            thermal = USUAL + (ODD.get(number, []) if split == "train" else [])
            visible = [(name, tuple(own + 3 for own in box), shape) for name, box, shape in USUAL]
            visible += [("van", LEFT, "polygon")] * (number == 6)
            for end, objects in (("", visible), ("r", thermal)):
                image = Image.new("L", (640, 512), 4 * number + tone * 2 + len(end))
                image.paste(90, (600, 0, 604 + 8 * tone, 4 + len(end) * 8))  # no two are the same file
                for _, box, _ in USUAL + thermal:
                    image.paste(220, [own - 100 for own in box])
                whole = image if cropped else ImageOps.expand(image, 100, 255)
                whole.convert("RGB").save(root / split / f"{split}img{end}/{number:05}.jpg")
                (root / split / f"{split}label{end}/{number:05}.xml").write_bytes(xml(objects, shift, width))
    truncated = root / "train/trainimg/00005.jpg"
    truncated.write_bytes(truncated.read_bytes()[:3000])
    (root / "train/trainlabelr/00099.xml").write_bytes(xml(USUAL, shift, width))
    return root


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return make_tree(tmp_path_factory.mktemp("whole"))


def boxes(dataset):
    return [[pair.boxes.tolist() for pair in split.pairs] for split in dataset.splits.values()]


@pytest.mark.parametrize(
    ("labels", "objects"),
    # 11, 6 and 6 pairs of two usual objects. Thermal adds 6 + 2 + 1 + 1 to train, and visible 1 to each split.
    [("ir", [32, 12, 12]), ("rgb", [23, 13, 13]), ("union", [33, 13, 13])],
)
def test_the_counts_are_those_worked_out_beforehand(whole, labels, objects):
    dataset = load(DroneVehicle, whole, labels=labels, val_fraction=0.1)
    assert [len(split) for split in dataset.splits.values()] == [11, 6, 6]
    assert [split.objects for split in dataset.splits.values()] == objects


def test_every_oddity_is_counted_and_named(whole):
    dataset, problems = check_dataset(DroneVehicle(root=str(whole)))
    assert {kind: sum(own.amount for own in found) for kind, found in by_kind(problems).items()} == {
        **{
            f"'{name}' renamed to 'freight car'": 1 for name in ("feright car", "feright_car", "feright", "freight_car")
        },
        "'truvk' renamed to 'truck'": 1,
        "objects of class '*' dropped": 1,
        "objects dropped, with no usable box": 1,
        "boxes clipped to the image": 2,
        "boxes dropped, with no area inside the image": 1,
        "label files without images": 1,
        "pairs dropped": 1,
        "oriented boxes or polygons converted to axis-aligned boxes": 24
        + 6
        + 3
        + 1,  # usual cars, then pairs 1, 2 and 4
    }
    assert all(str(whole / "train") in problem.text for problem in problems)
    assert dataset.train.pairs[0].boxes[:, 0].tolist() == [0, 2, 4, 4, 4, 4, 4, 1]


def test_after_the_crop_the_boxes_sit_on_the_objects_and_no_border_is_left(whole):
    pack = Pack(load(DroneVehicle, whole).train, 640)
    assert (pack.width, pack.height) == (640, 512)
    for index in range(1, len(pack)):  # pair 1 also has an object of the class that is dropped
        pack.paste(index, canvas := np.zeros((512, 640, 4), np.uint8), 0, 0)
        boxed = np.zeros((512, 640), bool)
        for _, x1, y1, x2, y2 in pack.boxes(index).astype(int):
            boxed[y1:y2, x1:x2] = True
        assert np.array_equal(canvas > 150, np.dstack([boxed] * 4))


@pytest.mark.parametrize(("shift", "width"), [(100, 640), (0, 840), (100, 840), (0, 640)])
def test_a_cropped_copy_has_the_same_boxes_whatever_was_done_to_its_labels(whole, tmp_path, shift, width):
    root = make_tree(tmp_path, cropped=True, shift=shift, width=width)
    if (shift, width) == (100, 840):  # only boxes near the top or the left can tell that the stated size is stale
        near_corner = [("car", (120, 120, 160, 150), "bndbox")] * 2
        for path in root.glob("*/*labelr/*.xml"):
            path.write_bytes(xml(USUAL + near_corner, shift, width))
        assert load(DroneVehicle, root).test.pairs[0].boxes[0].tolist() == [0, 200, 200, 240, 230]
    else:
        assert boxes(load(DroneVehicle, root)) == boxes(load(DroneVehicle, whole))


def test_whole_images_with_moved_labels_and_archives_in_their_own_folders_give_the_same(whole, tmp_path):
    for split in ("train", "val", "test"):
        (tmp_path / "root" / split).mkdir(parents=True)
    for folder in make_tree(tmp_path / "made", shift=100, width=640).iterdir():
        folder.rename(tmp_path / "root" / folder.name / folder.name)
    assert boxes(load(DroneVehicle, tmp_path / "root")) == boxes(load(DroneVehicle, whole))


def test_a_resized_copy_is_refused(tmp_path):
    for path in make_tree(tmp_path).glob("val/valimg/*"):
        Image.open(path).resize((640, 640)).save(path)
    with pytest.raises(InputError, match="640×640, and not 840×712 or 640×512"):
        load(DroneVehicle, tmp_path)
