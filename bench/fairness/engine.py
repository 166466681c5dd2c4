"""A simulated engine on compressed time: slots, a first-come queue, prefill, decode and a prefix cache."""

import asyncio
import contextlib
import json
import re
from collections import OrderedDict
from collections.abc import AsyncIterator
from typing import Any

BYTES_A_TOKEN = 4
BLOCK_TOKENS = 512
CACHE_BLOCKS = 2048
PREFILL_TOKENS_A_SECOND = 10_000
DECODE_SECONDS_A_TOKEN = 0.025


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def _event(**members: object) -> bytes:
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "real"}
    return b"data: %s\n\n" % json.dumps(head | members).encode()


class Engine:
    """Speaks as vLLM does. Time runs `speed` times as fast as in life."""

    def __init__(self, slots: int, speed: float) -> None:
        self.speed = speed
        self.url = ""
        self.requests = self.tokens = self.input_tokens = self.cached_tokens = 0
        self.held_seconds: list[float] = []
        self._slots = asyncio.Semaphore(slots)
        self._running = self._waiting = 0
        self._cache: OrderedDict[int, None] = OrderedDict()

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator["Engine"]:
        tasks: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            tasks.add(asyncio.create_task(self._serve(reader, writer)))

        server = await asyncio.start_server(accept, "127.0.0.1", 0, backlog=4096)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            server.close()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: *(\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                path = head.split()[1].decode()
                if path == "/v1/chat/completions":
                    await self._generate(json.loads(body), writer)
                else:
                    page = self._page(path)
                    status = b"404 Not Found" if page is None else b"200 OK"
                    text = (page or "").encode()
                    writer.write(b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(text), text))

    def _page(self, path: str) -> str | None:
        labels = '{engine="0",model_name="real"}'
        model = {"id": "real", "object": "model", "owned_by": "vllm", "max_model_len": 262_144}
        return {
            "/health": "",
            "/version": '{"version": "0.11.0"}',
            "/v1/models": json.dumps({"object": "list", "data": [model]}),
            "/metrics": f"vllm:num_requests_running{labels} {self._running}.0\n"
            f"vllm:num_requests_waiting{labels} {self._waiting}.0\n",
        }.get(path)

    def _use_cache(self, prompt: str, salt: object) -> int:
        """The tokens of `prompt` that are cached. Afterwards all its whole blocks are, and the oldest others go."""
        size = BLOCK_TOKENS * BYTES_A_TOKEN
        blocks = [hash(salt)]
        for at in range(0, len(prompt) - size + 1, size):
            blocks.append(hash((blocks[-1], prompt[at : at + size])))
        hits = next((i for i, block in enumerate(blocks[1:]) if block not in self._cache), len(blocks) - 1)
        for block in reversed(blocks[1:]):
            self._cache[block] = None
            self._cache.move_to_end(block)
        while len(self._cache) > CACHE_BLOCKS:
            self._cache.popitem(last=False)
        return hits * BLOCK_TOKENS

    async def _generate(self, request: dict[str, Any], writer: asyncio.StreamWriter) -> None:
        prompt, output = request["messages"][0]["content"], request["max_tokens"]
        tokens = len(prompt) // BYTES_A_TOKEN
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        self._waiting += 1
        async with self._slots:
            self._waiting -= 1
            self._running += 1
            cached = self._use_cache(prompt, request.get("cache_salt"))
            prefill = ((tokens - cached) / PREFILL_TOKENS_A_SECOND + DECODE_SECONDS_A_TOKEN) / self.speed
            decode = (output - 1) * DECODE_SECONDS_A_TOKEN / self.speed
            await asyncio.sleep(prefill)
            writer.write(_chunk(_event(choices=[{"index": 0, "delta": {"content": "a"}}])))
            await asyncio.sleep(decode)
            self._running -= 1
        self.held_seconds.append(prefill + decode)
        self.requests += 1
        self.tokens += tokens + output
        self.input_tokens += tokens
        self.cached_tokens += cached
        usage = {"prompt_tokens": tokens, "completion_tokens": output, "total_tokens": tokens + output}
        end = _event(choices=[{"index": 0, "delta": {}, "finish_reason": "length"}]) + _event(choices=[], usage=usage)
        writer.write(_chunk(end + b"data: [DONE]\n\n") + _chunk(b""))
