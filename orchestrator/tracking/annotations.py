"""Annotations are the notes and tags that users add in MLflow. The mirror never overwrites them.

The store keeps a copy, so they also outlive MLflow's database, such as the one on a cluster's head.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from pydantic import TypeAdapter, ValidationError

from orchestrator.tracking.address import VIEW_TAG
from trainables.digests import digest
from trainables.storage.patience import StoreError, impatiently
from trainables.storage.place import Place

KEY_TAG, SUMMARY_TAG, NOTE_TAG = "trial_key", "summary_of", "mlflow.note.content"
SUMMARY, EXPERIMENT = "summary", "experiment"  # the names of annotations that do not belong to a trial
# The digests of the tags and note lines that the mirror last generated, and of the user's tags at that time.
# MLflow's UI hides tags with this prefix.
DIGESTS_TAG = "mlflow.orchestrator.digests"
USER_PREFIX = "user="  # no tag's name can contain =
# What version 0.1.0 wrote on a run, without DIGESTS_TAG.
UNRECORDED_TAGS = {"study", "arm", "seed", "stage", "trial_status", "synthetic", "superseded", "evaluation_key"}
UNRECORDED_TAGS |= {"weights", "weights_digest", "device", "reused_across", "error", "report_digest"}
NOTE_FOOTER = "The report and its tables are under Artifacts."
EARLIER_NOTE_HEADING = "*Earlier text, possibly outdated:*"  # shorter than NOTE_FOOTER, which it replaces
MAX_TAG_LENGTH = 8000  # MLflow's limit
_FILE_NAME = re.compile(r"[\w-]+")
_TAGS = TypeAdapter(dict[str, str])


def get_annotation_name(tags: Mapping[str, str]) -> str | None:
    """Return the name under which the annotations of a run or experiment are stored, if the mirror created it."""
    name = EXPERIMENT if VIEW_TAG in tags else SUMMARY if SUMMARY_TAG in tags else tags.get(KEY_TAG, "")
    return name if _FILE_NAME.fullmatch(name) else None


def is_study_experiment(name: str, tags: Mapping[str, str]) -> bool:
    return VIEW_TAG in tags and _FILE_NAME.fullmatch(name) is not None


def get_user_tags(tags: Mapping[str, str], summary: str = "") -> dict[str, str]:
    """Return the tags of a run or experiment that a user added or edited, with only the user's lines of its note.

    `summary` is the generated note of today, whose lines never count as the user's.
    """
    if DIGESTS_TAG in tags:
        generated = {name for name, value in tags.items() if _digest_tag(name, value) in tags[DIGESTS_TAG].split()}
    elif VIEW_TAG in tags:
        generated = {"synthetic"}
    elif tags.get("error") and tags.get("trial_status") == "finished":
        generated = UNRECORDED_TAGS - {"error"}
    else:
        generated = UNRECORDED_TAGS
    excluded = generated | {KEY_TAG, SUMMARY_TAG}
    user_tags = {name: value for name, value in tags.items() if name not in excluded and not name.startswith("mlflow.")}
    return user_tags | ({NOTE_TAG: note} if (note := _get_user_note(tags, summary)) else {})


def get_tag_updates(
    current: Mapping[str, str], generated: Mapping[str, str], user_tags: Mapping[str, str]
) -> dict[str, str]:
    """Return the tags to set on a run or experiment with the `current` tags. `user_tags` win over `generated`."""
    generated = {name: value for name, value in generated.items() if value or name in current}
    expected = {**generated, **user_tags}
    recorded = [(name, value) for name, value in generated.items() if name != NOTE_TAG]
    recorded += [(USER_PREFIX + name, value) for name, value in user_tags.items()]
    user_note = user_tags.get(NOTE_TAG, "")
    # A user who has replaced all of the generated note does not get it back.
    if NOTE_TAG in generated and not (user_note and user_note == current.get(NOTE_TAG)):
        expected[NOTE_TAG] = "\n\n".join(filter(None, [user_note, generated[NOTE_TAG]]))[:MAX_TAG_LENGTH]
        recorded += [(NOTE_TAG, line) for line in expected[NOTE_TAG][len(user_note) :].splitlines() if line]
    expected[DIGESTS_TAG] = " ".join(_digest_tag(name, value) for name, value in recorded)
    return {name: value for name, value in expected.items() if current.get(name) != value}


class AnnotationFiles:
    """One study's annotations in the store: a JSON file of tags for each run, and one for the experiment."""

    def __init__(self, store_root: Place, study_id: str) -> None:
        self._directory = store_root / "studies" / study_id / "annotations"
        self._tags_by_name: dict[str, dict[str, str]] = {}
        self._is_accessible = True
        self.reload()

    def reload(self) -> None:
        with self._warn_on_store_error():
            self._tags_by_name = {
                file.name.removesuffix(".json"): _parse_tags((self._directory / file.name).read())
                for file in self._directory.files()
            }
            self._is_accessible = True

    def merge(self, name: str, tags: Mapping[str, str], summary: str = "") -> dict[str, str]:
        """Store the user's changes to a run's `tags` since it was last mirrored, and return its expected user tags.

        A stored value that the run has never had comes from another run or database. It is neither replaced nor
        written over a value of the run.
        """
        user_tags, digests = get_user_tags(tags, summary), tags.get(DIGESTS_TAG, "").split()
        stored = self._tags_by_name.get(name, {})
        unseen = {key: value for key, value in stored.items() if _digest_tag(USER_PREFIX + key, value) not in digests}
        self._write(name, user_tags | unseen)
        return unseen | user_tags

    def apply_edit(self, name: str, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        """Store a user's change of the tags from `before` to `after`, including deletions."""
        stored = self._tags_by_name.get(name, {})
        unedited = {key: value for key, value in stored.items() if before.get(key) == after.get(key)}
        self._write(name, {**after, **unedited})

    def _write(self, name: str, tags: dict[str, str]) -> None:
        if tags == self._tags_by_name.get(name, {}):
            return
        self._tags_by_name[name] = tags
        if self._is_accessible:
            with self._warn_on_store_error():
                (self._directory / f"{name}.json").write(_TAGS.dump_json(tags, indent=1))

    @contextmanager
    def _warn_on_store_error(self) -> Iterator[None]:
        """MLflow's database still has the annotations, and `ui` must work without write access to a bucket."""
        try:
            with impatiently():
                yield
        except StoreError as error:
            if self._is_accessible:
                print(f"warning: new notes and tags are saved only in MLflow's database: {error}", file=sys.stderr)
            self._is_accessible = False


def _parse_tags(content: bytes | None) -> dict[str, str]:
    with suppress(ValidationError):  # a damaged file is written again from MLflow's database
        return _TAGS.validate_json(content or b"")
    return {}


def _get_user_note(tags: Mapping[str, str], summary: str) -> str:
    note, digests = tags.get(NOTE_TAG, ""), tags.get(DIGESTS_TAG, "").split()
    if SUMMARY_TAG not in tags:
        return note
    lines, generated = note.splitlines(), {NOTE_FOOTER, *summary.splitlines()} - {""}
    user_lines = [line for line in lines if line not in generated and _digest_tag(NOTE_TAG, line) not in digests]
    if user_lines == lines:
        return note
    user_note = "\n".join(user_lines).strip("\n")
    if user_note and DIGESTS_TAG not in tags:  # version 0.1.0's lines cannot be told from the user's
        return f"{EARLIER_NOTE_HEADING}\n\n{user_note}"
    return user_note


def _digest_tag(name: str, value: str) -> str:
    return digest(name, value)[:8]
