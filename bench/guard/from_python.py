"""Times steps called one by one from Python, and the same steps in one batch, for a configuration in twist mode."""

import statistics
import sys
import time

import numpy as np
from linegate.guard import Config, Guard


def main() -> None:
    config = Config(sys.argv[1])
    start = np.full(len(config.outputs), -0.8)
    times = np.arange(20_000) * config.period
    commands = 0.1 * np.sin(2 * times[:, None] + np.arange(6))
    sent = config.filter(commands, start=start).values
    positions = start + (np.cumsum(sent, axis=0) - sent) * config.period
    rows = list(zip(commands, positions, times.tolist(), strict=True))
    singles, batches = [], []
    for _ in range(5):
        step, guard = Guard(config, start).step, Guard(config, start)
        begun = time.perf_counter()
        for command, position, now in rows:
            step(command, position, now)
        between = time.perf_counter()
        guard.steps(commands, positions, times)
        batches.append(time.perf_counter() - between)
        singles.append(between - begun)
    single, batch = (statistics.median(seconds) / len(rows) * 1e6 for seconds in (singles, batches))
    print(f"From Python: {single:.2f} a call and {batch:.2f} in a batch, so a call adds {single - batch:.2f}")


if __name__ == "__main__":
    main()
