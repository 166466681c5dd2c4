"""The guard as a Gymnasium action wrapper.

env = GuardActions(env, "guard.yaml", joints=["pan", "lift"], units="rad", position="qpos")
"""

import math
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, SupportsFloat, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import Config, Guard
from .units import Columns, Span, Units, stepwise

__all__ = ["GuardActions", "Span"]

_Reader: TypeAlias = str | slice | Callable[[Any], ArrayLike]
# The share of its width by which a box may fall short of a limit, because one of the two was rounded.
_ROUNDING = 1e-4


class GuardActions(gymnasium.ActionWrapper[Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Makes each action safe before the environment gets it. One action is one `period` of the configuration.

    `joints` names the numbers in the environment's action, in order, and `units` says what they are in. `position`,
    and in torque mode `velocity`, find the named joints in an observation, in that order: a key, a slice or a
    function. They are in `state_units`, which can be left out when `units` are plain angles and lengths.

    In twist and pose mode the policy's action is the configuration's `inputs`, in the guard's own units.

    `info["guard"]` has each step's `verdict`, `cause`, `joint` and `brakes`, and the `action` that was sent. A stop
    truncates the episode once the robot has been brought to rest.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        config: str | PathLike[str],
        *,
        joints: Sequence[str | None],
        units: Units,
        position: _Reader,
        velocity: _Reader | None = None,
        state_units: Units | None = None,
    ) -> None:
        arguments: dict[str, Any] = {"config": config, "joints": joints, "units": units, "state_units": state_units}
        gymnasium.utils.RecordConstructorArgs.__init__(self, position=position, velocity=velocity, **arguments)
        gymnasium.ActionWrapper.__init__(self, env)
        self._config = stepwise(Config(config))
        period, box = self._config.period, env.action_space
        if not isinstance(box, gymnasium.spaces.Box) or box.shape != (len(joints),) or box.dtype.kind != "f":
            raise ValueError(f"the action space must be a Box with a float for each of {list(joints)}, not {box}")
        if not math.isclose(dt := getattr(env.unwrapped, "dt", period), period, rel_tol=0.02):
            raise ValueError(f"the environment steps every {dt * 1000:g} ms; write `period: {dt * 1000:g}ms`")
        if velocity is None and any(arm.type == "arm" and arm.mode == "torque" for arm in self._config.groups.values()):
            raise ValueError("torque mode needs `velocity`, to find the joints' speeds in an observation")

        named = [name for name in joints if name]
        self._box, self._position, self._velocity = box, position, velocity
        self._actions = Columns(self._config, [name or "" for name in joints], joints, units)
        self._refuse_narrow_box()
        if state_units is None and not set(self._actions.units) <= {"rad", "deg", "m", "mm"}:
            raise ValueError('say what the observed positions are in, as in `state_units="rad"`')
        self._states = Columns(self._config, named, named, state_units or units)
        self._cartesian = self._config.inputs != self._config.outputs
        if self._cartesian:
            if None in joints:
                raise ValueError("in twist and pose mode the guard makes the whole action, so `joints` takes no None")
            self.action_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self._config.inputs),), np.float64)
        self._guard: Guard | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._observe(observation)
        self._guard, self._steps = Guard(self._config, self._at), 0
        return observation, info

    def action(self, action: ArrayLike) -> NDArray[Any]:
        """Takes one step of the guard."""
        if self._guard is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        asked = command = np.asarray(action, dtype=np.float64)
        if asked.shape != self.action_space.shape:
            raise ValueError(f"an action must have the shape {self.action_space.shape}, not {asked.shape}")
        if self._cartesian:
            asked = np.zeros(self._box.shape)
        else:
            asked = np.where(np.isfinite(asked), asked.clip(self._box.low, self._box.high), asked)
            command = self._actions.to_guard(asked)
        self._step = self._guard.step(command, self._at, self._steps * self._config.period, velocity=self._speed)
        self._steps += 1
        sent = self._actions.to_robot(self._step.values, asked)
        return sent.clip(self._box.low, self._box.high).astype(self._box.dtype)

    def step(self, action: ArrayLike) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        sent = self.action(action)
        observation, reward, terminated, truncated, info = self.env.step(sent)
        self._observe(observation)
        _, verdict, cause, joint, brakes = self._step
        # A reset is granted only at rest.
        if verdict == "stop" and self._guard and (brakes or self._guard.reset(self._at)):
            self._guard.stop()
            truncated = True
        told = {"verdict": verdict, "cause": cause, "joint": joint or "", "brakes": brakes, "action": sent}
        return observation, reward, terminated, truncated, info | {"guard": told}

    def _refuse_narrow_box(self) -> None:
        """The environment cuts an action to its box, which would end a motion that the guard is still braking."""
        ends = np.sort(self._actions.to_guard([self._box.low, self._box.high]), axis=0).T.tolist()
        for index, (name, group) in enumerate(self._config.groups.items()):
            lines = []
            for joint, (low, high) in enumerate(self._config._ranges(index), group.outputs.start):
                least, most = ends[joint]
                slack = _ROUNDING * min(most - least, high - low)
                if least - slack <= low and high <= most + slack:
                    continue
                if group.mode in ("position", "pose"):
                    limit = f"position: [{max(low, least):.6g}, {min(high, most):.6g}]"
                else:
                    limit = f"{'torque' if group.mode == 'torque' else 'velocity'}: {min(-least, most):.6g}"
                lines.append(f"{self._config.outputs[joint].removeprefix(f'{name}.')}: {{{limit}}}")
            if lines:
                raise ValueError(
                    "the action space is narrower than the guard's limits, so the environment could cut its braking "
                    f"short; under {f'groups.{name}.' if name else ''}limits, add `joints: {{{', '.join(lines)}}}`"
                )

    def _observe(self, observation: Any) -> None:
        def read(name: str, reader: _Reader) -> NDArray[np.float64]:
            row = np.asarray(reader(observation) if callable(reader) else observation[reader], dtype=np.float64)
            if row.shape != self._states.places.shape:
                raise ValueError(f"`{name}` must give one number for each named joint, not the shape {row.shape}")
            return row

        self._at = self._states.to_guard(read("position", self._position))
        self._speed: NDArray[np.float64] | None = None
        if self._velocity is not None:
            self._speed = read("velocity", self._velocity)[self._states.places] * self._states.scale
