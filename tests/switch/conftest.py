import contextlib
import os
import socket
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest
from support.backend import Backend
from support.flows import Flow
from support.gate import LINEGATE, Gate, until
from support.node import NODE_KEY, Node, await_replicas, gate_config

PREFIX = "[fd00:3::/64]:7000"


def own_namespace():
    return open("/proc/thread-self/ns/net")


class Host:
    """A network namespace with no name. Sockets, threads and programs stay in the one where they began."""

    def __init__(self):
        with own_namespace() as before:
            os.unshare(os.CLONE_NEWNET)
            self.file = own_namespace()
            os.setns(before)
        self.path = f"/proc/{os.getpid()}/fd/{self.file.fileno()}"
        self.run("ip link set lo up; echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad")

    @contextlib.contextmanager
    def entered(self):
        with own_namespace() as before:
            os.setns(self.file)
            try:
                yield
            finally:
                os.setns(before)

    def run(self, script):
        with self.entered():
            return subprocess.check_output(["sh", "-ec", f"PATH=$PATH:/usr/sbin\n{script}"], text=True)

    def close(self):
        self.file.close()


class RoutedFlow(Flow):
    """From the client's host, with the DSCP that it was granted."""

    def __init__(self, site, body, **stamp):
        self.site = site
        super().__init__(site, body, **stamp)

    @property
    def place(self):
        url = urlsplit(self.grant["url"])
        return url.hostname, url.port

    def connect(self):
        connection = self.site.dial(self.place, self.grant["dscp"])
        if "certificate" not in self.grant:
            return connection
        context = ssl.create_default_context(cadata=self.grant["certificate"])
        context.check_hostname = False
        return context.wrap_socket(connection)


class Site:
    """client - clients [switch, gate] nodes - node, backend. To a `Flow` it is the gate, as the client sees it."""

    gate = backend = gate_address = None
    send = Gate.send

    def __init__(self, made):
        self.client, self.switch, self.node = (made.enter_context(contextlib.closing(Host())) for _ in range(3))
        for link, (name, host) in enumerate({"clients": self.client, "nodes": self.node}.items(), 1):
            self.switch.run(f"""ip link add {name} up type veth peer name eth0 netns {host.path}
                ip address add 10.0.{link}.1/24 dev {name}; ip address add fd00:{link}::1/64 dev {name}""")
            host.run(f"""ip link set eth0 up
                ip address add 10.0.{link}.2/24 dev eth0; ip route add default via 10.0.{link}.1
                ip address add fd00:{link}::2/64 dev eth0; ip route add default via fd00:{link}::1""")
        self.switch.run("""echo 1 | tee /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding
            ip route add fd00:3::/64 via fd00:2::2""")
        self.node.run("ip route add local fd00:3::/64 dev lo")

    def dial(self, place, dscp=0, seconds=60):
        is_v6 = ":" in place[0]
        with self.client.entered():
            connection = socket.socket(socket.AF_INET6 if is_v6 else socket.AF_INET)
        option = (socket.IPPROTO_IPV6, socket.IPV6_TCLASS) if is_v6 else (socket.IPPROTO_IP, socket.IP_TOS)
        connection.setsockopt(*option, dscp << 2)
        connection.settimeout(seconds)
        connection.connect(place)
        return connection

    def connect(self):
        return self.dial(self.gate_address)

    def flow(self, body, **stamp):
        return RoutedFlow(self, body, **stamp)

    def table(self):
        return self.gate.admin("/v1/switch").json

    def totals(self, verdict):
        return self.table()["totals"][verdict]

    def drops(self, verdict, place, dscp):
        """Whether a connection gets no answer, for that reason."""
        before = self.totals(verdict)
        with contextlib.suppress(TimeoutError), self.dial(place, dscp, 0.1):
            return False
        return until(lambda: self.totals(verdict) > before)

    def await_offer(self):
        until(lambda: self.gate.admin("/v1/flows").json["nodes"])
        await_replicas(self.gate)


@pytest.fixture(scope="session")
def ebpf():
    if os.geteuid() != 0 or b"built without eBPF" in LINEGATE.read_bytes():
        pytest.skip("needs root, and a build with clang and libbpf-dev")


@pytest.fixture
def make_site(ebpf, tmp_path):
    """The test then runs on the switch's host."""
    with contextlib.ExitStack() as made:

        def make(ingest=PREFIX, tls=True, **switch):
            site = Site(made)
            site.gate_address = "fd00:1::1" if ingest == PREFIX else "10.0.1.1", 8080
            made.enter_context(site.switch.entered())
            config = gate_config(
                {"kv_cache": 1, "slots": 64, "price": {"input": 1, "output": 2}},
                listen="[::]:8080",
                nodes={"listen": "10.0.2.1:8082", "key": NODE_KEY},
                switch={"driver": "tc", "interfaces": "clients"} | switch,
            )
            site.gate = Gate(tmp_path, config)
            made.callback(site.gate.stop)
            with site.node.entered():
                site.backend = made.enter_context(contextlib.closing(Backend()))
                own = {"name": "one", "listen": "0.0.0.0:8090", "gates": ["10.0.2.1:8082"], "key": NODE_KEY}
                own |= {"ingest": {"listen": ingest, "tls": tls}, "engines": {"base": {"url": site.backend.url}}}
                made.callback(Node(tmp_path, own).kill)
            site.await_offer()
            return site

        yield make
