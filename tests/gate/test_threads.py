"""Two loops under ThreadSanitizer, which ends the gate with a failure if it sees a race."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.backend import answer_chat
from support.gate import CHAT, KEY, OTHER_KEY, ROOT, chat, config_for, until

SANITIZED = ROOT / "build/tsan/bin/linegate"


@pytest.mark.skipif(not SANITIZED.exists(), reason="needs the tsan preset built")
def test_mixed_traffic_on_two_loops_has_no_race(make_gate, backend):
    def answer(call):
        if call.path.endswith("responses"):
            return call.reply({"id": f"resp_{len(backend.calls)}", "usage": {"input_tokens": 1, "output_tokens": 1}})
        return call.drop() if b"fail" in call.body else answer_chat(call)

    backend.answer = answer
    urls = [backend.url, backend.url.replace("127.0.0.1", "localhost")]
    config = config_for(backend, {"url": urls, "price": {"input": 1, "output": 1}})
    # Enough for two unlimited requests at once, so that others wait and are woken across loops.
    config["tenants"]["acme"]["credit"] = 0.08
    gate = make_gate(config, program=SANITIZED)

    def one(i):
        key = (KEY, KEY, OTHER_KEY)[i % 3]
        match i % 8:
            case 0:
                gate.send(CHAT, chat(stream=True), key=key).close()
            case 1:
                assert gate.call(CHAT, chat("fail"), key=key).status == 502
            case 2:
                assert gate.call("/v1/responses", {"model": "main", "input": "a"}, key=key).status == 200
            case 3:
                assert gate.admin("/nowhere").status == 404
            case _:
                assert gate.call(CHAT, chat(stream=i % 2 == 0), key=key).status == 200

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(one, range(800)))
    until(lambda: float(gate.usage()["held"]) == 0)
    gate.stop()
    assert "ThreadSanitizer" not in gate.log
