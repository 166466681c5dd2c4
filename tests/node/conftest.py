import json
import sys
from pathlib import Path

import pytest


class StandIn:
    """The settings of a vLLM engine that is played by a stand-in, and what that has seen."""

    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "events"
        self.file.touch()

    def engine(self, adapters=(), **more):
        for name in adapters:
            (self.folder / name).mkdir()
            (self.folder / name / "adapter_config.json").write_text("{}")
        return {
            "vllm": "owner/model",
            "program": [sys.executable, str(Path(__file__).with_name("vllm_stand_in.py"))],
            "env": {"EVENTS": str(self.file)},
            "adapters": {name: str(self.folder / name) for name in adapters},
        } | more

    def events(self, *kinds):
        return [event for event in map(json.loads, self.file.read_text().splitlines()) if event["what"] in kinds]

    def release(self):
        self.file.with_suffix(".go").touch()


@pytest.fixture
def vllm(tmp_path):
    return StandIn(tmp_path)
