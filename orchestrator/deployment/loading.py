"""A trial's detector, from the store alone."""

import os
import warnings

import torch
from safetensors import SafetensorError

from orchestrator.deployment.choice import Choice, choose_trial
from orchestrator.deployment.rebuilding import StoredCode, rebuild
from orchestrator.deployment.stored_inputs import stored_examples, stored_processing
from orchestrator.planning.code_change import as_files, differences
from orchestrator.planning.layers import Layer
from orchestrator.planning.typed import read_settings
from orchestrator.store.finding import open_store
from trainables.data.dataset import Levels
from trainables.errors import InputError
from trainables.inference.card import Card, Provenance
from trainables.inference.trained import TrainedDetector
from trainables.record import StoredSpec, TrialRecord, TrialState
from trainables.spec import code_fingerprint, get_recorded_versions
from trainables.tensors import Tensors
from trainables.training.settings import TrainSettings
from trainables.trial import trained_weights
from trainables.user_code import USER_PREFIX


class CodeChangedWarning(UserWarning):
    """Today's code is not the code that trained the trial."""


def load_detector(
    trial: str,
    arm: str | None = None,
    seed: int | None = None,
    *,
    store: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
    thermal_range: Levels | None = None,
) -> TrainedDetector:
    """The detector of a trial, given by its key or by its study's name. Call it with two images to get their boxes.

    Within a study, an arm or a seed that is left out is the best on validation. `thermal_range` replaces the trial's
    scale for thermal images of more than 8 bits. A trial with a user's own block runs that block's stored source.
    """
    _, opened = open_store([] if store is None else [f"store={os.fspath(store)}"])
    detector = load_choice(choose_trial(opened, trial, arm, seed), device, thermal_range)
    if caveat := code_caveat(detector.card):
        warnings.warn(caveat, CodeChangedWarning, stacklevel=2)
    return detector


def code_caveat(card: Card) -> str | None:
    if not (changed := card.provenance.changed_code):
        return None
    return (
        f"Today's code differs from the code that trained {card.provenance.key}: {', '.join(changed)}. The weights "
        "fit, but the boxes may not be those that were scored. `orchestrator predict --test-split` lets you check."
    )


def load_choice(choice: Choice, device: str | torch.device | None, thermal_range: Levels | None) -> TrainedDetector:
    record, data, state = choice.record, choice.entry.data, choice.record.read_state()
    spec, code, weights = _read_files(record, state)
    chosen_device = _device(device)
    try:
        model, network = rebuild(spec.settings, code, len(data.classes), weights, chosen_device)
    except InputError as error:
        versions = ", ".join(f"{name} {version}" for name, version in state.versions.items())
        raise InputError(
            f"The trial {record.key} cannot be loaded. {error} Use the release and the libraries that trained it "
            f"({versions}), or run its study again."
        ) from None
    train = read_settings(TrainSettings, [Layer(str(record.spec_file), spec.settings)], "train.")
    preprocessing, postprocessing = stored_processing(choice, train.imgsz)
    splits = {name: key for name, key in choice.evaluations.items() if name in ("val", "test")}
    evaluations = {name: record.read_evaluation(key, state.weights_digest) for name, key in splits.items()}
    provenance = Provenance(
        key=record.key,
        study=choice.study,
        arm=choice.arm,
        seed=spec.seed,
        chosen=choice.reason,
        data=data.label,
        data_digest=spec.data_digest,
        weights_digest=str(state.weights_digest),
        epoch=state.best_epoch,
        settings=spec.settings,
        metrics={name: own.scores.overall for name, own in evaluations.items() if own},
        trained_with=state.versions,
        loaded_with=get_recorded_versions(model),
        changed_code=as_files(differences(spec.code, code_fingerprint(model, train))),
    )
    card = Card(
        classes=data.classes,
        synthetic=data.synthetic,
        preprocessing=preprocessing.with_thermal_range(thermal_range) if thermal_range else preprocessing,
        postprocessing=postprocessing,
        provenance=provenance,
    )
    return TrainedDetector(
        card, network, chosen_device, code.running, code.files, stored_examples(choice, preprocessing)
    )


def _read_files(record: TrialRecord, state: TrialState) -> tuple[StoredSpec, StoredCode, Tensors]:
    if state.outcome != "trained":
        why = "it diverged" if state.outcome else "it was pruned, or has not finished training"
        raise InputError(f"The trial {record.key} has no weights: {why}. Choose another.")
    if not record.weights_file.exists():
        raise InputError(
            f"The trial {record.key} is damaged: its weights are missing. Restore {record.weights_file}, or run the "
            "sweep that has it as a seed, which trains it again."
        )
    try:
        spec = record.read_spec()
        names = [name.removeprefix(USER_PREFIX) for name in spec.code if name.startswith(USER_PREFIX)]
        code = StoredCode({name: (record.folder / "code" / name).read_existing() for name in names})
        return spec, code, trained_weights(record)
    except (FileNotFoundError, SafetensorError) as error:
        raise InputError(
            f"The trial {record.key} is damaged: {error}. Restore {record.folder}, or delete it to train it again."
        ) from None


def _device(given: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=given or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError):  # torch asserts that it was built for CUDA
        raise InputError(f"This machine has no device '{given}' that torch can use. Give cpu, or a GPU's.") from None
