"""A study's answer: its verdicts or, for a search that has none, why not."""

from orchestrator.report.answer import answer
from orchestrator.report.search_words import accuracy_label
from orchestrator.search.standing import Standing
from orchestrator.store.study_results import StudyResults


def headline(results: StudyResults) -> str:
    if not results.searches or is_confirming(results):
        return _answer_study(results)
    if is_searching(results):
        return "The search is unfinished, so there is no verdict yet."
    standings = [own for own in results.searches.values() if own.points]
    if not (named := [own for own in standings if own.best]):
        return f"No best point is named: {', or '.join(dict.fromkeys(map(why_no_best, standings)))}."
    return f"The search found no gain: {why_no_gain(named[0])}."


def _answer_study(results: StudyResults) -> str:
    if not results.incomplete_count:
        return answer(results.conclusions)
    done_count = len(results.trials) - results.incomplete_count
    progress = f"The study is incomplete, with {done_count} of {len(results.trials)} trials done"
    if any(finding.verdict for finding in results.conclusions.findings):
        return f"{progress}. {answer(results.conclusions)}"
    return f"{progress}, so there is no verdict yet."


def is_confirming(results: StudyResults) -> bool:
    return any(result.entry.point for result in results.trials)


def is_searching(results: StudyResults) -> bool:
    return any(search.due or results.searches[name].is_running for name, search in results.study.searches.items())


def why_no_gain(standing: Standing) -> str:
    if standing.settings.cost and standing.settings.min_score:
        return "no point that is cheaper than the defaults reaches search.min_score"
    return f"no point is better than the defaults by {accuracy_label(standing.settings)}"


def why_no_best(standing: Standing) -> str:
    fates = {point.fate for point in standing.points}
    if standing.learned:
        return f"no point reaches search.min_score={standing.settings.min_score:g}"
    if "finished" in fates:
        return "nothing learned, and every point that finished scores about 0"
    if fates <= {"over_limit"}:
        return "every point is over a limit"
    return "no point finished"
