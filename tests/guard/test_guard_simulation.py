"""The guard on an arm simulated by MuJoCo."""

import runpy

import numpy as np
import pytest
from linegate.guard import Guard


@pytest.fixture
def example(root):
    return runpy.run_path(str(root / "examples/guard/wild_policy.py"))


def test_the_joints_stay_inside_their_limits_only_with_the_guard(example):
    beyond, speed = example["drive"](guarded=True)
    assert beyond < 1e-6
    assert 0.9 < speed < 1.001
    beyond, speed = example["drive"](guarded=False)
    assert beyond > 0.3
    assert speed > 3


@pytest.mark.parametrize("gravity", ["robot", "guard"])
@pytest.mark.parametrize("undeclared_kg", [0, 0.3])
def test_a_stop_in_torque_mode_neither_drops_nor_lifts_the_arm(example, configure, gravity, undeclared_kg):
    start = np.array([0, 1.0, 0.6, 0, 0.3, 0])
    arm, robots_model = example["Arm"](start), example["Arm"](start)
    arm.model.body_mass[-1] += undeclared_kg
    guard = Guard(configure(mode="torque", gravity=gravity, rotor_inertia=0.02, limits={"torque_rate": 1000}), start)
    path = []
    for tick in range(2000):
        command = [2, 1, 0, 0, 0, 0] if tick < 100 else np.full(6, np.nan)
        step = guard.step(command, arm.data.qpos, tick / 1000, velocity=arm.data.qvel)
        robots_model.data.qpos[:] = arm.data.qpos
        example["mujoco"].mj_forward(robots_model.model, robots_model.data)
        arm.push(step.values + (robots_model.data.qfrc_bias if gravity == "robot" else 0))
        path.append(arm.data.qpos.copy())
    assert (step.verdict, step.cause, step.brakes) == ("stop", "bad_command", False)
    assert np.abs(path[100] - start).max() > 0.005
    heights = [guard.config.model(q).pose[2, 3] for q in path[100:]]
    assert np.ptp(heights) < 0.04
    assert np.ptp(path[700:], axis=0).max() < 1e-3


def test_a_stop_asks_for_the_brakes_when_the_model_is_too_wrong_to_hold_the_arm(example, configure):
    start = np.array([0, 1.0, 0.6, 0, 0.3, 0])
    arm = example["Arm"](start)
    arm.data.qvel[5] = 1
    guard = Guard(configure(mode="torque", gravity="guard", rotor_inertia=0, limits={"torque_rate": 1000}), start)
    guard.stop()
    for tick in range(1500):
        step = guard.step(None, arm.data.qpos, tick / 1000, velocity=arm.data.qvel)
        arm.push(step.values)
    assert step.brakes
