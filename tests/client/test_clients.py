"""The Python client under the official SDKs, and the C ABI."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys

import anthropic
import openai
import pytest
from support.backend import answer_chat
from support.gate import KEY, OTHER_KEY, ROOT, chat, until
from support.stamps import CODE, IMAGE, LEGAL, MEDICAL, pack_of, violations

client = pytest.importorskip("linegate.client", reason="build with -DLINEGATE_PYTHON=ON and set PYTHONPATH")

ORDERS = [{"ask": ["Where is order {id:number}?"], "answer": 'Order "{id}" has left.'}]


def user(content):
    return {"role": "user", "content": content}


def sdk(gate, key=KEY, **options):
    """An OpenAI client whose pack has arrived, and the stamps that it sends."""
    stamps = []
    hooks = {"request": [lambda request: stamps.append(request.headers.get("Linegate-Stamp"))]}
    http = client.HttpClient(client.Options(**options), event_hooks=hooks)
    made = openai.OpenAI(base_url=f"{gate.url}/v1", api_key=key, http_client=http)
    http.stamper(made.base_url, key).refresh()
    return made, stamps


def ask(made, *contents, **more):
    return made.chat.completions.with_raw_response.create(model="auto", messages=[*map(user, contents)], **more)


def test_one_argument_is_enough_and_the_pack_comes_by_itself(gate):
    stamps = []
    http = client.HttpClient(event_hooks={"response": [lambda reply: stamps.append(reply.request.headers)]})
    made = openai.OpenAI(base_url=f"{gate.url}/v1", api_key=KEY, http_client=http)
    until(lambda: ask(made, MEDICAL, max_tokens=10) and "domain" in stamps[-1]["Linegate-Stamp"])
    size, pack = int(stamps[-1]["Content-Length"]), pack_of(gate)[0]["id"]
    assert stamps[-1]["Linegate-Stamp"] == (
        f'domain="medical", modality=text, bytes={size}, memory={(size // 4 + 10) * 1000}, pack="{pack}"'
    )
    assert "auto" in [model.id for model in made.models.list()]


def test_the_async_and_anthropic_clients_stamp_too(gate, backend):
    stamps = []

    async def note(request):
        stamps.append(request.headers["Linegate-Stamp"])

    async def main():
        async with client.AsyncHttpClient(event_hooks={"request": [note]}) as http:
            http.stamper(f"{gate.url}/v1", KEY).refresh()
            made = openai.AsyncOpenAI(base_url=f"{gate.url}/v1", api_key=KEY, http_client=http)
            stream = await made.chat.completions.create(model="auto", messages=[user(CODE)], stream=True)
            assert [chunk async for chunk in stream]
            backend.answer = lambda call: call.reply({"type": "message", "content": [], "role": "assistant"})
            claude = anthropic.AsyncAnthropic(base_url=gate.url, api_key=KEY, http_client=http)
            await claude.messages.create(model="auto", max_tokens=5, messages=[user(MEDICAL)])

    asyncio.run(main())
    assert [stamp.split(",")[0] for stamp in stamps] == ['domain="code"', 'domain="medical"']


def test_an_honest_client_is_routed_as_an_unstamped_one_and_never_punished(gate, backend):
    made, stamps = sdk(gate)
    plain = openai.OpenAI(base_url=f"{gate.url}/v1", api_key=KEY)
    pictured = [{"type": "text", "text": MEDICAL}, IMAGE]
    # The longest is over 500 packets, so it is sure to be checked.
    contents = [
        MEDICAL,
        LEGAL,
        "And for children?",
        'é "東京"\n\U0001f600',
        "",
        [IMAGE],
        pictured,
        f"{CODE}. " * 12_000,
    ]
    for conversation in itertools.product(contents, repeat=2):
        assert ask(made, *conversation).headers["Linegate-Route"] == ask(plain, *conversation).headers["Linegate-Route"]
    assert sum("domain" in stamp for stamp in stamps) > len(stamps) / 2

    stamps.clear()
    backend.answer = lambda call: answer_chat(call) if stamps[1:] else call.reply({}, 500)
    assert ask(made, MEDICAL, extra_headers={"Linegate-Stamp": "bytes=1"}).retries_taken == 1
    assert stamps[0] == stamps[1] != "bytes=1"
    assert violations(gate) == []


def test_a_route_that_is_not_allowed_is_refused_as_if_there_were_no_stamp(gate):
    made, stamps = sdk(gate, OTHER_KEY)
    assert ask(made, MEDICAL).headers["Linegate-Route"] == "medical"
    with pytest.raises(openai.PermissionDeniedError, match="needs Line C"):
        ask(made, LEGAL)
    assert ["domain" in stamp for stamp in stamps] == [True, False]


def test_a_new_pack_is_taken_up_in_the_background(gate):
    made, stamps = sdk(gate, refresh=0.05)
    routes = gate.config["routes"]
    routes["medical"], routes["code"] = routes["code"], routes["medical"]
    gate.write_config()
    gate.process.send_signal(signal.SIGHUP)
    until(lambda: "reloaded" in gate.log)

    def has_new_pack():
        assert ask(made, MEDICAL).headers["Linegate-Route"] == "code"
        return stamps[-1].startswith('domain="code"')

    until(has_new_pack)
    assert violations(gate) == []


def test_it_works_on_without_the_gate_and_trusts_only_the_given_signer(gate, make_gate, config, tmp_path):
    body = json.dumps(chat(MEDICAL, "auto")).encode()
    options = client.Options(cache=tmp_path / "pack", public_key=gate.folder / "data/pack-key.pub")
    client.Stamper(f"{gate.url}/v1", KEY, options).refresh()

    stranger = make_gate(config)
    fooled = client.Stamper(f"{stranger.url}/v1", KEY, client.Options(public_key=options.public_key))
    with pytest.raises(ConnectionError, match="signature does not match"):
        fooled.refresh()
    assert fooled.stamp(body).startswith("modality=text")
    with pytest.raises(ConnectionError, match="401"):
        client.Stamper(f"{gate.url}/v1", "wrong").refresh()

    gate.stop()
    later = client.Stamper(f"{gate.url}/v1", KEY, options)
    with pytest.raises(ConnectionError):
        later.refresh()
    assert later.stamp(body).startswith('domain="medical"')


def test_the_pack_comes_over_tls(make_gate, config, certificate):
    url = f"https://localhost:{make_gate(config | {'tls': certificate}).port}/v1"
    client.Stamper(url, KEY, client.Options(ca=certificate["certificate"])).refresh()
    with pytest.raises(ConnectionError, match="certificate"):
        client.Stamper(url, KEY).refresh()


def test_a_forked_child_stamps_and_both_end_cleanly(gate):
    script = f"""
import os
from linegate.client import Stamper
stamper = Stamper("{gate.url}/v1", "{KEY}")
stamper.refresh()
if os.fork() == 0:
    stamper.refresh()
    print(stamper.pack)
else:
    assert os.wait()[1] == 0
    unfinished = Stamper("{gate.url}/v1", "{KEY}")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == pack_of(gate)[0]["id"]


def test_a_template_is_named_in_the_stamp_and_answers_locally_only_if_asked(make_gate, config, backend):
    gate = make_gate(config | {"templates": ORDERS})
    (remote, stamps), (local, local_stamps) = sdk(gate), sdk(gate, answer_locally=True)
    answered = ask(remote, "Where is order 42?")
    assert stamps[0].endswith(f'template="{answered.headers["Linegate-Template"]}"')
    ask(local, "Where is order 42?", extra_headers={"Cache-Control": "no-cache"})
    assert len(local_stamps) == 1

    gate.stop()
    here = ask(local, "where is order 42")
    assert here.headers["Linegate-Template"] == answered.headers["Linegate-Template"]
    assert here.parse().choices[0].message == answered.parse().choices[0].message
    chunks = ask(local, "Where is order 7?", stream=True).parse()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == 'Order "7" has left.'
    assert len(local_stamps) == 1


def test_a_revoked_key_stops_answering_locally(make_gate, config):
    gate = make_gate(config | {"templates": ORDERS})
    made, _ = sdk(gate, answer_locally=True, refresh=0.05)
    assert gate.admin("/v1/tenants/acme/agents/bot/keys", method="DELETE").status == 200
    with pytest.raises(openai.AuthenticationError):
        until(lambda: not ask(made, "Where is order 42?"))


def test_the_c_example_stamps_and_sends(gate, backend, tmp_path):
    libraries, program = ROOT / "build/lib", tmp_path / "ask"
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/src/client/abi", f"-Wl,-rpath,{libraries}"]
    source = ROOT / "examples/client/ask.c"
    subprocess.run(
        [shutil.which("gcc"), source, *flags, f"-L{libraries}", "-llinegate_client", "-o", program], check=True
    )

    def run(url, body):
        command = [program, url, json.dumps(body)]
        return subprocess.run(command, env=os.environ | {"LINEGATE_KEY": KEY}, capture_output=True, text=True)

    ran = run(f"{gate.url}/v1", chat(MEDICAL, "auto", stream=True))
    assert ran.stdout.endswith("data: [DONE]\n\n")
    assert 'domain="medical"' in ran.stderr
    assert "200, line B, route medical" in ran.stderr
    assert "model_not_found" in run(f"{gate.url}/v1", chat(model="none")).stdout
    assert "is not a gate's URL" in run("gate", {}).stderr
