"""A checked dataset, kept in the cache for as long as none of its files changes."""

import json
import os
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from trainables.data.dataset import NO_BOXES, Dataset, Pair, Picture, Split
from trainables.data.folder_reader import FolderReader
from trainables.data.problems import Problem
from trainables.data.tree import Tree, is_unchanged
from trainables.digests import digest
from trainables.files import cache_folder, replacing
from trainables.numerics.fingerprint import get_reader_scope
from trainables.version import __version__


class Checked(NamedTuple):
    dataset: Dataset
    problems: list[Problem]


class Memo:
    def __init__(self, reader: FolderReader) -> None:
        # With the package's version, since the entry also holds messages, which no numerics version covers.
        code = get_reader_scope(type(reader).__module__).compute_fingerprint(), __version__
        # A data YAML's paths may be relative to the current folder.
        key = digest(type(reader).__name__, reader.model_dump(mode="json"), reader.root_path(), os.getcwd(), code)
        self._path = cache_folder() / "datasets" / f"{key[:32]}.safetensors"

    def read(self) -> Checked | None:
        """Return None if the file is missing, unreadable, truncated or outdated."""
        with suppress(OSError, SafetensorError, ValueError):
            return self._parse()
        return None

    def _parse(self) -> Checked | None:
        arrays = load_file(self._path)
        if not is_unchanged(_read_json(arrays.pop("stamps"))):
            return None
        facts = _read_json(arrays.pop("facts"))
        train, val, test = (_split(facts[name], arrays[name]) for name in ("train", "val", "test"))
        dataset = Dataset(tuple(facts["classes"]), train, val, test, tuple(facts["shown"]), notes=tuple(facts["notes"]))
        return Checked(dataset, list(map(Problem._make, facts["problems"])))

    def write(self, checked: Checked, tree: Tree) -> None:
        if not tree.is_settled:
            return
        dataset = checked.dataset
        facts: dict[str, Any] = {
            "classes": dataset.classes,
            "notes": dataset.notes,
            "shown": dataset.problems,
            "problems": checked.problems,
        }
        arrays: dict[str, Any] = {}
        for name, split in dataset.splits.items():
            facts[name] = [(pair.name, pair.rgb, pair.ir, len(pair.boxes), len(pair.crowds)) for pair in split.pairs]
            arrays[name] = np.concatenate(
                [NO_BOXES, *(own for pair in split.pairs for own in (pair.boxes, pair.crowds))]
            )
        for name, content in (("stamps", tree.stamps), ("facts", facts)):
            arrays[name] = np.frombuffer(json.dumps(content).encode(), np.uint8)
        with suppress(OSError), replacing(self._path) as partial:  # it only saves time
            partial.write_bytes(save(arrays))


def _read_json(content: Any) -> Any:
    return json.loads(str(content.data, "utf-8"))


def _split(rows: list[Any], boxes: Any) -> Split:
    spans = pairwise(accumulate((count + crowds for *_, count, crowds in rows), initial=0))
    return Split(
        tuple(
            Pair(
                name,
                _picture(rgb),
                _picture(ir),
                boxes[start : start + count],
                boxes[start + count : end] if crowds else NO_BOXES,
            )
            for (name, rgb, ir, count, crowds), (start, end) in zip(rows, spans, strict=True)
        )
    )


def _picture(fields: list[Any]) -> Picture:
    fields[-1] = fields[-1] and tuple(fields[-1])
    return Picture._make(fields)
