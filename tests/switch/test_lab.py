import os
import re
import shutil
import signal
import subprocess

import pytest
from support.gate import LINEGATE
from support.node import descendants, is_running

needs_bmv2 = pytest.mark.skipif(
    not (shutil.which("p4c-bm2-ss") and shutil.which("simple_switch_grpc")),
    reason="needs p4c-bm2-ss and simple_switch_grpc on PATH",
)


def start_lab(folder, *options):
    environment = os.environ | {"TMPDIR": str(folder)}
    command = [LINEGATE, "lab", *options]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize(
    "options",
    ["", "--driver xdp --ipv4", pytest.param("--driver p4 --size 300KB", marks=needs_bmv2)],
)
def test_the_lab_sends_requests_past_the_gate_and_shows_their_entries(ebpf, tmp_path, options):
    lab = start_lab(tmp_path, *options.split())
    output = lab.communicate()[0]
    assert lab.returncode == 0, output
    assert output.count("as sent") == 3
    added = re.findall(r"s  \+ (\S+)", output)
    assert added
    assert sorted(added) == sorted(re.findall(r"s  - (\S+)", output))
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_lab_leaves_nothing(ebpf, tmp_path):
    with start_lab(tmp_path, "--rate", "100KB") as lab:
        assert any("s  + " in line for line in lab.stdout)
        children = descendants(lab.pid)
        lab.send_signal(signal.SIGINT)
        assert "interrupted" in lab.communicate()[0]
    assert len(children) == 2
    assert not any(map(is_running, children))
    assert list(tmp_path.iterdir()) == []
