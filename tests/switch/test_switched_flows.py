"""A real gate and node, with the eBPF switch between them and the client."""

import contextlib
import ipaddress
import json
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from support.backend import DONE, delta
from support.flows import flows_of
from support.gate import CHAT, LINEGATE, chat, read_reply, until
from support.stamps import violations

PREFIX, PORTS = "[fd00:3::/64]:7000", "10.0.2.2:7000-7003"
LINE_B, LINE_C = 19, 11
LARGE = chat("x" * 1_000_000)


def is_free_and_unblamed(site):
    until(lambda: flows_of(site.gate)["open"] == 0 and site.table()["entries"] == 0)
    return Decimal(site.gate.usage()["held"]) == 0 and violations(site.gate) == []


@pytest.mark.parametrize(("ingest", "place"), [(PREFIX, ("fd00:3::1", 7000)), (PORTS, ("10.0.2.2", 7003))])
def test_only_an_admitted_flow_reaches_the_node_and_only_once(make_site, ingest, place):
    site = make_site(ingest)
    assert site.drops("not_admitted", place, LINE_B)
    with pytest.raises(ConnectionRefusedError):
        site.dial((place[0], 22))

    flow = site.flow(LARGE)
    assert flow.call().status == 200
    assert site.backend.calls[0].json["messages"] == LARGE["messages"]
    assert is_free_and_unblamed(site)
    assert site.drops("not_admitted", flow.place, LINE_B)

    # A used ticket gains nothing from the entry of another flow.
    assert site.flow(LARGE).call(chat(), ticket=flow.grant["ticket"]).error == (403, "not_allowed")
    assert len(site.backend.calls) == 1


def test_wrong_flags_are_dropped_and_harm_no_flow(make_site):
    site = make_site()
    flow = site.flow(LARGE)
    address = ipaddress.ip_address(flow.place[0])
    agent, domain, modality, memory_class = 1 << 44, 1 << 32, 1 << 29, 1 << 24
    for flag in (agent, domain, modality, memory_class):
        assert site.drops("not_admitted", (str(ipaddress.ip_address(int(address) ^ flag)), 7000), LINE_B)
    assert site.drops("wrong_flags", flow.place, LINE_C)
    assert flow.call().status == 200
    assert is_free_and_unblamed(site)


@pytest.mark.parametrize(("ingest", "flows"), [(PREFIX, 3), (PORTS, 1000)])
def test_a_burst_larger_than_the_table_or_the_ports_loses_nothing(make_site, ingest, flows):
    site = make_site(ingest, flows=flows)

    def ask(number):
        flow = site.flow(chat(f"{number:02}" * 20_000))
        # One that has waited too long for room is sent through the gate.
        return (flow.call() if flow.admission.status == 201 else site.gate.call(CHAT, flow.body)).status

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(ask, range(36))) == [200] * 36
    assert len({call.body for call in site.backend.calls}) == site.gate.usage()["requests"] == 36
    assert flows_of(site.gate)["admitted"] > 12
    assert is_free_and_unblamed(site)


def test_the_switch_cuts_an_excess_but_only_the_nodes_count_locks_out(make_site):
    site = make_site(tls=False)
    declared = chat("x" * 50_000)
    forged = site.flow(declared)
    with forged.connect() as connection, contextlib.suppress(OSError):
        connection.settimeout(0.5)
        connection.sendall(b"POST / HTTP/1.1\r\nContent-Length: 9000000\r\n\r\n" + bytes(9_000_000))
    until(lambda: site.totals("over_volume"))
    assert is_free_and_unblamed(site)

    with site.flow(declared).begin(1_000_000) as connection:
        assert read_reply(connection).error == (403, "stamp_violation")
    assert len(violations(site.gate)) == 1
    assert site.backend.calls == []


def test_an_idle_flow_loses_its_entry_and_its_hold(make_site):
    site = make_site(idle="500ms")
    flow = site.flow(LARGE)
    assert is_free_and_unblamed(site)
    assert site.drops("not_admitted", flow.place, LINE_B)


def test_a_client_that_only_writes_learns_that_its_flow_has_ended(make_site):
    site = make_site(tls=False)
    flow = site.flow(chat("x" * 16_000_000))
    with flow.begin() as connection:
        until(lambda: flows_of(site.gate)["flows"][0]["state"] == "live")
        assert site.gate.call(f"/v1/flows/{flow.grant['id']}", method="DELETE").status == 200
        until(lambda: site.table()["entries"] == 0)
        connection.settimeout(20)
        with pytest.raises(ConnectionError):
            connection.sendall(flow.body)
    assert is_free_and_unblamed(site)


def test_a_long_reply_outlives_its_entry(make_site):
    site, entry_gone = make_site(), threading.Event()

    def answer(call):
        entry_gone.wait(60)
        call.stream([*[delta("y" * 1000)] * 3000, DONE])

    site.backend.answer = answer
    with site.flow(chat(stream=True)).send() as connection:
        until(lambda: site.table()["entries"] == 0)
        entry_gone.set()
        assert len(read_reply(connection).events) == 3001


def test_packets_lost_after_the_switch_lock_nobody_out(make_site):
    site = make_site(tls=False)
    site.switch.run("tc qdisc add dev nodes root tbf rate 40mbit burst 16k limit 60k")
    flow = site.flow(chat("x" * 500_000))
    with flow.begin() as connection, ThreadPoolExecutor() as pool:
        pool.submit(connection.sendall, flow.body)
        reply = read_reply(connection)
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
    # Retransmissions of over a fifth of the body cut the flow, and a client then sends it through the gate.
    assert reply.status == 200 or ("Linegate-Resend" in reply.headers and until(lambda: site.totals("over_volume")))
    assert json.loads(site.switch.run("tc -s -j qdisc show dev nodes"))[0]["drops"] > 0
    assert is_free_and_unblamed(site)


def test_an_upload_goes_on_while_the_gate_restarts_and_is_charged_once(make_site):
    site = make_site(driver="xdp")
    flow = site.flow(LARGE)
    with flow.begin() as connection:
        connection.sendall(flow.body[:300_000])
        until(lambda: site.table()["rows"][0]["bytes"] > 300_000)
        site.gate.stop(signal.SIGKILL)
        connection.sendall(flow.body[300_000:600_000])
        with pytest.raises(TimeoutError):
            site.dial(("fd00:3::1", 7000), LINE_B, 0.1)

        site.gate.start()
        site.await_offer()
        until(lambda: site.table()["rows"][0]["bytes"] > 600_000)
        connection.sendall(flow.body[600_000:])
        assert read_reply(connection).status == 200
    assert is_free_and_unblamed(site)
    assert site.gate.usage()["requests"] == 1

    clear = [LINEGATE, "clear-switch", site.gate.file]
    assert "another gate" in subprocess.run(clear, capture_output=True, text=True).stderr
    site.gate.stop()
    subprocess.run(clear, check=True)
    site.dial(("fd00:3::1", 7000)).close()
