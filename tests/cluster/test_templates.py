import re
import shlex
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

from insulab.cluster import jobs
from insulab.study import load_study

ROOT = Path(__file__).parents[2]
TEMPLATES = ROOT / "cluster" / "templates"
DOCKERFILE = (TEMPLATES / "Dockerfile").read_text()


@pytest.fixture
def launcher():
    """The AWS file as `ray up` sees it, with Ray's defaults filled in."""
    return prepare_config(yaml.safe_load((TEMPLATES / "aws.yaml").read_text()))


@pytest.fixture
def ray_job():
    return yaml.safe_load((TEMPLATES / "rayjob.yaml").read_text())["spec"]


def ray_start_options(command):
    words = shlex.split(command)
    assert words[:2] == ["ray", "start"]
    return start.make_context("start", words[2:]).params  # parses, and starts nothing


def test_the_launcher_file_passes_the_schemas_of_ray_and_ec2(launcher):
    validate_config(launcher)
    ec2 = botocore.session.Session().get_service_model("ec2")
    for node in launcher["available_node_types"].values():
        request = node["node_config"] | {"MinCount": 1, "MaxCount": 1}
        request["SubnetId"] = request.pop("SubnetIds")[0]  # the one key that is Ray's own
        validate_parameters(request, ec2.operation_model("RunInstances").input_shape)


def test_the_launcher_opens_nothing_to_the_world(launcher):
    assert launcher["provider"]["use_internal_ips"]
    for node in launcher["available_node_types"].values():
        assert node["node_config"]["SecurityGroupIds"]  # else Ray opens SSH to everyone
        assert node["node_config"]["IamInstanceProfile"]  # else Ray grants all of S3 and EC2
    head = ray_start_options(launcher["head_start_ray_commands"][-1])
    assert head["dashboard_host"] == "127.0.0.1"


def test_the_launcher_scales_spot_gpus_from_zero_and_installs_nothing(launcher):
    head, workers = launcher["available_node_types"].values()
    assert "InstanceMarketOptions" not in head["node_config"]
    assert workers["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert (workers["min_workers"], workers["resources"]["GPU"]) == (0, 1)
    assert launcher["head_setup_commands"] == launcher["worker_setup_commands"] == []
    assert ray_start_options(launcher["worker_start_ray_commands"][-1])["address"]


def test_the_ray_job_has_valid_overrides_that_its_workers_can_hold(ray_job):
    words = shlex.split(ray_job["entrypoint"])
    assert words[:2] + words[3:5] == ["insulab", "run", "--address", "auto"]
    study = load_study("demo", words[5:])
    assert (
        study.resources.workers <= ray_job["rayClusterSpec"]["workerGroupSpecs"][0]["maxReplicas"]
    )


def test_the_ray_job_stops_as_a_submitted_job_does(ray_job):
    variables = yaml.safe_load(ray_job["runtimeEnvYAML"])["env_vars"]
    assert variables == {k: v for k, v in jobs._VARIABLES.items() if k.startswith("RAY_")}


def test_the_ray_job_is_private_and_matches_the_image(ray_job):
    cluster = ray_job["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert f"ARG RAY_VERSION={cluster['rayVersion']}\n" in DOCKERFILE


def test_the_image_copies_every_package():
    copied = {
        name for line in re.findall(r"^COPY (.*) ", DOCKERFILE, re.M) for name in line.split()
    }
    packages = {path.parent.name for path in ROOT.glob("*/__init__.py")}
    assert copied == packages | {"pyproject.toml", "README.md"}
