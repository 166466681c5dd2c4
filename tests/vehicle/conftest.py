import contextlib

import pytest
from vehicle_rig import Running


@pytest.fixture(autouse=True)
def private_keys(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture
def run_guard(tmp_path):
    with contextlib.ExitStack() as made:

        def make(**more):
            running = Running(tmp_path, **more)
            made.callback(running.end)
            return running

        yield make
