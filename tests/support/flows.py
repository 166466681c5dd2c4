"""Speaks the direct path by hand, as a client of another make would."""

import json
import socket
import ssl
from urllib.parse import urlsplit

from support.gate import KEY, read_reply

CHAT_FLOW = "/chat/completions"


def stamp_for(body, **members):
    """An honest stamp for a chat of text, but for `members`. One that is None is left out."""
    asked = json.loads(body)
    honest = {"bytes": len(body), "modality": "text", "model": f'"{asked["model"]}"', "output": asked.get("max_tokens")}
    return ", ".join(f"{name}={value}" for name, value in (honest | members).items() if value is not None)


def ask_for_flow(gate, stamp, key=KEY, path=CHAT_FLOW):
    """The socket, with the gate's answer unread."""
    return gate.send(f"/v1/flows{path}", method="POST", key=key, headers={"Linegate-Stamp": stamp})


class Flow:
    """One body and the gate's answer to its stamp."""

    def __init__(self, gate, body, key=KEY, path=CHAT_FLOW, **members):
        self.body, self.path = body if isinstance(body, bytes) else json.dumps(body).encode(), path
        with ask_for_flow(gate, stamp_for(self.body, **members), key, path) as connection:
            self.admission = read_reply(connection)
        self.grant = self.admission.json

    def connect(self):
        assert self.admission.status == 201, self.grant
        url = urlsplit(self.grant["url"])
        connection = socket.create_connection((url.hostname, url.port), 60)
        if url.scheme == "http":
            return connection
        context = ssl.create_default_context(cadata=self.grant["certificate"])
        context.check_hostname = False
        return context.wrap_socket(connection)

    def begin(self, length=None, ticket=None, path=None, headers=None):
        """Sends the head alone, and returns the socket."""
        fields = {"Content-Length": length or len(self.body), "Linegate-Ticket": ticket or self.grant["ticket"]}
        lines = "".join(f"{name}: {value}\r\n" for name, value in (fields | (headers or {})).items() if value)
        connection = self.connect()
        connection.sendall(f"POST /v1{path or self.path} HTTP/1.1\r\nHost: node\r\n{lines}\r\n".encode())
        return connection

    def send(self, body=None, **head):
        """Sends `body`, or the one that was declared, and returns the socket with the reply unread."""
        body = self.body if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        connection = self.begin(len(body), **head)
        connection.sendall(body)
        return connection

    def call(self, body=None, **head):
        with self.send(body, **head) as connection:
            return read_reply(connection)


def flows_of(gate):
    return gate.admin("/v1/flows").json
