"""Studies that range over datasets.

`data=[vedai,llvip]` gives each a label. `data.LABEL.KEY` sets a key for one of them, and `data.root` may be a list in
the same order. A label is its dataset's name, unless `data.LABEL.name` says otherwise.
"""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.planning.groups import DEFAULT_OPTIONS
from orchestrator.planning.layers import Layer
from orchestrator.planning.typed import strongest
from trainables.errors import InputError


def dataset_labels(layers: Sequence[Layer]) -> list[str]:
    if (layer := strongest(layers, "data.name")) is None:
        return [DEFAULT_OPTIONS["data"]]
    labels = _labels_in(layer)
    if not labels or len(set(labels)) < len(labels):
        raise InputError(f"data in {layer.origin} should name each dataset once, as in data=[vedai,llvip].")
    return labels


def narrowed(layer: Layer, label: str, labels: Sequence[str]) -> Layer:
    """The layer as it applies to one of the study's datasets, with plain `data.KEY` keys."""
    values = {key: value for key, value in layer.values.items() if not key.startswith("data.")}
    named = _labels_in(layer) if "data.name" in layer.values else labels
    if label in named:  # a layer that names other datasets keeps its root and fold to itself
        values |= {key: value for key, value in layer.values.items() if key.count(".") == 1 and key != "data.name"}
        if (root := values.get("data.root")) is not None:
            roots = root if isinstance(root, list) else [root]
            if len(roots) != len(named):
                raise InputError(
                    f"data.root in {layer.origin} gives {len(roots)} folders for {len(named)} datasets. List one for "
                    f"each, in order, or write data.{named[0]}.root=PATH."
                )
            values["data.root"] = roots[named.index(label)]
    prefix = f"data.{label}."
    own = {f"data.{key.removeprefix(prefix)}": value for key, value in layer.values.items() if key.startswith(prefix)}
    return replace(layer, values=values | own)


def _labels_in(layer: Layer) -> list[str]:
    given = layer.values["data.name"]
    return [str(label).strip().lower() for label in (given if isinstance(given, list) else str(given).split(","))]
