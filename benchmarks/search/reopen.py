"""The time to reopen a finished search of 2,000 invented trials: `python -m benchmarks.search.reopen`."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.invented_results import imitate, train_briefly
from orchestrator.execution.stored_search import StoredSearch
from orchestrator.planning.plan import TrialMaker
from orchestrator.planning.search_plan import SearchPlan
from orchestrator.planning.study import resolve_study
from orchestrator.search.point import Point
from orchestrator.store.store import Store
from search_spaces.space import Dimension, Value
from trainables.storage.disk import DiskPlace

STUDY = "search_sim_pcsr"


def invent_search(store: Store, overrides: list[str], trials: int, scratch: Path) -> None:
    """The defaults win, so that nothing is left to confirm."""
    search = resolve_study(STUDY, overrides).search
    assert search is not None
    (arm,) = search.arms
    plan = SearchPlan(search.arms[arm], search.spaces[arm], search.settings, TrialMaker(store, gpu=False), "stop")
    stored, real, luck = StoredSearch(plan, 1), train_briefly(plan.trial({}), scratch), random.Random(0)

    def pick(_: str, own: Dimension) -> Value:
        return own.level(luck.randrange(int(own.count))) if own.step else luck.uniform(own.low, own.high)

    store.create()
    with plan.record.lease.take() as held:
        stored.take_over(held)
        for number in range(trials):
            values = plan.space.draw(pick) if number else plan.defaults
            stored.course.points.append(point := Point(number=number, values=values, key="", asked=time.time()))
            stored.unfinished.append(point)
            _, trial = stored.next_open() or sys.exit("no point is open")
            imitate(real, trial, luck.uniform(20, 60) if number else 70)
            stored.catch_up(point, trial)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--epochs", type=int, default=16)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        overrides = [f"store={folder}/store", f"train.epochs={arguments.epochs}", f"search.trials={arguments.trials}"]
        invent_search(Store(DiskPlace(Path(folder, "store"))), overrides, arguments.trials, Path(folder, "scratch"))
        steps = {
            "the first report, and filling MLflow": [],
            "the same command again": [],
            "planning one more point": [f"search.trials={arguments.trials + 1}", "--plan"],
        }
        for name, more in steps.items():
            command, started = [sys.executable, "-m", "orchestrator.sweep", STUDY, *overrides, *more], time.monotonic()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(f"{name}: {time.monotonic() - started:.1f} s", flush=True)


if __name__ == "__main__":
    main()
