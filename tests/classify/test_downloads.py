"""`linegate fetch` and tools/chat_model.py, against a hub on loopback."""

import json
import os
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gguf
import numpy as np
import pytest


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        name = self.path.removeprefix("/owner/repo/resolve/main/")
        body = self.server.files.get(name, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body) + (name == "cut")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked = {"a/b.bin": b"x" * 3_000_000, "cut": b"half"}, []
        endpoint = f"http://127.0.0.1:{server.server_port}/"
        server.environment = {"HF_ENDPOINT": endpoint, "HF_TOKEN": "secret", "XDG_CACHE_HOME": str(tmp_path)}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_processes_that_want_one_file_download_it_once(linegate, hub):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: linegate.run("fetch", "owner/repo", "a/b.bin", **hub.environment), range(4)))
    (path,) = {run.stdout.strip() for run in runs}
    assert Path(path).read_bytes() == hub.files["a/b.bin"]
    assert hub.asked == [("/owner/repo/resolve/main/a/b.bin", "Bearer secret")]
    assert "100%" in "".join(run.stderr for run in runs)


@pytest.mark.parametrize(
    ("name", "message"), [("cut", "cannot be downloaded"), ("absent", "check the name"), ("../b", "is not the name")]
)
def test_a_failed_download_leaves_nothing_in_the_cache(linegate, hub, tmp_path, name, message):
    done = linegate.run("fetch", "owner/repo", name, **hub.environment)
    assert done.returncode == 2
    assert message in done.stderr
    assert [file for file in tmp_path.rglob("*") if file.is_file() and file.suffix != ".lock"] == []


def test_a_model_that_is_no_encoder_is_refused(linegate, tmp_path):
    (tmp_path / "model.onnx").write_text("not a model")
    assert "has no vocab.txt" in linegate.run("fetch", "--model", tmp_path).stderr
    (tmp_path / "vocab.txt").write_text("[UNK]\n")
    assert "cannot be loaded" in linegate.run("fetch", "--model", tmp_path).stderr


def chat_model(linegate, hub, model):
    command = [sys.executable, linegate.root / "tools/chat_model.py", model]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | hub.environment, timeout=60)


def test_llama_weights_are_converted_once(linegate, hub):
    weights = np.repeat(np.arange(32, dtype=np.float32), 32).reshape(32, 32)
    data = (weights.view(np.uint32) >> 16).astype("<u2").tobytes()
    entry = {"dtype": "BF16", "shape": [32, 32], "data_offsets": [0, len(data)]}
    index = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    sizes = dict.fromkeys(("hidden_size", "intermediate_size", "max_position_embeddings"), 32)
    sizes |= {"num_attention_heads": 8, "num_hidden_layers": 1, "vocab_size": 3, "bos_token_id": 0, "eos_token_id": 1}
    bpe = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}
    documents = {
        "config.json": {"model_type": "llama", "rms_norm_eps": 1e-5, **sizes},
        "tokenizer.json": {"pre_tokenizer": {"type": "ByteLevel"}, "model": bpe},
        "tokenizer_config.json": {"chat_template": "{{ messages }}"},
        "model.safetensors.index.json": {"weight_map": {"any": "part.safetensors"}},
    }
    hub.files = {name: json.dumps(document).encode() for name, document in documents.items()}
    hub.files["part.safetensors"] = struct.pack("<Q", len(index)) + index + data

    first = chat_model(linegate, hub, "owner/repo")
    assert first.returncode == 0, first.stderr
    (tensor,) = gguf.GGUFReader(first.stdout.strip()).tensors
    assert tensor.name == "blk.0.attn_q.weight"
    assert gguf.dequantize(tensor.data, tensor.tensor_type)[:8, 0].round().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    hub.asked.clear()
    assert chat_model(linegate, hub, "owner/repo").stdout == first.stdout
    assert chat_model(linegate, hub, first.stdout.strip()).stdout == first.stdout
    assert hub.asked == []


def test_another_architecture_is_refused_before_its_weights_are_fetched(linegate, hub):
    hub.files = {"config.json": b'{"model_type": "gpt2"}', "small.gguf": b"GGUF"}
    done = chat_model(linegate, hub, "owner/repo")
    assert (done.returncode, len(hub.asked)) == (2, 1)
    assert "owner/repo/file.gguf" in done.stderr
    assert Path(chat_model(linegate, hub, "owner/repo/small.gguf").stdout.strip()).read_bytes() == b"GGUF"
