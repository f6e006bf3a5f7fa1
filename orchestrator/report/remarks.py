"""All that a reader of a study's verdicts must know: what is missing from them, and what would mislead."""

from orchestrator.analysis.metrics import metric_label
from orchestrator.analysis.question import Question
from orchestrator.report.contrasts import replicates_are
from orchestrator.report.search_remarks import search_remarks
from orchestrator.report.trial_words import describe_outcome
from orchestrator.store.results import describe_missing_weights
from orchestrator.store.study_results import StudyResults

SYNTHETIC_NOTICE = "The data is synthetic: these scores show that the tools work, and nothing about the methods."


def remarks(results: StudyResults) -> list[str]:
    study, trials, timing = results.study, results.trials, results.timing
    lines = [SYNTHETIC_NOTICE] if study.synthetic else []
    lines += search_remarks(results)
    lines += [f"{result.entry.label} {describe_outcome(result)}" for result in trials if result.faulty]
    if unfinished := sum(not (result.settled or result.faulty or result.weights_missing) for result in trials):
        lines.append(f"{unfinished} of {len(trials)} trials are unfinished. The command that began them resumes them.")
    if labels := [result.entry.label for result in trials if result.weights_missing]:
        lines.append(f"In this study, {describe_missing_weights(labels)}")
    lines += _describe_earlier_looks(results)
    lines += dict.fromkeys(
        f"The question changed after results were seen, and the verdicts do not allow for that. {change}"
        for look in results.log.look_entries
        if trials and (change := _change(look.question, study.question))
    )
    if reused := [result.entry for result in trials if result.entry.reused_across]:
        changed = ", ".join(sorted({name for entry in reused for name in entry.reused_across}))
        lines.append(f"on_code_change=reuse: {len(reused)} of the trials were trained before changes to {changed}.")
    lines += [f"These arms come out identical, and share their trials: {', '.join(arms)}." for arms in _twins(results)]
    if len(devices := {result.state.device for result in trials} - {None}) > 1:
        lines.append(f"The trials were trained on {len(devices)} kinds of device.")
    if any(study.arms[arm].reimplementation for arm in results.by_arm):
        lines.append("† A re-implementation from the method's description, not its authors' code.")
    if timing:
        lines.append(f"Latency is of one pair in fp32, without NMS, on: {timing.device}.")
    if timing and not timing.idle:
        lines.append("Something else was using that device, so latency is too high. The same command times it again.")
    return lines


def _describe_earlier_looks(results: StudyResults) -> list[str]:
    """Explain why a verdict rests on few seeds, or meets a stricter level than the first look's."""
    judged = [finding for finding in results.conclusions.findings if finding.verdict]
    arms = {arm for finding in judged for arm in finding.contrast.weights}
    lines = []
    if any(not result.has_outcome and result.entry.arm in arms for result in results.trials):
        lines.append("A verdict rests on fewer seeds than were asked for.")
    if counts := sorted({count for finding in judged for count in finding.spending.abandoned_counts}):
        lines.append(
            f"A command for {' or '.join(map(str, counts))} {replicates_are(results.conclusions)} stopped after some "
            "test scores were visible, and the number was then changed. The adjusted p accounts for that look."
        )
    if any(finding.spending.superseded_levels for finding in judged):
        winners = {None, *(arm.point for arm in results.study.arms.values())}
        has_earlier_winner = any(entry.point not in winners for entry in results.log.superseded)
        subject = "An earlier winner" if has_earlier_winner else "An earlier version of an arm"
        lines.append(f"{subject} was also put to the test split. The adjusted p accounts for that look.")
    return lines


def _change(before: Question, now: Question) -> str:
    if before.metric != now.metric:
        return f"The metric was {metric_label(before.metric)}."
    if before.margin != now.margin:
        return "There was no margin." if before.margin is None else f"The margin was ±{before.margin:g}."
    if {frozenset(own.weights) for own in before.contrasts} != {frozenset(own.weights) for own in now.contrasts}:
        return f"Arms were compared with {', '.join(dict.fromkeys(own.reference for own in before.contrasts))}."
    return ""


def _twins(results: StudyResults) -> list[tuple[str, ...]]:
    sharers: dict[tuple[str, str], list[str]] = {}
    for arm, trials in results.by_arm.items():
        for result in trials:
            sharers.setdefault((result.entry.key, result.entry.evaluations["test"]), []).append(arm)
    return list(dict.fromkeys(tuple(arms) for arms in sharers.values() if len(arms) > 1))
