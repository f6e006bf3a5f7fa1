"""The tables of a study's scores."""

from collections.abc import Mapping

from orchestrator.analysis.metrics import LABELS, metric_label
from orchestrator.report.contrasts import replicates_are
from orchestrator.report.table import Cell, Interval, Mean, Table, number
from orchestrator.store.study_results import Reading, StudyResults, score_of
from trainables.evaluation.robustness_tests import TESTS


def arm_label(results: StudyResults, arm: str) -> str:
    return f"{arm} †" if results.study.arms[arm].reimplementation else arm


def results_table(results: StudyResults) -> Table:
    """The one for a paper."""
    primary, *others = dict.fromkeys([results.study.question.metric, "map", "map50"])
    milliseconds = results.timing.milliseconds if results.timing else {}
    rows: list[list[Cell]] = []
    for arm, trials in results.by_arm.items():
        found, size, latency = results.conclusions.arms[arm], results.complexity(arm), milliseconds.get(arm)
        rows.append(
            [
                arm_label(results, arm),
                f"{len(results.finished(arm))} of {len(trials)}",
                Mean.of(found),
                Interval.of(found),
                *(Mean.of(results.estimate(arm, score_of("test", metric))) for metric in others),
                Mean.of(results.estimate(arm, score_of("val", "map"))),
                number(size.parameters / 1e6 if size else None),
                number(size.gflops if size else None, ".4g"),
                number(latency),
                number(latency and 1000 / latency, ".1f"),
            ]
        )
    header = ["arm", "trials", f"test {LABELS[primary]}", "95 % CI", *(f"test {LABELS[metric]}" for metric in others)]
    header += ["val mAP50:95", "params (M)", "GFLOPs", "latency (ms)", "FPS"]
    return Table("results", _caption(results, "Accuracy and cost"), header, rows).without_empty_columns()


def seed_table(results: StudyResults) -> Table:
    """`orchestrator compare` reads its CSV."""
    metrics = list(dict.fromkeys([results.study.question.metric, "map", "map50", "miss_rate"]))
    rows: list[list[Cell]] = [
        [
            arm,
            number(own.entry.fold, "d"),
            number(own.entry.seed, "d"),
            own.status,
            *(number(score_of("test", metric)(own)) for metric in metrics),
            number(score_of("val", "map")(own)),
            number(own.state.best_epoch, "d"),
            own.entry.key,
        ]
        for arm, trials in results.by_arm.items()
        for own in trials
    ]
    header = ["arm", "fold", "seed", "status", *map(metric_label, metrics), "val mAP50:95", "chosen epoch", "key"]
    return Table("seeds", "Each trial's scores on the test split.", header, rows).without_empty_columns()


def size_table(results: StudyResults) -> Table:
    readings = {label: score_of("test", metric) for metric, label in LABELS.items() if metric not in ("map", "map50")}
    return _means(results, "sizes", "Exploratory: AP by object size, and miss rates", readings)


def class_table(results: StudyResults) -> Table:
    classes = [name for data in results.study.datasets for name in data.classes]
    readings = {name: score_of("test", "map", name) for name in classes}
    return _means(results, "classes", "Exploratory: AP50:95 by class", readings)


def robustness_table(results: StudyResults) -> Table:
    """A row a test, since there are more tests than arms. It has no rows if none was run."""
    arms = [arm for arm, trials in results.by_arm.items() if any(result.robustness for result in trials)]
    tests = [name for name in TESTS if any(name in result.robustness for result in results.trials)]
    rows: list[list[Cell]] = [
        [title, *(Mean.of(results.estimate(arm, score_of(name, "map50"))) for arm in arms)]
        for title, name in ({"clean": "test"} | dict(zip(tests, tests, strict=True))).items()
    ]
    header = ["test mAP50", *(arm_label(results, arm) for arm in arms)]
    return Table("robustness", _caption(results, "Exploratory: mAP50 under faults"), header, rows if tests else [])


def _means(results: StudyResults, name: str, title: str, readings: Mapping[str, Reading]) -> Table:
    rows: list[list[Cell]] = [
        [arm_label(results, arm), *(Mean.of(results.estimate(arm, read)) for read in readings.values())]
        for arm in results.by_arm
        if results.finished(arm)
    ]
    return Table(name, _caption(results, title), ["arm", *readings], rows).without_empty_columns()


def _caption(results: StudyResults, title: str) -> str:
    caption = f"{title}. Scores are in percent: mean ± SD over {replicates_are(results.conclusions)}."
    marked = any(results.study.arms[arm].reimplementation for arm in results.by_arm)
    return caption + (" † marks a re-implementation." if marked else "")
