"""The store's root: its format, and where trials and studies are."""

import json
import sys
import tempfile
from collections import defaultdict

from orchestrator.store.glimpse import Glimpses
from orchestrator.store.index import Index
from orchestrator.store.location import explain_write_error, local_folder
from orchestrator.store.paces import Paces
from orchestrator.store.search_record import SearchRecord
from orchestrator.store.study_log import StudyLog
from orchestrator.store.study_record import StudyRecord, read_logs
from trainables.errors import InputError
from trainables.keys import recipe_of
from trainables.record import TRIALS, TrialRecord
from trainables.storage.patience import PassingStoreError, StoreError, impatiently
from trainables.storage.place import Place

FORMAT = 2
FIRST_TRIES = 3  # a mistyped address must not be waited out as if it were an outage


class Store:
    def __init__(self, root: Place) -> None:
        self.root, self.local, self.index = root, local_folder(root), Index(root)
        self.glimpses = Glimpses(root, self.index)
        self.log_warnings: set[str] = set()  # one for each damaged file that was found in a study's log
        self._marker = root / "store.json"
        self._format = self._read_format()
        if self._format and self._format > FORMAT:
            raise InputError(f"The store {root} has format {self._format}, and this version reads {FORMAT}. Upgrade.")

    def create(self) -> None:
        """Before any write. Format 1 needs no conversion, but the releases that wrote it do not respect leases."""
        self.create_local()
        try:
            if self.root.remote and (fault := self.root.find_conditional_write_fault()):
                raise InputError(
                    f"The server of store={self.root} {fault}, so two workers could overwrite each other's results. "
                    "Use a server that supports conditional writes, or a directory that every node mounts."
                )
            if self._format != FORMAT:
                self._marker.write(json.dumps({"format": FORMAT}).encode())
                self._format = FORMAT
        except PassingStoreError:
            raise
        except StoreError as error:
            raise InputError(f"{error} Choose another store, or get the right to write to this one.") from None

    def create_local(self) -> None:
        try:
            self.local.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.local).close()
        except OSError as error:
            raise explain_write_error(self.root, error) from None

    def trial(self, key: str) -> TrialRecord:
        return TrialRecord(self.root, key)

    def keys_by_recipe(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key in (self.root / TRIALS).folders():
            keys[recipe_of(key)].append(key)
        return keys

    def paces(self, *, gpu: bool) -> Paces:
        return Paces(self.root / "paces", gpu=gpu)

    def search(self, key: str) -> SearchRecord:
        return SearchRecord(self.root / "searches" / key, key, self.index)

    def searches_of(self, recipe: str) -> list[SearchRecord]:
        """Under any code; the one that was begun last comes last."""
        records = map(self.search, (self.root / "searches").folders(f"{recipe}-"))
        begun = {record: spec.modified for record in records for spec in record.folder.files("spec.json")}
        return sorted(begun, key=begun.__getitem__)

    def study(self, study_id: str) -> StudyRecord:
        local = self.local / "studies" / study_id
        return StudyRecord(self.root / "studies", study_id, local, self.index, self._warn_once)

    def study_logs(self) -> list[StudyLog]:
        """The one that was run last comes last."""
        return list(read_logs(self.root / "studies", "", self.index, self._warn_once).values())

    def _warn_once(self, message: str) -> None:
        if message not in self.log_warnings:
            self.log_warnings.add(message)
            print(f"warning: {message}", file=sys.stderr)

    def _read_format(self) -> int | None:
        for tries_left in reversed(range(FIRST_TRIES)):
            try:
                with impatiently():
                    data = self._marker.read()
                return None if data is None else int(json.loads(data)["format"])
            except StoreError as error:
                if not (tries_left and isinstance(error, PassingStoreError)):
                    remedy = "Check `store`" + (" and your AWS credentials" if self.root.remote else "")
                    raise InputError(f"{error} {remedy}.") from None
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{self._marker} is not a store's marker. Point `store` at another folder.") from None
        return None
