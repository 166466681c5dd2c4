"""The C client keeps no copy of a prompt or a reply."""

import secrets
import subprocess
import sys

import pytest
from support.backend import answer_chat
from support.gate import KEY, ROOT, Server

# Its own copy of each body is in one buffer, which it clears when it is told to.
CALLER = """
import ctypes as c, sys
library, url, key, authorities = sys.argv[1:]
class Options(c.Structure):
    texts = [(name, c.c_char_p) for name in ("url", "key", "signer", "ca_file", "cache_file")]
    _fields_ = [("size", c.c_size_t), *texts, ("defaults", c.c_int * 4)]
linegate = c.CDLL(library)
linegate.linegate_client_open.restype = c.c_void_p
options = Options(c.sizeof(Options), url.encode(), key.encode(), None, authorities.encode())
client = c.c_void_p(linegate.linegate_client_open(c.byref(options)))
assert linegate.linegate_client_refresh(client) == 0
body, reply, source = c.create_string_buffer(1 << 20), (c.c_int * 64)(), open(0, "rb", 0)
ignore = c.CFUNCTYPE(c.c_int)(lambda: 0)
while size := int.from_bytes(source.read(4)):
    got = 0
    while got < size:
        got += source.readinto(memoryview(body).cast("B")[got:size])
    linegate.linegate_client_send(client, b"/chat/completions", body, c.c_size_t(size), ignore, None, reply)
    print(reply[0], flush=True)
    source.read(1)
    c.memset(body, 0, size)
    print("cleared", flush=True)
"""


@pytest.mark.parametrize("secure", [False, True])
def test_no_marker_is_left_in_the_caller_but_its_own(make_gate, config, backend, certificate, secure):
    gate = make_gate(config | ({"tls": certificate} if secure else {}))
    url = gate.url.replace("127.0.0.1", "localhost") + "/v1"
    command = [
        sys.executable,
        "-c",
        CALLER,
        ROOT / "build/lib/liblinegate_client.so",
        url,
        KEY,
        certificate["certificate"],
    ]
    marker = "mk" + secrets.token_hex(5)
    caller = Server()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller.process:

        def tell(said):
            caller.process.stdin.write(said)
            caller.process.stdin.flush()
            return caller.process.stdout.readline().strip()

        for text in marker, f"{marker} " * 50, f"{marker} " * 30_000:
            backend.answer = lambda call, text=text: answer_chat(call, text)
            body = b'{"model":"auto","messages":[{"role":"user","content":"%s\\n"}]}' % text.encode()
            assert tell(len(body).to_bytes(4) + body) == b"200"
            assert caller.copies_in_memory(marker.encode())[0] > 0
            assert tell(b"!") == b"cleared"
            assert caller.copies_in_memory(marker.encode()) == [0]
