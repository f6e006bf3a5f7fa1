"""How one trial ended, in words."""

from orchestrator.report.table import cell_text, number
from orchestrator.store.results import TrialResult


def describe_outcome(result: TrialResult) -> str:
    if result.faulty and result.status == "finished":
        return f"failed a robustness test: {result.state.error}"
    if result.status != "finished" or result.test is None:
        return f"{result.status}: {result.state.error}" if result.state.error else result.status
    whole, at_half = (cell_text(number(result.test.scores.overall[metric])) for metric in ("map", "map50"))
    epochs = f"epoch {result.state.best_epoch} of {result.epoch_count}"
    return f"finished, test mAP {whole}, mAP50 {at_half} ({epochs})"
