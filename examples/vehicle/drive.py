"""A policy and a simulated car for `linegate-guard run examples/vehicle/simulated.yaml`.

The policy weaves, asks for too much, and after ten seconds sends NaN. The guard limits it, and then brakes.
"""

import math
import sys
import time

from linegate.ring import Ring

folder = sys.argv[1] if len(sys.argv) > 1 else "/dev/shm/linegate-simulated"
seconds = float(sys.argv[2]) if len(sys.argv) > 2 else 10.0

with Ring(f"{folder}/policy") as policy, Ring(f"{folder}/driver") as car:
    began = time.monotonic()
    speed, steering = 0.0, 0.0
    while True:
        car.send([speed, steering])
        t = time.monotonic() - began
        policy.send([15.0, 0.3 * math.sin(t)] if t < seconds else [math.nan, 0.0])
        if cycle := car.read(timeout=0.02):
            speed, steering = cycle.sent
            if cycle.verdict == "stop" and speed == 0:
                print(f"stopped after {t:.1f} s: {cycle.cause}")
                break
