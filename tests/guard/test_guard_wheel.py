"""The guard builds alone, outside conda, with Debian's own compiler and libraries, and gives the same bits there."""

import os
import subprocess
import sys

import pytest

PACKAGES = [
    *("g++", "cmake", "ninja-build", "python3-dev", "python3-venv", "libexpected-dev"),
    *("libfmt-dev", "liburdfdom-dev", "libyaml-cpp-dev"),
]
SCRIPT = """
import sys
from linegate.guard import Config
twists = [[0.3, 0.2, -0.4, (k // 200) % 3 - 1, 0, 0] for k in range(2000)]
print(Config(sys.argv[1]).filter(twists, start=[0] * 6).values[-1].tobytes().hex())
"""


def test_the_wheel_and_the_c_library_build_with_the_system_compiler(root, tmp_path, configure):
    if subprocess.run(f"dpkg -s {' '.join(PACKAGES)}", shell=True, capture_output=True).returncode != 0:
        pytest.skip("needs Debian's " + " ".join(PACKAGES))
    kept = {
        k: v for k, v in os.environ.items() if k.upper().startswith(("PIP_", "HOME", "SSL_")) or "PROXY" in k.upper()
    }

    def run(*command):
        done = subprocess.run(command, env={**kept, "PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python = tmp_path / "venv/bin/python"
    run("/usr/bin/python3", "-m", "venv", tmp_path / "venv")
    settings = [f"build-dir={tmp_path}/build", "build.targets=python_extensions;guard_c_example"]
    run(python, "-m", "pip", "install", root, *(f"--config-settings={setting}" for setting in settings))
    config = configure(mode="twist")
    assert "stop (bad_command)" in run(tmp_path / "build/examples/guard_c_example", root / "examples/guard/arm.yaml")
    assert run(python, "-c", SCRIPT, config) == subprocess.check_output(
        [sys.executable, "-c", SCRIPT, config], text=True
    )
