"""The test split of a trial's dataset, read again by the settings in its study's log."""

import json
from pathlib import Path
from typing import Any

from orchestrator.deployment.choice import Choice
from orchestrator.planning.groups import settings_class
from orchestrator.planning.layers import Layer
from orchestrator.planning.typed import read_settings
from orchestrator.store.truth import read_truth_json
from trainables.data.dataset import Split
from trainables.data.loading import load_dataset
from trainables.errors import InputError


def read_test_split(choice: Choice, root: str | None = None) -> Split:
    """`root` says where the dataset is now, if it has moved."""
    data, settings = choice.entry.data, dict(choice.entry.settings)
    kind = settings_class("data", data.name)
    if root is not None:
        if "root" not in kind.names():
            raise InputError(f"data.root has no effect: the dataset {data.name} is not read from files. Remove it.")
        settings["data.root"] = root
    if isinstance(folds := settings.get("data.fold"), list):
        settings["data.fold"] = folds[0] if choice.fold is None else choice.fold
    dataset = load_dataset(read_settings(kind, [Layer(f"the log of {choice.study}", settings)], "data."))
    if dataset.classes != data.classes:
        raise InputError(
            f"The dataset now has the classes {', '.join(dataset.classes)}, but the trial has "
            f"{', '.join(data.classes)}. Add data.root=PATH, the dataset that it was trained on."
        )
    return dataset.test


def is_as_scored(choice: Choice, truth: Path) -> bool:
    """Whether these labels are those behind its stored test scores, if it has any."""
    key = choice.evaluations.get("test")
    stored = read_truth_json(choice.record.truth_file(key)) if key else None
    return stored is None or _remove_file_names(stored) == _remove_file_names(json.loads(truth.read_bytes()))


def _remove_file_names(truth: dict[str, Any]) -> dict[str, Any]:
    """An evaluation's key covers no image name, so renamed images are the same test split."""
    return truth | {"images": [image | {"file_name": None} for image in truth["images"]]}
