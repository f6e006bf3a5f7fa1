"""The words by which folders and files say which camera they are from."""

import re
from collections.abc import Mapping

VISIBLE = frozenset({"visible", "vis", "vi", "rgb", "color", "colour", "co"})
THERMAL = frozenset({"infrared", "ir", "thermal", "lwir", "tir", "imagesir", "imageir"})
PICTURES = frozenset({"images", "image", "imgs", "img"})

Named = Mapping[str, str]  # paths, by the name on which they are paired


def words(path: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", path.lower())


def comparable(rgb: Named, ir: Named) -> tuple[Named, Named]:
    """Where no name is shared, as in `set0/visible/1` and `set0/lwir/1`, names lose those words."""
    if not rgb.keys().isdisjoint(ir):
        return rgb, ir
    bare_rgb, bare_ir = ({_bare(name): path for name, path in own.items()} for own in (rgb, ir))
    return (bare_rgb, bare_ir) if (len(bare_rgb), len(bare_ir)) == (len(rgb), len(ir)) else (rgb, ir)


def _bare(name: str) -> str:
    known = VISIBLE | THERMAL | PICTURES
    parts = ("_".join(word for word in re.split("[_-]", part) if word.lower() not in known) for part in name.split("/"))
    return "/".join(filter(None, parts))
