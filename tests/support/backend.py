"""A scripted model server on loopback, with full control of the bytes that it sends."""

import contextlib
import json
import socket
import socketserver
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = b"data: [DONE]\n\n"


def event(data, name=None):
    return (f"event: {name}\n" if name else "").encode() + b"data: " + json.dumps(data).encode() + b"\n\n"


def delta(text, finish=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    return event({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]})


def usage(prompt=10, output=5):
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}


def completion(text="hello", prompt=10, output=5):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    head = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
    return head | {"choices": [choice], "usage": usage(prompt, output)}


@dataclass
class Call:
    """One request that reached the backend, and the means to answer it."""

    method: str
    path: str
    headers: object
    body: bytes
    connection: socket.socket
    keep_alive: bool = True

    @property
    def json(self):
        return json.loads(self.body)

    def send(self, data):
        self.connection.sendall(data)

    def reply(self, body, status=200, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"Content-Type": "application/json", "Content-Length": len(body)} | (headers or {}), body)

    def begin(self, status, headers, body=b""):
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.send(f"HTTP/1.1 {status} Status\r\n{fields}\r\n".encode() + body)

    def begin_stream(self):
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})

    def chunk(self, data):
        """An empty chunk ends the stream."""
        self.send(b"%x\r\n%s\r\n" % (len(data), data))

    def stream(self, pieces):
        self.begin_stream()
        for piece in pieces:
            self.chunk(piece)
        self.chunk(b"")

    def drop(self):
        self.keep_alive = False

    def wait_for_close(self, seconds=30):
        """Whether the gate closed the connection."""
        self.drop()
        self.connection.settimeout(seconds)
        try:
            return self.connection.recv(1) == b""
        except OSError as error:
            return not isinstance(error, TimeoutError)


def answer_chat(call, text="hello"):
    if not call.json.get("stream"):
        return call.reply(completion(text))
    asked = (call.json.get("stream_options") or {}).get("include_usage")
    last = [event({"choices": [], "usage": usage()})] if asked else []
    return call.stream([delta(text), delta("", "stop"), *last, DONE])


class Backend:
    """`answer(call)` handles each POST, and `answer_other(call)` every other method. `calls` holds the POSTs."""

    def __init__(self, answer=answer_chat, certificate=None, port=0, unix_socket=None):
        self.answer = answer
        self.answer_other = lambda call: call.reply({}, 404)
        self.calls = []
        backend = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = not unix_socket

            def handle(self):
                with contextlib.suppress(OSError):
                    super().handle()

            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                call = Call(self.command, self.path, self.headers, body, self.connection)
                if self.command == "POST":
                    backend.calls.append(call)
                (backend.answer if self.command == "POST" else backend.answer_other)(call)
                self.close_connection = not call.keep_alive

            do_POST = do_GET = do_DELETE = serve

        class Server(ThreadingHTTPServer):
            request_queue_size = 4096

        class UnixServer(socketserver.ThreadingUnixStreamServer):
            request_queue_size = 4096
            daemon_threads = True

        self.server = UnixServer(unix_socket, Handler) if unix_socket else Server(("127.0.0.1", port), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate["certificate"], certificate["key"])
            self.server.socket = context.wrap_socket(self.server.socket, True, do_handshake_on_connect=False)
        self.port = 0 if unix_socket else self.server.server_address[1]
        self.url = f"https://localhost:{self.port}/v1" if certificate else f"http://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
