"""A fault in the user's code, or weights that misfit, are refused before launch, once, and not by every trial."""

from contextlib import nullcontext

from orchestrator.planning.fixed_step import check_fixed_step
from orchestrator.planning.forking import run_forked
from orchestrator.planning.preflight import check_user_model
from orchestrator.planning.probing import checking, describe_target
from orchestrator.planning.search_plan import SearchPlan
from trainables.detectors.detector import ModelSettings
from trainables.detectors.user_model import UserModel
from trainables.errors import InputError
from trainables.tensors import Tensors
from trainables.trial import Trial


def try_model(arm: str, trial: Trial) -> str | None:
    """Returns a note on its pretrained weights, if it has any."""
    spec, classes = trial.spec, len(trial.dataset.classes)
    try:
        if isinstance(spec.model, UserModel):
            check_user_model(spec.model, classes, spec.train, trial.dataset.evaluation_splits.values())
        if trial.pretrained is None:
            return None
        return f"Pretrained weights for {arm}: {_load_pretrained(spec.model, classes, spec.seed, trial.pretrained)}"
    except InputError as error:
        raise InputError(f"arm '{arm}': {error}") from None


def _load_pretrained(model: ModelSettings, classes: int, seed: int, weights: Tensors) -> str:
    def load_weights() -> str:
        with checking(model) if isinstance(model, UserModel) else nullcontext():
            return str(model.build(classes, seed).load_pretrained(weights))

    return run_forked(load_weights, describe_target(model)) if isinstance(model, UserModel) else load_weights()


def try_search(arm: str, plan: SearchPlan) -> str | None:
    """A setting may switch on what a replay would freeze, as a chance of dropping a modality does."""
    note = try_model(arm, plan.variants[0])
    for values in plan.extremes() if isinstance(plan.variants[0].spec.model, UserModel) else ():
        trial, ((name, value),) = plan.trial(values), values.items()
        try:
            if name.startswith("model.") and isinstance(trial.spec.model, UserModel):
                check_fixed_step(trial.spec.model, len(trial.dataset.classes), trial.spec.train)
        except InputError as error:
            raise InputError(f"arm '{arm}' with {name}={value}: {error}") from None
    return note
