"""Starts a gate, a node and the relays that the direct path is compared with. Each has one thread for requests."""

import contextlib
import http.client
import json
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.gate.contenders import CORES, PEERS, ROOT, Server, free_port, launch, wait_until

PROGRAM = os.environ.get("LINEGATE_PROGRAM", ROOT / "build/bin/linegate")
KEY = "sk-benchmark-key-0000000000"
NODE_KEY = "node-benchmark-key-0000000000"


@dataclass
class Rig:
    gate: Server
    node: Server  # Its port is the one that takes flows.
    sockets: str  # For `ss`: all of the gate's.

    def bytes_read_by_gate(self) -> int:
        listed = subprocess.check_output(["ss", "-tinH", self.sockets], text=True)
        return sum(map(int, re.findall(r"bytes_received:(\d+)", listed)))

    def offers_flows(self) -> bool:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.gate.port)) as gate:
            fields = {"Authorization": f"Bearer {KEY}"}
            gate.request("POST", "/v1/flows/completions", None, fields | {"Linegate-Stamp": 'bytes=1, model="main"'})
            if grant := json.load(gate.getresponse()).get("id"):
                gate.request("DELETE", f"/v1/flows/{grant}", None, fields)
                gate.getresponse()
            return bool(grant)


def _start(folder: Path, command: str, config: dict[str, Any], port: int, core: int) -> Server:
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(json.dumps(config))
    return Server(launch(folder, PROGRAM, command, "config.yaml", core=core), port)


@contextlib.contextmanager
def linegate(folder: Path, engine_port: int, tls: bool) -> Iterator[Rig]:
    """The tenant has credit, a budget and limits, so that admission does all its work."""
    front, channel, relayed, ingest = (free_port() for _ in range(4))
    limits = {"requests_per_minute": 10**8, "tokens_per_minute": 10**11, "concurrency": 10_000}
    gate = {
        "listen": f"127.0.0.1:{front}",
        "threads": 1,
        "nodes": {"listen": f"127.0.0.1:{channel}", "key": NODE_KEY},
        "backends": {"main": {"line": "B", "engine": "real", "kv_cache": 1024, "price": {"input": 0.1, "output": 0.4}}},
        "tenants": {"t": {"credit": 10**6, "budget": {"day": 10**5}, "limits": limits, "agents": {"a": {"key": KEY}}}},
    }
    node = {
        "name": "bench",
        "listen": f"127.0.0.1:{relayed}",
        "threads": 1,
        "gates": [f"127.0.0.1:{channel}"],
        "key": NODE_KEY,
        "ingest": {"listen": f"127.0.0.1:{ingest}", "tls": tls},
        "engines": {"real": {"line": "B", "url": f"http://127.0.0.1:{engine_port}/v1"}},
    }
    with (
        contextlib.closing(_start(folder / "gate", "serve", gate, front, CORES[0])) as gate_server,
        contextlib.closing(_start(folder / "node", "node", node, ingest, CORES[-1])) as node_server,
    ):
        rig = Rig(gate_server, node_server, f"sport = :{front} or sport = :{channel} or dport = :{relayed}")
        if not wait_until(rig.offers_flows, node_server.process):
            raise SystemExit("".join(log.read_text() for log in folder.glob("*/log")))
        yield rig


def nginx(folder: Path, upstream: int) -> Server:
    """It passes a body on as it comes, in large pieces, and writes none of it to disk."""
    folder.mkdir()
    port = free_port()
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        {"user root;" if os.geteuid() == 0 else ""}
        daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
          access_log off; client_max_body_size 0; client_body_buffer_size 512k; {temporary}
          upstream sink {{ server 127.0.0.1:{upstream}; keepalive 8; }}
          server {{
            listen 127.0.0.1:{port};
            location / {{
              proxy_pass http://sink; proxy_http_version 1.1; proxy_set_header Connection "";
              proxy_request_buffering off; proxy_buffering off;
            }}
          }}
        }}""")
    return Server(launch(folder, PEERS / "nginx", "-e", "stderr", "-c", folder / "nginx.conf"), port)


def haproxy(folder: Path, program: str, upstream: int, tuning: str = "", options: str = "") -> Server:
    folder.mkdir()
    port = free_port()
    (folder / "haproxy.cfg").write_text(f"""
global
  nbthread 1
  maxconn 100
  {tuning}
listen relay
  mode http
  bind 127.0.0.1:{port}
  timeout connect 10s
  timeout client 10m
  timeout server 10m
  {options}
  server sink 127.0.0.1:{upstream}
""")
    return Server(launch(folder, program, "-db", "-f", "haproxy.cfg"), port)
