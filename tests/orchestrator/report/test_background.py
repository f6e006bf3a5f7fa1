"""When the mirror's thread copies a trial."""

import time

from benchmarks.local.processes import wait_until
from orchestrator.tracking import background


def test_a_trial_is_copied_once_more_after_its_news_and_then_left_alone(monkeypatch):
    """A GPU tells of an epoch before it has stored it, and its next news may be an hour away."""
    copied = []
    monkeypatch.setattr(background, "PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(background.BackgroundMirror, "_attempt", lambda _, keys, **__: copied.append(keys))
    with background.BackgroundMirror("", None, None) as mirror:
        mirror.notify("key")
        wait_until(lambda: len(copied) >= 3, seconds=10)
        time.sleep(0.1)
    assert copied == [None, ["key"], ["key"], None]
