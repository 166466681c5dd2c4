"""Starts the real gate for this benchmark."""

import contextlib
import json
import os
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bench.gate import contenders
from bench.gate.contenders import ROOT, Server

PROGRAMS = ROOT / "build/bin"
LINEGATE = os.environ.get("LINEGATE_PROGRAM", str(PROGRAMS / "linegate"))


def key_of(tenant: str) -> str:
    return f"sk-benchmark-key-{tenant}"


def backend(port: int, line: str = "B") -> dict[str, Any]:
    return {"line": line, "url": f"http://127.0.0.1:{port}/v1", "model": line, "slots": 1024}


def listens(port: int) -> bool:
    socket.create_connection(("127.0.0.1", port)).close()
    return True


@contextlib.contextmanager
def started(server: Server, folder: Path) -> Iterator[Server]:
    with contextlib.closing(server):
        if not contenders.wait_until(lambda: listens(server.port), server.process):
            raise SystemExit((folder / "log").read_text())
        yield server


def serving(
    folder: Path, config: dict[str, Any], learning: dict[str, str], environment: Iterable[str] = ()
) -> contextlib.AbstractContextManager[Server]:
    """`learning` names the tenants. The gate has one loop, and one core for that and the learner."""
    folder.mkdir()
    port = contenders.free_port()
    tenants = {name: {"learning": how, "agents": {"a": {"key": key_of(name)}}} for name, how in learning.items()}
    whole = config | {"listen": f"127.0.0.1:{port}", "threads": 1, "tenants": tenants}
    (folder / "gate.yaml").write_text(json.dumps(whole, indent=0, ensure_ascii=False))
    process = contenders.launch(folder, "env", *environment, LINEGATE, "serve", "gate.yaml")
    return started(Server(process, port, "auto", keys=[key_of(name) for name in learning]), folder)
