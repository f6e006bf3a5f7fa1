"""Pascal VOC label files, also with DroneVehicle's polygons."""

import math
from collections.abc import Mapping
from typing import NamedTuple
from xml.etree import ElementTree

from trainables.data.listing import Box, Listing
from trainables.data.problems import Problem
from trainables.data.tree import Tree
from trainables.errors import InputError

XML = frozenset({".xml"})
CORNERS = (("polygon", "x1 x2 x3 x4", "y1 y2 y3 y4"), ("bndbox", "xmin xmax", "ymin ymax"))


class UnreadableError(Exception):
    """The label file is of no use, which costs its pair."""


class Labels(NamedTuple):
    boxes: list[Box]
    width: str  # of the image, as the file states it


def read_voc(path: str, tree: Tree, listing: Listing, spellings: Mapping[str, str | None] = {}) -> Labels:
    """`spellings` has the class that each other name stands for, or None for one to drop."""
    # The paths in these files are often in another encoding, and of no interest.
    text = tree.read(path).decode("utf-8-sig", errors="replace").strip()
    if "<!ENTITY" in text:
        raise InputError(f"{path} declares XML entities, which no label file needs, and which can exhaust memory.")
    try:
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        raise UnreadableError(f"{path} is not valid XML in UTF-8 ({error})") from None
    if root.tag.lower() != "annotation":
        raise UnreadableError(f"{path} starts with <{root.tag}>, and not <annotation>")
    boxes: list[Box] = []
    for number, element in enumerate(root.findall("object"), start=1):
        written = element.findtext("name", "").strip().lower()
        name = spellings.get(written, written)
        if name is None:
            listing.problems.append(
                Problem(
                    f"objects of class '{written}' dropped", f"{path}: dropped object {number}, of class '{written}'"
                )
            )
        elif name not in listing.classes:
            raise InputError(f"{path}: object {number} has the class '{name}'. Expected: {', '.join(listing.classes)}.")
        elif (shape := _enclosing_box(element)) is None:
            listing.problems.append(
                Problem(
                    "objects dropped, with no usable box", f"{path}: dropped object {number}, which has no usable box"
                )
            )
        else:
            tag, box = shape
            boxes.append((listing.classes.index(name), *box))
            if tag == "polygon":
                listing.converted[path] += 1
            if name != written:
                listing.problems.append(
                    Problem(
                        f"'{written}' renamed to '{name}'",
                        f"{path}: object {number} renamed from '{written}' to '{name}'",
                    )
                )
    return Labels(boxes, root.findtext("size/width", "").strip())


def _enclosing_box(element: ElementTree.Element) -> tuple[str, tuple[float, float, float, float]] | None:
    """Return the tag of the first usable shape, and its box."""
    for tag, *axes in CORNERS:
        if (shape := element.find(tag)) is None:
            continue
        try:
            xs, ys = ([float(shape.findtext(name, "")) for name in names.split()] for names in axes)
        except ValueError:
            continue
        if math.isfinite(sum(xs) + sum(ys)):
            return tag, (xs[0], ys[0], xs[1], ys[1]) if tag == "bndbox" else (min(xs), min(ys), max(xs), max(ys))
    return None
