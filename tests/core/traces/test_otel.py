import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from braidwork import Agent, Coder, OpenTelemetry, as_tool, fork, handoff, run_sync, worktree
from tests.support.anthropic_server import LoopbackServer, turn_of, use
from tests.support.cli import by_task

MODEL = "anthropic:claude-sonnet-5-5"
WRITE = use("write", path="a.txt", content="private\n")


@pytest.fixture
def collector(monkeypatch):
    """The bodies that a loopback collector has been sent."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    with LoopbackServer(Handler) as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        yield bodies


def outline(spans, parent=None, depth=0):
    for span in sorted(spans, key=lambda span: span.name):
        if (span.parent and span.parent.span_id) == parent and not span.name.startswith("chat"):
            yield "  " * depth + span.name
            yield from outline(spans, span.context.span_id, depth + 1)


def test_spans_are_parented_as_the_agents_are_in_all_four_patterns(repo, anthropic):
    def agent(name, **options):
        return Agent(name, model=MODEL, instructions=f"<{name}>", **options)

    turns = {
        "<lead>": [use("readers", prompt="private"), use("handoff_to_worktree", prompt="private")],
        "<reader>": ["private"],
        "<coder>": [WRITE, use("read", path="missing"), "private"],
    }
    anthropic.script = lambda body: next(
        replies[turn_of(body)] for mark, replies in turns.items() if mark in str(body["system"])
    )
    readers = fork(agent("reader"), n=2, choose="all", name="readers")
    builders = worktree(Coder(agent("coder")), repo=repo.path, check="true")
    lead = agent("lead", tools=[as_tool(readers), handoff(builders)])

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with provider.get_tracer("app").start_as_current_span("request"):
        assert run_sync(lead, "private", on_event=OpenTelemetry(provider)).ok

    spans = exporter.get_finished_spans()
    assert list(outline(spans)) == [
        "request",
        "  invoke_agent lead",
        "    execute_tool handoff_to_worktree",
        "    execute_tool readers",
        "    invoke_agent readers",
        "      invoke_agent reader",
        "      invoke_agent reader",
        "  invoke_agent worktree",
        "    check",
        "    invoke_agent coder",
        "      execute_tool read",
        "      execute_tool write",
    ]
    names = {span.context.span_id: span.name.split()[-1] for span in spans}
    chats = [span for span in spans if span.name == "chat claude-sonnet-5-5"]
    callers = sorted(names[chat.parent.span_id] for chat in chats)
    assert callers == ["coder"] * 3 + ["lead"] * 2 + ["reader"] * 2
    assert {(chat.kind.name, chat.attributes["gen_ai.provider.name"]) for chat in chats} == {
        ("CLIENT", "anthropic")
    }
    kinds = ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")
    assert sum(s.attributes.get(kind, 0) for s in spans for kind in kinds) == anthropic.billed
    failed = [(s.name, s.attributes["error.type"]) for s in spans if not s.status.is_ok]
    assert failed == [("execute_tool read", "tool_error")]
    assert not any("private" in span.to_json() for span in spans)


def test_the_command_exports_only_when_asked(cli, anthropic, collector):
    anthropic.script = by_task(a=[WRITE, "private"])
    assert cli.run({"a": {"prompt": "private"}}).code == 0
    assert collector == []

    assert cli.run({"a": {"prompt": "private"}}, "--otel").code == 0
    sent = ExportTraceServiceRequest.FromString(b"".join(collector))
    scopes = [scope for batch in sent.resource_spans for scope in batch.scope_spans]
    assert sorted(span.name for scope in scopes for span in scope.spans) == [
        *["chat claude-sonnet-5-5"] * 2,
        "execute_tool write",
        "invoke_agent coder",
        "invoke_agent orchestrator",
        "invoke_agent run",
    ]
    assert b"private" not in b"".join(collector)


def test_a_global_tracer_gets_nothing_unasked_not_even_from_the_sdk(anthropic):
    program = f"""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from braidwork import Agent, run_sync

provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
print(run_sync(Agent("a", model={MODEL!r}), "Hello.").stop)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "done\n"


def test_the_missing_extra_is_named_before_any_work(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    ran = cli.run({"a": "touch a"}, "--otel")
    assert (ran.code, "pip install 'braidwork[otel]'" in ran.err) == (2, True)
    assert "There is no run" in cli("status").err

    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(ImportError, match=r"braidwork\[otel\]"):
        OpenTelemetry()


def test_a_bad_variable_is_refused_before_a_run_is_made(cli, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "many")
    refused = cli.run({"a": "touch a"}, "--otel")
    assert refused.code == 2 and "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT must be" in refused.err
    assert "There is no run" in cli("status").err


def test_the_protocol_variable_chooses_grpc(cli, anthropic, monkeypatch):
    received = []

    class Collector(service.TraceServiceServicer):
        def Export(self, request, context):
            received.append(str(request))
            return ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    service.add_TraceServiceServicer_to_server(Collector(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    try:
        cli.finish(cli.spawn("run", "--otel", "--plan", cli.plan({"a": {"prompt": "Do."}})))
    finally:
        server.stop(0).wait()
    assert "gen_ai.usage.cache_write.input_tokens" in "".join(received)

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    monkeypatch.setenv("BRAIDWORK_OTEL", "1")
    assert "must be http/protobuf or grpc" in cli("doctor").out
