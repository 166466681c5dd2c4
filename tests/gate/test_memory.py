"""No copy of a prompt or a reply stays in the gate, or in a node."""

import json
import secrets
import signal
import string
import threading
import time
from pathlib import Path

import pytest
from support.backend import answer_chat, completion, delta
from support.gate import CHAT, KEY, chat, config_for, read_reply, until
from support.learning import LESSONS, ask, learning, see_order
from support.node import await_replicas, for_nodes, gate_config, node_config

LIFT = "/v1/tenants/acme/agents/bot/lift"
ROUTES = {
    "medical": {"backend": "main", "examples": ["Is this mole a melanoma?", "What helps a fever?"]},
    "code": {"backend": "main", "examples": ["Sort a list in Python", "Why does my program crash?"]},
}


@pytest.fixture(params=["plain", "secure", "node"])
def servers(request, make_gate, make_node, make_backend, certificate):
    """A backend, a gate, and any node between them. With a node the tenant keeps nothing, and bodies are spooled."""
    backend = make_backend(certificate=certificate if request.param == "secure" else None)
    if request.param != "node":
        config = config_for(backend, {"ca": certificate["certificate"]}, routes=ROUTES)
        return backend, make_gate(config | ({"tls": certificate} if request.param == "secure" else {}))
    nodes = for_nodes(ca=certificate["certificate"])
    sections = {"nodes": nodes, "routes": ROUTES, "spool": {"memory": 0}, "telemetry": {"access_log": "access.log"}}
    gate = make_gate(gate_config({"slots": 1}, {"retention": "none"}, **sections))
    node = make_node(node_config([gate], {"url": backend.url}, tls=certificate, advertise="localhost"))
    await_replicas(gate)
    return backend, gate, node


def pass_through_every_stage(gate, backend, text):
    release = threading.Event()
    backend.answer = lambda call: release.wait(60) and answer_chat(call, text)
    waiting = [
        gate.send(CHAT, chat(text, temperature=0)),
        gate.send("/v1/messages", chat(text, max_tokens=9)),
        gate.send("/v1/messages", chat(text, max_tokens=9, stream=True)),
    ]
    until(lambda: gate.admin("/v1/backends/main").json["waiting"] == 2)
    release.set()
    for connection in waiting:
        with connection:
            assert text[:12].encode() in read_reply(connection).body
    assert all(call.path == CHAT for call in backend.calls)

    assert gate.call(CHAT, chat(text, "auto")).status == 200
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    purged = gate.call(CHAT, chat([{"type": "text", "text": text}, image]), headers={"Linegate-Stamp": "modality=text"})
    assert purged.error == (403, "stamp_violation")
    assert gate.admin(LIFT, {}).status == 200


def test_no_marker_is_left_after_success_refusal_or_abort(servers):
    backend, gate, *nodes = servers
    marker = "mk" + secrets.token_hex(5)
    texts = [marker, f'{marker} é\n"' * 40, f"{marker} " * 200_000]

    def copies():
        return sum(server.copies_in_memory(marker.encode())[0] for server in (gate, *nodes))

    def expect_none_after(what):
        deadline = time.monotonic() + 20
        while (found := copies()) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert found == 0, what

    # The control: a request that is still under way is in memory, and the search finds it.
    backend.answer = lambda call: call.wait_for_close()
    with gate.send(CHAT, chat(marker)):
        until(lambda: backend.calls)
        assert all(server.copies_in_memory(marker.encode())[0] > 0 for server in (gate, *nodes))
    expect_none_after("a client left while waiting")

    for text in texts:
        backend.answer = lambda call, text=text: answer_chat(call, text)
        for stream in (False, True):
            assert marker.encode() in gate.call(CHAT, chat(text, "auto", stream=stream)).body
        backend.answer = lambda call, text=text: call.reply({"error": {"message": text}}, 400)
        assert gate.call(CHAT, chat(text)).status == 400
    expect_none_after("answers")

    for text in texts:
        assert gate.call(CHAT, chat(text), key="wrong").status == 401
        assert gate.call(CHAT, chat(text, model=marker)).status == 404
        assert gate.call(CHAT, json.dumps(chat(text)).encode()[:-3]).status == 400
    expect_none_after("refusals")

    for text in texts:
        backend.answer = lambda call, text=text: (call.begin_stream(), call.chunk(delta(text)), call.wait_for_close())
        with gate.send(CHAT, chat(text, stream=True)) as connection:
            connection.recv(1)
        gate.send(CHAT, text.encode(), headers={"Content-Length": 10_000_000}).close()
        backend.answer = lambda call, text=text: (call.begin_stream(), call.chunk(delta(text)[:-5]), call.drop())
        assert gate.call(CHAT, chat(text, stream=True)).status == 502
    expect_none_after("aborts")

    backend.answer = lambda call: call.reply(completion(marker))
    with gate.send(CHAT, chat(marker)) as connection:
        assert read_reply(connection).status == 200
        expect_none_after("an answer on connections that stay open")

    if nodes:
        for text in texts:
            pass_through_every_stage(gate, backend, text)
        until(lambda: "second_tier" in (gate.folder / "access.log").read_text())
        expect_none_after("spooling, translation, escalation and a purge")

    for server in (gate, *nodes):
        assert KEY not in server.log
        files = [*server.folder.rglob("*"), *Path(f"/proc/{server.process.pid}/fd").iterdir()]
        assert not any(marker.encode() in file.read_bytes() for file in files if file.is_file())


def test_a_core_dump_would_hold_no_memory_of_a_gate_or_a_node(make_gate, make_node, backend):
    gate = make_gate(config_for(backend, nodes=for_nodes()))
    for server in gate, make_node(node_config([gate], {"url": backend.url})):
        assert int(Path(f"/proc/{server.process.pid}/coredump_filter").read_text(), 16) == 0


def test_a_template_that_was_stored_and_published_leaves_no_copy_once_it_is_erased(make_gate, backend):
    marker = "".join(secrets.choice(string.ascii_lowercase) for _ in range(12))
    backend.answer = lambda call: answer_chat(call, f"{marker} " + see_order(call.json["messages"][0]["content"]))
    gate = make_gate(learning(backend))
    for number in range(1000, 1000 + LESSONS):
        ask(gate, f"Where is my {marker} order {number}?")
    stored = gate.folder / "data/learned.json"
    until(
        lambda: stored.exists() and marker in stored.read_text() and marker.encode() in gate.call("/v1/templates").body
    )

    gate.config["tenants"]["acme"] |= {"learning": "off", "retention": "none"}
    gate.write_config()
    gate.process.send_signal(signal.SIGHUP)
    until(lambda: marker not in stored.read_text())
    until(lambda: gate.copies_in_memory(marker.encode()) == [0], 10)
