"""The guard as a LeRobot `Robot`.

robot = GuardedRobot(robot, "guard.yaml", units={"*": "deg", "gripper": Span((0, 100), (-0.17, 1.75))})
"""

import logging
import math
import time
from os import PathLike
from typing import Any

import numpy as np
from lerobot.robots import Robot
from numpy.typing import NDArray

from .. import Config, Guard, Step
from ..units import Columns, Joints, Span, Units, positional, stepwise

__all__ = ["GuardedRobot", "Span"]

# After this many periods with no action, the robot has come to rest on the last one.
_PAUSE_PERIODS = 3
_log = logging.getLogger(__name__)


class GuardedRobot(Robot):  # type: ignore[misc]
    """A robot whose `send_action` goes through the guard, and returns what was sent. All else is the robot's own.

    The configuration is in position mode, and its `period` is 1 / fps. `units` says what the robot's numbers are in.
    `JOINT.pos` is the guard's JOINT unless `joints` says otherwise.

    `last_step` has the last verdict. After a stop, `stopped` says why, and actions brake and then hold the robot until
    `reset`.
    """

    # A dataset must hold what the robot was told, not what was refused.
    record_sent_action = True

    def __init__(self, robot: Robot, config: str | PathLike[str], *, units: Units, joints: Joints | None = None):
        # Robot.__init__ is left out: the identity and the calibration are the wrapped robot's.
        self.robot = robot
        self.supports_position_hold = robot.supports_position_hold
        self._config = stepwise(positional(Config(config)))
        self._keys = list(robot.action_features)
        self._columns = Columns(self._config, self._keys, joints, units)
        self._guarded = [self._keys[place] for place in self._columns.places]
        if unseen := [key for key in self._guarded if key not in robot.observation_features]:
            raise ValueError(f"the robot does not observe {', '.join(unseen)}, which the guard needs")
        self._forget()

    def _forget(self) -> None:
        self._guard: Guard | None = None
        self._asked: dict[str, float] = {}
        self._due = self._seen_at = -math.inf
        self._steps = self._pauses = 0
        self.last_step: Step | None = None
        self.stopped = ""

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        period = self._config.period
        # The limits are for one action a period, so a faster loop is held back, with some room for jitter.
        time.sleep(max(0, self._due - time.monotonic()))
        position = self._position()
        guard = self._ready(position)
        # A joint that is left out goes on to its last target.
        self._asked |= {key: float(action[key]) for key in self._guarded if key in action}
        asked = self._row(self._asked)
        step = guard.step(self._columns.to_guard(asked), position, self._steps * period)
        self._steps += 1
        self._sent = step.values
        if step.verdict == "stop" and not self.stopped:
            self.stopped = f"{step.cause} on {step.joint}" if step.joint else step.cause
            _log.error("The guard stopped %s: %s", self.robot, self.stopped)
        self.last_step = step

        safe = zip(self._keys, self._columns.to_robot(step.values, asked).tolist(), strict=True)
        unguarded = {key: action[key] for key in self._keys if key in action}
        self._sent_at, self._seen_at = time.monotonic(), -math.inf
        self._due = max(self._due, self._sent_at - period / 4) + period
        return dict(self.robot.send_action(unguarded | {key: value for key, value in safe if key in self._asked}))

    def stop(self) -> None:
        """Latches a stop, which the next actions carry out."""
        self._ready(self._position()).stop()
        self.stopped = self.stopped or "requested"

    def reset(self) -> bool:
        """Clears a stop, and starts again from where the robot is. False while it is still being braked."""
        position = self._position()
        guard = self._ready(position)
        if not guard.reset(position):
            return False
        for group in self._config.groups.values():
            if group.type == "gripper":
                position[group.outputs] = self._sent[group.outputs]
        self._start(position)
        return True

    def get_observation(self) -> dict[str, Any]:
        observation: dict[str, Any] = self.robot.get_observation()
        self._seen, self._seen_at = self._columns.to_guard(self._row(observation)), time.monotonic()
        return observation

    def connect(self, calibrate: bool = True) -> None:
        self.robot.connect(calibrate)
        self._forget()

    def calibrate(self) -> None:
        self.robot.calibrate()
        self._forget()

    def configure(self) -> None:
        self.robot.configure()

    def disconnect(self) -> None:
        self.robot.disconnect()

    @property
    def observation_features(self) -> Any:
        return self.robot.observation_features

    @property
    def action_features(self) -> Any:
        return self.robot.action_features

    @property
    def is_connected(self) -> Any:
        return self.robot.is_connected

    @property
    def is_calibrated(self) -> Any:
        return self.robot.is_calibrated

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "robot"), name)

    def __del__(self) -> None:
        """The wrapped robot disconnects itself when it is dropped, and may have other owners until then."""

    def _row(self, values: dict[str, Any]) -> list[float]:
        return [float(values[key]) if key in self._guarded else math.nan for key in self._keys]

    def _position(self) -> NDArray[np.float64]:
        if time.monotonic() - self._seen_at > _PAUSE_PERIODS * self._config.period:
            self.get_observation()
        return self._seen.copy()

    def _start(self, position: NDArray[np.float64]) -> None:
        self._guard, self.stopped = Guard(self._config, position), ""
        self._steps, self._sent, self._sent_at = 0, position, time.monotonic()
        held = self._columns.to_robot(position, np.full(len(self._keys), math.nan))
        self._asked = {key: float(held[self._keys.index(key)]) for key in self._guarded}

    def _ready(self, position: NDArray[np.float64]) -> Guard:
        """The guard, knowing the robot to be at rest if it is new or has had no action for a while."""
        if self._guard is None:
            self._start(position)
        elif (gap := time.monotonic() - self._sent_at) > _PAUSE_PERIODS * self._config.period:
            self._guard, self._steps = Guard(self._config, self._sent), 0
            if self.stopped:
                self._guard.stop()
            self._pauses += 1
            if self._pauses == 3:
                _log.warning(
                    "Actions come %.0f ms apart, so each starts from rest; `period` must be 1 / fps", gap * 1e3
                )
        else:
            self._pauses = 0
        assert self._guard
        return self._guard
