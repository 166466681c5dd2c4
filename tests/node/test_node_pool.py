"""The pool as tenants meet it: reservations, the waste tax, bandwidth and receipts."""

import json
import subprocess
import sys
import threading
import time
from datetime import datetime
from pathlib import Path

import pytest
from support.backend import answer_chat
from support.flows import Flow
from support.gate import CHAT, OTHER_KEY, ROOT, chat, read_reply, until
from support.node import await_replicas, engine_of, for_nodes, gate_config, node_config, nodes_of

MIB = 1 << 20


@pytest.fixture
def held(backend):
    """The backend answers a prompt of "hold" only once this is set."""
    release = threading.Event()
    backend.answer = lambda call: (b'"hold"' not in call.body or release.wait(60)) and answer_chat(call)
    yield release
    release.set()


def pool_of(gate):
    return next(iter(nodes_of(gate).values()))["pool"]


def declaring(memory):
    return {"Linegate-Stamp": f"memory={memory}"}


@pytest.mark.parametrize("limit", ["pool", "engine"])
def test_a_request_reserves_the_greater_of_declared_and_computed_and_waits_for_room(make_gate, backend, held, limit):
    engine = {"url": backend.url} | ({"kv_tokens": 10_240} if limit == "engine" else {})
    node = {"engines": {"base": engine}, "pool": {"ceiling": "10MiB" if limit == "pool" else "1GiB"}}
    gate = make_gate(gate_config({"kv_cache": "1KiB"}, node=node))
    declared = gate.send(CHAT, chat("hold", max_tokens=10), headers=declaring(6 * MIB))
    computed = gate.send(CHAT, chat("hold", max_tokens=3000), headers=declaring(1))
    until(lambda: len(backend.calls) == 2)
    third = gate.send(CHAT, chat(max_tokens=2000))
    until(lambda: engine_of(gate)["waiting"] == 1)
    assert engine_of(gate)["kv_tokens_reserved"] > 6144 + 3000 and len(backend.calls) == 2
    assert 6 * MIB + 3000 * 1024 < pool_of(gate)["reserved"] < 9 * MIB

    held.set()
    assert [read_reply(connection).status for connection in (declared, computed, third)] == [200] * 3
    assert gate.call(CHAT, chat(), headers=declaring(10**14)).status == 200
    if limit == "pool":
        assert gate.call(CHAT, chat("x" * 11 * MIB)).error == (413, "request_too_large")
    until(lambda: pool_of(gate)["reserved"] == pool_of(gate)["live_blocks"] == 0)
    until(lambda: gate.admin("/v1/nodes").json["live_buffers"] == 1)  # That request's own.


def test_only_memory_declared_above_the_estimate_and_left_unused_is_waste(make_gate, backend):
    backend.answer = lambda call: time.sleep(0.1) or answer_chat(call)
    settings = {"kv_cache": "1KiB", "context": 8192, "price": {"input": 0, "output": 0}}
    gate = make_gate(gate_config(settings, node={"engines": {"base": {"url": backend.url}}}, energy={"price": 1000}))
    body = json.dumps(chat(max_tokens=4000)).encode()
    estimate = len(body) // 4 + 4000
    for honest in 1, estimate * 1024, estimate * 128 * 1024:
        assert gate.call(CHAT, body, headers=declaring(honest)).status == 200
    assert float(gate.usage()["waste"]) == 0

    began = time.monotonic()
    assert gate.call(CHAT, body, headers=declaring((estimate + 4096) * 1024)).status == 200
    took = time.monotonic() - began
    waste = float(gate.usage()["waste"])
    # Half a slot of 25 W, with a fifth more for cooling, at 1,000 a kWh.
    a_second = 0.5 * 25 * 1.2 / 3.6e6 * 1000
    assert 0.095 * a_second < waste < (took + 0.005) * a_second
    gate.stop()
    gate.start()
    assert float(gate.usage()["waste"]) == waste
    assert gate.admin("/v1/tenants/acme/statement").json["waste"]["unused_memory"]["requests"] == 1


def test_measured_power_prices_the_waste(make_gate, make_node, backend, tmp_path):
    headers = next(Path(sys.prefix).glob("targets/*/include"))
    source = ROOT / "src/gpu/stand_in/nvml.cpp"
    options = ["-std=c++20", "-shared", "-fPIC", "-isystem", headers]
    subprocess.run(["g++", *options, source, "-o", tmp_path / "libnvidia-ml.so.1"], check=True)
    backend.answer = lambda call: call.reply({"error": {"message": "malformed"}}, 400)
    gate = make_gate(gate_config(nodes=for_nodes()))
    engine = {"url": backend.url, "partition": {"gpu": "GPU-11111111-1111-1111-1111-111111111111"}}
    make_node(node_config([gate], engine), environment={"LD_LIBRARY_PATH": str(tmp_path)})
    await_replicas(gate)
    assert gate.call(CHAT, chat(), key=OTHER_KEY).status == 400
    assert until(lambda: engine_of(gate)["slot_watts"]) == pytest.approx(350, rel=0.5)
    assert gate.call(CHAT, chat()).status == 400
    wasted = gate.admin("/v1/tenants/acme/statement").json["waste"]["rejected"]
    assert wasted["energy_wh"] * 3600 / wasted["slot_seconds"] == pytest.approx(350, rel=0.5)  # Not the default, 25.


def test_a_capped_tenant_waits_holding_no_slot_and_a_node_caps_it_across_gates(make_gate, make_node, backend):
    settings = {"slots": 1, "kv_cache": 1}
    configs = [gate_config(settings, {"bandwidth": "10KB"}, nodes=for_nodes(), timeouts={"queue": "60s"}) for _ in "ab"]
    gate, second = gates = [make_gate(config) for config in configs]
    make_node(node_config(gates, {"url": backend.url}, timeouts={"queue": "5s"}))
    for each in gates:
        await_replicas(each)

    # 100 kB makes 425 kB of traffic, which at this cap is 42 s.
    assert gate.call(CHAT, chat("x" * 100_000)).status == 200
    with gate.send(CHAT, chat("x" * 100_000)):
        until(lambda: gate.call("/v1/receipt").body.count(b'open_requests\\":1'))
        assert gate.call(CHAT, chat(), key=OTHER_KEY).status == 200
        assert gate.call(CHAT, chat()).error == (429, "rate_limited")
    assert second.call(CHAT, chat()).error == (429, "rate_limited")
    assert len(backend.calls) == 2


def test_a_receipt_is_signed_and_vouches_only_for_what_has_ended(make_gate, make_node, backend, held, tmp_path):
    gate = make_gate(gate_config({}, {"retention": "none"}, nodes=for_nodes()))
    node = make_node(node_config([gate], {"url": backend.url}))
    await_replicas(gate)

    def receipt(**more):
        signed = gate.call("/v1/receipt", **more).json
        (tmp_path / "receipt").write_text(signed["receipt"])
        (tmp_path / "signature").write_bytes(bytes.fromhex(signed["signature"]))
        verify = "openssl pkeyutl -verify -rawin -pubin -in receipt -sigfile signature -inkey"
        subprocess.run([*verify.split(), gate.folder / "data/pack-key.pub"], cwd=tmp_path, check=True)
        return json.loads(signed["receipt"])

    def scrubbed_before(statement):
        return datetime.fromisoformat(statement["scrubbed_before"]).timestamp()

    body = json.dumps(chat("hold")).encode()
    with gate.send(CHAT, body) as connection:
        until(lambda: backend.calls)
        arrived = time.time()
        during = receipt()
        assert (during["open_requests"], during["nodes"][0]["live_blocks"]) == (1, 1)
        assert scrubbed_before(during) <= arrived
        others = receipt(key=OTHER_KEY)
        assert (others["tenant"], others["open_requests"], others["nodes"][0]["live_blocks"]) == ("other", 0, 0)
        assert "cache" in others["outside"] and "cache" not in during["outside"]
        held.set()
        assert read_reply(connection).status == 200
    until(lambda: (after := receipt())["scrubbed_before"] == after["issued"])
    assert receipt()["nodes"] == [
        {"name": "n1", "answered": True, "open_requests": 0, "live_blocks": 0, "scrubbed_bytes": len(body)}
    ]

    node.kill()
    lost = receipt()
    assert (lost["scrubbed_before"], lost["nodes"]) == (None, [{"name": "n1", "answered": False}])


def test_a_receipt_counts_a_flow_that_waits_on_its_node_for_room(make_gate, backend, held):
    node = {"engines": {"base": {"url": backend.url, "kv_tokens": 100}}, "ingest": {"listen": "127.0.0.1:0"}}
    gate = make_gate(gate_config({"kv_cache": 1}, node=node))
    until(lambda: gate.admin("/v1/flows").json["nodes"])
    with gate.send(CHAT, chat("hold"), key=OTHER_KEY):
        until(lambda: backend.calls)
        with Flow(gate, chat()).send():
            until(lambda: engine_of(gate)["waiting"] == 1)
            statement = json.loads(gate.call("/v1/receipt").json["receipt"])
    assert statement["nodes"][0]["open_requests"] == 1
    assert statement["scrubbed_before"] < statement["issued"] and "other gates and nodes" in statement["outside"]
