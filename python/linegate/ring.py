"""Talks to a running `linegate-guard run` through shared memory, as a policy or as a driver."""

import ctypes
import os
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .guard._native import CAUSES, VERDICTS

__all__ = ["Cycle", "Ring"]

_Array = NDArray[np.float64]


class _Info(ctypes.Structure):
    _fields_ = (
        ("period_ns", ctypes.c_int64),
        *((name, ctypes.c_uint32) for name in ("width", "rows_max", "state_width", "sent_width")),
        ("names", ctypes.c_char_p),
        ("sent_names", ctypes.c_char_p),
    )


class _Cycle(ctypes.Structure):
    _fields_ = (("time_ns", ctypes.c_int64), *((n, ctypes.c_int32) for n in ("verdict", "cause", "brakes", "reserved")))


_pointer = ctypes.c_void_p
_library = ctypes.CDLL(str(Path(__file__).with_name("libring.so")), use_errno=True)
for _name, _result, _arguments in (
    ("open", _pointer, [ctypes.c_char_p]),
    ("close", None, [_pointer]),
    ("describe", ctypes.POINTER(_Info), [_pointer]),
    ("claim", _pointer, [_pointer]),
    ("publish", None, [_pointer, ctypes.c_uint32, ctypes.c_int64]),
    ("read", ctypes.c_int, [_pointer, ctypes.c_int64, _pointer, _pointer, _pointer]),
):
    _function = getattr(_library, f"lg_ring_{_name}")
    _function.restype, _function.argtypes = _result, _arguments


class _Mapping:
    """Keeps the shared memory mapped for as long as a ring or a view of it needs it."""

    def __init__(self, handle: int) -> None:
        self._as_parameter_ = _pointer(handle)
        weakref.finalize(self, _library.lg_ring_close, handle).atexit = False


class Cycle(NamedTuple):
    """One cycle of the guard: the state that it used, and the safe command that it sent."""

    time: float
    state: _Array
    sent: _Array
    verdict: str
    cause: str
    brakes: bool


class Ring:
    """Opens FOLDER/policy to send commands, or FOLDER/driver to send measured state.

    `names` lists the numbers in a row that this end sends, and `sent_names` those in a safe command.
    Times are in seconds of `time.monotonic()`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        handle = _library.lg_ring_open(os.fsencode(path))
        if not handle:
            code = ctypes.get_errno()
            raise OSError(code, f"{os.strerror(code)}; is `linegate-guard run` running?", os.fspath(path))
        self._handle: _Mapping | None = _Mapping(handle)
        info = _library.lg_ring_describe(handle).contents
        self.period: float = info.period_ns / 1e9
        self.names: list[str] = info.names.decode().splitlines()
        self.sent_names: list[str] = info.sent_names.decode().splitlines()
        self.rows_max: int = info.rows_max
        self._slots: dict[int, _Array] = {}
        self._cycle = _Cycle()
        self._numbers = np.empty(info.state_width + info.sent_width)
        self._state_width: int = info.state_width
        first = self._numbers.ctypes.data
        self._places = (ctypes.addressof(self._cycle), first, first + 8 * info.state_width)

    def _open_handle(self) -> _Mapping:
        if not self._handle:
            raise ValueError("the ring is closed")
        return self._handle

    def claim(self) -> _Array:
        """A view of the shared memory with `rows_max` rows, to fill and then `publish`."""
        address = _library.lg_ring_claim(self._open_handle())
        if address not in self._slots:
            memory = (ctypes.c_double * (self.rows_max * len(self.names))).from_address(address)
            vars(memory)["mapping"] = self._handle
            self._slots[address] = np.frombuffer(memory).reshape(self.rows_max, -1)
        return self._slots[address]

    def publish(self, rows: int = 1, time: float | None = None) -> None:
        """`time` is that of the first row, if not now. Rows are one command period apart."""
        _library.lg_ring_publish(self._open_handle(), rows, round((time or 0) * 1e9))

    def send(self, values: ArrayLike, time: float | None = None) -> None:
        """Publishes a copy of one row, or of a chunk of rows."""
        rows = np.asarray(values, np.float64)
        count = len(rows) if rows.ndim == 2 else 1
        if rows.ndim not in (1, 2) or rows.shape[-1] != len(self.names) or not 1 <= count <= self.rows_max:
            raise ValueError(f"send takes 1 to {self.rows_max} rows of {self.names}, not the shape {rows.shape}")
        self.claim()[:count] = rows
        self.publish(count, time)

    def read(self, timeout: float = 0) -> Cycle | None:
        """The newest cycle, or None if no new one comes in time. Raises ConnectionError once the guard has exited."""
        result = _library.lg_ring_read(self._open_handle(), round(timeout * 1e9), *self._places)
        if result < 0:
            raise ConnectionError("the guard has exited")
        if result == 0:
            return None
        cycle, numbers, split = self._cycle, self._numbers.copy(), self._state_width
        verdict, cause = VERDICTS[cycle.verdict], CAUSES[cycle.cause]
        return Cycle(cycle.time_ns / 1e9, numbers[:split], numbers[split:], verdict, cause, bool(cycle.brakes))

    def close(self) -> None:
        self._slots.clear()
        self._handle = None

    def __enter__(self) -> "Ring":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
