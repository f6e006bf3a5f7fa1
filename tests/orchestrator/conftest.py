import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from orchestrator.cli import main
from tests.support.commands import Finished, Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def command(workspace, monkeypatch, capsys):
    """Runs a command in this process, which is quicker where no trial is to train."""
    monkeypatch.setenv("ORCHESTRATOR_STORE", str(workspace.store))
    monkeypatch.chdir(workspace.folder)

    def run(*arguments, with_json=True):
        path = workspace.folder / "out.json"
        path.unlink(missing_ok=True)
        status = main([*map(str, arguments), *(["--json", str(path)] if with_json else [])])
        return Finished(status, *capsys.readouterr(), json.loads(path.read_text()) if path.exists() else None)

    return run


@pytest.fixture
def plan(command):
    def run(study, *overrides):
        finished = command("sweep", study, "--plan", *overrides)
        assert finished.status == 0, finished.err
        return finished

    return run


@pytest.fixture
def page():
    """In headless Chromium, which can look up no name. It records requests and errors."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        page = browser.new_page(viewport={"width": 1900, "height": 1000})
        page.set_default_timeout(60_000)
        page.fetched, page.errors = [], []
        page.on("request", lambda request: page.fetched.append(request.url))
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
        browser.close()
