"""Sends a burst of large requests through a gate to a slow backend, and checks every byte that arrives."""

import asyncio
import json
import os
import resource
import zlib
from pathlib import Path
from types import SimpleNamespace

from support.backend import completion
from support.gate import CHAT, KEY, config_for

FILLER = os.urandom(1 << 20).hex().encode()


def text_of(number, size):
    return b"surge-marker %08d %s" % (number, FILLER[number : number + size])


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = head.lower().partition(b"content-length:")[2].split(b"\r")[0]
    return head, await reader.readexactly(int(length or 0))


def staging_file(gate):
    """The spool's file has no name, but the gate has it open."""
    for descriptor in Path(f"/proc/{gate.process.pid}/fd").iterdir():
        if descriptor.resolve().name.startswith("waiting-"):
            return descriptor
    raise AssertionError("the gate has no staging file")


def has_ring(gate):
    """Whether the gate polls an io_uring, as the spool does. libuv may have rings too, but never polls them."""
    process = Path(f"/proc/{gate.process.pid}")
    rings = [path.name for path in (process / "fd").iterdir() if "io_uring" in path.resolve().name]
    states = "".join(
        path.read_text()
        for path in (process / "fdinfo").iterdir()
        if "eventpoll" in (process / "fd" / path.name).resolve().name
    )
    return any(f"tfd: {ring:>8}" in states for ring in rings)


def peak_bytes(gate):
    return int(Path(f"/proc/{gate.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


class Surge:
    """The backend answers nothing until the whole burst has been sent and `when_sent(gate)` has returned."""

    def __init__(self, count, size=256_000, path=CHAT, chunked=False, when_sent=lambda gate: None):
        self.count, self.size, self.path, self.chunked, self.when_sent = count, size, path, chunked, when_sent
        self.arrived = 0
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    def run(self, make_gate, backend_settings=None, **config):
        return asyncio.run(self._run(make_gate, backend_settings, config))

    async def _run(self, make_gate, backend_settings, config):
        self.open = asyncio.Event()
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=4096, limit=1 << 20)
        backend = SimpleNamespace(url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1")
        gate = await asyncio.to_thread(make_gate, config_for(backend, backend_settings, **config))
        clients = [await asyncio.open_connection("127.0.0.1", gate.port) for _ in range(self.count)]
        # Every upload is half sent before any is finished, so that all are in progress at once.
        for half in 0, 1:
            for number, (_, writer) in enumerate(clients):
                request = self._request(number)
                writer.write(request[len(request) // 2 :] if half else request[: len(request) // 2])
                await writer.drain()
                await asyncio.sleep(0)
        await asyncio.to_thread(self.when_sent, gate)
        self.open.set()
        for number, (reader, writer) in enumerate(clients):
            head, body = await read_message(reader)
            assert head.startswith(b"HTTP/1.1 200") and b'"%d"' % zlib.crc32(text_of(number, self.size)) in body, body
            writer.close()
        server.close()
        server.abort_clients()
        assert self.arrived == self.count
        return gate

    def _request(self, number):
        body = b'{"model":"main","max_tokens":9,"messages":[{"role":"user","content":"%s"}]}' % text_of(
            number, self.size
        )
        head = f"POST {self.path} HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {KEY}\r\n".encode()
        if self.chunked:
            return head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        return head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

    async def _serve(self, reader, writer):
        try:
            while True:
                head, body = await read_message(reader)
                status, reply = 404, b"{}"
                if head.startswith(b"POST"):
                    checksum = zlib.crc32(body[(at := body.index(b"surge-marker")) : body.index(b'"', at)])
                    status, reply, body = 200, json.dumps(completion(str(checksum))).encode(), None
                    self.arrived += 1
                    await self.open.wait()
                writer.write(b"HTTP/1.1 %d Status\r\nContent-Length: %d\r\n\r\n%s" % (status, len(reply), reply))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()
