"""Times the guard's whole step in twist mode, with the torque check, beside its peers.

Arguments are pairs of a URDF and its tip link, for arms of six or seven turning joints. With none it uses the public
UR5 and Panda if they are in ../shared, and else the example arm.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PUBLIC = ROOT.parent / "shared/data/robot/urdf"


def report(urdf: Path, tip: str, config: Path) -> None:
    limits = {"acceleration": 10, "jerk": 5000}
    config.write_text(json.dumps({"urdf": str(urdf), "tip": tip, "mode": "twist", "period": "1ms", "limits": limits}))
    output = subprocess.check_output([ROOT / "build/bin/bench_guard", config], text=True)
    shares, *rounds = map(json.loads, output.splitlines())
    print(f"\n{urdf.name}: {shares['pass']:.0%} of steps pass, {shares['singular']:.0%} are limited by a singularity")
    print(f"{'microseconds a step':36}{'mean':>7}{'(range)':>16}{'p99':>7}")
    figures = {}
    for name in dict.fromkeys(row["name"] for row in rounds):
        means, tails = ([row[key] for row in rounds if row["name"] == name] for key in ("mean", "p99"))
        figures[name] = mean, tail = statistics.median(means), statistics.median(tails)
        print(f"{name:36}{mean:7.2f}{f'({min(means):.2f} to {max(means):.2f})':>16}{tail:7.2f}")
    mean, tail = figures["guard"]
    peer = figures["Pinocchio + Eigen SVD"][0]
    print(f"Pinocchio + Eigen SVD take {peer / mean:.1f}x the guard's mean and {peer / tail:.1f}x its p99")
    print(f"KDL takes {figures['KDL'][0] / mean:.1f}x the guard's mean")
    # The extension is built for the project's Python, which is not the peers'.
    sys.stdout.flush()
    subprocess.check_call(
        [Path(os.environ["CONDA_PREFIX"]) / "bin/python", ROOT / "bench/guard/from_python.py", config]
    )


def main() -> None:
    arms = [(Path(urdf).resolve(), tip) for urdf, tip in zip(sys.argv[1::2], sys.argv[2::2], strict=True)]
    public = [(PUBLIC / "ur5_robot.urdf", "tool0"), (PUBLIC / "panda.urdf", "panda_hand_tcp")]
    with tempfile.TemporaryDirectory() as folder:
        for urdf, tip in arms or (public if PUBLIC.exists() else [(ROOT / "examples/guard/arm.urdf", "tool")]):
            report(urdf, tip, Path(folder) / "arm.yaml")


if __name__ == "__main__":
    main()
