"""An engine that drops each body without copying it, and answers as a model would: sink.py PORT"""

import json
import socket
import socketserver
import sys

REPLY = json.dumps({"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 1}}).encode()
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(REPLY), REPLY)
UNWRITTEN = bytearray(16 << 20)


class Sink(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        while start := self.request.recv(8192):
            head, _, begun = start.lower().partition(b"\r\n\r\n")
            left = int(head.partition(b"content-length:")[2].partition(b"\r")[0] or 0) - len(begun)
            while left > 0:
                flags = socket.MSG_TRUNC | socket.MSG_WAITALL
                left -= self.request.recv_into(UNWRITTEN, min(left, len(UNWRITTEN)), flags) or left
            self.request.sendall(ANSWER)


if __name__ == "__main__":
    socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Sink).serve_forever()
