"""How a trial's images were prepared, worked out from its study's log and the labels that it was scored on."""

import re
from collections import Counter

from orchestrator.deployment.choice import Choice
from orchestrator.store.truth import read_examples, read_truth_json
from trainables.data.dataset import NO_BOXES, Levels, Pair, Picture, Split
from trainables.data.pack import fitted_sizes
from trainables.data.readers.dronevehicle import BORDER, WHOLE
from trainables.errors import InputError
from trainables.evaluation.predict import canvas_size
from trainables.evaluation.truth import MIN_DETECTION_LIMIT
from trainables.inference.card import Border, Postprocessing, Preprocessing
from trainables.inference.pairs import read_pair

# A log without DataEntry's ranges has them only in a note with exactly this text, to six digits.
LEVELS_NOTE = re.compile(r"(Visible|Thermal) images of more than 8 bits are scaled from (\S+) to (\S+):")
BORDERS = {"dronevehicle": (Border(size=WHOLE, width=BORDER),)}


def stored_processing(choice: Choice, imgsz: int) -> tuple[Preprocessing, Postprocessing]:
    """As on its test split or, for a search's point, on validation."""
    data = choice.entry.data
    noted_ranges: dict[str, Levels] = {
        found[1]: (float(found[2]), float(found[3])) for note in data.notes if (found := LEVELS_NOTE.match(note))
    }
    canvas, limit = None, MIN_DETECTION_LIMIT
    key = choice.evaluations.get("test") or choice.evaluations.get("val")
    if key and (truth := read_truth_json(choice.record.truth_file(key))):
        pictures = {Picture("", "", image["width"], image["height"]) for image in truth["images"]}
        shapes = Split(tuple(Pair("", own, own, NO_BOXES, NO_BOXES) for own in pictures))
        canvas = canvas_size(*fitted_sizes(shapes, imgsz).max(axis=0).tolist())
        limit = max([limit, *Counter(own["image_id"] for own in truth["annotations"]).values()])
    elif key and choice.record.evaluation_file(key).exists():
        raise InputError(
            f"{choice.record.truth_file(key)} is missing or truncated, and the trial's padding follows from it. "
            f"Copy the whole store, or run the sweep of {choice.study} again, which rebuilds that file."
        )
    thermal_range = data.thermal_range or choice.entry.settings.get("data.thermal_range")
    preprocessing = Preprocessing(
        imgsz=imgsz,
        canvas=canvas,
        visible_range=data.visible_range or noted_ranges.get("Visible"),
        thermal_range=thermal_range or noted_ranges.get("Thermal"),
        borders=BORDERS.get(data.name, ()),
    )
    return preprocessing, Postprocessing(max_detections=limit)


def stored_examples(choice: Choice, preprocessing: Preprocessing) -> tuple[Pair, ...]:
    """The test pairs that the report shows. A search's point, or a trial that was never evaluated, has none."""
    key = choice.evaluations.get("test")
    examples = read_examples(choice.record, key) if key else []
    return tuple(read_pair(own.name, own.visible, own.thermal, preprocessing) for own, _ in examples)
