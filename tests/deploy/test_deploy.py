"""What can be checked of deploy/ with no cluster."""

import os
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from support.gate import LINEGATE, ROOT

KUBERNETES = ROOT / "deploy/kubernetes"
SECRET = {"ADMIN_KEY": "a" * 32, "NODE_KEY": "n" * 32, "STORE_URL": "postgresql://linegate@127.0.0.1/linegate"}


def documents(name):
    return list(yaml.safe_load_all((KUBERNETES / name).read_text()))


def test_the_manifests_match_kubernetes_schemas():
    for name in documents("kustomization.yaml")[0]["resources"]:
        for document in documents(name):
            kubernetes_validate.validate(document, "1.34", strict=True)


@pytest.mark.parametrize(("role", "command"), [("gate", ["check"]), ("node", ["node", "check"])])
def test_a_pod_has_what_its_configuration_needs(role, command):
    pod = documents(f"{role}s.yaml")[0]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    given = SECRET | {"POD_IP": "127.0.0.1"}
    names = SECRET if "envFrom" in container else [each["name"] for each in container["env"]]
    environment = {name: given[name] for name in names} | {"PATH": os.environ["PATH"]}
    file = KUBERNETES / "config" / os.path.basename(container["args"][-1])
    done = subprocess.run([LINEGATE, *command, file], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    config = yaml.safe_load(file.read_text())
    assert int(config["listen"].split(":")[1]) == container["ports"][0]["containerPort"]
    pause = container["lifecycle"]["preStop"]["sleep"]["seconds"] if "lifecycle" in container else 0
    assert pause + int(config["timeouts"]["drain"].removesuffix("s")) < pod["terminationGracePeriodSeconds"]


def test_nodes_dial_every_gate():
    gates = documents("gates.yaml")[0]
    name, spec = gates["metadata"]["name"], gates["spec"]
    wanted = [f"{name}-{number}.{spec['serviceName']}:8082" for number in range(spec["replicas"])]
    assert documents("config/node.yaml")[0]["gates"] == wanted


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("name", ["linegate.service", "linegate-node.service"])
def test_systemd_finds_nothing_wrong_with_a_unit(tmp_path, name):
    unit = (ROOT / "deploy/systemd" / name).read_text()
    (tmp_path / name).write_text(unit.replace("/opt/linegate/bin/linegate", str(LINEGATE)))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / name], capture_output=True, text=True)
    assert done.returncode == 0 and name not in done.stderr, done.stderr
