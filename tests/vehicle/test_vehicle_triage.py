import json
import math
import shutil
import socket
import subprocess
import sys
import urllib.request
from types import SimpleNamespace

import pytest
from support.backend import DONE, completion, delta
from support.gate import KEY, ROOT, config_for, until
from vehicle_rig import guard


def advice(damping=2, **more):
    return json.dumps({"severity": "high", "likely_cause": "A loose plug.", "damping": damping} | more)


def streaming(text):
    return lambda call: call.stream([*map(delta, text), DONE])


def cause_incident(car):
    car.wait_for(state="limited" if car.status["damping"] > 1 else "pass")
    car.command = [math.nan, 0]
    car.wait_for(state="stop")
    car.command = [2.7, 0]


def wait_for_model(car, line="", seconds=30):
    def advised():
        latest = car.status["advice"] or {}
        return latest.get("adviser") == "model" and latest["line"] == line and latest

    return until(advised, seconds)


def test_advice_slows_the_car_for_a_while_and_is_replayed(run_guard, make_backend, certificate):
    model = make_backend(streaming(advice(2)), certificate)
    triage = {"url": model.url, "ca": certificate["certificate"], "key": "k", "model": "m", "stamp": True, "hold": "3s"}
    car = run_guard(triage=triage | {"extra": '{"max_tokens": 4096}'})
    with car.driver(), car.policy():
        cause_incident(car)
        assert wait_for_model(car)["likely_cause"] == "A loose plug."
        car.reset()
        car.wait_for_speed(2.7 / 2)
        car.wait_for_speed(2.7)
        cause_incident(car)
        car.wait_for(records=2)
        until(lambda: len(model.calls) == 2)
    guard("replay", car.records[1])
    first, second = model.calls
    assert first.body == second.body
    assert first.headers["Linegate-Stamp"] == f"modality=text, bytes={len(first.body)}"
    assert (first.path, first.headers["Authorization"]) == ("/v1/chat/completions", "Bearer k")
    assert (first.json["temperature"], first.json["stream"], first.json["max_tokens"]) == (0, True, 4096)
    assert first.json["response_format"]["json_schema"]["schema"]["required"] == ["severity", "likely_cause", "damping"]


WRONG = {
    "loosens": streaming(advice(0.5)),
    "halts": streaming(advice(1000)),
    "adds_a_field": streaming(advice(speed=99)),
    "escapes": streaming(advice(likely_cause="\x1b[2J")),
    "prose": lambda call: call.reply(completion("Slow down.")),
    "empty": streaming(""),
    "nests": lambda call: call.reply(completion('{"a":' + "[" * 500_000 + "]" * 500_000 + "}")),
    "fails": lambda call: call.reply({}, 500),
    "hangs": lambda call: call.wait_for_close(),
    "drops": lambda call: call.drop(),
}


@pytest.mark.parametrize("kind", WRONG)
def test_local_rules_advise_when_the_model_is_wrong_slow_or_gone(run_guard, make_backend, kind):
    car = run_guard(triage={"url": make_backend(WRONG[kind]).url, "model": "m", "timeout": "300ms"})
    with car.driver(), car.policy():
        guard("stop", car.file)
        assert car.wait_for(advice_refused=1, damping=1.35)["advice"]["adviser"] == "rules"


def test_a_model_cannot_take_the_rules_damping_away(run_guard, make_backend):
    car = run_guard(triage={"url": make_backend(lambda call: call.reply(completion(advice(1)))).url, "model": "m"})
    with car.driver(), car.policy():
        cause_incident(car)
        wait_for_model(car)
        car.reset()
        car.wait_for_speed(2.7 / 1.35)


def test_summaries_are_sent_while_it_runs(run_guard, make_backend):
    model = make_backend(streaming(advice(1)))
    car = run_guard(triage={"url": model.url, "model": "m", "summary": "100ms"})
    car.command = [9, 0]
    with car.driver(), car.policy():
        until(lambda: any('"cycles_limited":"most"' in call.json["messages"][1]["content"] for call in model.calls))


@pytest.fixture
def local_model():
    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server")
    prepared = subprocess.run(
        [sys.executable, ROOT / "tools/chat_model.py"], capture_output=True, text=True, check=True
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["llama-server", "--model", prepared.stdout.strip(), "--host", "127.0.0.1", "--port", str(port)]

    def healthy():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200
        except OSError:
            return False

    with subprocess.Popen([*command, "--ctx-size", "1024", "--threads", "1"], stderr=subprocess.DEVNULL) as server:
        try:
            until(healthy, 120)
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}/v1")
        finally:
            server.kill()


def test_a_real_model_advises_through_the_gate_and_line_a_answers_the_repeat(run_guard, make_gate, local_model):
    gate = make_gate(config_for(local_model))
    car = run_guard(triage={"url": f"{gate.url}/v1", "key": KEY, "model": "main", "stamp": True, "timeout": "200s"})
    with car.driver(), car.policy():
        cause_incident(car)
        first = wait_for_model(car, "B", 200)
        car.reset()
        car.wait_for_speed(2.7 / max(first["damping"], 1.35))
        cause_incident(car)
        second = wait_for_model(car, "A")
    print(first, second)
    assert (second["likely_cause"], second["damping"]) == (first["likely_cause"], first["damping"])
