"""All that can be checked of the cluster configs without launching them."""

import subprocess

import pytest
from botocore.session import Session
from botocore.validate import ParamValidator
from ray.autoscaler._private.util import prepare_config, validate_config
from ruamel.yaml import YAML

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
    assert (config["auth_mode"], config["file_mounts"]) == ("token", {"~/polynas": "."})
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
