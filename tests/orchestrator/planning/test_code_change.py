import pytest

from orchestrator.planning.code_change import CHEAP_SECONDS, CodeChange, StaleWork, check_retraining
from trainables.errors import InputError

STORED = {"torch": "2.14", "user:block.py": "a"}
USERS_EDIT = STORED | {"user:block.py": "b", "user:table.json": "c"}
NEWLY_KEYED_FILE = STORED | {"user:table.json": "c"}
UPGRADE = STORED | {"numerics:yolo": "2"}
LOCAL_EDIT = STORED | {"local:trainables.training.loop": "d"}


def check_change(planned, seconds, on_code_change):
    check_retraining([StaleWork(CodeChange.between(STORED, planned), seconds / 2)] * 2, on_code_change)


@pytest.mark.parametrize(
    ("planned", "named"),
    [(NEWLY_KEYED_FILE, "table.json"), (UPGRADE, "the numerics of yolo"), (LOCAL_EDIT, "trainables/training/loop.py")],
)
def test_by_default_costly_retraining_stops_and_cheap_retraining_does_not(planned, named):
    check_change(planned, CHEAP_SECONDS - 1, "auto")
    check_change(planned, CHEAP_SECONDS, "retrain")
    with pytest.raises(InputError, match=f"2 stored trials .* alone: {named}. .* 10 min"):
        check_change(planned, CHEAP_SECONDS, "auto")


def test_a_users_edit_retrains_by_default_and_stops_on_request():
    check_change(USERS_EDIT, 100 * CHEAP_SECONDS, "auto")
    with pytest.raises(InputError, match=r"block\.py, table\.json"):
        check_change(USERS_EDIT, 1, "stop")
