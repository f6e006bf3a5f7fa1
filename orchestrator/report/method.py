"""How a study's results came about: its data, protocol, machines, looks and compute."""

from collections import Counter
from statistics import fmean

from orchestrator.report.durations import format_duration
from orchestrator.report.search_words import setting_text
from orchestrator.report.table import Cell, Table, number
from orchestrator.store.study_results import StudyResults


def data_table(results: StudyResults) -> Table:
    rows: list[list[Cell]] = [
        [
            f"{data.label} (synthetic)" if data.synthetic else data.label,
            f"{data.folds[0]}, the first of {len(data.folds)}" if data.folds else "",
            split,
            number(pairs, "d"),
            number(data.objects[split], "d"),
        ]
        for data in results.study.datasets
        for split, pairs in data.pairs.items()
    ]
    caption = (
        "Data. Validation pairs do not train, and choose each trial's epoch; without any, the last epoch "
        "is used. The test split chose nothing."
    )
    return Table("data", caption, ["dataset", "fold", "split", "pairs", "objects"], rows).without_empty_columns()


def settings_tables(results: StudyResults) -> list[Table]:
    settings = {arm: results.study.arms[arm].settings for arm in results.by_arm}
    for name, search in results.study.searches.items() if not settings else ():
        settings[name] = {key: own for key, own in search.arm.settings.items() if key not in search.space.dimensions}
    first, *others = settings.values()
    shared = {name: value for name, value in first.items() if all((name, value) in own.items() for own in others)}
    rest = {
        arm: ", ".join(f"{name}={setting_text(value)}" for name, value in own.items() if name not in shared)
        for arm, own in settings.items()
    }
    shared_rows = [[name, setting_text(value)] for name, value in shared.items()]
    return [
        Table(
            "arms", "Settings that not all arms share.", ["arm", "settings"], [row for row in rest.items() if row[1]]
        ),
        Table("protocol", "Settings that all arms share.", ["setting", "value"], shared_rows),
    ]


def machine_table(results: StudyResults) -> Table:
    states = {result.entry.key: result.state for result in results.trials if result.state.device}.values()
    kinds = Counter((state.device, ", ".join(map(" ".join, state.versions.items()))) for state in states)
    rows: list[list[Cell]] = [[*kind, number(count, "d")] for kind, count in kinds.items()]
    caption = f"Hardware and software. The study was run with rgbt-orchestrator {results.log.invocations[-1].version}."
    return Table("machines", caption, ["device", "versions", "trials"], rows)


def looks_table(results: StudyResults) -> Table:
    rows: list[list[Cell]] = [
        [
            finding.contrast.arm,
            finding.contrast.reference,
            number(len(finding.levels), "d"),
            ", ".join(f"{100 * level:.3g} %" for level in finding.levels),
        ]
        for finding in results.conclusions.findings
        if finding.levels
    ]
    caption = "Each time that a contrast was judged on new trials, it spent part of its 5 % chance of a false verdict."
    return Table("looks", caption, ["arm", "against", "looks", "spent at each"], rows)


def compute_table(results: StudyResults) -> Table:
    trials = {result.entry.key: result for result in results.trials if result.state.started is not None}
    asked = results.log.first_asked
    reused = {key for key, own in trials.items() if own.state.epochs and own.state.epochs[-1].ended < asked[key]}
    twins = Counter(result.entry.key for result in results.trials if result.entry.key in trials)
    spent = [own.state.seconds for key, own in trials.items() if key not in reused]
    points = [point for standing in results.searches.values() for point in standing.points if point.curve]
    others = {
        "searching, in this study or another": [point.seconds for point in points],
        "saved: pruning (estimated)": _spared_by_pruning(results),
        "saved: taken from the store": [trials[key].state.seconds for key in reused],
        "saved: shared by identical arms": [
            trials[key].state.seconds for key in (twins - Counter(twins.keys())).elements()
        ],
        "saved: seeds that looks spared (estimated)": _spared_by_looks(results),
        "saved: early stopping (estimated)": _spared_by_early_stopping(results),
    }
    rows: list[list[Cell]] = [
        [name, number(len(seconds), "d"), format_duration(sum(seconds))]
        for name, seconds in {"spent": spent, **others}.items()
        if seconds or (name == "spent" and not points)
    ]
    caption = "Compute: the time for which trials held their share of a device, with their evaluations."
    return Table("compute", caption, ["what", "trials", "time"], rows)


def _spared_by_pruning(results: StudyResults) -> list[float]:
    return [
        point.seconds * (results.study.searches[name].arm.settings["train.epochs"] / len(point.curve) - 1)
        for name, standing in results.searches.items()
        for point in standing.points
        if point.fate == "pruned"
    ]


def _spared_by_looks(results: StudyResults) -> list[float]:
    looks = results.log.look_entries
    if not looks or not looks[-1].plan or not all(result.settled for result in results.trials):
        return []
    waiting = results.conclusions.open_arms(results.by_arm.keys())
    return [
        fmean(result.state.seconds for result in trials)
        for arm, trials in results.by_arm.items()
        if arm not in waiting and not results.conclusions.nothing_learned
        for _ in range(len(trials), looks[-1].plan[-1])
    ]


def _spared_by_early_stopping(results: StudyResults) -> list[float]:
    spared = {}
    for arm in results.by_arm:
        for result in results.finished(arm):
            epochs = result.state.epochs
            if left := results.study.arms[arm].settings["train.epochs"] - len(epochs):
                spared[result.entry.key] = left * fmean(own.step_seconds + own.validation_seconds for own in epochs)
    return list(spared.values())
