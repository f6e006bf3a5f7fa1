"""Truth and detections as COCO JSON: what trials store, and what `orchestrator score` reads."""

import json
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypeVar

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter
from typing_extensions import TypedDict

from trainables.data.dataset import Split
from trainables.errors import InputError
from trainables.evaluation.image_matching import Id, ImageMatcher, Reference
from trainables.evaluation.scores import score
from trainables.evaluation.truth import Detections, Truth
from trainables.files import write_text
from trainables.json_files import check_unique, parse_json

T = TypeVar("T")
Side = Annotated[FiniteFloat, Field(ge=0)]
STEM_ADVANTAGE = 1.0  # points of mAP50:95 by which ids must fit better as file stems to be ambiguous


class _Image(TypedDict):
    id: Id
    file_name: NotRequired[Id | None]
    im_name: NotRequired[Id | None]  # KAIST's name for it


class _Category(TypedDict):
    id: Id
    name: NotRequired[Id]


class _Box(TypedDict):
    image_id: Id
    category_id: Id
    bbox: tuple[FiniteFloat, FiniteFloat, Side, Side]


class _Annotation(_Box):
    area: NotRequired[Side | None]
    iscrowd: NotRequired[bool | None]
    ignore: NotRequired[bool | None]


class _Detection(_Box):
    score: FiniteFloat
    file_name: NotRequired[Id | None]


class _TruthFile(TypedDict):
    images: Annotated[list[_Image], Field(min_length=1)]
    categories: Annotated[list[_Category], Field(min_length=1)]
    annotations: list[_Annotation]


def write_truth(path: Path, truth: Truth, split: Split) -> None:
    images = [
        {"id": image_id, "file_name": pair.name, "width": pair.rgb.width, "height": pair.rgb.height}
        for image_id, pair in zip(truth.image_ids, split.pairs, strict=True)
    ]
    categories = [{"id": category_id, "name": name} for category_id, name in truth.categories.items()]
    annotations = [
        {"id": number, **_box_entry(row), "area": row[5], "iscrowd": int(row[7])}
        for number, row in enumerate(truth.objects.tolist(), start=1)
    ]
    write_text(path, json.dumps({"info": {}, "images": images, "categories": categories, "annotations": annotations}))


def write_detections(path: Path, detections: Detections) -> None:
    entries = [{**_box_entry(row), "score": row[5]} for row in detections.tolist()]
    write_text(path, json.dumps(entries, separators=(",", ":")))


def _box_entry(row: list[float]) -> dict[str, object]:
    return {"image_id": int(row[0]), "category_id": int(row[6]), "bbox": row[1:5]}


def read_truth_and_detections(
    truth_path: Path,
    detections_path: Path,
    match_by: Literal["id", "stem"] | None = None,
    notify: Callable[[str], None] = lambda _: None,
) -> tuple[Truth, Detections]:
    """`match_by` says what each `image_id` is; by default, the files must settle that. `notify` receives notes."""
    files = _CocoFiles(truth_path, detections_path)
    matches = files.match_images(match_by)
    if any(image_id != match for (image_id, _), match in matches.items()):
        notify("The detections are matched to images by file name, since their image_id is not the truth's id.")
    return files.truth, files.build_detections(matches)


class _CocoFiles:
    """Ids are renumbered from 1 in sorted order, so the files' own may be 0, floats or text."""

    def __init__(self, truth_path: Path, detections_path: Path) -> None:
        self._truth_path, self._detections_path = truth_path, detections_path
        expected = "COCO labels (an object with images, categories and annotations)"
        file = _read(truth_path, TypeAdapter(_TruthFile), expected)
        self._found = _read(detections_path, TypeAdapter(list[_Detection]), "COCO detections (a list of scored boxes)")
        self._numbers = {
            "image_id": _renumber(truth_path, "image id", [image["id"] for image in file["images"]]),
            "category_id": _renumber(truth_path, "category id", [category["id"] for category in file["categories"]]),
        }
        names = {
            self._numbers["category_id"][category["id"]]: str(category.get("name", category["id"]))
            for category in file["categories"]
        }
        check_unique(truth_path, "category name", names.values())
        objects = [
            (
                *self._build_row(truth_path, entry, entry["image_id"], entry.get("area") or prod(entry["bbox"][2:])),
                bool(entry.get("iscrowd") or entry.get("ignore")),
            )
            for entry in file["annotations"]
        ]
        image_ids = list(self._numbers["image_id"].values())
        self.truth = Truth(image_ids, names, np.array(objects, dtype=np.float64).reshape(-1, 8))
        file_names = {image["id"]: image.get("file_name", image.get("im_name")) for image in file["images"]}
        self._matcher = ImageMatcher(file_names, truth_path, detections_path)

    def match_images(self, match_by: Literal["id", "stem"] | None) -> dict[Reference, Id]:
        """Return the truth's image id for each way in which the detections refer to an image."""
        references = list(dict.fromkeys(map(_get_reference, self._found)))
        if match_by == "id":
            return {reference: reference[0] for reference in references}
        by_stem = self._matcher.match_by_stem(references)
        if match_by == "stem":
            if by_stem is None:
                raise InputError(
                    f"--match-by stem needs each image_id of {self._detections_path} to be the stem of exactly one "
                    f"file_name in {self._truth_path}. Use the same file names in both, or remove the option."
                )
            return by_stem
        matches = self._matcher.match(references)
        if by_stem and by_stem != matches and any(file_name is None for _, file_name in references):
            # Both readings are valid. COCO's is kept unless the boxes contradict it; a higher score never decides.
            id_map, stem_map = (
                score(self.truth, self.build_detections(reading)).overall["map"] or 0 for reading in (matches, by_stem)
            )
            if stem_map > id_map + STEM_ADVANTAGE:
                raise InputError(
                    f"Each image_id of {self._detections_path} is both an id in {self._truth_path} (mAP {id_map:.1f}) "
                    f"and the stem of a file_name there (mAP {stem_map:.1f}), as YOLO's tools write it. "
                    "Add --match-by stem or --match-by id."
                )
        return matches

    def build_detections(self, matches: Mapping[Reference, Id]) -> Detections:
        rows = [
            self._build_row(self._detections_path, entry, matches[_get_reference(entry)], entry["score"])
            for entry in self._found
        ]
        return np.array(rows, dtype=np.float64).reshape(-1, 7)

    def _build_row(self, path: Path, entry: _Box, image_id: Id, value: float) -> tuple[float, ...]:
        image_number = self._get_number(path, "image_id", image_id)
        return image_number, *entry["bbox"], value, self._get_number(path, "category_id", entry["category_id"])

    def _get_number(self, path: Path, field: str, given: Id) -> int:
        if given not in self._numbers[field]:
            known = ", ".join(map(repr, list(self._numbers[field])[:5]))
            raise InputError(f"{path} uses the {field} {given!r}, which {self._truth_path} does not list ({known}…).")
        return self._numbers[field][given]


def _get_reference(detection: _Detection) -> Reference:
    return detection["image_id"], detection.get("file_name")


def _read(path: Path, shape: TypeAdapter[T], expected: str) -> T:
    try:
        return parse_json(path.read_bytes(), path, shape, expected)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _renumber(path: Path, kind: str, ids: list[Id]) -> dict[Id, int]:
    check_unique(path, kind, ids)
    ordered = sorted(ids, key=lambda value: (isinstance(value, str), value))
    return {value: number for number, value in enumerate(ordered, start=1)}
