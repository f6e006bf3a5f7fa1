import re
import shutil
import subprocess

import pytest

from tests.support.commands import TINY

SWITCHES = ("RAY_", "YOLO_", "MLFLOW_", "AWS_", "DO_NOT_TRACK", "CI", "PYTEST_")


@pytest.mark.integration
def test_a_sweep_makes_no_outbound_call_with_nothing_switched_off_for_it(workspace):
    """In a network namespace that holds only loopback, so that a call is seen and goes nowhere."""
    if (
        not all(map(shutil.which, ("strace", "unshare", "ip")))
        or subprocess.run(["unshare", "--net", "true"]).returncode
    ):
        pytest.skip("needs strace, iproute2 and the right to make a network namespace")
    workspace.environment = {
        name: value for name, value in workspace.environment.items() if not name.startswith(SWITCHES)
    }
    trace = workspace.folder / "trace"
    wrapper = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    wrapper += ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg,bind", "-o", trace]
    finished = workspace.sweep("modality", *TINY, "seeds=1", "arms=[rgb]", wrapper=wrapper)
    assert finished.counts == {"trained": 1}

    calls = [line for line in trace.read_text().splitlines() if "sa_family=AF_INET" in line]
    assert calls
    outbound = [
        line for line in calls if "bind(" not in line and not re.search(r'"(::ffff:)?127\.0\.0\.1"|"::1"', line)
    ]
    assert not outbound
    assert not [line for line in calls if "htons(53)" in line]
