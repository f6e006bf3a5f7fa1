"""The ordinary study with which searches end: their winners, on fresh seeds, judged on test."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from orchestrator.planning.description import check_metric, study_id
from orchestrator.planning.designs import Design
from orchestrator.planning.plan import Plan, TrialMaker, make_plan
from orchestrator.planning.search_plan import SearchPlan
from orchestrator.planning.study import Study
from orchestrator.search.point import Point

DEFAULT, TUNED = "default", "tuned"


def confirmation_plan(
    study: Study,
    searches: Mapping[str, SearchPlan],
    winners: Mapping[str, Point],
    due: Collection[str],
    maker: TrialMaker,
) -> Plan:
    """It has no trials while a search is due, or where no winner has anything to be compared with."""
    for name in study.chosen:
        check_metric(study.run.metric, study.arms[name].data_label, searches[name].variants[:1])
    confirm = _against_each_other if study.search and study.search.has_rivals else _against_defaults
    confirming, won = confirm(study, searches, winners)
    plan = make_plan(replace(confirming, chosen=()) if due else confirming, maker)
    # Neither a larger budget nor another winner makes it another study.
    tests = {name: search.variants[0].dataset.test.digest for name, search in searches.items()}
    changes = {
        "id": study_id(study, {name: search.recipe for name, search in searches.items()}, tests),
        "arms": {name: arm.model_copy(update={"point": won.get(name)}) for name, arm in plan.study.arms.items()},
        "searches": {name: search.entry.model_copy(update={"due": name in due}) for name, search in searches.items()},
    }
    trials = {entry.model_copy(update={"point": won.get(entry.arm)}): own for entry, own in plan.trials.items()}
    changed = sorted({*plan.changed_code, *(name for search in searches.values() for name in search.changed_code)})
    return Plan(plan.study.model_copy(update=changes), trials, tuple(changed))


def _against_defaults(
    study: Study, searches: Mapping[str, SearchPlan], winners: Mapping[str, Point]
) -> tuple[Study, dict[str, str]]:
    """Returns the study, and the winning trial's key for each tuned arm."""
    arms, written, won, chosen = {}, {}, {}, []
    for name, search in searches.items():
        prefix = name.removesuffix(study.written_names[name])  # its dataset's label, if there are several
        arms[prefix + DEFAULT], written[prefix + DEFAULT] = search.layers.arm, DEFAULT
        if name in winners and winners[name].number:
            arms[prefix + TUNED], written[prefix + TUNED] = search.layers.at(winners[name].values), TUNED
            won[prefix + TUNED] = winners[name].key
            chosen += [prefix + DEFAULT, prefix + TUNED]
    run = study.run.model_copy(update={"reference": (DEFAULT,)})
    return replace(study, arms=arms, written_names=written, chosen=tuple(chosen), run=run, design=Design({})), won


def _against_each_other(
    study: Study, searches: Mapping[str, SearchPlan], winners: Mapping[str, Point]
) -> tuple[Study, dict[str, str]]:
    arms = study.arms | {name: searches[name].layers.at(point.values) for name, point in winners.items()}
    chosen = tuple(name for name in study.chosen if name in winners)
    return replace(study, arms=arms, chosen=chosen), {name: point.key for name, point in winners.items()}
