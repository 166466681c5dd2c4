"""Times `decode` beside cantools, what recording adds to a step, and the running loop: ./run bench vehicle"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cantools
import numpy as np
from linegate.ring import Ring

ROOT = Path(__file__).resolve().parents[2]
GUARD = ROOT / "build/bin/linegate-guard"
DATA = ROOT.parent / "shared/data/robot"
PAIRS = 5


def spread(values: Sequence[float], digits: int = 0) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def random_log(dbc: Path, file: Path, frames: int) -> Path:
    rng = random.Random(1)
    messages = [m for m in cantools.database.load_file(dbc, strict=False).messages if not m.is_multiplexed()]
    with file.open("w") as log:
        for index, message in enumerate(rng.choices(messages, k=frames)):
            name = f"{message.frame_id:0{8 if message.is_extended_frame else 3}X}{'##0' if message.length > 8 else '#'}"
            log.write(f"({1.7e9 + index / 1000:.6f}) can0 {name}{rng.randbytes(message.length).hex().upper()}\n")
    return file


def compare_decoding(title: str, dbc: Path, log: Path) -> None:
    def ours() -> None:
        subprocess.run([GUARD, "decode", "--dbc", dbc, log], stdout=subprocess.DEVNULL, check=True)

    def their_program() -> None:
        with log.open() as lines:
            command = [sys.executable, "-m", "cantools", "decode", "--single-line", "--no-strict", str(dbc)]
            subprocess.run(command, stdin=lines, stdout=subprocess.DEVNULL, check=True)

    def their_library() -> None:
        known = {message.frame_id: message for message in cantools.database.load_file(dbc, strict=False).messages}
        with log.open() as lines, open(os.devnull, "w") as out:
            for line in lines:
                stamp, _, frame = line.split()
                identifier, _, data = frame.partition("#")
                if message := known.get(int(identifier, 16)):
                    signals = message.decode(bytes.fromhex(data[2:] if data[:1] == "#" else data), decode_choices=False)
                    row = {"t": float(stamp[1:-1]), "id": message.frame_id, "message": message.name, "signals": signals}
                    out.write(json.dumps(row) + "\n")

    ours()
    times = [[seconds(work) for work in (ours, their_program, their_library)] for _ in range(PAIRS)]
    print(f"decode, {title}: {spread([row[0] * 1e3 for row in times], 1)} ms")
    print(f"  times faster than `cantools decode`: {spread([row[1] / row[0] for row in times])}")
    print(f"  than its library, already imported, writing the same lines: {spread([row[2] / row[0] for row in times])}")


def time_recording(name: str) -> None:
    command = [ROOT / "build/bin/bench_vehicle", ROOT / f"examples/guard/{name}.yaml"]
    pairs = [[float(word) for word in line.split()] for line in subprocess.check_output(command).splitlines()][1:]
    added = [recorded - plain for plain, recorded in pairs]
    print(f"recording, {name}: adds {spread(added)} ns to a step of {statistics.median(p[0] for p in pairs):.0f} ns")


def time_loop(folder: Path) -> None:
    config = (ROOT / "examples/guard/arm.yaml").read_text().replace("arm.urdf", str(ROOT / "examples/guard/arm.urdf"))
    (folder / "arm.yaml").write_text(config + "run: {ring: ring}\n")
    environment = os.environ | {"XDG_STATE_HOME": str(folder)}
    with subprocess.Popen([GUARD, "run", folder / "arm.yaml"], stdout=subprocess.PIPE, env=environment) as guard:
        try:
            assert guard.stdout
            guard.stdout.readline()
            with Ring(folder / "ring/driver") as driver, Ring(folder / "ring/policy") as policy:
                state = np.zeros(len(driver.names))
                delays, sends = [], []
                for step in range(5000):
                    sends.append(seconds(lambda: driver.send(state)))  # noqa: B023
                    if step % 33 == 0:
                        policy.send(np.full(len(policy.names), 0.3 * np.sin(step / 1000)))
                    if cycle := driver.read(timeout=1):
                        delays.append(time.monotonic() - cycle.time)
                        state = cycle.sent
            status = json.loads(subprocess.check_output([GUARD, "status", folder / "arm.yaml"]))
        finally:
            guard.terminate()
    median, p99 = np.percentile(delays, [50, 99]) * 1e6
    print(f"the loop at 1 kHz: a Python driver has the command {median:.0f} us after a cycle begins (p99 {p99:.0f})")
    print(f"  a send from Python takes {statistics.median(sends) * 1e6:.1f} us")
    print(
        "  " + ", ".join(f"{key} {status[key]}" for key in ("real_time", "late_cycles", "lateness_max_us", "incidents"))
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        dbc = ROOT / "examples/vehicle/vehicle.dbc"
        if DATA.is_dir():
            compare_decoding("the real log", DATA / "can/sample_can_spec.dbc", DATA / "can/can_sample.log")
            dbc = DATA / "dbc/hyundai_canfd.dbc"
        compare_decoding(f"50,000 random frames of {dbc.name}", dbc, random_log(dbc, folder / "random.log", 50_000))
        time_recording("arm")
        time_recording("chassis")
        time_loop(folder)


if __name__ == "__main__":
    main()
