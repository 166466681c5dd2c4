import json
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def public():
    folder = ROOT.parent / "shared/data/robot"
    if not folder.exists():
        pytest.skip("the public robot data is not in ../shared")
    return folder


@pytest.fixture
def configure(tmp_path):
    """Writes a configuration, by default for the example arm in position mode, and returns its path."""

    def write(urdf=ROOT / "examples/guard/arm.urdf", limits=None, **settings):
        limits = {"acceleration": 10, "jerk": 5000, **(limits or {})}
        path = tmp_path / "guard.yaml"
        path.write_text(
            json.dumps({"urdf": str(urdf), "mode": "position", "period": "1ms", "limits": limits, **settings})
        )
        return path

    return write
