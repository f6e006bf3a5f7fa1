"""A pytest plugin that assigns each test to one tier, and checks that the unit tier stays free of Ray and servers."""

import os
import socket
import tempfile
from pathlib import Path

import pytest

TIERS = ("unit", "integration", "full", "accuracy")
INTEGRATION_FIXTURES = {"_s3_server", "aws", "page", "reported"}
NO_GPU, NO_REAL_DATA = "needs a GPU", "ORCHESTRATOR_TEST_DATA is not set"
RAY_DIRECTORY = pytest.StashKey[Path]()


def pytest_addoption(parser):
    parser.addoption("--tier", action="append", choices=TIERS, help="run only this tier; may be repeated")
    parser.addoption("--fail-on-skip", action="store_true", help="fail a skipped test, unless it lacks a GPU or data")


def pytest_configure(config):
    """Give Ray a temporary directory of this process alone, where each cluster creates a session directory."""
    directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # a short path: Ray's sockets are in it
    config.add_cleanup(directory.cleanup)
    config.stash[RAY_DIRECTORY] = Path(directory.name)
    os.environ["RAY_TMPDIR"] = directory.name


def get_tier(item):
    """Return the highest tier that `item` is marked with."""
    return next((tier for tier in reversed(TIERS) if item.get_closest_marker(tier)), "unit")


def needs_missing_gpu(item):
    return any(mark.kwargs.get("reason") == NO_GPU and mark.args[0] for mark in item.iter_markers("skipif"))


@pytest.hookimpl(tryfirst=True)  # before `-m` is evaluated
def pytest_collection_modifyitems(config, items):
    for item in items:
        if INTEGRATION_FIXTURES & set(item.fixturenames):
            item.add_marker("integration")
    if tiers := config.getoption("tier"):
        deselected = {item for item in items if get_tier(item) not in tiers or needs_missing_gpu(item)}
        config.hook.pytest_deselected(items=list(deselected))
        items[:] = [item for item in items if item not in deselected]
    items.sort(key=lambda item: item.get_closest_marker("longest") is None)


def guard_unit_tier(item):
    """Fail this phase of a unit test if it connects to a server, or if it or a subprocess starts Ray."""
    if get_tier(item) != "unit":
        return (yield)
    addresses, connect = [], socket.socket.connect

    def record_connection(client, address):
        connect(client, address)
        if client.family != socket.AF_UNIX and client.type == socket.SOCK_STREAM:
            addresses.append(address)

    def list_ray_sessions():
        return set(item.config.stash[RAY_DIRECTORY].glob("ray/session_*"))

    earlier_sessions = list_ray_sessions()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", record_connection)
        result = yield
    if list_ray_sessions() - earlier_sessions:
        pytest.fail("This unit test started Ray. Add @pytest.mark.integration.", pytrace=False)
    if addresses:
        pytest.fail(f"This unit test used the server at {addresses[0]}. Add @pytest.mark.integration.", pytrace=False)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    return (yield from guard_unit_tier(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from guard_unit_tier(item))


@pytest.fixture(scope="session")
def real_data():
    if not (directory := os.environ.get("ORCHESTRATOR_TEST_DATA")):
        pytest.skip(NO_REAL_DATA)
    return Path(directory).resolve()


def fail_if_skipped(report, config):
    if config.getoption("fail_on_skip") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in (NO_GPU, NO_REAL_DATA):
            report.outcome, report.longrepr = "failed", f"Skipped under --fail-on-skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector.config)
