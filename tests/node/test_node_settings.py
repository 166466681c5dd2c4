"""A node's configuration, and `linegate node plan`."""

import json
import subprocess

import pytest
from support.gate import LINEGATE
from support.node import NODE_KEY, gate_config

GPU = "GPU-0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
VLLM = {"vllm": "owner/model"}


def run(folder, config, *command):
    (folder / "config.yaml").write_text(json.dumps(config))
    done = subprocess.run([LINEGATE, *command, folder / "config.yaml"], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def on(line, **partition):
    return VLLM | {"line": line, "partition": partition}


@pytest.mark.parametrize(
    ("engines", "words"),
    [
        ({"a": on("B", gpu=GPU), "b": on("C", gpu=GPU.lower())}, "share a partition"),
        ({"a": on("B", cores="0-3"), "b": on("C", cores=[3, 4])}, "share a partition"),
        ({"a": on("B", gpu=GPU), "b": on("C")}, 'engine "b" needs a partition'),
        ({"a": on("B", gpu="0")}, "must be a whole UUID"),
        ({"a": on("B", cores="3-1")}, "must list cores"),
        ({"a": on("B", bandwidth="0%")}, "from 1% to 100%"),
        ({"a": {"llama": "absent.gguf"}}, "absent.gguf, which does not exist"),
        ({"a": VLLM | {"url": "http://127.0.0.1:1"}}, "exactly one of"),
        ({"a": {"command": ["server"]}}, '"{socket}" or "{port}"'),
        ({"a": VLLM | {"adaptors": {}}}, 'did you mean "adapters"'),
        ({"a/b": VLLM}, "letters, digits"),
        ({}, "the node has no engine"),
    ],
)
def test_a_mistake_in_a_node_is_named(tmp_path, engines, words):
    code, printed = run(tmp_path, {"gates": ["127.0.0.1:1"], "key": NODE_KEY, "engines": engines}, "node", "check")
    assert code == 2 and words in printed and "config.yaml:1: " in printed


@pytest.mark.parametrize(
    ("backend", "acme", "words"),
    [
        ({"engine": "bass"}, {}, 'did you mean "base"'),
        ({"line": "C"}, {}, "belongs to Line B"),
        ({"url": "http://127.0.0.1:1"}, {}, 'a backend with an engine has no "url"'),
        ({}, {"adapters": {"main": "low"}}, 'has no adapter "low"; did you mean "law"'),
        ({}, {"adapters": {"auto": "law"}}, 'not for "auto"'),
        ({}, {"adapters": {"main": "law"}, "learning": "shared"}, "cannot share what is learned"),
    ],
)
def test_what_a_gate_asks_of_its_own_node_is_checked(tmp_path, backend, acme, words):
    node = {"engines": {"base": VLLM | {"adapters": {"law": "."}}}}
    code, printed = run(tmp_path, gate_config(backend, acme, node=node), "check")
    assert code == 2 and words in printed


def test_a_plan_gives_each_engine_a_slice_and_the_commands_to_make_them(tmp_path):
    with (tmp_path / "small.gguf").open("wb") as weights:
        weights.truncate(4 << 30)
    engines = {
        "small": {"llama": "small.gguf"},
        "middle": VLLM | {"gpu_memory": "17GiB"},
        "large": VLLM | {"gpu_memory": "30GiB", "line": "C"},
    }
    code, printed = run(tmp_path, {"node": {"engines": engines}}, "node", "plan", "--card", "h100-80gb")
    assert code == 0 and "6.0 GiB" in printed
    assert "nvidia-smi -i 0 -mig 1\n  nvidia-smi mig -i 0 -cgi 4g.40gb:0,2g.20gb:4,1g." in printed

    code, printed = run(tmp_path, {"engines": engines}, "node", "plan", "--card", "A100-40GB")
    assert code == 1 and "do not fit" in printed
    code, printed = run(tmp_path, {"engines": engines}, "node", "plan", "--card", "A100-40GB", "--cards", "2")
    assert code == 0 and "the whole card" in printed
    code, printed = run(tmp_path, {"engines": {"far": VLLM}}, "node", "plan", "--card", "A100-40GB")
    assert code == 2 and "gpu_memory" in printed
