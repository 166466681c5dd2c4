"""Runs with_lerobot/checks.py in LeRobot's own environment."""

import os
from pathlib import Path

from builds import run


def test_the_wrapper_and_the_episode_check_with_the_real_package(lerobot_python, tmp_path):
    folder = Path(__file__).parent / "with_lerobot"
    env = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    options = ["-q", "-c", os.devnull, "--rootdir", tmp_path, "--confcutdir", folder, "--basetemp", tmp_path / "inner"]
    print(run(lerobot_python, "-m", "pytest", *options, folder / "checks.py", env=env))
