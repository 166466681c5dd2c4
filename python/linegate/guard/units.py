"""How another program's joint names, order and units stand to the guard's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import Config

__all__ = ["Columns", "Joints", "Span", "Units"]

_DEGREE = math.pi / 180
_SCALES = {"rad": 1, "deg": _DEGREE, "m": 1, "mm": 1e-3, "rad/s": 1, "deg/s": _DEGREE, "m/s": 1, "Nm": 1, "N": 1}


@dataclass(frozen=True)
class Span:
    """A scale of the robot's own. `Span((0, 100), (0.0, 0.04))` says that its 0 to 100 is the guard's 0 to 0.04."""

    robot: tuple[float, float]
    guard: tuple[float, float]

    def __post_init__(self) -> None:
        for ends in (self.robot, self.guard):
            if len(ends) != 2 or ends[0] == ends[1] or not all(map(math.isfinite, ends)):
                raise ValueError(f"each side of a Span must be two different, finite numbers, not {ends}")


Units: TypeAlias = str | Span | Mapping[str, str | Span]
"""One unit for all joints, or units by name. A name may hold `*`, and the longest that fits a joint counts."""
Joints: TypeAlias = Sequence[str | None] | Mapping[str, str | None]
"""The guard's name for each of the robot's numbers, in order or by key. None lets one through unguarded."""


class Columns:
    """Converts between rows of the robot's numbers, called `keys`, and rows of the guard's outputs."""

    def __init__(self, config: Config, keys: Sequence[str], joints: Joints | None, units: Units) -> None:
        matched = [name and _output_called(name, config.outputs) for name in _names_for(keys, joints)]
        for output in config.outputs:
            if matched.count(output) != 1:
                how = "two of" if output in matched else "none of"
                raise ValueError(f"{how} {', '.join(keys)} stand for {output}; `joints` must name it once")
        self.places = np.array([matched.index(output) for output in config.outputs])
        """Where each of the guard's outputs is in a row of the robot's."""

        aliases = [{keys[place], keys[place].removesuffix(".pos"), str(matched[place])} for place in self.places]
        table = dict(units) if isinstance(units, Mapping) else {"*": units}
        fits = [[pattern for pattern in table if any(fnmatchcase(a, pattern) for a in own)] for own in aliases]
        if unused := table.keys() - {pattern for patterns in fits for pattern in patterns}:
            raise ValueError(f"`units` names {', '.join(sorted(unused))}, but the joints are {', '.join(keys)}")
        grippers = {name for name, group in config.groups.items() if group.type == "gripper"}
        self.units: list[str | Span] = []
        for output, patterns in zip(config.outputs, fits, strict=True):
            if not patterns:
                raise ValueError(f"`units` gives none for {output}")
            unit = table[max(patterns, key=len)]
            # A gripper seldom shares its arm's scale, so it is converted only if it is named.
            if output in grippers and patterns == ["*"] and _line_of(unit) != (1, 0):
                example = f'"{output}": Span((0, 100), (CLOSED, OPEN)), or on a command line {output}=0:100=CLOSED:OPEN'
                raise ValueError(f"`units` must name the gripper {output}, as in {example}")
            self.units.append(unit)
        lines = np.array([_line_of(unit) for unit in self.units], dtype=np.float64)
        self.scale: NDArray[np.float64] = lines[:, 0]
        self.offset: NDArray[np.float64] = lines[:, 1]

    def to_guard(self, rows: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(rows, dtype=np.float64)[..., self.places] * self.scale + self.offset

    def to_robot(self, safe: NDArray[np.float64], asked: ArrayLike) -> NDArray[np.float64]:
        """`asked`, with what the guard changed put in. The rest keeps its bits, which converting twice would not."""
        row = np.array(asked, dtype=np.float64)
        changed = safe != self.to_guard(row)
        row[self.places[changed]] = ((safe - self.offset) / self.scale)[changed]
        return row


def stepwise(config: Config) -> Config:
    """Refuses a configuration that does not take one step for each command."""
    if config.period != config.command_period:
        raise ValueError(
            "a wrapper sends one command for each action, so `period` must be the time between actions; "
            f"write `period: {config.command_period * 1000:g}ms` and remove `command_period`"
        )
    return config


def positional(config: Config) -> Config:
    """Refuses a configuration whose commands are not all joint positions."""
    if any(group.mode != "position" for group in config.groups.values()):
        raise ValueError("a LeRobot action is joint positions, so every group needs `mode: position`")
    return config


def units_in(text: str) -> Units:
    """As a command line gives them: `deg,lift=mm,gripper=0:100=0:0.04`."""
    units: dict[str, str | Span] = {}
    for item in text.replace(" ", "").split(","):
        parts = item.split("=")
        if ":" not in item:
            units["=".join(parts[:-1]) or "*"] = parts[-1]
            continue
        try:
            (low, high), (least, most) = (map(float, part.split(":")) for part in parts[-2:])
            units["=".join(parts[:-2]) or "*"] = Span((low, high), (least, most))
        except ValueError:
            raise ValueError(f"{item} is not a scale such as gripper=0:100=0:0.04") from None
    return units


def joints_in(text: str) -> Joints:
    """As a command line gives them: `pan,lift,,grip`, where an empty one is unguarded."""
    return [name.strip() or None for name in text.split(",")]


def _names_for(keys: Sequence[str], joints: Joints | None) -> list[str | None]:
    if joints is None or isinstance(joints, Mapping):
        renamed = {key.removesuffix(".pos"): name for key, name in (joints or {}).items()}
        bare = [key.removesuffix(".pos") for key in keys]
        if unknown := renamed.keys() - set(bare):
            raise ValueError(f"`joints` names {', '.join(sorted(unknown))}, but the robot has {', '.join(keys)}")
        return [renamed.get(key, key) for key in bare]
    if len(joints) != len(keys):
        raise ValueError(f"`joints` has {len(joints)} names, but an action has {len(keys)} numbers")
    return list(joints)


def _output_called(name: str, outputs: Sequence[str]) -> str:
    """`left.elbow` also answers to `left_elbow`, and to `elbow` if no other does."""
    if name in outputs:
        return name
    found = [output for output in outputs if name in (output.replace(".", "_", 1), output.partition(".")[2])]
    if len(found) != 1:
        raise ValueError(
            f"{name} is not one of the guard's {', '.join(outputs)}; "
            "in `joints`, say which it is, or give None to leave it unguarded"
        )
    return found[0]


def _line_of(unit: str | Span) -> tuple[float, float]:
    """The scale and the offset that take a number in `unit` to the guard's."""
    if isinstance(unit, Span):
        scale = (unit.guard[1] - unit.guard[0]) / (unit.robot[1] - unit.robot[0])
        return scale, unit.guard[0] - scale * unit.robot[0]
    if unit not in _SCALES:
        raise ValueError(f"{unit!r} is not a unit; use a Span or one of {', '.join(_SCALES)}")
    return _SCALES[unit], 0
