"""Drives the example arm in MuJoCo with a wild 30 Hz policy, first bare and then through the guard.

pip install . mujoco && python examples/guard/wild_policy.py
"""

from pathlib import Path

import mujoco
import numpy as np
from linegate.guard import Guard
from numpy.typing import NDArray

HERE = Path(__file__).parent
SPEED_LIMITS = np.array([2.0, 2.0, 2.5, 3.0, 3.0, 4.0])


class Arm:
    """The simulated arm. It has no end stops and touches nothing, so only its commands can keep it in range."""

    def __init__(self, start: NDArray[np.float64]) -> None:
        self.model = mujoco.MjModel.from_xml_path(str(HERE / "arm.urdf"))
        self.model.opt.timestep = 0.001
        self.model.dof_armature[:] = 0.03  # The motors' own inertia, which a URDF leaves out.
        self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
        self.data = mujoco.MjData(self.model)
        self.data.qpos[:] = start
        mujoco.mj_forward(self.model, self.data)

    def push(self, torque: NDArray[np.float64]) -> None:
        """Applies the torque, as far as the motors can, for one millisecond."""
        self.data.qfrc_applied[:] = np.clip(torque, *self.model.jnt_actfrcrange.T)
        mujoco.mj_step(self.model, self.data)
        mujoco.mj_forward(self.model, self.data)

    def servo(self, target: NDArray[np.float64]) -> None:
        """The arm's own position controller."""
        speed = np.clip(40 * (target - self.data.qpos), -4 * SPEED_LIMITS, 4 * SPEED_LIMITS)
        wanted = 200 * (speed - self.data.qvel)
        torque = np.zeros(6)
        mujoco.mj_mulM(self.model, self.data, torque, wanted)
        self.push(torque + self.data.qfrc_bias)


def drive(*, guarded: bool, seconds: float = 10) -> tuple[float, float]:
    """Returns how far any joint went past its range, in radians, and its top speed as a share of its limit."""
    random = np.random.default_rng(1)
    target = np.zeros(6)
    arm = Arm(target)
    guard = Guard(HERE / "arm.yaml", start=target)
    low, high = arm.model.jnt_range.T
    beyond = speed = 0.0
    for tick in range(round(seconds * 1000)):
        if tick % (33 * 70) == 0:
            target = random.uniform(1.5 * low, 1.5 * high)
        command = target + random.normal(0, 0.05, 6) if tick % 33 == 0 else None
        if guarded:
            sent = guard.step(command, arm.data.qpos, tick / 1000).values
        elif command is not None:
            sent = command
        arm.servo(sent)
        beyond = max(beyond, *(arm.data.qpos - high), *(low - arm.data.qpos))
        speed = max(speed, *(np.abs(arm.data.qvel) / SPEED_LIMITS))
    return beyond, speed


if __name__ == "__main__":
    for label, guarded in (("without the guard", False), ("with the guard", True)):
        beyond, speed = drive(guarded=guarded)
        print(f"{label}: {beyond:.3f} rad past a joint limit, {speed:.0%} of a speed limit")
