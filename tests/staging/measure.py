"""Prints the figures in the pages on the spool, batches and translation: `PYTHONPATH=tests python THIS_FILE`."""

import contextlib
import json
import statistics
import tempfile
import time
from pathlib import Path

from support.backend import Backend
from support.batches import ended, line, start
from support.gate import CHAT, Gate, chat, config_for, read_reply
from surge import Surge, peak_bytes


def make_gate(config):
    gate = Gate(Path(cleanup.enter_context(tempfile.TemporaryDirectory())), config)
    cleanup.callback(gate.stop)
    return gate


def cpu_seconds(gate):
    threads = Path(f"/proc/{gate.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def burst():
    began = time.monotonic()
    gate = Surge(5000).run(make_gate, {"slots": 32})
    print(f"5,000 requests of 256 KB: {time.monotonic() - began:.1f} s, {cpu_seconds(gate):.1f} CPU-s, ", end="")
    print(f"peak {peak_bytes(gate) / 1e6:.0f} MB")


def batch():
    gate = make_gate(config_for(Backend()))
    made = ended(gate, start(gate, (line(number, chat("word " * 200)) for number in range(50_000))))
    assert made.request_counts.completed == 50_000
    print(
        f"50,000 lines of 1 KB: {cpu_seconds(gate) / 50_000 * 1e6:.0f} µs a line, peak {peak_bytes(gate) / 1e6:.0f} MB"
    )


def translation(turns, count):
    backend = Backend()
    gate = make_gate(config_for(backend))
    turn = [{"role": "user", "content": 'x = f("y")\n' * 64}, {"role": "assistant", "content": "Done. " * 20}]
    body = json.dumps({"model": "main", "max_tokens": 9, "messages": (turn * turns)[:-1]}).encode()
    costs = {CHAT: [], "/v1/messages": []}
    with gate.connect() as connection:
        for path in [*costs] * 5:
            before = cpu_seconds(gate)
            for _ in range(count):
                assert read_reply(gate.send(path, body, connection=connection)).status == 200
            costs[path].append((cpu_seconds(gate) - before) / count * 1e6)
            backend.calls.clear()
    for path, rounds in costs.items():
        print(
            f"{len(body)} bytes to {path}: {statistics.median(rounds):.0f} µs ({min(rounds):.0f} to {max(rounds):.0f})"
        )


if __name__ == "__main__":
    with contextlib.ExitStack() as cleanup:
        burst()
        batch()
        translation(1, 1000)
        translation(400, 100)
