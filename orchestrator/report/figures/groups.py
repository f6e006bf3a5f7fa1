"""The arms that are drawn together: those of one dataset, up to a number that a reader can take in."""

import re
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes

from orchestrator.report.figures.style import Plot, marks, plot_of
from orchestrator.store.study_results import StudyResults, score_of

MOST_ARMS = 24


@dataclass(frozen=True)
class Group:
    results: StudyResults
    dataset: str
    all_arms: list[str]
    marks: dict[str, dict[str, Any]]  # of the arms that are drawn

    @property
    def synthetic(self) -> bool:
        return self.results.study.arms[self.all_arms[0]].data.synthetic

    def file_name(self, name: str) -> str:
        datasets = list(self.results.arms_by_dataset)
        readable = re.sub(r"[^\w-]", "_", self.dataset)[:40]
        return f"{name}-{datasets.index(self.dataset) + 1}-{readable}" if len(datasets) > 1 else name

    def caption(self, text: str, *, of_all_arms: bool = False) -> str:
        if len(self.results.arms_by_dataset) > 1:
            text = f"{self.dataset}: {text}"
        if len(self.marks) < len(self.all_arms) and not of_all_arms:
            text += f" Of {len(self.all_arms)} arms, the reference and the best on validation are shown."
        return text

    def plot(self, axes: Axes, name: str, caption: str, *, of_all_arms: bool = False) -> Plot:
        caption = self.caption(caption, of_all_arms=of_all_arms)
        return plot_of(axes, self.file_name(name), caption, synthetic=self.synthetic)


def groups(results: StudyResults) -> list[Group]:
    references = {contrast.reference for contrast in results.study.question.contrasts}

    def rank(arm: str) -> tuple[bool, float]:
        found = results.estimate(arm, score_of("val", "map"))
        return arm not in references, -found.mean if found else 1

    def drawn(arms: list[str]) -> dict[str, dict[str, Any]]:
        kept = set(sorted(arms, key=rank)[:MOST_ARMS])
        return {arm: marks(position) for position, arm in enumerate(arm for arm in arms if arm in kept)}

    return [Group(results, dataset, arms, drawn(arms)) for dataset, arms in results.arms_by_dataset.items()]
