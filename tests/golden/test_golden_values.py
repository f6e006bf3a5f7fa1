"""A change of numerics must come with a new numerics version, or stale trials would be reused."""

import pytest

from tests.golden.lock import describe_change, find_changed_values, read_golden
from tests.golden.probes import PROBES
from trainables.numerics.versions import NUMERICS_VERSIONS


@pytest.mark.parametrize("name", PROBES)
def test_results_match_the_golden_values_of_their_numerics_versions(name):
    probe, golden = PROBES[name], read_golden(name)
    versions, values = probe.scope.get_versions(), probe.compute()
    assert golden is not None, "run `make lock`"
    assert golden["versions"] == versions, "run `make lock`"
    changed = find_changed_values(values, golden["values"], probe.tolerance)
    assert not changed, describe_change(name, changed, versions)
    assert values.keys() == golden["values"].keys(), "run `make lock`"


def test_every_component_has_a_probe():
    assert {component for probe in PROBES.values() for component in probe.scope.components} == NUMERICS_VERSIONS.keys()
