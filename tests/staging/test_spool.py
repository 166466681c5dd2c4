import platform
import sys
import threading
from pathlib import Path

import pytest
from guest import qemu
from support.backend import answer_chat
from support.gate import CHAT, KEY, LINEGATE, OTHER_KEY, chat, config_for, read_reply, until
from surge import Surge, has_ring, peak_bytes, staging_file

BIG = "x" * 100_000


def disk_bytes(gate):
    return staging_file(gate).stat().st_blocks * 512


@pytest.mark.parametrize("waits", ["for a slot", "for credit", "at the backend"])
def test_a_burst_of_5000_large_requests_is_answered_in_under_300_mb(make_gate, waits):
    def check(gate):
        if waits == "at the backend":
            until(lambda: surge.arrived == surge.count, 120)
        until(lambda: disk_bytes(gate) > 1100e6, 120)

    settings = {"slots": 32} if waits == "for a slot" else {"price": {"input": 1, "output": 1}}
    tenants = {"acme": {"agents": {"bot": {"key": KEY}}} | ({"credit": 5} if waits == "for credit" else {})}
    surge = Surge(5000, when_sent=check)
    gate = surge.run(make_gate, settings, tenants=tenants)
    print(f"peak {peak_bytes(gate) / 1e6:.0f} MB")
    assert peak_bytes(gate) < 300e6
    until(lambda: disk_bytes(gate) < 1e6)


@pytest.mark.parametrize(("path", "chunked"), [(CHAT, True), ("/v1/messages", False)])
def test_waiting_bodies_are_neither_in_memory_nor_readable_on_disk(make_gate, path, chunked):
    def check(gate):
        until(lambda: surge.arrived == 4 and disk_bytes(gate) > 40 * 256_000)
        until(lambda: gate.copies_in_memory(b"surge-marker") == [0])
        assert b"surge-marker" not in staging_file(gate).read_bytes()

    surge = Surge(40, path=path, chunked=chunked, when_sent=check)
    gate = surge.run(make_gate, {"slots": 4}, spool={"memory": 0})
    assert not list((gate.folder / "data/spool").glob("waiting*"))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64"), reason="names a system call by its number")
def test_the_spool_works_where_io_uring_is_forbidden(make_gate, tmp_path):
    forbidding = tmp_path / "forbidding"
    forbidding.write_text(f"""#!{sys.executable}
import ctypes, os, struct, sys
# A seccomp filter, as container runtimes have: io_uring_setup (425) fails with EPERM.
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 425), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
assert prctl(38, 1, zero, zero, zero) == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execv("{LINEGATE}", sys.argv)
""")
    forbidding.chmod(0o755)
    surge = Surge(50, when_sent=lambda gate: until(lambda: disk_bytes(gate) > 50 * 256_000))
    gate = surge.run(lambda config: make_gate(config, program=forbidding), {"slots": 2}, spool={"memory": 0})
    assert not has_ring(gate)


@pytest.fixture
def held(backend):
    """The backend answers only once this is set."""
    release = threading.Event()
    backend.answer = lambda call: release.wait(60) and answer_chat(call)
    yield release
    release.set()


def test_only_a_full_share_a_full_spool_or_a_deadline_refuses(make_gate, backend, held):
    spool = {"memory": 0, "size": 350_000, "tenant_size": 250_000}
    gate = make_gate(config_for(backend, {"slots": 1}, spool=spool))
    waiting = []
    for key, refused in (KEY, None), (KEY, None), (KEY, 429), (OTHER_KEY, None), (OTHER_KEY, 503):
        if refused:
            reply = gate.call(CHAT, chat(BIG), key=key)
            assert reply.status == refused and int(reply.headers["Retry-After"]) > 0
        else:
            waiting.append(gate.send(CHAT, chat(BIG), key=key))
        until(lambda: len(BIG) * len(waiting) < disk_bytes(gate) < len(BIG) * len(waiting) + 30_000)
    waiting.pop().close()
    until(lambda: disk_bytes(gate) < 230_000)
    held.set()
    assert [read_reply(connection).status for connection in waiting] == [200, 200]

    held.clear()
    gate = make_gate(config_for(backend, {"slots": 1}, spool={"memory": 0}, timeouts={"queue": "200ms"}))
    with gate.send(CHAT, chat()):
        until(lambda: len(backend.calls) == 3)
        reply = gate.call(CHAT, chat(BIG))
    assert reply.status == 503 and int(reply.headers["Retry-After"]) > 0


def test_a_flood_on_one_line_and_stalled_uploads_leave_another_line_its_memory(make_gate, make_backend, backend, held):
    config = config_for(make_backend(), spool={"memory": 500_000})
    config["backends"]["frontier"] = {"line": "C", "url": backend.url, "slots": 1}
    gate = make_gate(config)
    flood = [gate.send(CHAT, chat(BIG, "frontier")) for _ in range(30)]
    stalled = [gate.send(CHAT, BIG.encode(), headers={"Content-Length": 400_000}) for _ in range(30)]
    until(lambda: disk_bytes(gate) > 50 * len(BIG))
    assert gate.call(CHAT, chat(BIG), key=OTHER_KEY).status == 200
    held.set()
    assert {read_reply(connection).status for connection in flood} == {200}
    for connection in stalled:
        connection.close()
    until(lambda: disk_bytes(gate) < 20_000)


@pytest.mark.parametrize("path", [CHAT, "/v1/messages"])
def test_a_body_that_left_memory_is_whole_for_a_retry_and_a_fallback(make_gate, make_backend, backend, path):
    spare = make_backend()
    config = config_for(backend, {"fallback": ["spare"]}, spool={"memory": 0}, threads=1)
    config["backends"]["spare"] = {"line": "C", "url": spare.url}
    gate = make_gate(config)
    assert gate.call(path, chat(BIG)).status == 200
    # The first drop is on a connection that was kept alive, and the gate takes it for stale.
    backend.answer = lambda call: call.drop()
    assert gate.call(path, chat(BIG)).status == 200
    assert len(backend.calls) >= 3 and len(spare.calls) == 1
    assert all(call.json["messages"] == chat(BIG)["messages"] for call in backend.calls + spare.calls)


def test_requests_that_wait_for_an_identical_one_are_spooled_too(make_gate, backend, held):
    gate = make_gate(config_for(backend, spool={"memory": 0}))
    waiting = [gate.send(CHAT, chat("waiting-marker" + BIG, temperature=0)) for _ in range(10)]
    until(lambda: backend.calls and gate.copies_in_memory(b"waiting-marker") == [0])
    held.set()
    assert {read_reply(connection).status for connection in waiting} == {200} and len(backend.calls) == 1


def test_a_trickled_body_and_a_pipelined_request_survive_the_spool(make_gate, backend):
    gate = make_gate(config_for(backend, spool={"memory": 0}))
    body = b'{"model":"main","messages":[{"role":"user","content":"%s"}]}' % (b"0123456789" * 1200)
    with gate.send(CHAT, b"", headers={"Content-Length": len(body)}) as connection:
        for at in range(0, len(body) - 100, 100):
            connection.sendall(body[at : at + 100])
            gate.call("/healthz")
        connection.sendall(body[at + 100 :] + b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == 2
    assert backend.calls[0].body == body.replace(b"main", b"real")


@pytest.mark.skipif(bool(qemu.missing()), reason=qemu.missing())
def test_the_spool_runs_on_an_nvme_over_fabrics_mount(tmp_path):
    here = Path(__file__).parent
    modules = ["brd rd_nr=1 rd_size=131072", "nvme-core multipath=0", "nvmet-tcp", "nvme-tcp", "crc32c_generic", "ext4"]
    result = qemu.run(f"PYTHONPATH={here.parent} {sys.executable} {here / 'fabrics.py'}", modules, tmp_path)
    print(result.output)
    assert result.status == 0 and "crossed the fabric" in result.output
