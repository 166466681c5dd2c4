"""Times the eBPF switch over packets of flows drawn at random, beside a plain hash-map program. It needs root."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[2] / "build/bin/bench_switch"
IN_A_NAMESPACE = ["unshare", "--net", "sh", "-ec", 'ip link add in type veth; exec "$@"', "-"]


def spread(rounds: list[float]) -> str:
    return f"{statistics.median(rounds):.0f} ({min(rounds):.0f}-{max(rounds):.0f})"


def main() -> None:
    if os.geteuid() != 0 or not PROGRAM.exists():
        print("skipped: needs root, clang and libbpf-dev")
        return
    print("Nanoseconds a packet, with the harness's own cost: median (least-most) of interleaved rounds")
    print(f"{'flows':>9} {'hook':4} IP {'Linegate':>14} {'plain':>14} {'ratio':>5} {'harness':>10} {'an entry':>8}")
    for flows in map(int, sys.argv[1:] or ["1000", "1000000"]):
        for hook in ("xdp", "tc"):
            for family in "64":
                ns = json.loads(subprocess.check_output([*IN_A_NAMESPACE, str(PROGRAM), hook, family, str(flows)]))
                ratio = statistics.median(ours / plain for ours, plain in zip(ns["linegate"], ns["plain"], strict=True))
                timings = f"{spread(ns['linegate']):>14} {spread(ns['plain']):>14} {ratio:5.2f}"
                print(f"{flows:9} {hook:4} v{family} {timings} {spread(ns['empty']):>10} {ns['add']:8.0f}", flush=True)


if __name__ == "__main__":
    main()
