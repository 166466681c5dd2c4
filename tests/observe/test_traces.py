import signal
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from support.gate import CHAT, KEY, chat, config_for, until
from watched import Metrics, logged

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SAMPLED = f"00-{TRACE}-{PARENT}-01"


@pytest.fixture
def collector(make_backend):
    return make_backend(lambda call: call.reply(b""))


@pytest.fixture
def traced(make_gate, backend, collector):
    def make(**settings):
        traces = {"url": collector.url.removesuffix("/v1")} | settings
        return make_gate(config_for(backend, telemetry={"access_log": "access.log", "traces": traces}))

    return make


def spans_at(collector):
    """Decoded by OpenTelemetry's own definitions."""
    exports = [ExportTraceServiceRequest.FromString(call.body) for call in collector.calls]
    return [span for export in exports for span in export.resource_spans[0].scope_spans[0].spans]


def attributes(holder):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}


def test_with_no_collector_a_valid_context_passes_through_and_any_other_is_dropped(gate, backend):
    def upstream(traceparent, body=None, path=CHAT):
        gate.call(path, body or chat(), headers={"TraceParent": traceparent, "tracestate": "a=1", "Tracestate": "b=2"})
        return backend.calls[-1].headers["traceparent"], backend.calls[-1].headers["tracestate"]

    assert upstream(SAMPLED) == (SAMPLED, "a=1,b=2")
    assert upstream(f"cc-{TRACE}-{PARENT}-09-more") == (SAMPLED, "a=1,b=2")
    assert upstream(SAMPLED.upper()) == (None, None)
    gate.call(CHAT, chat())
    assert "traceparent" not in backend.calls[-1].headers


def test_a_context_outlasts_translation_and_is_no_part_of_the_caches_key(make_gate, backend):
    gate = make_gate(config_for(backend, {"dialect": "chat"}))
    body = chat(max_tokens=9, temperature=0)
    gate.call("/v1/messages", body, headers={"traceparent": SAMPLED})
    assert (backend.calls[0].path, backend.calls[0].headers["traceparent"]) == (CHAT, SAMPLED)
    again = gate.call("/v1/messages", body, headers={"traceparent": f"00-{TRACE[::-1]}-{PARENT}-01"})
    assert again.headers["Linegate-Line"] == "A"


def test_the_gates_spans_lie_between_the_callers_and_the_backends(traced, backend, collector):
    gate = traced(service="edge", headers={"X-Token": "t"})
    before = time.time_ns()
    reply = gate.call(CHAT, chat("private words"), headers={"traceparent": SAMPLED})
    server, client = until(lambda: spans_at(collector))

    (export,) = collector.calls
    assert export.path == "/v1/traces"
    assert (export.headers["Content-Type"], export.headers["X-Token"]) == ("application/x-protobuf", "t")
    decoded = ExportTraceServiceRequest.FromString(export.body)
    size = decoded.ByteSize()
    decoded.DiscardUnknownFields()
    assert decoded.ByteSize() == size
    assert attributes(decoded.resource_spans[0].resource)["service.name"] == "edge"
    assert not any(text in export.body for text in (b"private", b"hello", KEY.encode()))

    assert (server.name, server.kind) == (f"POST {CHAT}", Span.SPAN_KIND_SERVER)
    assert (client.name, client.kind) == ("chat real", Span.SPAN_KIND_CLIENT)
    assert server.trace_id.hex() == client.trace_id.hex() == logged(gate, reply)["trace_id"] == TRACE
    assert (server.parent_span_id.hex(), client.parent_span_id) == (PARENT, server.span_id)
    assert backend.calls[0].headers["traceparent"] == f"00-{TRACE}-{client.span_id.hex()}-01"
    times = [server.start_time_unix_nano, client.start_time_unix_nano, client.end_time_unix_nano]
    assert before - 10**9 < times[0] < times[1] < times[2] <= server.end_time_unix_nano < time.time_ns()
    assert attributes(server) == {
        "http.request.method": "POST",
        "http.route": CHAT,
        "http.response.status_code": 200,
        "linegate.request_id": reply.headers["X-Request-Id"],
        "linegate.tenant": "acme",
        "linegate.agent": "bot",
        "linegate.line": "B",
        "linegate.backend": "main",
        "linegate.reason": "named_backend",
    }
    assert {key: value for key, value in attributes(client).items() if key.startswith("gen_ai")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "real",
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
    }


def test_a_trace_begins_at_the_gate_and_failures_are_marked_and_sent_before_it_stops(traced, backend, collector):
    gate = traced()
    backend.answer = lambda call: call.drop()
    failed = gate.call(CHAT, chat())
    gate.call(CHAT, chat(model="nobody"))
    gate.stop(signal.SIGTERM)
    servers = {attributes(span).get("http.response.status_code"): span for span in spans_at(collector)}
    assert (servers[502].trace_id.hex(), servers[502].parent_span_id) == (failed.headers["X-Request-Id"], b"")
    assert (servers[502].status.code, servers[404].status.code) == (Status.STATUS_CODE_ERROR, Status.STATUS_CODE_UNSET)
    assert attributes(servers[502])["error.type"] == "backend_failed"


def test_a_caller_with_a_key_decides_what_is_sampled(traced, backend, collector):
    gate = traced(sample=0)
    gate.call(CHAT, chat())
    gate.call(CHAT, chat(), headers={"traceparent": SAMPLED[:-1] + "0"})
    assert [call.headers["traceparent"][-3:] for call in backend.calls] == ["-00", "-00"]
    gate.call(CHAT, chat(), key="wrong", headers={"traceparent": SAMPLED})
    gate.call(CHAT, chat(), headers={"traceparent": SAMPLED})
    gate.stop(signal.SIGTERM)
    assert len(spans_at(collector)) == 2


@pytest.mark.parametrize(("status", "calls", "outcome"), [(503, 2, "delivered"), (400, 1, "dropped")])
def test_only_what_the_protocol_allows_is_tried_again(traced, collector, status, calls, outcome):
    collector.answer = lambda call: call.reply(b"", status if len(collector.calls) == 1 else 200)
    gate = traced()
    gate.call(CHAT, chat())
    until(lambda: Metrics(gate)(f"linegate_telemetry_{outcome}_total", output="traces") == 1)
    assert len(collector.calls) == calls


def test_a_collector_that_hangs_holds_up_no_request_no_log_and_no_exit(traced, collector):
    collector.answer = lambda call: call.wait_for_close(120)
    gate = traced()
    gate.call(CHAT, chat())
    until(lambda: collector.calls)
    assert logged(gate, gate.call(CHAT, chat()))["status"] == 200
    gate.stop(signal.SIGTERM)
    assert "spans are being dropped" in gate.log
