"""The traces, and a client that replays them."""

import asyncio
import contextlib
import csv
import functools
import itertools
import json
import random
import time
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field
from typing import Any

from bench.fairness.engine import BLOCK_TOKENS, BYTES_A_TOKEN
from bench.gate.contenders import ROOT, Server

TRACES = ROOT.parent / "shared/data/text/traces"
_fresh_blocks = itertools.count(-1, -1)


@dataclass(frozen=True)
class Row:
    seconds: float
    input_tokens: int
    output_tokens: int
    blocks: tuple[int, ...] = ()


@dataclass
class Call:
    """One request. Its times stay None if it never got that far."""

    row: Row
    sent_at: float = field(default_factory=time.monotonic)
    first_token_at: float | None = None
    ended_at: float | None = None
    failed: bool = False


def read_trace(name: str) -> list[Row]:
    lines = (TRACES / name).read_text().splitlines()
    rows: Iterable[dict[str, Any]] = map(json.loads, lines) if name.endswith(".jsonl") else csv.DictReader(lines)
    return [
        Row(float(r["t_ms"]) / 1000, int(r["input_tokens"]), int(r["output_tokens"]), tuple(r.get("hash_ids", ())))
        for r in rows
    ]


@functools.lru_cache(4096)
def _block_text(block: int) -> str:
    return random.Random(str(block)).randbytes(BLOCK_TOKENS * BYTES_A_TOKEN // 2).hex()


def _prompt(row: Row) -> str:
    """Equal block ids give equal text. A row with none shares nothing."""
    blocks = row.blocks or itertools.islice(_fresh_blocks, row.input_tokens // BLOCK_TOKENS + 1)
    return "".join(map(_block_text, blocks))[: row.input_tokens * BYTES_A_TOKEN]


def key_of(tenant: str) -> str:
    return f"sk-benchmark-key-{tenant}"


class Client:
    """Sends streamed chats through one server. Leaving it abandons whatever is still open."""

    def __init__(self, server: Server) -> None:
        self.calls: dict[str, list[Call]] = {}
        self._server = server
        self._tasks: list[asyncio.Task[Any]] = []

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def send(self, tenant: str, row: Row) -> Call:
        messages = [{"role": "user", "content": _prompt(row)}]
        body = json.dumps({"model": "real", "messages": messages, "max_tokens": row.output_tokens, "stream": True})
        head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {key_of(tenant)}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        call = Call(row)
        self.calls.setdefault(tenant, []).append(call)
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", self._server.port)
            with contextlib.closing(writer):
                writer.write((head + body).encode())
                await reader.readuntil(b'"content"')
                call.first_token_at = time.monotonic()
                await reader.readuntil(b"[DONE]")
                call.ended_at = time.monotonic()
        except (OSError, asyncio.IncompleteReadError):
            call.failed = True
        return call

    async def replay(self, tenant: str, rows: Iterable[Row], speed: float) -> None:
        """Sends each row at its time, whatever became of those before it, and waits for all."""
        began = time.monotonic()
        sent = []
        for row in rows:
            await asyncio.sleep(began + row.seconds / speed - time.monotonic())
            sent.append(self.start(self.send(tenant, row)))
        await asyncio.wait(sent)

    async def keep_sending(self, tenant: str, rows: Iterable[Row]) -> None:
        for row in rows:
            if (await self.send(tenant, row)).failed:
                await asyncio.sleep(0.1)
