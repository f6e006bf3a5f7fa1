"""Verdicts in words."""

from collections.abc import Sequence

from orchestrator.analysis.conclusions import Conclusions
from orchestrator.analysis.metrics import metric_label
from orchestrator.analysis.power import MAX_SEEDS
from orchestrator.analysis.verdicts import Finding, Obstacle

NAMED = 4  # contrasts that the sentence names; the others are counted
OBSTACLES: dict[Obstacle, str] = {
    "no_scores": "no seed has a score for all its arms",
    "nothing_learned": "nothing learned",
    "one_replicate": "one seed gives no verdict",
    "unfinished": "some of its trials are unfinished or failed",
    "diverged": "a seed diverged, and the rest would flatter its arm",
}


def answer(conclusions: Conclusions) -> str:
    """One sentence."""
    metric, findings = metric_label(conclusions.question.metric), conclusions.findings
    if conclusions.nothing_learned:
        return f"Nothing learned: by {metric}, every arm finds next to nothing, so no winner is named."
    if not findings and conclusions.question.contrasts:
        lacking = min((own.weights.keys() - conclusions.arms.keys() for own in conclusions.question.contrasts), key=len)
        return f"There is no verdict: the nearest contrast also needs {', '.join(sorted(lacking))}."
    if not findings:
        return "There is no verdict: it takes two different arms on one test set."
    settled = [finding for finding in findings if finding.verdict not in (None, "inconclusive")]
    settled.sort(
        key=lambda finding: (finding.verdict != "better", -abs(finding.estimate.mean if finding.estimate else 0))
    )
    inconclusive = [finding for finding in findings if finding.verdict == "inconclusive"]
    unjudged = [finding for finding in findings if finding.verdict is None]

    clauses = [_verdict_clause(finding, digits(conclusions)) for finding in settled[:NAMED]]
    if settled[NAMED:]:
        clauses.append(f"{len(settled[NAMED:])} more {_is(settled[NAMED:])} settled")
    if inconclusive:
        clauses.append(f"{_differences(inconclusive)} {_is(inconclusive)} inconclusive{_advice(inconclusive)}")
    if unjudged:
        reasons = ", or ".join(dict.fromkeys(map(explanation, unjudged)))
        if not clauses:
            return f"On {metric}, no winner is named: {reasons}."
        clauses.append(f"there is no verdict on {_differences(unjudged)} ({reasons})")
    return f"On {metric}, {'; '.join(clauses)}."


def explanation(finding: Finding) -> str:
    """Why a contrast has no verdict, or no advice on seeds."""
    if finding.obstacle:
        return OBSTACLES[finding.obstacle]
    if finding.advice_level is None or finding.seeds_needed:
        return ""
    varies = finding.estimate and finding.estimate.has_spread
    return f"more than {MAX_SEEDS} seeds would be needed" if varies else "every seed gives the same difference"


def digits(conclusions: Conclusions) -> str:
    """The format of a difference, which resolves a thousandth of a percent."""
    return ".3f" if conclusions.evidence.percent == 1 else ".5f"


def _verdict_clause(finding: Finding, spec: str) -> str:
    contrast, difference = finding.contrast, finding.estimate.mean if finding.estimate else 0
    if finding.verdict == "equivalent":
        return f"{contrast.arm} is equivalent to {contrast.reference} (within ±{finding.margin:g})"
    return f"{contrast.arm} is {finding.verdict} than {contrast.reference} ({difference:+{spec}})"


def _differences(findings: Sequence[Finding]) -> str:
    references = {finding.contrast.reference for finding in findings}
    if len(references) > 1:
        return f"{len(findings)} differences"
    if len(findings) > NAMED:
        return f"the differences of {len(findings)} arms from {references.pop()}"
    *others, last = (finding.contrast.arm for finding in findings)
    subject = f"differences of {', '.join(others)} and {last}" if others else f"difference of {last}"
    return f"the {subject} from {references.pop()}"


def _is(subjects: Sequence[Finding]) -> str:
    return "is" if len(subjects) == 1 else "are"


def _advice(findings: Sequence[Finding]) -> str:
    needs = {finding.seeds_needed: finding.contrast.arm for finding in findings if finding.seeds_needed}
    if not needs:
        return ""
    fewest = min(needs)
    return f", and {fewest} seeds would give 80 % power" + (f" for {needs[fewest]}" if len(findings) > 1 else "")
