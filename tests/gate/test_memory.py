"""No copy of a prompt or a reply stays in the gate."""

import json
import secrets
import time
from pathlib import Path

import pytest
from support.backend import answer_chat, completion, delta
from support.gate import CHAT, KEY, chat, config_for, read_reply, until

ROUTES = {
    "medical": {"backend": "main", "examples": ["Is this mole a melanoma?", "What helps a fever?"]},
    "code": {"backend": "main", "examples": ["Sort a list in Python", "Why does my program crash?"]},
}


@pytest.mark.parametrize("secure", [False, True])
def test_no_marker_is_left_after_success_refusal_or_abort(make_gate, make_backend, certificate, secure):
    backend = make_backend(certificate=certificate if secure else None)
    config = config_for(backend, {"ca": certificate["certificate"]}, routes=ROUTES)
    gate = make_gate(config | ({"tls": certificate} if secure else {}))
    marker = "mk" + secrets.token_hex(5)
    texts = [marker, f'{marker} é\n"' * 40, f"{marker} " * 200_000]

    def copies():
        return gate.copies_in_memory(marker.encode())[0]

    def expect_none_after(what):
        deadline = time.monotonic() + 20
        while (found := copies()) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert found == 0, what

    # The control: a request that is still under way is in memory, and the search finds it.
    backend.answer = lambda call: call.wait_for_close()
    with gate.send(CHAT, chat(marker)):
        until(lambda: backend.calls)
        assert copies() > 0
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

    assert marker not in gate.log
    assert KEY not in gate.log
    assert not any(marker.encode() in file.read_bytes() for file in gate.folder.rglob("*") if file.is_file())


def test_a_core_dump_would_hold_none_of_the_gates_memory(gate):
    assert int(Path(f"/proc/{gate.process.pid}/coredump_filter").read_text(), 16) == 0
