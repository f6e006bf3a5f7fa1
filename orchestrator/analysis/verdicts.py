"""From scores to verdicts, corrected for the number of contrasts and for the number of looks."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from statistics import fmean
from typing import Literal

from orchestrator.analysis.estimates import Estimate, Values, estimate
from orchestrator.analysis.looks import ALPHA, Look, Progress, Spending, spend
from orchestrator.analysis.metrics import is_about_zero
from orchestrator.analysis.power import seeds_needed
from orchestrator.analysis.question import Contrast, Question

Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
# Why there is no verdict; or, for `diverged`, why it is inconclusive.
Obstacle = Literal["no_scores", "nothing_learned", "one_replicate", "unfinished", "diverged"]


@dataclass(frozen=True)
class Evidence:
    scores: Mapping[str, Values]  # by arm
    looks: Sequence[Look | Progress] | None  # None for a table that is looked at once, at the whole 5 %
    diverged: Set[str] = frozenset()  # arms with a seed that diverged
    test_shares: Mapping[str, float] = field(default_factory=dict)  # for arms whose replicates are folds
    percent: float = 1  # what one unit of the scores is, in percent

    def test_share(self, arms: Iterable[str]) -> float:
        return max(self.test_shares.get(arm, 0) for arm in arms)

    def unlearned(self, metric: str) -> set[str]:
        """The arms that score about zero."""
        means = {arm: fmean(own.values()) for arm, own in self.scores.items() if own}
        return {arm for arm, mean in means.items() if is_about_zero(metric, mean * self.percent)}


@dataclass(frozen=True)
class Finding:
    contrast: Contrast
    estimate: Estimate | None
    verdict: Verdict | None
    obstacle: Obstacle | None
    p_adjusted: float | None
    p_equivalent_adjusted: float | None
    levels: tuple[float, ...]  # of its looks so far, with those at superseded trials first
    spending: Spending
    advice_level: float | None  # what the next look would demand of it
    margin: float | None

    @cached_property
    def seeds_needed(self) -> int | None:
        if self.estimate is None or self.advice_level is None:
            return None
        return seeds_needed(self.estimate, self.advice_level, self.margin)


def judge(question: Question, evidence: Evidence) -> list[Finding]:
    histories = [_History(contrast, evidence) for contrast in question.contrasts]
    different = holm([history.p_different() for history in histories])
    margin = question.margin
    equivalent = holm([1.0 if margin is None else history.p_equivalent(margin) for history in histories])
    unsettled = sum(p > ALPHA for p in different)  # the step at which Holm's procedure stands

    findings, unlearned = [], evidence.unlearned(question.metric)
    for history, p_different, p_equivalent in zip(histories, different, equivalent, strict=True):
        verdict, obstacle = _decide(history, p_different, p_equivalent, question, unlearned, evidence.diverged)
        advisable = verdict == "inconclusive" and not obstacle and not history.test_share
        findings.append(
            Finding(
                contrast=history.contrast,
                estimate=history.latest,
                verdict=verdict,
                obstacle=obstacle,
                p_adjusted=p_different if verdict else None,
                p_equivalent_adjusted=p_equivalent if verdict and margin is not None else None,
                levels=history.levels,
                spending=history.spending,
                advice_level=history.spending.next_level / unsettled if advisable else None,
                margin=margin,
            )
        )
    return findings


def holm(p_values: Sequence[float]) -> list[float]:
    order = sorted(range(len(p_values)), key=p_values.__getitem__)
    steps = accumulate((min(1.0, (len(order) - rank) * p_values[index]) for rank, index in enumerate(order)), max)
    return [adjusted for _, adjusted in sorted(zip(order, steps, strict=True))]


class _History:
    """One contrast's estimate at each of its looks."""

    def __init__(self, contrast: Contrast, evidence: Evidence) -> None:
        self.contrast = contrast
        self.test_share = evidence.test_share(contrast.weights)
        differences = contrast.differences(evidence.scores)
        if evidence.looks is None:
            spending = Spending(((frozenset(differences), ALPHA),), next_level=ALPHA)
        else:
            spending = spend(evidence.looks, contrast.weights)
        self.spending = spending
        self.looks: list[tuple[Estimate, float]] = []
        for replicates, level in spending.looks:
            found = estimate({own: differences[own] for own in replicates & differences.keys()}, self.test_share)
            if found is not None and found.count > 1:
                self.looks.append((found, level))
        self.latest = estimate(differences, self.test_share)
        # A verdict on fewer seeds than have finished could be at odds with the rest. So could one that has lost a seed.
        looked_at = spending.looks[-1][0] if spending.looks else frozenset()
        lost = looked_at - differences.keys() and evidence.diverged.isdisjoint(contrast.weights)
        if lost or not differences.keys() <= looked_at:
            self.looks = []

    @property
    def levels(self) -> tuple[float, ...]:
        return (*self.spending.superseded_levels, *(level for _, level in self.looks)) if self.looks else ()

    def p_different(self) -> float:
        if not self.looks:
            return 1.0
        sign = self.looks[-1][0].mean > 0
        return self._over_looks([(found.p, level) for found, level in self.looks if (found.mean > 0) == sign])

    def p_equivalent(self, margin: float) -> float:
        return self._over_looks([(found.p_equivalent(margin), level) for found, level in self.looks])

    @staticmethod
    def _over_looks(tests: Sequence[tuple[float | None, float]]) -> float:
        """On the scale of 5 %. What an earlier look settled stands, while all the seeds together still support it."""
        p_values = [(p, level) for p, level in tests if p is not None]
        return min(1.0, max(p_values[-1][0], min(p * ALPHA / level for p, level in p_values))) if p_values else 1.0


def _decide(
    history: _History,
    p_different: float,
    p_equivalent: float,
    question: Question,
    unlearned: Set[str],
    diverged: Set[str],
) -> tuple[Verdict | None, Obstacle | None]:
    found, weights = history.latest, history.contrast.weights
    if found is None:
        return None, "no_scores"
    if weights.keys() <= unlearned:
        return None, "nothing_learned"
    if not history.looks:
        return None, "one_replicate" if found.count == 1 else "unfinished"
    # A seed that diverged has no score, and leaving it out flatters its arm. So it rules out a verdict in its favour.
    diverged_sides = {weight > 0 for arm, weight in weights.items() if arm in diverged}
    if p_equivalent <= ALPHA:
        return ("inconclusive", "diverged") if diverged_sides else ("equivalent", None)
    better = (found.mean > 0) != question.lower_is_better
    if better in diverged_sides:
        return "inconclusive", "diverged"
    if p_different > ALPHA:
        return "inconclusive", None
    return "better" if better else "worse", None
