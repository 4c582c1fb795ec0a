"""All that can be checked of the cluster configs without launching them."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
import ray
import typer
from botocore.session import Session
from botocore.validate import ParamValidator
from moto.ec2.models.instance_types import INSTANCE_TYPES
from ray.autoscaler._private.util import prepare_config, validate_config
from ruamel.yaml import YAML

import polynas
from polynas_cli import app
from tests.helpers import ROOT


def read(name):
    return YAML(typ="safe").load(ROOT / "cluster" / name)


@pytest.fixture
def aws(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return read("config.yaml")


@pytest.mark.parametrize("name", ["config.yaml", "on-prem.yaml"])
def test_ray_accepts_it_and_it_installs_this_checkout_behind_a_token(name, aws):
    config = prepare_config(read(name))
    validate_config(config)
    assert config["auth_mode"] == "token"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel["force-include"], "pyproject.toml", "README.md", "LICENSE"}
    assert config["file_mounts"] == {f"~/polynas/{each}": each for each in needed}  # and no .venv
    ignored = (ROOT / "cluster/Dockerfile.dockerignore").read_text()
    assert set(re.findall("^!(.+)", ignored, re.MULTILINE)) == {*needed, "polynas-*.whl"}
    for role in ("head", "worker"):
        assert config[f"{role}_setup_commands"][-1] == "bash ~/polynas/cluster/setup.sh"
        assert "0.0.0.0" not in " ".join(config[f"{role}_start_ray_commands"])
    subprocess.run(["bash", "-n", ROOT / "cluster/setup.sh"], check=True)


def test_aws_grows_from_nothing_to_eight_gpus_and_opens_no_port_of_its_own(aws):
    workers = aws["available_node_types"]["gpu"]
    assert (workers["min_workers"], workers["max_workers"]) == (0, aws["max_workers"])
    assert workers["max_workers"] * workers["resources"]["GPU"] == 8
    # Ray's validation lets a misspelt provider key through.
    assert set(aws["provider"]) == {"type", "region", "cache_stopped_nodes"}


@pytest.mark.parametrize("spot", [False, True])
def test_ec2_knows_every_key_and_instance_type(spot):
    text = (ROOT / "cluster/config.yaml").read_text()
    config = YAML(typ="safe").load(text.replace("# Instance", "Instance") if spot else text)
    request = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    nodes = [each["node_config"] for each in config["available_node_types"].values()]
    assert ("InstanceMarketOptions" in nodes[1]) == spot
    for node in nodes:
        errors = ParamValidator().validate(node | {"MinCount": 1, "MaxCount": 1}, request)
        assert not errors.has_errors(), errors.generate_report()
        assert node["InstanceType"] in request.members["InstanceType"].enum


def test_the_head_fits_a_new_accounts_quota(aws):
    kind = aws["available_node_types"]["head"]["node_config"]["InstanceType"]
    assert INSTANCE_TYPES[kind]["VCpuInfo"]["DefaultVCpus"] <= 5


@pytest.mark.parametrize("name", ["config.yaml", "on-prem.yaml"])
def test_a_folder_from_init_sends_the_wheel_in_place_of_the_source(name, cli):
    assert cli("init", ".").code == 0
    mounts = YAML(typ="safe").load(Path("cluster", name))["file_mounts"].values()
    missing = [each for each in mounts if not Path(each).exists()]
    assert missing == [f"polynas-{polynas.__version__}-py3-none-any.whl"]


def test_a_node_may_have_another_patch_version_of_python():
    *_, shell_setup = (ROOT / "cluster/setup.sh").read_text().split("\n\n")
    join = """
import platform, ray
head = {"ray_version": ray.__version__, "python_version": platform.python_version() + "9"}
ray._private.utils.check_version_info(head, "a node")"""
    script = f"{shell_setup}\n. ~/.bashrc\n{shlex.join([sys.executable, '-c', join])}"
    subprocess.run(["bash", "-ec", script], env={"HOME": str(Path.cwd())}, check=True)


@pytest.fixture
def rayjob():
    return list(YAML(typ="safe").load_all(ROOT / "cluster/rayjob.yaml"))[-1]


def test_the_rayjob_has_the_gpus_that_its_command_asks_for_behind_a_token(rayjob):
    cluster = rayjob["spec"]["rayClusterSpec"]
    _, name, *words = shlex.split(rayjob["spec"]["entrypoint"])
    flags = typer.main.get_command(app).commands[name].make_context(name, words).params
    [workers], head = cluster["workerGroupSpecs"], cluster["headGroupSpec"]["template"]["spec"]
    [container] = workers["template"]["spec"]["containers"]
    gpus = workers["replicas"] * int(container["resources"]["limits"]["nvidia.com/gpu"])
    assert (gpus, cluster["authOptions"]) == (flags["gpus"], {"mode": "token"})
    assert cluster["rayVersion"] == ray.__version__
    [driver] = head["containers"]
    assert [each["mountPath"] for each in driver["volumeMounts"]] == [driver["workingDir"]]


def test_the_rayjob_passes_kuberays_schema(rayjob, real_data):
    """It needs a clone of github.com/ray-project/kuberay."""

    def closed(node):  # Kubernetes would drop a misspelt key
        return node | {"additionalProperties": False} if "properties" in node else node

    crd = real_data("kuberay") / "ray-operator/config/crd/bases/ray.io_rayjobs.yaml"
    versions = json.loads(json.dumps(YAML(typ="safe").load(crd)), object_hook=closed)
    [schema] = (x["schema"] for x in versions["spec"]["versions"] if x["name"] == "v1")
    validator = jsonschema.Draft4Validator(schema["openAPIV3Schema"])
    validator.validate(rayjob)
    rayjob["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["replica"] = 2
    assert not validator.is_valid(rayjob)
