"""A few test pairs for the report: what a detector found in them, what it missed, and the maps that it shows.

The pairs follow from the labels alone, so that nobody picks flattering ones.
"""

import io
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict

from trainables.data.dataset import Split
from trainables.data.images import decode
from trainables.data.pack import Pack
from trainables.detectors.detector import Detector
from trainables.detectors.probes import Heatmap, watching_heatmaps
from trainables.evaluation.matching import match
from trainables.evaluation.predict import canvas_corners, on_canvases
from trainables.evaluation.truth import Detections, Truth

PERCENTILES = (10, 50, 90)
SHOWN_CONFIDENCE = 0.25
LONGEST_SIDE = 640

Box = tuple[float, float, float, float]  # x, y, width, height in source pixels
Mark = Literal["found", "missed", "false_alarm"]


class _WithImages(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class ExamplePair(_WithImages):
    """What all trials on one test split share."""

    name: str
    width: int
    height: int
    visible: bytes  # PNG
    thermal: bytes
    truth: list[Box]


class Example(_WithImages):
    boxes: dict[Mark, list[Box]]
    maps: dict[str, bytes]  # a grey PNG of each heatmap, which covers the pair exactly


def choose_examples(split: Split) -> list[int]:
    """Of the pairs that have objects, those at the 10th, 50th and 90th percentile of their number."""
    ranked = sorted((len(pair.boxes), index) for index, pair in enumerate(split.pairs) if len(pair.boxes))
    return list(dict.fromkeys(ranked[len(ranked) * percentile // 100][1] for percentile in PERCENTILES))


def example_pairs(split: Split, truth: Truth) -> list[ExamplePair]:
    pairs = []
    for index in choose_examples(split):
        pair = split.pairs[index]
        width, height = pair.rgb.width, pair.rgb.height
        scale = min(1, LONGEST_SIDE / max(width, height))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        pairs.append(
            ExamplePair(
                name=pair.name,
                width=width,
                height=height,
                visible=_png(decode(pair.rgb, "RGB", size)),
                thermal=_png(decode(pair.ir, "L", size)),
                truth=truth.objects[(truth.objects[:, 0] == index + 1) & (truth.objects[:, 7] == 0), 1:5].tolist(),
            )
        )
    return pairs


def show_examples(
    detector: Detector, pack: Pack, truth: Truth, detections: Detections, device: torch.device
) -> list[Example]:
    return [
        Example(boxes=mark_boxes(truth, detections, index + 1), maps=_maps(detector, pack, index, device))
        for index in choose_examples(pack.split)
    ]


def mark_boxes(truth: Truth, detections: Detections, image_id: int) -> dict[Mark, list[Box]]:
    """By the evaluator's own matching, at IoU 0.5."""
    objects = truth.objects[truth.objects[:, 0] == image_id]
    shown = detections[(detections[:, 0] == image_id) & (detections[:, 5] >= SHOWN_CONFIDENCE)]
    boxes: dict[Mark, list[Box]] = {"found": [], "missed": [], "false_alarm": []}
    for own in filter(None, match(Truth([image_id], truth.categories, objects), shown, iou_thresholds=[0.5]).eval_imgs):
        for number, partner, in_crowd in zip(own["dtIds"], own["dtMatches"][0], own["dtIgnore"][0], strict=True):
            if not in_crowd:
                boxes["found" if partner else "false_alarm"].append(shown[number - 1, 1:5].tolist())
        for number, partner in zip(own["gtIds"], own["gtMatches"][0], strict=True):
            if not partner and not objects[number - 1, 7]:
                boxes["missed"].append(objects[number - 1, 1:5].tolist())
    return boxes


@torch.inference_mode()
def _maps(detector: Detector, pack: Pack, index: int, device: torch.device) -> dict[str, bytes]:
    if not any(isinstance(module, Heatmap) for module in detector.modules()):
        return {}
    corners = canvas_corners(pack)
    images = on_canvases(pack, [index], corners, device)
    with watching_heatmaps(detector) as seen:
        detector.eval()(images)
    (x, y), (width, height) = corners[index], pack.sizes[index]
    whole = {name: F.interpolate(maps[0], images.shape[2:])[0, 0] for name, maps in seen.items()}
    return {
        name: _png((255 * values[y : y + height, x : x + width].clamp(0, 1)).round().byte().cpu().numpy())
        for name, values in whole.items()
    }


def _png(pixels: NDArray[np.uint8]) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()
