"""Which of a study's arms are compared with which."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace

from orchestrator.analysis.estimates import NO_SPREAD
from orchestrator.analysis.question import Contrast
from orchestrator.planning.study import Study


def study_contrasts(
    study: Study, trained_as: Mapping[str, Hashable], tested_on: Mapping[str, Hashable]
) -> tuple[Contrast, ...]:
    """The written contrasts on each dataset, wherever their arms share a test set and are not the same trials."""
    names: dict[str, dict[str, str]] = defaultdict(dict)  # by dataset, then by written name
    for name, arm in study.arms.items():
        names[arm.data_label][study.written_names[name]] = name

    contrasts, written = [], _written_contrasts(study)
    for label, own in names.items():
        for contrast in written:
            if not contrast.weights.keys() <= own.keys():
                continue
            weights = {own[arm]: weight for arm, weight in contrast.weights.items()}
            if len({tested_on[arm] for arm in weights}) > 1 or _cancels(weights, trained_as):
                continue
            if contrast.kind == "pair":
                contrasts.append(Contrast.between(*weights))
            else:
                prefix = f"{label}/" if len(names) > 1 else ""
                contrasts.append(replace(contrast, arm=prefix + contrast.arm, weights=weights))
    return tuple(contrasts)


def _written_contrasts(study: Study) -> list[Contrast]:
    """The design's own. Then, against the reference: every arm if the study names one, or else the arms left over."""
    design, arms = study.design, list(dict.fromkeys(study.written_names.values()))
    references = dict.fromkeys(study.run.reference or [design.reference or arms[0]])
    covered = set() if study.run.reference else {arm for contrast in design.contrasts for arm in contrast.weights}
    pairs = [
        Contrast.between(arm, reference)
        for reference in references
        for arm in arms
        if arm not in references and not {arm, reference} <= covered
    ]
    made = [contrast.weights.keys() for contrast in design.contrasts]
    return [*design.contrasts, *(pair for pair in pairs if pair.weights.keys() not in made)]


def _cancels(weights: Mapping[str, float], trained_as: Mapping[str, Hashable]) -> bool:
    totals: dict[Hashable, float] = defaultdict(float)
    for arm, weight in weights.items():
        totals[trained_as[arm]] += weight
    return all(abs(total) < NO_SPREAD for total in totals.values())
