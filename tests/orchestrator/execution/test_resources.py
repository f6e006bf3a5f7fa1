import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.execution.resources import Allocation, NodeType, allocate
from orchestrator.planning.run_settings import RunSettings
from tests.support.properties import seeded
from trainables.errors import InputError

gpu_nodes = st.builds(NodeType, cpus=st.integers(1, 96), gpus=st.integers(1, 8), count=st.integers(1, 5))


def asking(**resources):
    return RunSettings(**{f"resources.{name}": value for name, value in resources.items()})


@seeded
@given(st.lists(gpu_nodes, min_size=1, max_size=3))
def test_by_default_every_gpu_gets_one_trial(nodes):
    allocation = allocate(asking(), [NodeType(2, 0, 1), *nodes])
    assert (allocation.gpus, allocation.concurrent) == (1, sum(node.gpus * node.count for node in nodes))


def test_without_gpus_every_core_gets_one_trial():
    assert allocate(asking(), [NodeType(6, 0, 1)]) == Allocation(1, 0, 6)
    assert allocate(asking(cpus=4), [NodeType(6, 0, 2)]) == Allocation(4, 0, 2)
    assert allocate(asking(concurrent=2), [NodeType(6, 0, 1)]).concurrent == 2


def test_a_fraction_of_a_gpu_never_spans_two():
    assert allocate(asking(gpus=0.4), [NodeType(16, 3, 1)]).concurrent == 6
    assert allocate(asking(gpus=0.1), [NodeType(16, 1, 1)]).concurrent == 10


def test_a_request_must_fit_one_node_and_one_gpu():
    with pytest.raises(InputError, match="No node can ever offer"):
        allocate(asking(cpus=8, gpus=1), [NodeType(16, 0, 1), NodeType(4, 1, 4)])
    with pytest.raises(InputError, match="one GPU"):
        allocate(asking(gpus=2), [NodeType(16, 4, 1)])
