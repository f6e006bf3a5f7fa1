"""Simulate users who stop a study early, or replace an arm, until it shows a verdict. No arm has any true effect."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

import numpy as np

from orchestrator.analysis.estimates import Replicate
from orchestrator.analysis.looks import Look, Progress, Replicates
from orchestrator.analysis.question import Contrast, Question
from orchestrator.analysis.verdicts import Evidence, judge
from orchestrator.report.columns import format_columns

ARMS = ("base", "new")
QUESTION = Question("map", False, None, (Contrast.between("new", "base"),))

# Yields the evidence of each verdict that a user could choose to see.
Scenario = Callable[[np.random.Generator], Iterator[Evidence]]


def _get_seeds(count: int) -> dict[str, Replicates]:
    return dict.fromkeys(ARMS, frozenset(map(Replicate, range(count))))


def _draw_scores(random: np.random.Generator, count: int) -> dict[Replicate, float]:
    return {Replicate(seed): score for seed, score in enumerate(random.normal(50, size=count).tolist())}


def stop_early(random: np.random.Generator, requested: int, final: int) -> Iterator[Evidence]:
    """Watch `requested` seeds finish, ready to rerun with those done. Then add one at a time, up to `final`."""
    scores = {arm: _draw_scores(random, final) for arm in ARMS}
    for count in range(2, final + 1):
        events: list[Look | Progress] = [Look(_get_seeds(seeds)) for seeds in range(min(count, requested), count + 1)]
        if count < requested:
            events.insert(0, Progress(_get_seeds(requested), _get_seeds(count)))
        yield Evidence({arm: dict(list(scores[arm].items())[:count]) for arm in ARMS}, events)


def replace_arm(random: np.random.Generator, version_count: int, seed_count: int) -> Iterator[Evidence]:
    """Confirm one search winner or code version after another against the same reference trials."""
    base, seeds = _draw_scores(random, seed_count), _get_seeds(seed_count)
    earlier: list[Look] = []
    for version in range(version_count):
        yield Evidence({"base": base, "new": _draw_scores(random, seed_count)}, [*earlier, Look(seeds)])
        earlier.append(Look({"base": seeds["base"]}, superseded={"new": (f"version {version}", seeds["new"])}))


SCENARIOS: dict[str, Scenario] = {
    "9 seeds, stopped at any count": partial(stop_early, requested=9, final=9),
    "9 seeds, stopped at any count or extended to 15": partial(stop_early, requested=9, final=15),
    "five winners or versions, 3 seeds each": partial(replace_arm, version_count=5, seed_count=3),
}


def measure_false_verdicts(scenario: Scenario, study_count: int, *, corrected: bool = True) -> float:
    """Return the share of studies that show a verdict. Unless `corrected`, only looks at the current trials count."""
    random = np.random.default_rng(0)

    def has_verdict(evidence: Evidence) -> bool:
        if not corrected:
            looks = [Look(event.replicates) for event in evidence.looks or () if isinstance(event, Look)]
            evidence = Evidence(evidence.scores, looks)
        return judge(QUESTION, evidence)[0].verdict in ("better", "worse")

    return fmean(any(map(has_verdict, scenario(random))) for _ in range(study_count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=10_000)
    study_count = parser.parse_args().studies
    rows = [["", "false verdicts", "without the rule"]]
    for name, scenario in SCENARIOS.items():
        shares = [measure_false_verdicts(scenario, study_count, corrected=corrected) for corrected in (True, False)]
        rows.append([name, *(f"{share:.1%}" for share in shares)])
    print(format_columns(rows))


if __name__ == "__main__":
    main()
