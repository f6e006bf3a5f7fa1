"""Copies of what many small files say, so that thousands of trials are read with a few requests.

Each copy has the version of its source, and counts only while a listing shows that version. So an index that is old,
lost or overwritten by another command costs time, and nothing else.
"""

import gzip
import threading
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from trainables.storage.patience import StoreError, impatiently
from trainables.storage.place import Listed, Place

FEW = 40  # so many are read sooner one by one
SAVE_SECONDS = 120
_COPIES = TypeAdapter(dict[str, tuple[str, str]])


class Index:
    def __init__(self, root: Place) -> None:
        self._root, self._file = root, root / "index.json.gz"
        self._copies: dict[str, tuple[str, str]] = {}  # version and text, by the source's name in the store
        self._loading = threading.Lock()
        self._loaded = False
        self._unsaved: dict[str, tuple[str, str]] = {}
        self._saved_at = time.monotonic()

    def load(self) -> None:
        with self._loading:
            if not self._loaded:
                self._copies, self._loaded = self._stored() | self._copies, True

    def get(self, name: str, version: str) -> str | None:
        known, text = self._copies.get(name, (None, None))
        return text if known == version else None

    def put(self, name: str, version: str, text: str) -> None:
        if self._copies.get(name) != (version, text):
            self._copies[name] = self._unsaved[name] = version, text

    def read_all(self, folder: Place, files: Sequence[Listed]) -> list[str]:
        """The text of files that a listing of the folder has shown."""
        if not folder.remote:
            return [(folder / own.name).read_existing().decode(errors="replace") for own in files]
        if len(files) > FEW:
            self.load()
        above = f"{folder}/".removeprefix(f"{self._root}/")

        def fetch(own: Listed) -> str:
            if (content := (folder / own.name).fetch()) is None:
                raise StoreError(f"{folder / own.name} was deleted while it was read.")
            self.put(above + own.name, content.version, text := content.data.decode(errors="replace"))
            return text

        known = {own: self.get(above + own.name, own.version) for own in files}
        missing = [own for own, text in known.items() if text is None]
        fetched = dict(zip(missing, folder.for_each(fetch, missing), strict=True))
        return [fetched[own] if text is None else text for own, text in known.items()]

    def save(self, at_least: int = 1) -> None:
        """If so many copies are new. Other commands' are kept. A store that cannot be written to goes without."""
        if len(self._unsaved) >= at_least:
            new, self._unsaved, self._saved_at = dict(self._unsaved), {}, time.monotonic()
            with suppress(StoreError), impatiently():
                if not new.items() <= (stored := self._stored()).items():
                    self._file.write(gzip.compress(_COPIES.dump_json(stored | new), compresslevel=3))

    def save_now_and_then(self) -> None:
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.save()

    def _stored(self) -> dict[str, tuple[str, str]]:
        with suppress(OSError, EOFError, zlib.error, ValidationError):
            return _COPIES.validate_json(gzip.decompress(self._file.read() or b""))
        return {}
