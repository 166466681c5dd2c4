"""Two arms with grippers, through the command line and Python."""

import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from linegate.guard import Config, Group, Guard


def test_filter_records_one_incident_for_all_groups_and_it_replays(root, tmp_path):
    def program(*arguments):
        return subprocess.check_output([root / "build/bin/linegate-guard", *arguments], cwd=tmp_path, text=True)

    file = root / "examples/guard/two-arms.yaml"
    config = Config(file)
    checked = program("check", file)
    assert "left_grip: a gripper in position mode, from 0 to 0.04, by up to 0.1 a second" in checked
    assert f"command columns: t,{','.join(config.inputs)}" in checked
    times = np.arange(45) * 0.033
    commands = np.outer(np.sin(times) ** 4, np.full(14, 0.3))
    commands[:, [6, 13]] = np.where(times < 0.3, 0.04, 0)[:, None]
    commands[35, 9] = np.nan
    header = ",".join(["t", *config.inputs])
    np.savetxt(tmp_path / "in.csv", np.column_stack([times, commands]), delimiter=",", header=header, comments="")
    printed = program("filter", file, "in.csv", "-o", "out.csv", "--record", "records", "--svg", "plot.svg")
    assert "on left_grip" in printed and "bad_command" in printed
    sent = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1, usecols=range(1, 15))
    assert np.array_equal(sent, config.filter(commands, times).values)
    assert sent[[0, -1]][:, [6, 13]].tolist() == [[0.04, 0.04], [0, 0]]
    assert len(ElementTree.parse(tmp_path / "plot.svg").findall("{*}polyline")) == 28
    (record,) = (tmp_path / "records").glob("*.mcap")
    assert "replay bit for bit" in program("replay", record)


def test_python_names_each_groups_columns(root):
    config = Config(root / "examples/guard/two-arms.yaml")
    assert list(config.groups) == ["left", "left_grip", "right", "right_grip"]
    assert config.groups["right"] == Group("arm", "position", slice(7, 13), slice(7, 13))
    assert config.groups["right_grip"].type == "gripper"
    alone = Config(root / "examples/guard/arm.yaml")
    assert np.array_equal(config.model(np.ones(6), group="right").pose, alone.model(np.ones(6)).pose)
    with pytest.raises(ValueError, match="group must be one of"):
        config.model(np.ones(6))
    measured = np.zeros(14)
    measured[[6, 8]] = 0.3
    step = Guard(config, np.zeros(14)).step(None, measured, 0)
    assert (step.verdict, step.cause, step.joint) == ("stop", "tracking_error", "right.lift")
