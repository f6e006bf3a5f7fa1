"""`orchestrator ui` and the server of a cluster's head: open to the holder of the token, and to nobody else."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import requests
import yaml
from mlflow import MlflowClient
from playwright.sync_api import expect

from benchmarks.local.processes import family, free_ports
from orchestrator.cloud.contents import TEMPLATES
from tests.orchestrator.report.conftest import HOSTILE
from tests.support.commands import call_ui, mlflow_runs, mlflow_ui, parse_ui_link, search_ui_runs
from tests.support.mirrored_study import create_mirrored_study

pytestmark = pytest.mark.integration
OTHER_ACCOUNT = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"] if os.geteuid() == 0 else []
ASSISTANT = "/ajax-api/3.0/mlflow/assistant"
NOTE = "mlflow.note.content"


@pytest.fixture(scope="module")
def ui(reported):
    with mlflow_ui(reported[0]) as (link, process):
        yield link, process


@pytest.fixture(scope="module")
def link(ui):
    return ui[0]


@pytest.fixture(scope="module")
def routes():
    """The method and path of every route of MLflow's Flask and FastAPI applications."""
    from fastapi.routing import iter_route_contexts
    from mlflow.server import app as flask_app
    from mlflow.server.fastapi_app import create_fastapi_app

    rules = [(rule.methods, rule.rule) for rule in flask_app.url_map.iter_rules()]
    rules += [
        (route.methods or ["GET"], route.path or "/") for route in iter_route_contexts(create_fastapi_app().routes)
    ]
    routes = {(method, re.sub(r"<.*?>|{.*?}", "1", path)) for methods, path in rules for method in methods}
    assert routes >= {("GET", "/health"), ("POST", "/graphql"), ("GET", "/static-files/1"), ("POST", "/v1/traces")}
    return sorted(routes)


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """Run the launcher file's commands that do not concern Ray, in an empty home directory and on a free port."""
    home, (port,) = tmp_path_factory.mktemp("head"), free_ports(1)
    (home / "rgbt/venv/bin").mkdir(parents=True)
    (home / "rgbt/venv/bin/activate").write_text(f'PATH="{Path(sys.executable).parent}:$PATH"')
    (home / "rgbt/site.yaml").write_text(json.dumps({"store": str(home / "store")}))
    shutil.copy(TEMPLATES / "environment.sh", home / "rgbt")
    commands = yaml.safe_load((TEMPLATES / "up.yaml").read_text())["head_start_ray_commands"]

    def run_shell(script):
        return subprocess.check_output(["bash", "-c", script], env=os.environ | {"HOME": str(home)}, text=True)

    def find_processes():
        return [found for found in psutil.process_iter(["cwd"]) if found.info["cwd"] == str(home / "rgbt/mlflow")]

    try:
        for command in commands:
            if not re.search(r"\bray st", command):
                run_shell(command.replace("5000", str(port)))
        token = run_shell('source ~/rgbt/environment.sh && echo "$MLFLOW_TRACKING_TOKEN"').strip()
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}", token=token, home=home, processes=find_processes())
    finally:
        for process in find_processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
def other_origin():
    """Another program's web server on 127.0.0.1, which records the cookies that it receives."""
    cookies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.extend(self.headers.get_all("Cookie", []))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", cookies
        server.shutdown()


def request_as_other_account(server, routes, *headers):
    """Return the status of each route. Without root there is no other account, and only the token is withheld."""
    options = ["silent", "noproxy = *", "output = /dev/null", r'write-out = "%{http_code}\n"']
    options += [f'header = "{header}"' for header in headers]
    config = "\nnext\n".join(
        "\n".join([*options, "head" if method == "HEAD" else f"request = {method}", f"url = {server}{path}"])
        for method, path in routes
    )
    output = subprocess.check_output([*OTHER_ACCOUNT, "curl", "--disable", "--config", "-"], input=config, text=True)
    return dict(zip(routes, map(int, output.split()), strict=True))


def assert_only_token_gives_access(server, token, processes, routes):
    statuses = request_as_other_account(server, routes)
    assert {route: status for route, status in statuses.items() if status != 401} == {}
    for headers in (
        ["Authorization: Bearer "],
        [f"Authorization: Bearer {token[:-1]}"],
        ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {'A' * 22}=="],
    ):
        probes = [("GET", "/"), ("GET", "/health"), ("GET", "/?token="), ("GET", "/?token=%C3%A9"), ("GET", "/absent")]
        assert set(request_as_other_account(server, probes, *headers).values()) == {401}
    assert requests.get(f"{server}/health", headers={"Authorization": f"Bearer {token}"}, timeout=60).ok

    assert not [process for process in processes if token in " ".join(process.cmdline())]
    sockets = [found for process in processes for found in process.net_connections("all")]
    addresses = {found.laddr for found in sockets if found.laddr}
    assert addresses == {("127.0.0.1", int(server.rpartition(":")[2]))}


def test_another_account_gets_401_from_every_route(ui, routes, reported):
    server, token, _ = parse_ui_link(ui[0])
    assert_only_token_gives_access(server, token, family(ui[1].pid), routes)
    assert not [path for path in reported[0].store.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]


def test_another_account_gets_401_from_every_route_on_the_head(head, routes):
    assert_only_token_gives_access(head.url, head.token, head.processes, routes)
    (path,) = (path for path in head.home.rglob("*") if path.is_file() and head.token.encode() in path.read_bytes())
    assert [stat.S_IMODE(own.stat().st_mode) for own in (path, path.parent)] == [0o600, 0o700]


def test_the_assistant_is_off_even_with_the_token(link, routes):
    server, token, _ = parse_ui_link(link)
    assistant_routes = [route for route in routes if route[1].startswith(ASSISTANT) and route[0] == "GET"]
    assert assistant_routes
    for method, path in [*assistant_routes, ("POST", f"{ASSISTANT}/message")]:
        response = requests.request(method, server + path, headers={"Authorization": f"Bearer {token}"}, timeout=60)
        assert response.status_code == 404, path


def test_the_python_client_logs_in_with_mlflow_tracking_token(link, monkeypatch):
    server, token, experiment_id = parse_ui_link(link)
    with pytest.raises(Exception, match="MLFLOW_TRACKING_TOKEN"):
        MlflowClient(server).search_runs([experiment_id])
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", token)
    assert len(MlflowClient(server).search_runs([experiment_id])) == 9 + 1


def test_two_runs_are_compared_from_the_link_with_no_set_up(reported, link, page):
    responses = []
    page.on("response", lambda response: responses.append((response.url, response.status)))
    page.goto(link)
    page.get_by_role("link", name=f"{HOSTILE}-seed0").wait_for()
    titles = page.get_by_role("columnheader").all_inner_texts()
    assert {"arm", "seed", "model", "test/map"} <= {title.strip() for title in titles}

    for name in ("baseline-seed0", f"{HOSTILE}-seed0"):
        row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name))
        row.get_by_role("checkbox").first.click()
    page.get_by_role("button", name="Compare").click()
    page.get_by_text("Comparing 2 Runs").wait_for()
    arms = page.get_by_role("row").filter(has=page.get_by_text("arm", exact=True)).first
    expect(arms).to_contain_text(HOSTILE)
    expect(arms).to_contain_text("baseline")
    scores = reported[1].by_trial("metrics")
    for arm in ("baseline", HOSTILE):
        expect(page.get_by_role("grid").last).to_contain_text(f"{scores[arm, 0]['map']:.4g}")
    assert page.locator("b").filter(has_text="=1+1").count() == 0
    assert {url.split("/")[2] for url in page.fetched if url.startswith("http")} == {link.split("/")[2]}
    assert "token" not in page.url

    # After the login, a link needs no token.
    server, _, experiment_id = parse_ui_link(link)
    (summary,) = mlflow_runs(reported[1], "summary_of")
    summary_url = f"{server}/#/experiments/{experiment_id}/runs/{summary.info.run_id}/artifacts/report.html"
    with page.expect_response(lambda response: "get-artifact" in response.url) as report:
        page.goto(summary_url, wait_until="commit")
    assert report.value.ok
    assert [url for url, status in responses if status == 401] == [f"{server}/"]


def test_a_browser_keeps_two_sessions_and_shares_neither_with_another_origin(link, head, page, other_origin):
    page.route("**/static-files/**", lambda route: route.abort())  # MLflow's script is slow, and not needed here
    page.goto(link, wait_until="commit")
    page.wait_for_selector("#root", state="attached")
    session_urls = [page.url.partition("#")[0]]
    assert page.goto(head.url).status == 401
    page.get_by_label("Token").fill(head.token)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_selector("#root", state="attached")
    session_urls.append(page.url.partition("#")[0])
    assert [page.goto(f"{url}health").status for url in session_urls] == [200, 200]
    assert page.evaluate("document.cookie") == ""
    assert requests.get(f"{session_urls[0]}health", timeout=60).status_code == 401

    other_url, received_cookies = other_origin
    page.goto(other_url)
    assert received_cookies == []
    for url in (f"{parse_ui_link(link)[0]}/health", f"{session_urls[0]}health"):
        with page.expect_response(url) as fetched:
            page.evaluate(
                "url => { document.body.append(Object.assign(document.createElement('iframe'), {src: url})) }", url
            )
        assert fetched.value.status == 401
        outcome = page.evaluate("url => fetch(url, {credentials: 'include'}).then(r => r.text(), () => 'refused')", url)
        assert outcome == "refused"


def test_notes_typed_on_the_head_outlive_its_database(head, workspace, command, monkeypatch):
    sweep = create_mirrored_study(workspace, command, monkeypatch)
    store = f"store={head.home / 'store'}"
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", head.token)
    assert "MLflow is behind" not in sweep(store, f"mlflow.uri={head.url}").err
    link = command("ui", store, f"mlflow.uri={head.url}", with_json=False).out.split()[-1]
    assert parse_ui_link(link)[:2] == (head.url, head.token)

    run_ids = {run["info"]["run_name"]: run["info"]["run_id"] for run in search_ui_runs(link)}
    for key, value in ((NOTE, "first draft"), (NOTE, "second draft"), ("obsolete", "yes")):
        call_ui(link, "runs/set-tag", run_id=run_ids["a-seed0"], key=key, value=value)
    call_ui(link, "runs/delete-tag", run_id=run_ids["a-seed0"], key="obsolete")
    body = {"run_id": run_ids["summary"], "tags": [{"key": "paper", "value": "table 2"}]}
    requests.post(f"{head.url}/ajax-api/2.0/mlflow/runs/log-batch?token={head.token}", json=body, timeout=60)

    laptop = sweep(store)
    ((trial,), (summary,)) = mlflow_runs(laptop), mlflow_runs(laptop, "summary_of")
    assert trial.info.run_id != run_ids["a-seed0"]
    assert (trial.data.tags[NOTE], trial.data.tags.get("obsolete")) == ("second draft", None)
    assert summary.data.tags["paper"] == "table 2"


def test_the_token_of_another_kind_of_server_is_not_put_in_a_link(other_origin, monkeypatch):
    from orchestrator.tracking.server import find_link_token

    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "hunter2")
    assert find_link_token(other_origin[0]) is None
