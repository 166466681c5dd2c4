"""Reloads, drains and a killed replica, under load."""

import collections
import contextlib
import signal
import subprocess
import sys
import threading

import pytest
from support.gate import CHAT, KEY, ROOT, chat, config_for, read_reply, until


def reload(gate):
    """Returns the line that the gate logs."""

    def outcomes():
        return [line for line in gate.log.splitlines() if "reloaded" in line]

    before = len(outcomes())
    gate.process.send_signal(signal.SIGHUP)
    return until(lambda: outcomes()[before:])[0]


@contextlib.contextmanager
def load_on(gate):
    """Counts how replies end, while eight clients keep asking on connections that they keep open."""
    endings, stop, lock = collections.Counter(), threading.Event(), threading.Lock()

    def ask(stream):
        with gate.connect() as connection:
            while not stop.is_set():
                try:
                    reply = read_reply(gate.send(CHAT, chat(stream=stream), connection=connection))
                    ending = "cut" if reply.events and reply.events[-1] != "[DONE]" else reply.status
                except Exception as error:
                    ending = repr(error)
                with lock:
                    endings[ending] += 1

    clients = [threading.Thread(target=ask, args=(i % 2 == 0,)) for i in range(8)]
    for client in clients:
        client.start()
    try:
        yield endings
    finally:
        stop.set()
        for client in clients:
            client.join()


def test_a_hundred_reloads_under_load_fail_no_request(make_backend, make_gate):
    replicas = [make_backend() for _ in range(3)]
    gate = make_gate(config_for(replicas[0], {"slots": 1}))
    with load_on(gate) as endings:
        for turn in range(100):
            urls = [replica.url for replica in (replicas * 2)[turn % 3 :][: 1 + turn % 2]]
            gate.config["backends"]["main"] |= {"url": urls, "slots": 1 + turn % 3, "model": f"m{turn // 10}"}
            gate.config["tenants"]["acme"]["weight"] = 1 + turn
            gate.write_config()
            assert "not reloaded" not in reload(gate)
            until(lambda so_far=endings[200]: endings[200] > so_far)
    assert set(endings) == {200}
    assert gate.usage()["requests"] == endings[200] == sum(len(replica.calls) for replica in replicas)
    assert all(replica.calls for replica in replicas)


def test_a_replica_killed_under_load_fails_no_request_that_had_not_begun(backend, make_gate):
    program = "import signal, support.backend as b; print(b.Backend().url, flush=True); signal.pause()"
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT / "tests", stdout=subprocess.PIPE) as doomed:
        try:
            gate = make_gate(config_for(backend, {"url": [doomed.stdout.readline().decode().strip(), backend.url]}))
            with load_on(gate) as endings:
                until(lambda: endings[200] - len(backend.calls) > 100)
                doomed.kill()
                until(lambda so_far=endings[200]: endings[200] > so_far + 300)
        finally:
            doomed.kill()
    assert set(endings) <= {200, "cut"}
    assert endings["cut"] <= 4


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"backends": {"main": {"line": "B", "url": "http://127.0.0.1:1", "fallback": ["mian"]}}}, '"main"'),
        ({"listen": "127.0.0.1:1"}, "restart"),
        ({"threads": 3}, "restart"),
    ],
)
def test_a_bad_file_changes_nothing(gate, change, told):
    gate.config |= change | {"tenants": {"new": {"agents": {"bot": {"key": "new-key-0123456789"}}}}}
    gate.write_config()
    line = reload(gate)
    assert "not reloaded" in line
    assert told in line
    assert [gate.call(CHAT, chat(), key=key).status for key in (KEY, "new-key-0123456789")] == [200, 401]


def test_a_waiting_request_goes_to_a_replica_that_a_reload_adds(make_backend, backend, make_gate, turnstile):
    stuck = make_backend(turnstile)
    gate = make_gate(config_for(stuck, {"slots": 1}))
    first = gate.send(CHAT, chat())
    turnstile.next()
    second = gate.send(CHAT, chat())
    until(lambda: gate.admin("/v1/backends/main").json["waiting"] == 1)
    gate.config["backends"]["main"]["url"] = backend.url
    gate.write_config()
    reload(gate)
    assert read_reply(second).status == 200
    turnstile.let()
    assert read_reply(first).status == 200


def test_a_drained_backend_ends_its_work_and_takes_no_more(make_backend, backend, make_gate, turnstile):
    config = config_for(make_backend(turnstile), {"fallback": ["spare one"]})
    config["backends"]["spare one"] = {"line": "B", "url": backend.url}
    gate = make_gate(config)
    running = gate.send(CHAT, chat())
    turnstile.next()
    assert gate.admin("/v1/backends/main/drain", {}, key=KEY).status == 401
    drained = gate.admin("/v1/backends/main/drain", {}).json
    assert (drained["drained"], drained["running"]) == (True, 1)
    reload(gate)
    assert gate.call(CHAT, chat()).headers["Linegate-Backend"] == "spare one"

    gate.admin("/v1/backends/spare%20one/drain", {})
    refused = gate.call(CHAT, chat())
    assert (refused.error, "Retry-After" in refused.headers) == ((503, "overloaded"), True)
    turnstile.let(2)
    assert read_reply(running).status == 200
    assert [entry["running"] for entry in gate.admin("/v1/backends").json["data"]] == [0, 0]
    gate.admin("/v1/backends/main/resume", {})
    assert gate.call(CHAT, chat()).headers["Linegate-Backend"] == "main"
