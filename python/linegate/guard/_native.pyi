from os import PathLike
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Array: TypeAlias = NDArray[np.float64]

VERDICTS: tuple[str, ...]
CAUSES: tuple[str, ...]

class Step(NamedTuple):
    values: _Array
    verdict: Literal["pass", "limited", "stop"]
    cause: str
    joint: str | None
    brakes: bool

class Config:
    def __init__(self, path: str | PathLike[str]) -> None: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def outputs(self) -> tuple[str, ...]: ...
    @property
    def period(self) -> float: ...
    @property
    def command_period(self) -> float: ...
    def _groups(self) -> list[tuple[str, str, str, slice, slice]]: ...
    def _ranges(self, group: int, /) -> list[tuple[float, float]]: ...
    def _model(self, group: int, q: ArrayLike, v: ArrayLike, a: ArrayLike, /) -> tuple[_Array, _Array, _Array]: ...
    def _filter(
        self, commands: ArrayLike, times: ArrayLike, start: ArrayLike | None
    ) -> tuple[_Array, _Array, _Array]: ...

class Guard:
    def __init__(self, config: Config, start: ArrayLike) -> None: ...
    def step(
        self,
        command: ArrayLike | None,
        position: ArrayLike | None,
        now: float,
        *,
        velocity: ArrayLike | None = None,
        stamp: float | None = None,
        state_stamp: float | None = None,
    ) -> Step: ...
    def _steps(
        self, commands: ArrayLike, positions: ArrayLike, times: ArrayLike, velocities: ArrayLike | None
    ) -> tuple[_Array, _Array, _Array]: ...
    def stop(self) -> None: ...
    def reset(self, position: ArrayLike) -> bool: ...
