"""The guard stands between a policy and a robot's motors, and makes every command safe to send.

Units are radians or metres, newtons and seconds. A bad configuration raises ValueError; a bad command or state gives
a step whose verdict is "stop".
"""

from os import PathLike
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._native import Step

__all__ = ["Batch", "Config", "Group", "Guard", "Model", "Step"]

_Array: TypeAlias = NDArray[np.float64]


class Batch(NamedTuple):
    """The outcome of many steps, with one row for each."""

    t: _Array
    values: _Array
    verdict: NDArray[np.object_]
    cause: NDArray[np.object_]
    joint: NDArray[np.object_]
    brakes: NDArray[np.bool_]


class Model(NamedTuple):
    """An arm as the guard sees it: the tip's 4 x 4 pose and 6 x n Jacobian in the base frame, and the joint torques."""

    pose: _Array
    jacobian: _Array
    torque: _Array


class Group(NamedTuple):
    """An "arm", a "gripper" or a "chassis", and its part of a command and of a state or what is sent."""

    type: str
    mode: str
    inputs: slice
    outputs: slice


class Config(_native.Config):
    """A loaded YAML file. `inputs` names the numbers in a command; `outputs`, those in a state and in what is sent."""

    @property
    def groups(self) -> dict[str, Group]:
        """By name, in the order of their columns. A file without `groups` has one, whose name is empty."""
        return {group[0]: Group(*group[1:]) for group in self._groups()}

    def model(
        self,
        position: ArrayLike,
        velocity: ArrayLike | None = None,
        acceleration: ArrayLike | None = None,
        *,
        group: str | None = None,
    ) -> Model:
        """Forward kinematics and inverse dynamics, from one arm's own joints. What is left out is zero.

        `group` names the arm if there are several.
        """
        groups = self.groups
        arms = [name for name, found in groups.items() if found.type == "arm"]
        if group is None and len(arms) == 1:
            group = arms[0]
        if group is None or group not in arms:
            raise ValueError(f"group must be one of {arms}" if arms else "the configuration is not of one arm")
        rest = np.zeros(len(self.outputs[groups[group].outputs]))
        rates = (rest if rate is None else rate for rate in (velocity, acceleration))
        return Model(*self._model(list(groups).index(group), position, *rates))

    def filter(self, commands: ArrayLike, times: ArrayLike | None = None, *, start: ArrayLike | None = None) -> Batch:
        """Runs recorded commands on a robot that does just what it is sent, with one step a period.

        Rows are a command period apart unless `times` says otherwise. Only position mode can do without `start`.
        """
        if times is None:
            times = np.arange(len(np.asarray(commands))) * self.command_period
        return _batch(self, *self._filter(commands, times, start))


class Guard(_native.Guard):
    """A guard for a robot that is at rest at `start`.

    Call `step(command, position, now)` once a period, and send the `values` that it returns. `command` is one row, a
    chunk of rows, or None when the policy has no news. `now` is in seconds on a monotonic or simulated clock; `stamp`
    and `state_stamp` say when the command was made and the state measured, if not now. Torque mode needs `velocity`.

    `stop()` latches a stop. `reset(position)` clears one, and returns False while the robot is still being braked.
    """

    def __init__(self, config: Config | str | PathLike[str], start: ArrayLike) -> None:
        self.config = config if isinstance(config, Config) else Config(config)
        super().__init__(self.config, start)

    def steps(
        self, commands: ArrayLike, positions: ArrayLike, times: ArrayLike, *, velocities: ArrayLike | None = None
    ) -> Batch:
        """The same as one `step` for each row, in one call."""
        return _batch(self.config, *self._steps(commands, positions, times, velocities))


def _batch(config: Config, t: _Array, values: _Array, results: _Array) -> Batch:
    verdict, cause, joint, brakes = results.astype(np.intp).T
    return Batch(
        t,
        values,
        np.array(_native.VERDICTS, dtype=object)[verdict],
        np.array(_native.CAUSES, dtype=object)[cause],
        np.array([*config.outputs, None], dtype=object)[joint],
        brakes != 0,
    )
