"""The files in cluster/, and the copies that are filled in."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from botocore.exceptions import InvalidRegionError, ParamValidationError
from botocore.validate import validate_parameters
from ray.autoscaler._private.aws.config import bootstrap_aws
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

from orchestrator.cloud.contents import MLFLOW_ON_THE_HEAD, TEMPLATES
from orchestrator.planning.arms import resolve_data
from orchestrator.planning.layers import machine_layers
from orchestrator.tracking.server import HOST
from tests.support.commands import SOURCE

CLUSTER = Path(SOURCE, "cluster")
BASH = shutil.which("bash")


def prepared(path):
    """With Ray's defaults, which fill every gap."""
    return prepare_config(yaml.safe_load(path.read_bytes()))


def options_of(program, words, commands):
    """As the program's own parser reads them. Nothing is run."""
    (arguments,) = re.findall(f"{words} ([^<\n]*)", "\n".join(commands))
    return program.make_context(words, shlex.split(arguments)).params


@pytest.mark.parametrize("name", ["up.yaml", "lab.yaml"])
def test_a_launcher_file_is_valid_and_none_of_rays_open_defaults_gets_in(name):
    validate_config(config := prepared(CLUSTER / name))
    assert config["auth_mode"] == "token"
    commands = [line for key, lines in config.items() if key.endswith("_commands") for line in lines]
    assert "0.0.0.0" not in str(config)
    assert "ray-wheels" not in str(commands)
    head = options_of(start, "ray start", config["head_start_ray_commands"])
    assert (head["head"], head["dashboard_host"], head["disable_usage_stats"]) == (True, "127.0.0.1", True)
    worker = options_of(start, "ray start", config["worker_start_ray_commands"])
    assert worker["address"] == f"$RAY_HEAD_IP:{head['port']}"
    subprocess.run([BASH, "-n", "-c", "\n".join(commands)], check=True)  # -n only parses


def test_mlflow_listens_on_the_heads_loopback_where_the_site_file_looks():
    commands = "\n".join(prepared(CLUSTER / "up.yaml")["head_start_ray_commands"])
    (port,) = re.findall(r"orchestrator\.tracking\.head_server .*--port=(\d+)", commands)
    assert f"http://{HOST}:{port}" == MLFLOW_ON_THE_HEAD == "http://127.0.0.1:5000"


def test_the_unfilled_template_reaches_no_account(aws, calls):
    with pytest.raises(InvalidRegionError):
        bootstrap_aws(prepared(CLUSTER / "up.yaml"))
    assert calls == []


def test_node_settings_are_valid_and_as_promised(cloud):
    cloud.set_up()
    validate_config(config := prepared(cloud.folder / "up.yaml"))
    launch = cloud.aws.ec2.meta.service_model.operation_model("RunInstances").input_shape
    for name, node_type in config["available_node_types"].items():
        node = node_type["node_config"] | {"MinCount": 1, "MaxCount": 1}
        validate_parameters(node, launch)
        (disk,) = node["BlockDeviceMappings"]
        assert (disk["Ebs"]["Encrypted"], disk["Ebs"]["DeleteOnTermination"]) == (True, True)
        assert (node["MetadataOptions"]["HttpTokens"], node_type["min_workers"]) == ("required", 0)
        if name == config["head_node_type"]:
            assert (node_type["resources"], node.get("InstanceMarketOptions")) == ({"CPU": 0}, None)
            continue
        (real,) = cloud.aws.ec2.describe_instance_types(InstanceTypes=[node["InstanceType"]])["InstanceTypes"]
        assert node_type["resources"] == {
            "CPU": real["VCpuInfo"]["DefaultVCpus"],
            "GPU": real["GpuInfo"]["Gpus"][0]["Count"],
        }
    with pytest.raises(ParamValidationError):
        validate_parameters(node | {"MetadataOptions": {"HttpToken": "required"}}, launch)


def test_rays_bootstrap_adds_only_its_key_pair_and_the_head_launches(cloud, calls):
    cloud.set_up()
    admitted = cloud.admitted()
    calls.clear()
    config = cloud.bootstrap()
    assert [(call.operation, call.arguments) for call in calls if call.changes_something] == [
        ("CreateKeyPair", {"KeyName": cloud.label})
    ]
    assert cloud.admitted() == admitted
    assert "0.0.0.0" not in str([config, admitted])
    node = config["available_node_types"]["head"]["node_config"]
    (head,) = AWSNodeProvider(config["provider"], cloud.name).create_node(node, {}, 1).values()
    assert head.iam_instance_profile["Arn"].endswith(f"/{cloud.label}-head")


def test_a_node_gets_the_package_and_the_users_text_as_it_was_typed(cloud, tmp_path, monkeypatch):
    root = "s3://pairs/no: #1 'a' \"b\" $(c) FILL_NAME 🌙"
    cloud.folder = tmp_path / "my: #1 'a' \"b\" $(c) \\1 FILL_NAME 🌙"
    cloud.set_up("--folder", cloud.folder, f"data.root={root}")
    home = tmp_path / "node"
    for remote, local in cloud.read("up.yaml")["file_mounts"].items():
        assert not Path(SOURCE).is_relative_to(local)  # with it would go .venv, .env and results
        (target := home / remote.removeprefix("~/")).parent.mkdir(parents=True, exist_ok=True)
        if Path(local).is_dir():  # as `rsync -a` does, which keeps links as links
            shutil.copytree(local, target, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(local, target, follow_symlinks=False)
    assert [path for path in home.rglob("*") if not path.exists()] == []
    for name in ("sweep.py", "examples/gated_fusion.py", "examples/gated_fusion.yaml"):
        assert (home / "rgbt/source/orchestrator" / name).is_file()
    pins = (home / "rgbt/source/requirements.txt").read_text().splitlines()[1:]
    assert f"ray[default,tune]=={version('ray')}" in pins
    assert all("==" in pin and not pin.startswith("pytest") for pin in pins)

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "rgbt/venv"], check=True)
    script = "source ~/rgbt/environment.sh && command -v python && printenv ORCHESTRATOR_SITE AWS_DEFAULT_REGION"
    shown = subprocess.check_output([BASH, "-c", script], env={"HOME": home, "PATH": "/usr/bin:/bin"}, text=True)
    python, site, region = shown.splitlines()
    assert (python, region) == (str(home / "rgbt/venv/bin/python"), "us-east-2")
    monkeypatch.setenv("ORCHESTRATOR_SITE", site)
    assert machine_layers()[0].values == {
        "data.name": "llvip",
        "data.root": root,
        "store": f"s3://{cloud.bucket}/results",
        "mlflow.uri": "http://127.0.0.1:5000",
    }


def test_the_box_is_a_site_file(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SITE", str(CLUSTER / "box.yaml"))
    ((name, reader, _),) = resolve_data(machine_layers())
    assert (name, str(reader.root)) == ("llvip", "/data/LLVIP")


@pytest.mark.parametrize(("ray_runs", "ends_at"), [("0", 30), ("minute > 25 && minute <= 500", 530)])
def test_a_worker_ends_itself_half_an_hour_after_losing_ray(ray_runs, ends_at):
    stand_ins = (
        f'sleep() {{ ((minute += $1 / 60)); }}; pgrep() {{ (({ray_runs})); }}; shutdown() {{ echo "$minute $*"; }}'
    )
    stand_ins += '; systemd-run() { eval "${@: -1}"; }'
    for worker in ("one_gpu", "four_gpus"):
        script = yaml.safe_load((CLUSTER / "up.yaml").read_text())["available_node_types"][worker]["node_config"][
            "UserData"
        ]
        printed = subprocess.check_output([BASH, "-c", f"{stand_ins}\n{script}"], env={"PATH": "/none"}, text=True)
        assert printed == f"{ends_at} -h now\n"


def test_the_set_up_runs_again_in_a_shell_that_it_has_prepared(tmp_path):
    """With pip asked for its version in place of each installation."""
    (tmp_path / "rgbt").mkdir()
    (tmp_path / ".bashrc").touch()
    shutil.copy(TEMPLATES / "environment.sh", tmp_path / "rgbt")
    launcher, python = yaml.safe_load((CLUSTER / "up.yaml").read_text()), f"python3.{sys.version_info.minor}"
    environment = {"HOME": tmp_path, "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    for command in (
        *launcher["head_setup_commands"],
        *launcher["head_setup_commands"],
        *launcher["worker_setup_commands"],
    ):
        command = re.sub(r"--python \S+ (install|freeze) .*", "--version", command).replace("python3.12", python)
        subprocess.run([BASH, "-c", f"source ~/.bashrc; ({command})"], env=environment, check=True)  # as Ray runs it
