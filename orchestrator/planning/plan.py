"""From a study to its trials and their keys."""

from dataclasses import dataclass, replace
from functools import cache

from orchestrator.planning.arms import Arm
from orchestrator.planning.code_change import choose_reuses, find_predecessors
from orchestrator.planning.description import describe_study
from orchestrator.planning.study import Study
from orchestrator.planning.tracing import trace_model
from orchestrator.planning.weights import fetch_pretrained, weights_source
from orchestrator.store.entries import StudyEntry, TrialEntry
from orchestrator.store.store import Store
from trainables.data.loading import load_dataset
from trainables.evaluation.keys import evaluation_keys
from trainables.spec import TrialSpec, code_fingerprint
from trainables.trial import Trial


@dataclass(frozen=True)
class Plan:
    study: StudyEntry
    trials: dict[TrialEntry, Trial]  # seed by seed, so that an interrupted study is balanced across arms
    changed_code: tuple[str, ...]  # why trials that are in the store train again


class TrialMaker:
    """Turns arms into trials, and reads each dataset and each set of weights once."""

    def __init__(self, store: Store, *, gpu: bool, is_fp16_reliable: bool = True) -> None:
        self.store, self._use_fp16 = store, gpu and is_fp16_reliable
        self._dataset_of, self._pretrained_of = cache(load_dataset), cache(fetch_pretrained)

    def by_fold(self, arm: Arm, seed: int = 0, robustness: tuple[str, ...] = ()) -> dict[int | None, Trial]:
        datasets = {fold: self._dataset_of(reader) for fold, reader in arm.data_by_fold().items()}
        source = weights_source(arm.model)
        pretrained = self._pretrained_of(source) if source else None
        digest, tensors = (pretrained.digest, pretrained.tensors) if pretrained else (None, None)
        model, train = arm.model.simplest(), arm.train.resolve_precision(use_fp16=self._use_fp16)
        trials = {}
        for fold, dataset in datasets.items():
            traced = trace_model(model, len(dataset.classes), train.imgsz, pretrained)
            spec = TrialSpec(traced, train, seed, dataset.training_digest, digest, code_fingerprint(traced, train))
            keys = evaluation_keys(dataset, robustness)
            trials[fold] = Trial(spec, self.store.trial(spec.key), dataset, tensors, keys)
        return trials


def make_plan(study: Study, maker: TrialMaker) -> Plan:
    store = maker.store
    templates = {name: maker.by_fold(arm, robustness=study.run.robustness) for name, arm in study.arms.items()}
    folds = dict.fromkeys(fold for name in study.chosen for fold in templates[name])
    specs = {
        (name, seed, fold): replace(templates[name][fold].spec, seed=seed)
        for seed in study.run.seeds
        for fold in folds
        for name in study.chosen
        if fold in templates[name]
    }
    predecessors = find_predecessors(list(specs.values()), store)
    reuses = choose_reuses(predecessors, study.run.on_code_change)
    trials = {}
    for (name, seed, fold), spec in specs.items():
        reuse = reuses.get(spec.key)
        trial = replace(templates[name][fold], spec=spec, record=store.trial(reuse.key if reuse else spec.key))
        entry = TrialEntry(
            arm=name,
            seed=seed,
            fold=fold,
            key=trial.record.key,
            code=spec.code_digest,
            evaluations=trial.evaluation_keys,
            reused_across=reuse.changed if reuse else (),
        )
        trials[entry] = trial
    changed = {name for key, found in predecessors.items() if key not in reuses for name in found.changed}
    return Plan(describe_study(study, templates), trials, tuple(sorted(changed)))
