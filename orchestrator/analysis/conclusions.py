"""All that follows from a table of scores, whether a study's or anyone's."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property

from orchestrator.analysis.estimates import Estimate, Values, estimate
from orchestrator.analysis.question import Contrast, Question
from orchestrator.analysis.verdicts import Evidence, Finding, judge


@dataclass(frozen=True)
class Exploration:
    """A contrast on a metric other than the primary one. It is not corrected, and gets no verdict."""

    contrast: Contrast
    metric: str
    estimate: Estimate


@dataclass(frozen=True)
class Conclusions:
    question: Question
    evidence: Evidence
    other_scores: Mapping[str, Mapping[str, Values]]  # by metric, then by arm

    @cached_property
    def arms(self) -> dict[str, Estimate | None]:
        return {arm: estimate(own, self.evidence.test_share([arm])) for arm, own in self.evidence.scores.items()}

    @cached_property
    def findings(self) -> list[Finding]:
        """For the contrasts whose arms have all been asked for."""
        findings = judge(self.question, self.evidence)
        return [finding for finding in findings if finding.contrast.weights.keys() <= self.evidence.scores.keys()]

    def open_arms(self, among: Set[str]) -> set[str]:
        """Those of the contrasts among these arms that more seeds could settle."""
        unsettled = (
            finding.contrast.weights.keys()
            for finding in self.findings
            if (finding.verdict, finding.obstacle) in (("inconclusive", None), (None, "unfinished"))
        )
        return {arm for arms in unsettled if arms <= among for arm in arms}

    @property
    def nothing_learned(self) -> bool:
        """Whether every arm has scores, and they are about zero."""
        arms = self.evidence.scores.keys()
        return bool(arms) and arms == self.evidence.unlearned(self.question.metric)

    @cached_property
    def explorations(self) -> list[Exploration]:
        return [
            Exploration(contrast, metric, found)
            for contrast in (finding.contrast for finding in self.findings)
            for metric, own in self.other_scores.items()
            if (found := estimate(contrast.differences(own), self.evidence.test_share(contrast.weights)))
        ]
