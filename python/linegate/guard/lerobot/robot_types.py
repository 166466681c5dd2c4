"""Gives LeRobot's commands a `guarded_TYPE` for each type of robot. LeRobot imports this when it is given

--robot.discover_packages_path=linegate.guard.lerobot
"""

from dataclasses import field, fields, make_dataclass
from typing import Any

from lerobot.robots import RobotConfig, make_robot_from_config

from ..units import joints_in, units_in
from . import GuardedRobot


def Guarded(config: Any) -> GuardedRobot:
    """LeRobot finds this by the name of the configuration's class, less "Config"."""
    (plain,) = type(config).__bases__
    robot = make_robot_from_config(plain(**{own.name: getattr(config, own.name) for own in fields(plain) if own.init}))
    joints = joints_in(config.guard_joints) if config.guard_joints else None
    return GuardedRobot(robot, config.guard, units=units_in(config.guard_units), joints=joints)


def _register() -> None:
    for name, plain in list(RobotConfig.get_known_choices().items()):
        # LeRobot starts and ends a simulator's episodes only if it is given the simulator's own class.
        if name == "sim":
            continue
        more = [
            ("guard", str, field(kw_only=True)),
            ("guard_units", str, field(kw_only=True)),
            ("guard_joints", str, field(kw_only=True, default="")),
        ]
        guarded = make_dataclass("GuardedConfig", more, bases=(plain,))
        guarded.__module__ = __name__
        RobotConfig.register_subclass(f"guarded_{name}", guarded)


_register()
