"""The clients choose the direct path by themselves, and fall back."""

import asyncio
import ctypes
import json
import socket

import anthropic
import openai
import pytest
from support.backend import answer_chat
from support.flows import Flow, flows_of
from support.gate import KEY, ROOT, chat, config_for
from support.stamps import CODE, MEDICAL, pack_of, routes, violations

client = pytest.importorskip("linegate.client", reason="build with -DLINEGATE_PYTHON=ON and set PYTHONPATH")

LARGE = "x" * (1 << 20)


def with_python(gate, text, model="main"):
    with openai.OpenAI(base_url=f"{gate.url}/v1", api_key=KEY, http_client=client.HttpClient(), max_retries=0) as made:
        return made.chat.completions.create(**chat(text, model)).choices[0].message.content


def with_async_python(gate, text, model="main"):
    async def main():
        http = client.AsyncHttpClient()
        async with openai.AsyncOpenAI(base_url=f"{gate.url}/v1", api_key=KEY, http_client=http, max_retries=0) as made:
            stream = await made.chat.completions.create(**chat(text, model), stream=True)
            return "".join([chunk.choices[0].delta.content async for chunk in stream])

    return asyncio.run(main())


class FirstOptions(ctypes.Structure):
    """linegate_client_options, as it was before it had `direct_bytes`."""

    _fields_ = (("size", ctypes.c_size_t), ("texts", ctypes.c_char_p * 5), ("numbers", ctypes.c_int * 3))


def with_c(gate, text, model="main"):
    library = ctypes.CDLL(ROOT / "build/lib/liblinegate_client.so")
    library.linegate_client_open.restype = ctypes.c_void_p
    options = FirstOptions(ctypes.sizeof(FirstOptions), (f"{gate.url}/v1".encode(), KEY.encode()))
    opened = ctypes.c_void_p(library.linegate_client_open(ctypes.byref(options)))
    body, pieces, reply = json.dumps(chat(text, model)).encode(), [], ctypes.create_string_buffer(256)

    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, ctypes.c_size_t)
    def take(_context, _head, bytes_, size):
        pieces.append(ctypes.string_at(bytes_, size))
        return 0

    sent = library.linegate_client_send(
        opened, b"/chat/completions", body, ctypes.c_size_t(len(body)), take, None, reply
    )
    library.linegate_client_close(opened)
    assert sent == 0
    answer = json.loads(b"".join(pieces))
    if "error" in answer:
        raise openai.OpenAIError(answer["error"]["message"])
    return answer["choices"][0]["message"]["content"]


CLIENTS = [with_python, with_async_python, with_c]


def counts(gate):
    page = flows_of(gate)
    return page["admitted"], page["declined"], page["open"], gate.usage()["requests"]


@pytest.mark.parametrize("tls", [True, False])
def test_only_a_large_body_goes_direct_and_what_a_node_does_not_serve_goes_through_the_gate(make_rig, backend, tls):
    gate = make_rig(ingest={"tls": tls}, main={"slots": 1}).gate
    for done, ask in enumerate(CLIENTS):
        assert ask(gate, "small") == ask(gate, LARGE) == ask(gate, LARGE, "plain") == "hello"
        assert flows_of(gate)["payload_bytes"] >> 20 == 2 * done + 1

        backend.calls.clear()
        backend.answer = lambda call: answer_chat(call) if backend.calls[1:] else call.reply({}, 500)
        assert ask(gate, LARGE) == "hello"
        backend.answer = answer_chat
        assert counts(gate) == (2 * done + 2, done + 1, 0, 4 * done + 4)


def test_a_node_that_cannot_be_reached_costs_one_try(make_rig):
    # Clients are sent to a port of this test's own, which is bound and takes no connection.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ingest = {"listen": f"127.0.0.1:{closed.getsockname()[1]}", "bind": "127.0.0.2"}
        gate = make_rig(ingest=ingest, main={"slots": 1}, direct={"ticket_life": "1m"}).gate
        assert [ask(gate, LARGE) for ask in CLIENTS] == ["hello"] * 3
        assert counts(gate) == (3, 0, 0, 3)
        with openai.OpenAI(base_url=f"{gate.url}/v1", api_key=KEY, http_client=client.HttpClient()) as made:
            for _ in range(3):
                made.chat.completions.create(**chat(LARGE))
        assert counts(gate) == (4, 0, 0, 6)


def test_a_gate_with_no_node_serves_large_bodies_as_ever(make_gate, backend):
    gate = make_gate(config_for(backend))
    assert [ask(gate, LARGE) for ask in CLIENTS] == ["hello"] * 3


def test_a_refusal_comes_before_the_body_is_sent(make_rig, backend):
    gate = make_rig(tenants={"acme": {"credit": 0.001, "agents": {"bot": {"key": KEY}}}}).gate
    for ask in CLIENTS:
        with pytest.raises(openai.OpenAIError, match="Add credit"):
            ask(gate, LARGE)
    assert backend.calls == []


def test_anthropic_s_fields_reach_the_engine_and_the_key_does_not(make_rig, backend):
    gate = make_rig(main={"dialect": ["openai", "anthropic"]}).gate
    backend.answer = lambda call: call.reply({"type": "message", "content": [], "role": "assistant"})
    made = anthropic.Anthropic(base_url=gate.url, api_key=KEY, http_client=client.HttpClient())
    made.beta.messages.create(**chat(LARGE), max_tokens=5, betas=["new-thing"], extra_query={"beta": "true"})
    (call,) = backend.calls
    assert (call.path, call.headers["anthropic-beta"]) == ("/v1/messages?beta=true", "new-thing")
    assert KEY not in str(call.headers)
    assert counts(gate)[0] == 1


def test_auto_goes_direct_on_a_domain_that_the_node_then_checks(make_rig, backend):
    served = {name: route | {"backend": "main"} for name, route in routes().items()}
    gate = make_rig(routes=served, classifier={"escalate": False}).gate
    http = client.HttpClient(client.Options(direct_bytes=1))
    made = openai.OpenAI(base_url=f"{gate.url}/v1", api_key=KEY, http_client=http)
    http.stamper(made.base_url, KEY).refresh()
    reply = made.chat.completions.with_raw_response.create(**chat(f"{CODE}. " * 12_000, "auto"))
    assert (reply.headers["Linegate-Route"], counts(gate), violations(gate)) == ("code", (1, 0, 0, 1), [])
    assert Flow(gate, chat(MEDICAL, "auto")).admission.error == (409, "not_offered")

    lie = Flow(gate, chat(f"{CODE}. " * 12_000, "auto"), domain='"medical"', pack=f'"{pack_of(gate)[0]["id"]}"')
    assert lie.call().error == (403, "stamp_violation")
    assert len(backend.calls) == 1
