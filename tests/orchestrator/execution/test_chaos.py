import pytest

from benchmarks.chaos.faults import FAULTS
from benchmarks.chaos.run import run_chaos


@pytest.mark.full
def test_one_of_each_fault_changes_no_weight_and_loses_little(tmp_path):
    findings = run_chaos(len(FAULTS), seed=1, seeds=1, epochs=50, log=tmp_path / "drivers.log")
    assert findings.broken_promises == [], findings
    assert len(findings.faults) == len(FAULTS)
    assert sum(map(len, findings.losses.values())) >= 7  # the faults that end a worker did
