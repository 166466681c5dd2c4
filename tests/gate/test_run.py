"""./run, as a new user meets it."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import anthropic
import openai
import pytest
from support.gate import ROOT, chat, until
from support.node import descendants, is_running


@pytest.mark.timeout(900)
def test_run_answers_the_official_sdks_from_a_real_model_and_stops_on_ctrl_c(tmp_path):
    output = tmp_path / "output"
    with output.open("wb") as log:
        run = subprocess.Popen([ROOT / "run"], stdout=log, stderr=log, cwd=tmp_path)
    try:
        until(lambda: "\ncurl " in output.read_text() or run.poll() is not None, 800)
        printed = output.read_text()
        assert run.poll() is None, printed
        url, key, curl = (
            re.search(pattern, printed)[1] for pattern in (r"URL: +(\S+)", r"Key: +(\S+)", r"\n(curl .*)")
        )
        children = descendants(run.pid)
        assert sum(Path(f"/proc/{child}/comm").read_text() == "llama-server\n" for child in children) == 2

        answer = subprocess.run(curl, shell=True, capture_output=True, text=True, check=True).stdout
        assert "HTTP/1.1 200" in answer
        assert "Linegate-Route: medical" in answer

        client = openai.OpenAI(base_url=url, api_key=key)
        ask = {"model": "auto", "max_tokens": 30, "temperature": 0}
        raw = client.chat.completions.with_raw_response.create(
            **chat("Write a Python function to add two numbers", **ask)
        )
        assert raw.headers["Linegate-Route"] == "code"
        assert raw.parse().usage.completion_tokens > 0
        chunks = list(client.chat.completions.create(**chat("What is the capital of France?", stream=True, **ask)))
        assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

        claude = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key=key)
        with claude.messages.stream(**chat("What is the capital of Italy?", model="auto", max_tokens=30)) as stream:
            assert stream.get_final_text()
    finally:
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 0
    assert not any(map(is_running, children))


@pytest.mark.parametrize("tampered", [False, True])
def test_a_downloaded_micromamba_is_used_only_if_its_checksum_matches(tmp_path, tampered):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("uname", "mkdir", "cut", "sha256sum", "chmod", "mv"):
        (tools / name).symlink_to(shutil.which(name))
    digest = hashlib.sha256(b"other" if tampered else b"program").hexdigest()
    (tools / "curl").write_text(f'#!/bin/sh\ncase "$*" in *.sha256) echo {digest};; *) printf program >"$5";; esac\n')
    (tools / "curl").chmod(0o755)
    script = [shutil.which("bash"), "-euc", f"source {ROOT}/tools/environment.sh; find_package_manager"]
    result = subprocess.run(script, env={"PATH": str(tools), "HOME": str(tmp_path)}, capture_output=True, check=False)
    assert result.returncode == (2 if tampered else 0), result.stderr
    assert os.access(tmp_path / ".cache/linegate/bin/micromamba", os.X_OK) != tampered
