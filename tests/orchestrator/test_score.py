import json
from pathlib import PureWindowsPath

import pytest

TRUTH = {
    "images": [{"id": 0}, {"id": 1}],
    "categories": [{"id": 0, "name": "car"}, {"id": 3, "name": "bus"}],
    "annotations": [
        {"id": 0, "image_id": 0, "category_id": 0, "bbox": [0, 0, 20, 20]},
        {"id": 1, "image_id": 1, "category_id": 0, "bbox": [0, 0, 20, 20]},
    ],
}
HIT = {"image_id": 0, "category_id": 0.0, "bbox": [0, 0, 20, 20], "score": 0.9}


@pytest.fixture
def score(command, tmp_path):
    def run(truth, detections, encoding="utf-8", options=()):
        for name, content in (("truth", truth), ("found", detections)):
            (tmp_path / f"{name}.json").write_text(
                content if isinstance(content, str) else json.dumps(content), encoding
            )
        return command("score", "truth.json", "found.json", *options)

    return run


def test_kaist_gives_the_published_answers(command, real_data):
    scores = command("score", real_data / "kaist/truth.json", real_data / "kaist/mlpd.json").json
    expected = {"miss_rate": 7.5756, "miss_rate_at_0_1": 7.0103, "map50": 94.1137, "map": 45.9738}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=5e-5)
    assert scores["map_small"] is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ids_of_zero_floats_and_missing_fields_are_fine(score, encoding):
    scores = score(TRUTH, [HIT], encoding).json
    assert scores["map"] == scores["map_small"] == pytest.approx(100 * 51 / 101)  # half found, without errors
    assert scores["miss_rate"] == pytest.approx(50)
    assert scores["by_class"]["bus"]["map"] is None


def build_files(file_names, get_reference, name_field="file_name"):
    """Images with ids from 1, each with one object at a position of its own, and a perfect detection of each."""
    images = [{"id": index, name_field: name} for index, name in enumerate(file_names, start=1)]
    boxes = [{"image_id": image["id"], "category_id": 1, "bbox": [30 * image["id"], 0, 20, 20]} for image in images]
    detections = [box | {"score": 0.9} | get_reference(name) for box, name in zip(boxes, file_names, strict=True)]
    return {"images": images, "categories": [{"id": 1, "name": "car"}], "annotations": boxes}, detections


def get_stem_reference(file_name):
    stem = PureWindowsPath(file_name).stem
    return {"image_id": int(stem) if stem.isnumeric() else stem}


def get_ultralytics_reference(file_name):
    return get_stem_reference(file_name) | {"file_name": PureWindowsPath(file_name).name}


SHUFFLED = ["3.jpg", "1.jpg", "2.jpg"]


@pytest.mark.parametrize("flag", [1, True])
def test_ignored_boxes_are_not_missed_and_absorb_detections(score, flag):
    first, second = TRUTH["annotations"]
    truth = TRUTH | {"annotations": [first | {"ignore": 0}, second | {"ignore": flag, "iscrowd": 0}]}
    for detections in ([HIT], [HIT, HIT | {"image_id": 1, "score": 1}]):
        scores = score(truth, detections).json
        assert (scores["map"], scores["miss_rate"]) == pytest.approx((100, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("file_names", "get_reference"),
    [
        (SHUFFLED, get_ultralytics_reference),
        (["val\\003.PNG", "val\\001.PNG", "val\\002.PNG"], get_ultralytics_reference),
        (["01.jpg", "2.jpg", "1.jpg"], get_ultralytics_reference),
        (["dusk.rf.a1.jpg", "dusk.rf.b2.jpg"], get_ultralytics_reference),
        (["dusk.jpg", "noon.jpg"], get_stem_reference),
        (["190002.jpg", "190001.jpg"], get_stem_reference),
        (["a/7.jpg", "b/7.jpg"], lambda name: {"image_id": 7, "file_name": f"/data/{name}"}),
    ],
)
def test_detections_that_name_their_image_are_matched_by_that_name(score, file_names, get_reference):
    finished = score(*build_files(file_names, get_reference))
    assert finished.json["map"] == pytest.approx(100)
    assert "matched to images by file name" in finished.out


def test_kaists_image_names_are_matched_too(score):
    assert score(*build_files(SHUFFLED, get_ultralytics_reference, "im_name")).json["map"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("file_names", "get_reference"),
    [
        (SHUFFLED, lambda _: {}),
        (["a/x.jpg", "b/x.jpg"], lambda _: {"file_name": "x.jpg"}),
        (["a.jpg", "b.jpg"], lambda name: {"file_name": f"thermal_{name}"}),
    ],
)
def test_the_truths_own_ids_are_kept(score, file_names, get_reference):
    finished = score(*build_files(file_names, get_reference))
    assert finished.json["map"] == pytest.approx(100)
    assert "file name" not in finished.out


def test_ids_that_fit_better_as_file_stems_need_match_by(score):
    files = build_files(SHUFFLED, get_stem_reference)
    refused = score(*files)
    assert (refused.status, refused.out) == (2, "")
    assert "--match-by stem or --match-by id" in refused.err
    maps = [score(*files, options=["--match-by", kind]).json["map"] for kind in ("stem", "id")]
    assert maps == pytest.approx([100, 0])


def test_no_detections_score_zero(score):
    assert score(TRUTH, []).json["map"] == 0


@pytest.mark.parametrize(
    ("truth", "detections", "words"),
    [
        ([HIT], TRUTH, "truth.json does not hold COCO labels"),
        (TRUTH, "[{", "found.json is not JSON"),
        (TRUTH, [HIT | {"image_id": 7}], "image_id 7"),
        (TRUTH, [HIT | {"category_id": 1}], "category_id 1"),
        (TRUTH, [HIT, HIT | {"score": float("nan")}], "1.score"),
        (TRUTH, [HIT | {"bbox": [0, 0, -1, 2]}], "0.bbox.2"),
        (TRUTH | {"images": [{"id": 0}, {"id": 0}]}, [], "image id 0 2 times"),
        (*build_files(["a/1.jpg", "b/1.jpg"], get_ultralytics_reference), "has 2 images of that name"),
        (*build_files(["a.jpg"], lambda _: {"file_name": "1.jpg"}), "has no image of that name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(score, truth, detections, words):
    finished = score(truth, detections)
    assert finished.status == 2
    assert words in finished.err
