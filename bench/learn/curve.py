"""The learning curve: seeded traffic through the real gate, on a simulated clock."""

import random
import struct
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bench.gate import contenders
from bench.learn import gate, workload

# What the scripted models stand for: a price for a million tokens in and out, and the seconds that a reply would take.
PRICES = {"A": (0.0, 0.0), "B": (0.10, 0.40), "C": (0.30, 0.90)}
MODEL_SECONDS = {"A": 0.0, "B": 0.4, "C": 2.0}
BYTES_A_TOKEN = 4


def routes() -> dict[str, Any]:
    chooser = random.Random(0)
    examples = {
        name: [prompt for prompt, _ in chooser.sample(rows, 100)] for name, rows in workload.unaltered().items()
    }
    examples["unknown"] = [row["text"] for row in chooser.sample(workload.rows("intent/clinc150_val.jsonl"), 100)]
    return {name: {"backend": "C" if name == "unknown" else "B", "examples": texts} for name, texts in examples.items()}


def play(folder: Path, count: int, seed: int) -> dict[str, Any]:
    """An array for each fact about the requests."""
    start, facts = int(workload.START.timestamp()), []
    with (folder / "traffic").open("w") as traffic:
        for request in workload.requests(count, seed):
            answer = request.answer_that_day()
            traffic.write(f"{start + request.seconds}\0{gate.key_of(request.tenant)}\0{request.prompt}\0{answer}\0")
            facts.append((request.kind, len(request.prompt), len(answer)))
    (folder / "clock").write_bytes(struct.pack("q", start))
    port = contenders.free_port()
    config = {"backends": {line: gate.backend(port, line) for line in "BC"}, "routes": routes()}
    config["classifier"] = {"escalate": False}
    clock = [f"LD_PRELOAD={contenders.ROOT}/build/lib/libbench_learn_clock.so", f"BENCH_CLOCK={folder}/clock"]
    with gate.serving(folder / "curve", config, workload.TENANTS, clock) as server:
        player = (gate.PROGRAMS / "bench_learn_play", server.port, port, folder / "clock", folder / "traffic")
        output = subprocess.check_output(contenders.pinned(contenders.CORES[-1], *player), text=True)
        print(f"The gate ended at {server.resident_mb():.0f} MB.")
    columns = np.array(output.split()).reshape(-1, 4).T
    kind, asked, answered = (np.array(column) for column in zip(*facts, strict=True))
    line = columns[0]
    cost = sum((line == name) * (asked * p[0] + answered * p[1]) / BYTES_A_TOKEN / 1e6 for name, p in PRICES.items())
    by_template, right, took_us = columns[1] == "1", columns[2] == "1", columns[3].astype(float)
    return {"kind": kind, "line": line, "by_template": by_template, "right": right, "us": took_us, "cost": cost}


def report(played: dict[str, Any]) -> None:
    count = len(played["line"])
    print("\nQuarter        A      B      C  A of answerable  by template           wrong hits    cost")
    for number in range(4):
        part = {name: values[number * count // 4 : (number + 1) * count // 4] for name, values in played.items()}
        hit, plain = part["line"] == "A", part["kind"] == "plain"
        wrong = int((hit & ~part["right"]).sum())
        shares = "".join(f"{(part['line'] == line).mean():>7.1%}" for line in "ABC")
        answerable = f"{hit[plain].mean():>17.1%}{part['by_template'][plain].mean():>13.1%}"
        print(f"{number + 1:<9}{shares}{answerable}{wrong:>11} ({wrong / hit.sum():.4%}){part['cost'].sum():>8.2f}")
    trapped = played["by_template"] & (played["kind"] != "plain")
    print(f"A template could answer {(played['kind'] == 'plain').mean():.1%} of all requests.")
    mistaken = played["by_template"] & ~played["right"]
    print(f"Templates answered {trapped.sum()} traps, and gave {mistaken.sum()} wrong answers.")


def plot(played: dict[str, Any], file: Path) -> None:
    parts = np.array_split(np.arange(len(played["line"])), workload.DAYS * 2)
    days = (np.arange(len(parts)) + 0.5) / 2
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    share, latency, cost = figure.subplots(1, 3)
    lines, labels = played["line"], [f"Line {line}" for line in "ABC"]
    share.stackplot(days, [[100 * (lines[p] == line).mean() for p in parts] for line in "ABC"], labels=labels)
    share.axhline(100 * (played["kind"] == "plain").mean(), color="black", linestyle=":", label="answerable")
    total_ms = played["us"] / 1000 + sum((lines == line) * seconds * 1000 for line, seconds in MODEL_SECONDS.items())
    for line, label in zip("ABC", labels, strict=True):
        latency.plot(
            days,
            [np.median(t) if len(t := total_ms[p][lines[p] == line]) else np.nan for p in parts],
            label=f"{label}, median",
        )
    latency.plot(days, [total_ms[p].mean() for p in parts], color="black", label="all, mean")
    latency.set_yscale("log")
    cost.stackplot(days, [[1e6 * (played["cost"][p] * (lines[p] == line)).mean() for p in parts] for line in "ABC"])
    titles = ("Share of requests, %", "Latency in ms, with assumed model time", "Cost of a million requests")
    for axes, title in zip((share, latency, cost), titles, strict=True):
        axes.set(title=title, xlabel="Day", xlim=(days[0], days[-1]))
    share.legend(loc="lower right")
    latency.legend(loc="center right")
    figure.savefig(file, dpi=90)
    print(f"The plot is {file}")
