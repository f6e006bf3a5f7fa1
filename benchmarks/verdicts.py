"""Simulate studies, to measure false verdicts, power, and the seeds that looks save."""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from orchestrator.analysis.estimates import Replicate
from orchestrator.analysis.looks import Look
from orchestrator.analysis.question import Contrast, Question
from orchestrator.analysis.verdicts import Evidence, Finding, judge
from orchestrator.report.columns import format_columns

MOST_SEEDS = 30

# Given the seeds so far and the latest findings: how many seeds to have next, or None to stop.
Habit = Callable[[int, Sequence[Finding]], int | None]


def in_steps(*stops: int) -> Habit:
    return lambda seeds, _: next((stop for stop in stops if stop > seeds), None)


def as_advised(seeds: int, findings: Sequence[Finding]) -> int | None:
    advice = min((finding.seeds_needed or MOST_SEEDS for finding in findings), default=3)
    return min(advice, MOST_SEEDS) if seeds < MOST_SEEDS else None


@dataclass(frozen=True)
class Scenario:
    arms: int
    habit: Habit
    plan: tuple[int, ...] = ()
    corrected: bool = True  # otherwise each look is judged as if it were the only one


SCENARIOS = {
    "3 seeds": Scenario(2, in_steps(3)),
    "9 seeds": Scenario(2, in_steps(9)),
    "9 seeds, six arms": Scenario(6, in_steps(9)),
    "looks=[3,6,9]": Scenario(2, in_steps(3, 6, 9), plan=(3, 6, 9)),
    "looks=[3,6,9], six arms": Scenario(6, in_steps(3, 6, 9), plan=(3, 6, 9)),
    "by hand, one at a time from 3 to 12": Scenario(2, in_steps(*range(3, 13))),
    "by hand, as advised, up to 30": Scenario(2, as_advised),
    "uncorrected, one at a time from 3 to 12": Scenario(2, in_steps(*range(3, 13)), corrected=False),
}


@dataclass(frozen=True)
class Outcome:
    decided: float  # the share of studies that ever showed a `better` or a `worse`
    found: float  # the share of contrasts that ended as `better`
    seeds: float  # trials an arm, on average


def simulate(scenario: Scenario, effect: float, studies: int, seed: int = 0) -> Outcome:
    """`effect` is every arm's true gain over the reference, in SDs of the paired difference."""
    random = np.random.default_rng(seed)
    arms = [f"arm{index}" for index in range(scenario.arms)]
    question = Question("map", False, None, tuple(Contrast.between(arm, arms[0]) for arm in arms[1:]))
    replicates = [Replicate(index) for index in range(MOST_SEEDS)]
    decided, found, seeds_used = [], [], []
    for _ in range(studies):
        # A seed's luck is shared by its arms, and each adds noise of its own.
        table = random.normal(50, size=MOST_SEEDS) + random.normal(0, math.sqrt(0.5), (len(arms), MOST_SEEDS))
        table[1:] += effect
        counts, looks, ever = dict.fromkeys(arms, 0), [], False
        seeds, open_arms = 0, set(arms)
        undecided: list[Finding] = []
        while open_arms and (more := scenario.habit(seeds, undecided)):
            seeds = more
            counts |= dict.fromkeys(open_arms, seeds)
            looks.append(Look(dict.fromkeys(open_arms, frozenset(replicates[:seeds])), scenario.plan))
            scores = {
                arm: dict(zip(replicates, row[: counts[arm]].tolist(), strict=False))
                for arm, row in zip(arms, table, strict=True)
            }
            findings = judge(question, Evidence(scores, looks if scenario.corrected else None))
            undecided = [finding for finding in findings if finding.verdict == "inconclusive"]
            open_arms = {arm for finding in undecided for arm in finding.contrast.weights}
            ever |= len(undecided) < len(findings)
        decided.append(ever)
        found.append(fmean(finding.verdict == "better" for finding in findings))
        seeds_used.append(fmean(counts.values()))
    return Outcome(fmean(decided), fmean(found), fmean(seeds_used))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=10_000)
    studies = parser.parse_args().studies
    effects = (1, 2, 4)
    rows = [["", "false verdicts", *(f"effect {effect} SD: power, seeds" for effect in effects)]]
    for name, scenario in SCENARIOS.items():
        outcomes = [simulate(scenario, effect, studies) for effect in effects]
        false = simulate(scenario, 0, studies).decided
        rows.append([name, f"{false:.1%}", *(f"{outcome.found:.0%}, {outcome.seeds:.1f}" for outcome in outcomes)])
    print(format_columns(rows))


if __name__ == "__main__":
    main()
