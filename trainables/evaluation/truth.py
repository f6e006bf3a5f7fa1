"""Labels and detections as the evaluator takes them: COCO's boxes (x, y, width, height) in source pixels, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trainables.data.dataset import Split

MIN_DETECTION_LIMIT = 300

Detections = NDArray[np.float64]  # rows of (image id, x, y, width, height, score, category id)


@dataclass(frozen=True, eq=False)
class Truth:
    image_ids: Sequence[int]
    categories: dict[int, str]
    objects: NDArray[np.float64]  # rows of (image id, x, y, width, height, area, category id, iscrowd)

    @classmethod
    def of_split(cls, split: Split, classes: Sequence[str]) -> Self:
        """Image and category ids count from 1, in the split's and the dataset's order."""
        boxes = np.concatenate([own for pair in split.pairs for own in (pair.boxes, pair.crowds)]).astype(np.float64)
        image_ids = np.arange(1, len(split) + 1)
        counts = np.array([(len(pair.boxes), len(pair.crowds)) for pair in split.pairs])
        owners, is_crowd = image_ids.repeat(counts.sum(axis=1)), np.tile([0, 1], len(split)).repeat(counts.ravel())
        sides = boxes[:, 3:] - boxes[:, 1:3]
        columns = (owners, boxes[:, 1:3], sides, sides.prod(axis=1), boxes[:, 0] + 1, is_crowd)
        return cls(image_ids.tolist(), dict(enumerate(classes, start=1)), np.column_stack(columns))

    @property
    def detection_limit(self) -> int:
        """Detections that count in one image: enough to find all the objects of the fullest."""
        _, counts = np.unique(self.objects[:, 0], return_counts=True)
        return int(counts.max(initial=MIN_DETECTION_LIMIT))
