"""LLVIP, in its authors' layout."""

from typing import ClassVar

from trainables.data.folder_reader import FolderReader
from trainables.data.listing import ListedPair, Listing
from trainables.data.readers.voc import XML, UnreadableError, read_voc
from trainables.data.tree import Tree


class Llvip(FolderReader):
    expected: ClassVar[str] = "the folder that holds Annotations/, visible/{train,test}/ and infrared/{train,test}/"

    def class_names(self) -> tuple[str, ...]:
        return ("person",)

    def list_pairs(self, tree: Tree) -> Listing:
        (annotations,) = self.folders(tree, "Annotations")
        labels, listing = tree.files(annotations, XML), Listing(self.class_names())
        for split in ("train", "test"):
            images = map(tree.files, self.folders(tree, f"visible/{split}", f"infrared/{split}"))
            if not labels:
                raise self.misplaced("has no XML files in Annotations/")
            for name, rgb, ir in listing.pair_up(split, *images):
                try:
                    if name not in labels:
                        raise UnreadableError(f"{rgb} has no label file")
                    boxes = read_voc(labels[name], tree, listing).boxes
                except UnreadableError as error:
                    listing.dropped[split].append(str(error))
                else:
                    # The frames come from videos, and a name's first two digits tell which.
                    listing.splits[split].append(ListedPair(name, rgb, ir, boxes, name[:2], labels[name]))
        return listing
