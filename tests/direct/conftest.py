import contextlib
import socket
import threading

import pytest
from support.gate import config_for, until
from support.node import NODE_KEY, Node, await_replicas, free_port


class Channel:
    """Carries a node's connections to its gate. While `deaf_node` is set, it drops what the gate says."""

    def __init__(self, gate_port):
        self.gate_port, self.deaf_node, self.node = gate_port, False, None
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                with self.listener.accept()[0] as node, socket.socket() as gate:
                    self.node = node
                    if gate.connect_ex(("127.0.0.1", self.gate_port)) == 0:
                        threading.Thread(target=self.carry, args=(node, gate, lambda: False), daemon=True).start()
                        self.carry(gate, node, lambda: self.deaf_node)

    @staticmethod
    def carry(source, to, drops):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                to.sendall(b"" if drops() else data)
        with contextlib.suppress(OSError):
            to.shutdown(socket.SHUT_RDWR)

    def reconnect(self):
        self.deaf_node = False
        with contextlib.suppress(OSError):
            self.node.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


class Rig:
    """A gate whose backend `main` is an engine on a node that takes flows, and whose `plain` is a URL."""

    gate = node = channel = None

    def await_offer(self):
        until(lambda: self.gate.admin("/v1/flows").json["nodes"])
        await_replicas(self.gate)

    def restart_node(self):
        self.node.stop()
        until(lambda: not self.gate.admin("/v1/flows").json["nodes"])
        self.node.start()
        self.await_offer()


@pytest.fixture
def make_rig(make_gate, backend, tmp_path):
    """The node is inside the gate unless it is to be `apart`. `more` replaces whole sections of the gate's file."""
    with contextlib.ExitStack() as made:

        def make(main=None, ingest=None, node=None, apart=False, **more):
            rig, priced = Rig(), {"line": "B", "price": {"input": 1, "output": 2}}
            config = config_for(backend, **more)
            config["backends"] = {
                "main": priced | {"engine": "real", "kv_cache": 1} | (main or {}),
                "plain": priced | {"url": backend.url},
            }
            own = {
                "name": "one",
                "threads": 2,
                "ingest": {"listen": "127.0.0.1:0"} | (ingest or {}),
                "engines": {"real": {"url": backend.url}},
            } | (node or {})
            if apart:
                port = free_port()
                rig.channel = made.enter_context(contextlib.closing(Channel(port)))
                config["nodes"] = {"listen": f"127.0.0.1:{port}", "key": NODE_KEY}
                own |= {"listen": "127.0.0.1:0", "gates": [f"127.0.0.1:{rig.channel.port}"], "key": NODE_KEY}
                rig.node = Node(tmp_path, own)
                made.callback(rig.node.stop)
            else:
                config["node"] = own
            rig.gate = make_gate(config)
            rig.await_offer()
            return rig

        yield make
