import json
import os
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from support import stamps
from support.gate import CHAT, KEY, LINEGATE, chat, config_for, until
from watched import Metrics, log_lines, logged

LOG = {"access_log": "access.log"}


def reload(gate):
    before = gate.log.count("reloaded")
    gate.write_config()
    gate.process.send_signal(signal.SIGHUP)
    until(lambda: gate.log.count("reloaded") > before)


def test_a_line_tells_who_where_why_and_how_much_and_nothing_that_was_said(make_gate, backend):
    name = 'a "b" \\ <é>'
    config = config_for(backend, {"price": {"input": 0.1, "output": 0.4}}, telemetry=LOG)
    gate = make_gate(config | {"tenants": {name: {"agents": {name: {"key": KEY}}}}})
    line = logged(gate, gate.call(CHAT + "?private", chat("private", stream=True)))

    assert abs(datetime.fromisoformat(line.pop("time")) - datetime.now(UTC)) < timedelta(minutes=1)
    assert 0 < line.pop("wait_ms") <= line.pop("first_token_ms") <= line.pop("duration_ms")
    del line["request_id"]
    assert line == {
        "tenant": name,
        "agent": name,
        "status": 200,
        "method": "POST",
        "path": CHAT,
        "operation": "chat",
        "line": "B",
        "backend": "main",
        "provider": "openai",
        "model": "real",
        "reason": "named_backend",
        "stream": True,
        "replica": backend.url.removeprefix("http://"),
        "attempts": 1,
        "input_tokens": 10,
        "output_tokens": 5,
        "cost": gate.usage()["spent"],
    }


def test_each_decision_has_its_reason_and_explain_gives_the_same(make_gate, make_backend):
    main, frontier = make_backend(), make_backend()
    config = config_for(main, {"fallback": ["frontier"], "context": 500}, telemetry=LOG, routes=stamps.routes())
    config["backends"]["frontier"] = {"line": "C", "url": frontier.url}
    gate = make_gate(config | {"templates": [{"ask": "Say {w:word}", "answer": "{w}"}]})
    keys = ("line", "route", "backend", "reason", "detour")

    def decide(text, model="auto", **more):
        line = logged(gate, gate.call(CHAT, chat(text, model), **more))
        return tuple(line.get(key) for key in keys)

    def explain(text, model="auto"):
        found = gate.admin("/v1/explain", {"prompt": text, "model": model}).json
        return tuple(found.get(key) for key in keys)

    for asked, decision in [
        (["Say hello"], ("A", None, None, "written_template", None)),
        ([stamps.MEDICAL], ("B", "medical", "main", "fast_tier", None)),
        (["hi", "legal"], ("C", "legal", "frontier", "named_route", None)),
        (["hi", "main"], ("B", None, "main", "named_backend", None)),
        ([stamps.MEDICAL * 100], ("C", "medical", "frontier", "fast_tier", "does_not_fit")),
    ]:
        assert decide(*asked) == explain(*asked) == decision
    assert decide("Can a doctor be sued over a bug in Python code?")[3] in ("second_tier", "fast_tier_unsure")
    stamp = f'domain="medical", pack={gate.call("/v1/pack").headers["ETag"]}'
    assert decide(stamps.MEDICAL, headers={"Linegate-Stamp": stamp})[3] == "stamp"

    main.answer = lambda call: call.reply({}, 500)
    assert decide("hi", "main") == ("C", None, "frontier", "named_backend", "backend_failed")
    assert Metrics(gate)("linegate_retries_total") == 1
    gate.admin("/v1/backends/main/drain", {})
    assert decide("hi", "main") == explain("hi", "main") == ("C", None, "frontier", "named_backend", "backend_out")
    assert Metrics(gate)("gen_ai_server_request_duration_seconds_count") == gate.usage()["requests"] == 9


def test_a_reload_opens_the_file_again_and_a_bad_path_changes_nothing(make_gate, backend):
    gate = make_gate(config_for(backend, telemetry=LOG))
    first = gate.call(CHAT, chat())
    (gate.folder / "access.log").rename(gate.folder / "old.log")
    reload(gate)
    logged(gate, gate.call(CHAT, chat()))
    assert [line["request_id"] for line in log_lines(gate.folder / "old.log")] == [first.headers["X-Request-Id"]]

    gate.config["telemetry"] = {"access_log": "old.log/inside"}
    reload(gate)
    assert "cannot open the access log" in gate.log
    logged(gate, gate.call(CHAT, chat()))


def test_standard_output_gets_whole_lines(make_gate, backend):
    gate = make_gate(config_for(backend, telemetry={"access_log": "stdout"}))
    request_id = gate.call(CHAT, chat()).headers["X-Request-Id"]
    (line,) = until(lambda: [line for line in gate.log.split("\n")[:-1] if line.startswith("{")])
    assert json.loads(line)["request_id"] == request_id


def test_a_reader_that_stalls_holds_up_no_request_and_what_it_misses_is_counted(make_gate, backend, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        gate = make_gate(config_for(backend, telemetry={"access_log": str(tmp_path / "pipe")}))
        assert all(gate.call("/v1/usage").status == 200 for _ in range(600))

        def accounted():
            metric = Metrics(gate)
            counts = [metric(f"linegate_telemetry_{how}_total") for how in ("delivered", "dropped")]
            return sum(counts) == 600 and counts

        delivered, dropped = until(accounted)
        assert dropped > 0
        assert gate.log.count("being dropped") == 1
        assert len([json.loads(line) for line in pipe.read().splitlines()]) == delivered


@pytest.mark.parametrize(
    ("telemetry", "message"),
    [
        ({"acess_log": "a"}, "access_log"),
        ({"access_log": True}, "a file's path, stdout or off"),
        ({"traces": {}}, "telemetry.traces.url"),
        ({"traces": {"url": "collector:4317"}}, "not a usable URL"),
        ({"traces": {"url": "http://127.0.0.1:1", "sample": 2}}, "from 0 to 1"),
        ({"traces": {"url": "http://127.0.0.1:1", "headers": {"a": "b\nc: d"}}}, "line break"),
    ],
)
def test_a_mistake_in_the_settings_is_named(backend, tmp_path, telemetry, message):
    (tmp_path / "gate.yaml").write_text(json.dumps(config_for(backend, telemetry=telemetry)))
    done = subprocess.run([LINEGATE, "check", tmp_path / "gate.yaml"], capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert message in done.stderr
