"""Fair sharing and prefix affinity on recorded traces: the gate on default settings, beside nginx and smg."""

import argparse
import asyncio
import contextlib
import dataclasses
import gc
import itertools
import json
import math
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from bench.fairness.engine import DECODE_SECONDS_A_TOKEN, PREFILL_TOKENS_A_SECOND, Engine
from bench.fairness.load import TRACES, Client, Row, key_of, read_trace
from bench.gate import contenders
from bench.gate.contenders import ROOT, Server

CONTENDERS = ("linegate", "nginx", "smg")
SLOTS = 16


def start_gate(folder: Path, urls: list[str], weights: dict[str, int]) -> Server:
    port = contenders.free_port()
    tenants = {name: {"weight": weight, "agents": {"a": {"key": key_of(name)}}} for name, weight in weights.items()}
    config = {"listen": f"127.0.0.1:{port}", "backends": {"real": {"line": "B", "url": urls}}, "tenants": tenants}
    (folder / "gate.yaml").write_text(json.dumps(config))
    return Server(contenders.launch(folder, ROOT / "build/bin/linegate", "serve", "gate.yaml"), port)


@contextlib.asynccontextmanager
async def through(contender: str, engines: list[Engine], weights: dict[str, int]) -> AsyncIterator[Client]:
    """A client of a newly started contender, which has all the engines in use."""
    async with contextlib.AsyncExitStack() as stack:
        urls = [(await stack.enter_async_context(engine.serving())).url for engine in engines]
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if contender == "linegate":
            server = start_gate(folder, urls, weights)
        elif contender == "nginx":
            server = contenders.nginx(folder, *urls)
        else:
            server = contenders.smg(folder, *urls, policy="cache_aware")
        stack.callback(server.close)

        deadline = time.monotonic() + 60
        while not all(engine.requests for engine in engines):
            if time.monotonic() > deadline or server.process.poll() is not None:
                sys.exit(f"{contender} did not start:\n{(folder / 'log').read_text()}")
            await asyncio.gather(*(Client(server).send(next(iter(weights)), Row(0, 8, 1)) for _ in engines))
            await asyncio.sleep(0.05)
        gc.collect()
        yield await stack.enter_async_context(Client(server))


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


async def noisy_neighbour() -> None:
    speed, seconds, quiet = 25, 10, [f"quiet{i}" for i in range(9)]
    weights = dict.fromkeys([*quiet, "noisy"], 1)
    rows = read_trace("azure_2023_conv.csv")
    hold = statistics.mean(
        row.input_tokens / PREFILL_TOKENS_A_SECOND + row.output_tokens * DECODE_SECONDS_A_TOKEN for row in rows
    )
    noisy_rate = 50 * SLOTS / hold / len(weights)
    noise = [dataclasses.replace(row, seconds=i / noisy_rate) for i, row in enumerate(rows)]
    print(f"\nNine quiet tenants, and one that sends 50 times its tenth of {SLOTS} slots. Azure trace, {speed}x time.")
    print(f"{'':16}{'quiet TTFT p50':>16}{'p99':>12}{'unanswered':>13}{'engine busy':>13}")

    async def run(contender: str, name: str) -> tuple[float, float]:
        engine = Engine(SLOTS, speed)
        async with through(contender, [engine], weights) as client:
            engine.held_seconds.clear()
            if name != "alone":
                client.start(client.replay("noisy", noise, speed))
            for i, tenant in enumerate(quiet):
                own = [row for row in rows[5 * i :: 45] if row.seconds < (seconds - 1) * speed]
                client.start(client.replay(tenant, own, speed))
            await asyncio.sleep(seconds)
            calls = [call for tenant in quiet for call in client.calls[tenant]]
            # One that is still waiting has waited at least until now.
            waits = sorted((call.first_token_at or time.monotonic()) - call.sent_at for call in calls)
        unanswered = sum(call.first_token_at is None for call in calls)
        p50, p99 = (1000 * waits[math.ceil(part * len(waits)) - 1] for part in (0.5, 0.99))
        bound = ">" if unanswered else ""
        print(
            f"{name:16}{f'{bound}{p50:.1f} ms':>16}{f'{bound}{p99:.1f} ms':>12}{f'{unanswered} of {len(calls)}':>13}"
            f"{sum(engine.held_seconds) / SLOTS / seconds:13.0%}"
        )
        return math.inf if unanswered else p99, 1000 * statistics.mean(engine.held_seconds)

    alone, _ = await run("linegate", "alone")
    results = {contender: await run(contender, contender) for contender in CONTENDERS}
    p99, turnover = results["linegate"]
    most = 1.25 * alone + turnover
    print(f"Target: 1.25 x {alone:.1f} + a slot's turnover of {turnover:.0f} = {most:.0f} ms: {verdict(p99 <= most)}")


async def shares() -> None:
    speed, seconds, weights = 50, 8, {"one": 1, "two": 2, "four": 4}
    arena, azure = read_trace("vtc_arena_tenants.csv"), read_trace("azure_2023_conv.csv")
    print(f"\nThree backlogged tenants with weights 1, 2 and 4. Arena, Azure and Arena traces, {speed}x time.")
    print(f"{'':16}{'shares of tokens':>24}{'worst error':>14}")
    errors = {}
    for contender in CONTENDERS:
        async with through(contender, [Engine(SLOTS, speed)], weights) as client:
            for tenant, trace in zip(weights, (arena, azure, arena[::-1]), strict=True):
                rows = itertools.cycle(trace)
                for _ in range(30):
                    client.start(client.keep_sending(tenant, rows))
            began = time.monotonic() + 1
            await asyncio.sleep(1 + seconds)
        served = [[call.row for call in client.calls[name] if (call.first_token_at or 0) > began] for name in weights]
        tokens = [sum(row.input_tokens + 2 * row.output_tokens for row in own) for own in served]
        parts = [sum(weights.values()) * own / sum(tokens) for own in tokens]
        errors[contender] = max(abs(part / weight - 1) for part, weight in zip(parts, weights.values(), strict=True))
        print(f"{contender:16}{' : '.join(f'{part:.2f}' for part in parts):>24}{errors[contender]:14.1%}")
    print(f"Target: within 5%: {verdict(errors['linegate'] <= 0.05)}")


async def affinity() -> None:
    speed = 120
    rows = read_trace("mooncake_conv_first20min.jsonl")
    print(
        f"\nEight replicas, each with a million tokens of cache. Mooncake trace, {speed}x time. nginx is round robin."
    )
    print(f"{'':16}{'prefix hits':>13}{'busiest/mean: requests':>25}{'tokens':>9}{'failed':>9}")
    hits: dict[str, list[float]] = {contender: [] for contender in CONTENDERS}
    skews: dict[str, list[float]] = {contender: [] for contender in CONTENDERS}
    # Where a conversation lands depends on timing, so the two that are close take turns.
    for contender in ("nginx", *("linegate", "smg") * 3):
        engines = [Engine(32, speed) for _ in range(8)]
        async with through(contender, engines, {"chat": 1}) as client:
            await client.replay("chat", rows, speed)
        hits[contender].append(sum(e.cached_tokens for e in engines) / sum(e.input_tokens for e in engines))
        loads = ([e.requests for e in engines], [e.tokens for e in engines])
        by_requests, by_tokens = (max(load) / statistics.mean(load) for load in loads)
        skews[contender] += [by_requests, by_tokens]
        failed = sum(call.failed for call in client.calls["chat"])
        print(f"{contender:16}{hits[contender][-1]:13.1%}{by_requests:25.2f}{by_tokens:9.2f}{failed:9}")
    over_smg, over_nginx = (
        statistics.mean(hits["linegate"]) / statistics.mean(hits[peer]) for peer in ("smg", "nginx")
    )
    met = over_smg >= 1 and over_nginx >= 2 and max(skews["linegate"]) <= 1.25
    print(f"Target: 1x smg's hits ({over_smg:.3f}), 2x round robin's ({over_nginx:.2f}), load to 1.25: {verdict(met)}")


def main() -> None:
    parts = {"noise": noisy_neighbour, "shares": shares, "affinity": affinity}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts), help="default: all")
    chosen = parser.parse_args().parts or list(parts)
    if not TRACES.is_dir():
        print(f"skipped: there are no traces in {TRACES}")
        return
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    # The engine shares this process, and a collection in mid-run would count as its delay.
    gc.disable()
    for part in chosen:
        asyncio.run(parts[part]())


if __name__ == "__main__":
    main()
