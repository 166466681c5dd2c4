"""Runs in the guest of test_rdma.py: the C client sends two bodies to a node that has an RDMA device."""

import ctypes
import json
import sys
import tempfile
import time
from pathlib import Path

from support.backend import Backend
from support.gate import KEY, ROOT, Gate, chat, until
from support.node import await_replicas, gate_config


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("url", ctypes.c_char_p),
        ("key", ctypes.c_char_p),
        ("rest", ctypes.c_char * 64),
    )


def bytes_on_wire():
    return int(Path("/sys/class/net/node/statistics/rx_bytes").read_text())


def main(with_switch):
    before = bytes_on_wire()
    backend = Backend()
    ingest = {"listen": "10.9.0.2:7000", "rdma": "node"}
    config = gate_config({"kv_cache": 1}, node={"ingest": ingest, "engines": {"base": {"url": backend.url}}})
    if with_switch:
        config["switch"] = {"driver": "tc", "interfaces": "node", "idle": "2m"}
    gate = Gate(Path(tempfile.mkdtemp()), config)
    until(lambda: gate.admin("/v1/flows").json["nodes"], 120)
    await_replicas(gate)

    library = ctypes.CDLL(ROOT / "build/lib/liblinegate_client.so")
    library.linegate_client_open.restype = ctypes.c_void_p
    options = Options(ctypes.sizeof(Options), f"{gate.url}/v1".encode(), KEY.encode())
    client = ctypes.c_void_p(library.linegate_client_open(ctypes.byref(options)))
    ignore = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)
    asked = [chat(letter * 1_100_000) for letter in "ab"]
    statuses = []
    for body in (json.dumps(each).encode() for each in asked):
        reply = (ctypes.c_int * 64)()
        library.linegate_client_send(
            client, b"/chat/completions", body, ctypes.c_size_t(len(body)), ignore, None, reply
        )
        statuses.append(reply[0])

    whole = [call.json["messages"] for call in backend.calls] == [each["messages"] for each in asked]
    past_gate = gate.admin("/v1/flows").json["payload_bytes"]
    on_wire = bytes_on_wire() - before
    print(f"flows: {statuses}, whole: {whole}, by RDMA: {on_wire > past_gate > 2_200_000}")
    if with_switch:
        time.sleep(1)  # The totals lag by as much.
        table = gate.admin("/v1/switch").json
        print(f"switch: passed the writes: {table['totals']['passed'] > 2_200_000 / 1024}, entries: {table['entries']}")
        print(table)
    print(f"on the wire: {on_wire}, past the gate: {past_gate}\n{gate.log}")
    gate.stop()


if __name__ == "__main__":
    main(sys.argv[1] == "True")
