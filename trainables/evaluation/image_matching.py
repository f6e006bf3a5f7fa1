"""Which image of the truth a detection belongs to.

COCO refers to an image by its id. Ultralytics and YOLOv5 write the stem of its file name as `image_id` instead, as a
number if it is numeric, so their ids may name other images of the truth.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from trainables.data.tree import IMAGE_SUFFIXES
from trainables.errors import InputError

Id = int | str
Reference = tuple[Id, Id | None]  # a detection's `image_id` and `file_name`


class ImageMatcher:
    def __init__(self, file_names: Mapping[Id, Id | None], truth_path: Path, detections_path: Path) -> None:
        """`file_names` has every image of the truth, by id."""
        self._ids, self._truth_path, self._detections_path = file_names.keys(), truth_path, detections_path
        self._paths = {image_id: _split_path(name) for image_id, name in file_names.items() if name is not None}
        self._ids_by_stem: dict[str, list[Id]] = defaultdict(list)
        for image_id, path in self._paths.items():
            self._ids_by_stem[_normalize_stem(path[-1])].append(image_id)

    def match_by_stem(self, references: Iterable[Reference]) -> dict[Reference, Id] | None:
        """Read each `image_id` as the stem of a file name. Return None unless each names exactly one image."""
        candidates = {reference: self._ids_by_stem[_normalize_stem(reference[0])] for reference in references}
        if any(len(image_ids) != 1 for image_ids in candidates.values()):
            return None
        return {reference: image_ids[0] for reference, image_ids in candidates.items()}

    def match(self, references: Iterable[Reference]) -> dict[Reference, Id]:
        """Match by `file_name` where there is one, otherwise by id, or by stem if the truth lacks some of the ids."""
        references = list(references)
        unnamed = [reference for reference in references if reference[1] is None or not self._paths]
        matches = {reference: reference[0] for reference in unnamed}
        if any(image_id not in self._ids for image_id in matches.values()):
            matches = self.match_by_stem(unnamed) or matches
        return {
            reference: matches[reference] if reference in matches else self._match_by_file_name(*reference)
            for reference in references
        }

    def _match_by_file_name(self, image_id: Id, file_name: Id | None) -> Id:
        path = _split_path(str(file_name))
        is_stem = _normalize_stem(image_id) == _normalize_stem(path[-1])  # then the id adds nothing to the name
        candidates = self._ids_by_stem[_normalize_stem(path[-1])]
        if len(candidates) > 1:
            candidates = [other for other in candidates if _have_same_ending(path, self._paths[other])] or candidates
        if len(candidates) == 1:
            return candidates[0]
        if not is_stem and (image_id in candidates or not candidates):
            return image_id
        problem = f"{len(candidates)} images" if candidates else "no image"
        raise InputError(
            f"{self._detections_path} has the file_name {file_name!r} with the image_id {image_id!r}, but "
            f"{self._truth_path} has {problem} of that name. Use the same file names in both, or add --match-by id if "
            "the image_id values are the truth's ids."
        )


def _split_path(file_name: Id) -> tuple[str, ...]:
    """Return the parts of a POSIX or Windows path, without an image's extension."""
    path = PurePosixPath(str(file_name).replace("\\", "/"))
    return (*path.parent.parts, path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name)


def _normalize_stem(stem: Id) -> str:
    """Drop leading zeros, which a numeric `image_id` has lost."""
    return str(stem).lstrip("0") if str(stem).isdecimal() else str(stem)


def _have_same_ending(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    length = min(len(first), len(second))
    return first[-length:] == second[-length:]
