"""The manual's commands, files and links. Its Python runs here, in test_api and in test_export."""

import io
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml
from PIL import Image

from benchmarks.generated_pairs import generate
from docs.tables import with_fresh_tables
from orchestrator.api import load_detector
from tests.orchestrator.deployment.conftest import write_cells
from tests.support.commands import SOURCE, TINY, mlflow_ui, search_ui_runs
from tests.support.datasets import make_llvip, make_vedai
from tests.support.in_process import without_ray_mlflow_or_figures
from tests.support.manual import PAGES, block_with, blocks

SITE = dict(setting.split("=") for setting in TINY)
SITE |= {"train.epochs": 1, "train.imgsz": 64, "model.scale": "n", "model.weights": "none", "train.batch": 20}
USING = "docs/using-a-detector.md"
NEEDS_AWS = ("docs/aws.md", "s3://BUCKET")
# These blocks are no lists of our own commands. Each has a test of its own, the last in test_benchmark.
ELSEWHERE = ("make demo", "ray start", "mlflow models serve", "-m benchmarks")


def own_commands(*pages):
    """Without the optional parts of a synopsis."""
    for page in pages:
        for block in blocks(page, "sh"):
            if not any(mark in f"{page} {block}" for mark in (*NEEDS_AWS, *ELSEWHERE)):
                yield from re.sub(r"\s+\[.*?\]", "", block).splitlines()


def run_line(command, line, **stand_ins):
    for name, value in stand_ins.items():
        line = line.replace(name, value)
    program, *words = shlex.split(line.replace("python -m orchestrator.sweep", "orchestrator sweep"), comments=True)
    assert program == "orchestrator"
    finished = command(*words, with_json=False)
    assert finished.status == 0, f"{line}\n{finished.out}{finished.err}"
    return finished


def run_script(script, folder, environment):
    """Returns what it printed. What it leaves running is ended."""
    environment = environment | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with (log := folder / "script.log").open("wb") as file:
        output = {"stdout": file, "stderr": file}
        shell = subprocess.Popen(["bash", "-ec", script], cwd=folder, env=environment, start_new_session=True, **output)
    try:
        assert shell.wait(600) == 0, log.read_text()
    finally:
        for pid in psutil.pids():
            with suppress(ProcessLookupError):
                if os.getsid(pid) == shell.pid:
                    os.kill(pid, signal.SIGKILL)
    return log.read_text()


@pytest.fixture
def site(workspace, monkeypatch):
    (path := workspace.folder / "site.yaml").write_text(yaml.safe_dump(SITE))
    monkeypatch.setenv("ORCHESTRATOR_SITE", str(path))
    workspace.environment["ORCHESTRATOR_SITE"] = str(path)
    shutil.copytree(SOURCE / "examples", workspace.folder / "examples")
    make_llvip(workspace.folder / "data/LLVIP")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_tables_are_the_codes_and_its_links_lead_somewhere(page):
    text = page.read_text()
    assert with_fresh_tables(text) == text, "run `python -m docs.tables`"
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]


def test_the_yaml_examples_are_planned(site, plan, workspace, monkeypatch):
    def saved(block, name="example.yaml"):
        (workspace.folder / name).write_text(block)
        return name

    saved("model.window: 4", "best.yaml")
    shutil.copy(SOURCE / "examples/gated_fusion.py", workspace.folder)
    for block in (block for page in PAGES for block in blocks(page, "yaml")):
        if "arms:" in block:
            assert plan(saved(block)).counts["pending"] >= 6
        elif "store:" in block:
            with monkeypatch.context() as patch:
                patch.setenv("ORCHESTRATOR_SITE", saved(block.replace("/data/", "data/")))
                assert "llvip" in plan("modality", "model.weights=none").json["study"]
        else:
            assert "model.lambda" in plan("search_sim_pcsr", f"search.space={saved(block)}").out


@pytest.mark.integration
@pytest.mark.parametrize("plan_only", [True, pytest.param(False, marks=pytest.mark.full)], ids=["plan", "train"])
def test_the_demo_and_the_commands_of_every_page(site, command, workspace, monkeypatch, plan_only):
    """With `plan_only`, the demo is the only sweep that trains."""
    without_ray_mlflow_or_figures(monkeypatch)
    make_vedai(workspace.folder / "data/VEDAI")
    generate(workspace.folder / "data/DroneVehicle", {"train": 4, "val": 2, "test": 2})
    recipe = subprocess.run(["make", "-sn", "demo"], cwd=SOURCE, capture_output=True, text=True, check=True).stdout
    run_line(command, recipe.splitlines()[-1].removeprefix(".venv/bin/"))

    study = command("report")
    for name in ("results.csv", "RESULTS.csv"):
        shutil.copy(study.report_file("tables/seeds.csv"), name)
    found = next(workspace.store.glob("trials/*/evaluations/*/detections.json"))
    truth = workspace.store / f"truth/{found.parent.name}.json"
    stand_ins = {"STUDY": "position_ablation", "ARM": "baseline", "/data/": "data/"}
    for path, names in (
        (truth, ["TRUTH.json", "truth/EVALUATION.json"]),
        (found, ["DETECTIONS.json", "trials/KEY/evaluations/EVALUATION/detections.json"]),
    ):
        stand_ins |= dict.fromkeys(names, shlex.quote(str(path)))

    lines = list(own_commands(*(page for page in PAGES if page != SOURCE / USING)))
    assert len(lines) > 20
    for line in lines:
        if not line.startswith("orchestrator ui"):
            planned_line = line.replace("orchestrator.sweep", "orchestrator.sweep --plan")
            run_line(command, planned_line if plan_only else line, **stand_ins)
    if not plan_only:  # test_lifecycle starts the same server in every CI run
        with mlflow_ui(workspace, "position_ablation") as (link, _):
            assert search_ui_runs(link)


@pytest.mark.integration
def test_a_ray_job(site, workspace):
    listening_ports = {link.laddr.port for link in psutil.net_connections() if link.status == psutil.CONN_LISTEN}
    if taken_ports := listening_ports & {6379, 8265}:
        pytest.skip(f"Ray's default ports {sorted(taken_ports)} are taken")  # a failure under --fail-on-skip
    (workspace.folder / ".venv").symlink_to(sys.prefix)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:  # a short path: Ray's sockets are in it
        environment = workspace.environment | {"HOME": home, "RAY_TMPDIR": home}
        printed = run_script(block_with("ray start", "README.md", "sh"), workspace.folder, environment)
    assert "12 trained" in printed


@pytest.mark.integration
@pytest.mark.parametrize("model", ["cells", pytest.param("sim_pcsr", marks=pytest.mark.full)])
def test_using_a_detector(command, workspace, monkeypatch, capsys, model):
    without_ray_mlflow_or_figures(monkeypatch)
    study = ["position_ablation"]
    if model == "cells":  # a one-layer detector under the manual's study name and arm name
        write_cells(workspace)
        workspace.edit("cells.py", ".sigmoid()", ".add(1).sigmoid()")  # the manual asks for scores above 0.5
        Path("position_ablation.yaml").write_text("arms: {p3: {model._target_: cells.Cells}}")
        study = ["position_ablation.yaml", *TINY, "train.lr=1e-9"]
    assert command("sweep", *study, "arms=[p3]", "seeds=1", "resources.gpus=0").status == 0
    pair = load_detector("position_ablation").examples[0]
    for picture, paths in ((pair.rgb, ["visible.jpg", "visible/a.jpg"]), (pair.ir, ["thermal.jpg", "infrared/a.jpg"])):
        for path in map(Path, paths):
            path.parent.mkdir(exist_ok=True)
            Image.open(io.BytesIO(picture.source)).save(path, quality=95)
    for line in own_commands(USING):
        run_line(command, line)

    exec(block_with("load_detector", USING, "python"), {})
    printed = capsys.readouterr().out.splitlines()
    served = run_script(block_with("mlflow models serve", USING, "sh"), workspace.folder, workspace.environment)
    answer, _ = json.JSONDecoder().raw_decode(served[served.index('{"predictions"') :])
    assert len(answer["predictions"][0]["boxes"]) == len(printed) > 0
