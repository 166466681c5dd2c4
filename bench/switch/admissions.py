"""Has a gate with one thread admit flows, with and without an entry for each. Run it in a network namespace."""

import contextlib
import json
import socket
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[2] / "build/bin/linegate"
KEY = "sk-benchmark-key-0000000000"
FLOWS, ROUNDS = 9000, 7
STAMP = (
    f"POST /v1/flows/chat/completions HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {KEY}\r\n"
    'Linegate-Stamp: modality=text, bytes=100000, model="main", output=100\r\n\r\n'
).encode()


class Engine(BaseHTTPRequestHandler):
    """It is only asked whether it is there."""

    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")


def is_admitting() -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", 8080)) as gate:
        gate.sendall(STAMP)
        return gate.recv(12) == b"HTTP/1.1 201"
    return False


def flows_a_second(more: dict[str, Any]) -> float:
    engines = {"real": {"line": "B", "url": "http://127.0.0.1:8001/v1"}}
    backend = {"line": "B", "engine": "real", "slots": 10_000, "kv_cache": 1, "price": {"input": 0.1, "output": 0.4}}
    config = {
        "listen": "127.0.0.1:8080",
        "threads": 1,
        "node": {"ingest": {"listen": "[fd00:1::/64]:7000"}, "engines": engines},
        "backends": {"main": backend},
        "tenants": {"t": {"credit": 10**6, "agents": {"a": {"key": KEY}}}},
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "gate.yaml")
        file.write_text(json.dumps(config | more))
        with subprocess.Popen([PROGRAM, "serve", file], stderr=subprocess.DEVNULL) as gate:
            try:
                while gate.poll() is None and not is_admitting():
                    time.sleep(0.02)
                with socket.create_connection(("127.0.0.1", 8080), 10) as connection:
                    began, replies = time.monotonic(), bytearray()
                    threading.Thread(target=connection.sendall, args=[STAMP * FLOWS]).start()
                    ends = 0
                    while ends < FLOWS:
                        piece = connection.recv(1 << 20)
                        ends += piece.count(b"}")
                        replies += piece
                    took = time.monotonic() - began
            finally:
                gate.kill()
    if replies.count(b'"switched":true' if more else b'"switched":false') != FLOWS:
        raise SystemExit("some flows were refused, so no figure would be fair")
    return FLOWS / took


def main() -> None:
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 8001), Engine).serve_forever, daemon=True).start()
    switch = {"switch": {"driver": "tc", "interfaces": "in", "flows": 131_072}}
    pairs = [(flows_a_second(switch), flows_a_second({})) for _ in range(ROUNDS)]
    print(json.dumps(list(zip(*pairs, strict=True))))


if __name__ == "__main__":
    main()
