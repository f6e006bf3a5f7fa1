"""The keys of a trial's evaluations. They are apart from the trial's key, so a change here retrains nothing."""

from collections.abc import Iterable

from trainables.data.dataset import Dataset
from trainables.digests import digest
from trainables.evaluation.robustness_tests import TESTS
from trainables.numerics.fingerprint import EVALUATION, ROBUSTNESS


def evaluation_keys(dataset: Dataset, robustness: Iterable[str] = ()) -> dict[str, str]:
    """By split or robustness test. Each covers its data and the evaluator's code, which holds its settings."""
    code = EVALUATION.compute_fingerprint()
    keys = {name: digest(split.digest, dataset.classes, code)[:16] for name, split in dataset.evaluation_splits.items()}
    robustness_code = ROBUSTNESS.compute_fingerprint()
    return keys | {name: digest(keys["test"], TESTS[name], robustness_code)[:16] for name in robustness}
