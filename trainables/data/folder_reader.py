"""What the readers of files share: `data.root`, and saying what is there when it is not what they expect."""

import os
from typing import Annotated, ClassVar

from pydantic import Field, field_validator

from trainables.data.bucket import Mirror, is_url, mirror_of
from trainables.data.layouts import what_is_there
from trainables.data.listing import Reader
from trainables.data.tree import Tree
from trainables.errors import InputError
from trainables.settings import CommaList


class FolderReader(Reader):
    expected: ClassVar[str]  # what `data.root` should be, in words

    root: str | None = Field(None, min_length=1)
    """The dataset's folder or data YAML, on a disk or as `s3://…`."""
    thermal_range: Annotated[tuple[float, float] | None, CommaList] = None
    """The values of [deep thermal images](data.md#images) that become black and white; by default, from the data."""

    @field_validator("thermal_range")
    @classmethod
    def _rising(cls, given: tuple[float, float] | None) -> tuple[float, float] | None:
        if given and given[0] >= given[1]:
            raise ValueError("it should be a low and a high value, as in [7000,9000]")
        return given

    def mirror(self) -> Mirror | None:
        """This machine's copy, brought up to date, if the root is in a bucket."""
        return mirror_of(self.root) if self.root and is_url(self.root) else None

    def root_path(self) -> str:
        if self.root is None:
            raise InputError(f"data.root is not set. Add data.root=PATH, {self.expected}.")
        mirror = self.mirror()
        return mirror.root if mirror else os.path.abspath(os.path.expanduser(self.root))

    def folders(self, tree: Tree, *names: str) -> list[str]:
        """The named folders under `data.root`."""
        found = [tree.child(self.root_path(), name) for name in names]
        if None in found:
            raise self.misplaced(f"has no {names[found.index(None)]}/")
        return list(filter(None, found))

    def misplaced(self, fault: str) -> InputError:
        root = self.root_path()
        if not os.path.exists(root):
            return InputError(f"data.root={self.root} does not exist. Give {self.expected}.")
        name = type(self).__name__.lower()
        shown = str(self.root) if self.mirror() else root
        return InputError(
            f"data.root={self.root} {fault}. Expected {self.expected}; {what_is_there(root, shown, name)}"
        )
