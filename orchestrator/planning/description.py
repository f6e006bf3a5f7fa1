"""A planned study as the store keeps it: its identity, its arms and its question."""

import re
from collections.abc import Mapping
from statistics import fmean

from orchestrator.analysis.metrics import is_miss_rate
from orchestrator.analysis.question import Question
from orchestrator.passwords import without_password
from orchestrator.planning.arms import Arm
from orchestrator.planning.contrasts import study_contrasts
from orchestrator.planning.study import Study
from orchestrator.store.entries import ArmEntry, DataEntry, StudyEntry
from trainables.digests import digest
from trainables.errors import InputError
from trainables.evaluation.scores import AREAS
from trainables.evaluation.truth import Truth
from trainables.spec import TrialSpec
from trainables.trial import Trial


def describe_study(study: Study, templates: Mapping[str, Mapping[int | None, Trial]]) -> StudyEntry:
    """`templates` hold a trial for each arm and fold."""
    trials = {name: list(own.values()) for name, own in templates.items()}
    recipes = {name: tuple(trial.spec.recipe for trial in own) for name, own in trials.items()}
    tests = {
        name: tuple((trial.dataset.test.digest, trial.dataset.classes) for trial in own) for name, own in trials.items()
    }
    for name in study.chosen:
        check_metric(study.run.metric, study.arms[name].data_label, trials[name])
    run, swept_values = study.run, study.design.swept_values
    return StudyEntry(
        id=study_id(study, recipes, tests),
        name=study.name,
        description=study.description,
        arms={
            name: describe_arm(arm, trials[name], swept_values.get(study.written_names[name]))
            for name, arm in study.arms.items()
        },
        question=Question(run.metric, is_miss_rate(run.metric), run.margin, study_contrasts(study, recipes, tests)),
        swept=study.design.swept,
    )


def study_id(study: Study, *content: object) -> str:
    datasets = dict.fromkeys("synthetic" if arm.data.synthetic else arm.data_name for arm in study.arms.values())
    readable = re.sub(r"[^\w-]", "_", "-".join([study.name, *datasets]))[:60]
    return f"{readable}-{digest(study.name, *content)[:10]}"


def check_metric(metric: str, label: str, trials: list[Trial]) -> None:
    if (size := "_" + metric.rpartition("_")[2]) not in AREAS:
        return
    low, high = AREAS[size]
    for trial in trials:
        areas = Truth.of_split(trial.dataset.test, trial.dataset.classes).objects[:, 5]
        if not ((low <= areas) & (areas <= high)).any():
            raise InputError(f"metric={metric} is undefined: {label}'s test split has no {size[1:]} object. Use map.")


def arm_settings(arm: Arm, spec: TrialSpec) -> dict[str, object]:
    settings: dict[str, object] = {"data": arm.data_name, "model": arm.model_name}
    for section, group in (arm.sections | {"train": spec.train}).items():
        settings |= {f"{section}.{name}": value for name, value in group.effective().items()}
    settings["model.weights"] = without_password(arm.model.weights)
    return settings | ({"data.fold": list(arm.folds)} if arm.folds else {})


def describe_arm(arm: Arm, trials: list[Trial], swept_value: str | None) -> ArmEntry:
    spec = trials[0].spec
    return ArmEntry(
        settings=arm_settings(arm, spec),
        code=spec.code_digest,
        reimplementation=spec.model.reimplementation,
        swept_value=swept_value,
        data=_describe_data(arm, trials),
    )


def _describe_data(arm: Arm, trials: list[Trial]) -> DataEntry:
    datasets = [trial.dataset for trial in trials]
    first = datasets[0]
    splits = first.splits
    all_pairs = [pair for split in splits.values() for pair in split.pairs]
    return DataEntry(
        name=arm.data_name,
        label=arm.data_label,
        synthetic=first.synthetic,
        classes=first.classes,
        pairs={split: len(pairs) for split, pairs in splits.items()},
        objects={split: pairs.objects for split, pairs in splits.items()},
        problems=tuple(dict.fromkeys(problem for dataset in datasets for problem in dataset.problems)),
        notes=first.notes,
        folds=arm.folds,
        test_share=fmean(len(dataset.test) / len(dataset.train) for dataset in datasets) if arm.folds else 0,
        visible_range=next((pair.rgb.levels for pair in all_pairs if pair.rgb.levels), None),
        thermal_range=next((pair.ir.levels for pair in all_pairs if pair.ir.levels), None),
    )
