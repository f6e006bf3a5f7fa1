"""What a command on a study gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

MAIN_COLUMNS = ["arm", "reference", "metric", "difference", "p", "p_adjusted", "verdict", "ci_low", "ci_high"]


@dataclass(frozen=True, repr=False)
class Outcome:
    summary: dict[str, Any]  # what `--json` writes
    succeeded: bool  # False if a trial failed, or the run was cut short

    def __repr__(self) -> str:
        return f"<{self.summary['study']}: {self.summary.get('answer') or self.summary.get('counts')}>"

    @property
    def report(self) -> Path | None:
        return Path(path) if (path := self.summary["report"]) else None

    @property
    def trials(self) -> "DataFrame":
        """A row for each. Nested fields are columns such as `metrics.map`."""
        from pandas import json_normalize

        frame = json_normalize(self.summary["trials"])
        # A trial without scores has a null where the others have columns.
        nested = {name.partition(".")[0] for name in frame if "." in name}
        return frame.drop(columns=list(nested & set(frame))).assign(synthetic=self.summary["synthetic"])

    @property
    def contrasts(self) -> "DataFrame":
        """A row for each, with its interval as `ci_low` and `ci_high`."""
        from pandas import DataFrame

        rows = [
            {name: value for name, value in own.items() if name != "ci"}
            | dict(zip(("ci_low", "ci_high"), own["ci"] or (None, None), strict=True))
            for own in self.summary["contrasts"]
        ]
        return DataFrame(rows, columns=list(rows[0]) if rows else MAIN_COLUMNS).assign(
            synthetic=self.summary["synthetic"]
        )


class RunInterrupted(KeyboardInterrupt):
    """Raised by an interrupted run once its report is written."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(f"The run was interrupted. Its report is {outcome.report}")
        self.outcome = outcome
