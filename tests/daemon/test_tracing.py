"""Spans, as a collector on loopback decodes them."""

import time
from collections import Counter
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from fuseway.actors.base import span_sender
from fuseway.engine.execution.spans import Ending, Stretch
from fuseway.engine.reading.document import InvalidDocument
from fuseway.engine.records.traces import Trace
from fuseway.engine.settings.workspace import load_settings
from support.waiting import until

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
HEADER, PATH = f"00-{TRACE}-{CALLER}-01", "/v1/traces"
SETTINGS = "tracing: {otlp: PARTNER}"
ORDER = """
    on: webhook
    steps:
      - {id: charge, http: {url: PARTNER/charge, json: "{{ input }}", headers: {x-k: "{{ secrets.K }}"}}}
      - {id: approved, wait: {signal: go}}
      - id: guarded
        try: [{id: inner, if: "{{ true }}", then: [{id: oops, fail: "no {{ input.card }}"}]}]
      - {id: hand_on, run_flow: {flow: child, input: "{{ input }}", wait: true}}
      - id: each
        for: "{{ [1, 2] }}"
        do: [{id: ship, http: {url: "PARTNER/ship{{ item }}", retry: {attempts: 2, delay: 0}}}]
"""
CALL = "on: webhook\nsteps: [{id: call, http: {url: PARTNER/call}}]"


def received(partner):
    requests = [ExportTraceServiceRequest.FromString(call.body) for call in partner.to(PATH)]
    return [span for one in requests for of in one.resource_spans for scope in of.scope_spans for span in scope.spans]


def facts(span):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in span.attributes}


def named(partner, name, count=1):
    return until(lambda: len(found := [s for s in received(partner) if s.name == name]) >= count and found, name)


def test_one_trace_holds_a_run_across_a_wait_a_restart_a_child_and_a_retry(daemon, partner):
    daemon.env["FUSEWAY_SECRET_K"] = "hush-hush-hush"
    partner.replies |= {"/charge": (200, {"receipt": "private-reply"}), "/ship2": (503, {"why": "private-error"})}
    daemon.write("handler", "on: {failure: {flow: order}}\nsteps: [run_flow: {flow: strict, input: 1}]")
    daemon.write("strict", "input: {type: object}\nsteps: [return: 1]")
    daemon.start(fuseway=SETTINGS, order=ORDER, child="steps: [{id: keep, return: '{{ input }}'}]")
    run = daemon.hook("order", {"card": "private-card"}, headers={"traceparent": HEADER})
    daemon.wait(run, "waiting")
    [charge] = named(partner, "charge")  # while the run still waits
    assert partner.to("/charge")[0].headers["traceparent"] == f"00-{TRACE}-{charge.span_id.hex()}-01"
    restarted_at = time.time_ns()
    daemon.restart()
    daemon.post(f"/api/runs/{run}/signals/go", {"note": "private-signal"})
    daemon.wait(run, "failed")
    del partner.replies["/ship2"]
    daemon.post(f"/api/runs/{run}/retry")
    daemon.wait(run, "completed")
    daemon.settle()
    named(partner, "order", 2)
    named(partner, "handler")

    spans = received(partner)
    names = {span.span_id.hex(): span.name for span in spans}
    assert len(names) == len(spans) and {span.trace_id.hex() for span in spans} == {TRACE}
    names[CALLER] = "caller"
    assert Counter((names[s.parent_span_id.hex()], s.name, facts(s).get("error.type")) for s in spans) == {
        ("caller", "order", "http_status"): 1,
        ("caller", "order", None): 1,
        ("order", "handler", None): 1,
        ("handler", "run_flow", None): 1,
        ("run_flow", "strict", "rejected"): 1,
        ("order", "charge", None): 1,
        ("order", "approved", None): 1,
        ("order", "guarded", None): 1,
        ("guarded", "inner", "interrupted"): 1,
        ("inner", "oops", "failed_by_flow"): 1,
        ("order", "hand_on", None): 1,
        ("hand_on", "child", None): 1,
        ("child", "keep", None): 1,
        ("order", "each", "interrupted"): 1,
        ("order", "each", None): 1,
        ("each", "ship", None): 2,
        ("each", "ship", "http_status"): 1,
    }
    [failed] = [span for span in named(partner, "ship") if span.status.code == span.status.STATUS_CODE_ERROR]
    assert facts(failed)["http.response.status_code"] == 503 and len(failed.events) == 1
    [wait] = named(partner, "approved")
    assert wait.start_time_unix_nano < restarted_at < wait.end_time_unix_nano
    sent = b"".join(call.body for call in partner.to(PATH))
    assert b"private" not in sent and b"hush" not in sent


def test_tracing_follows_the_settings_and_the_caller_and_no_run_waits_for_the_collector(daemon, partner):
    def call(traceparent):
        daemon.wait(run := daemon.hook("plain", headers={"traceparent": traceparent}), "completed")
        return run, partner.to("/call")[-1].headers.get("traceparent")

    daemon.start(plain=CALL)
    assert call(HEADER)[1] is None and daemon.get("/api/status")["tracing"] is None
    assert "google/_upb" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()  # protobuf is not loaded
    daemon.write("fuseway", SETTINGS)
    daemon.post("/api/deploy")

    unsampled = call(HEADER[:-1] + "0")[1]
    assert unsampled.startswith(f"00-{TRACE}-") and unsampled.endswith("-00")
    run, passed_on = call("nonsense")
    [root] = named(partner, "plain")
    assert facts(root)["fuseway.run"] == run and not root.parent_span_id and root.trace_id.hex() in passed_on
    assert daemon.api("POST", "/api/flows/plain/rehearse", content=CALL.replace("PARTNER", partner.url))["same"] == 3

    partner.hold("/call")  # a reply that comes after the run's end still has its span
    run = daemon.api("POST", "/api/flows/plain/runs", headers={"traceparent": HEADER})["run"]
    late = partner.wait("/call", 4)[-1].headers["traceparent"]
    daemon.post(f"/api/runs/{run}/cancel")
    partner.release("/call")
    assert late == f"00-{TRACE}-{named(partner, 'call', 2)[1].span_id.hex()}-01"
    assert facts(named(partner, "plain", 2)[1])["fuseway.status"] == "cancelled"

    until(lambda: daemon.get("/api/status")["tracing"]["sent"] == 4, "the collector's answers")
    partner.hold(PATH)
    partner.replies[PATH], requests = 400, len(partner.to(PATH))
    call(HEADER)
    partner.wait(PATH, requests + 1)
    call(HEADER)
    partner.release(PATH)
    until(lambda: daemon.get("/api/status")["tracing"]["dropped"] == 4, "the spans to be dropped")
    assert 'fuseway_spans_total{outcome="dropped"} 4.0' in daemon.client.get("/metrics").text
    assert "4 spans sent, 0 waiting, 4 dropped" in daemon.cli("status").stdout
    assert daemon.log.count("spans are being dropped") == 1 and "400" in daemon.get("/api/status")["tracing"]["problem"]


def test_spans_past_the_queues_limit_are_counted(partner, monkeypatch):
    monkeypatch.setattr(span_sender, "MOST_SPANS", 3)
    partner.hold(PATH)
    sender = span_sender.SpanSender()
    for run in "abcde":
        ending = Ending(2, "completed", {})
        sender.offer(partner.url + PATH, Stretch(Trace.begun_by(run), run, "flow", 1, 1, None, b"", ending))
    until(lambda: sender.dropped == 2, "two to be dropped")
    partner.release(PATH)
    until(lambda: sender.view() == {"sent": 3, "dropped": 2, "waiting": 0, "problem": None}, "the rest to be sent")


@pytest.mark.parametrize(
    "header",
    [
        "",
        HEADER.upper(),
        f"{HEADER}-more",
        f"{HEADER}, {HEADER}",
        "ff" + HEADER[2:],
        HEADER.replace(TRACE, "0" * 32),
        HEADER.replace(CALLER, "0" * 16),
    ],
)
def test_a_bad_traceparent_is_ignored(header):
    assert Trace.from_header(header) is None


def test_a_later_version_of_traceparent_is_read():
    assert Trace.from_header(f"01-{TRACE}-{CALLER}-03-more") == Trace(TRACE, CALLER, True)


@pytest.mark.parametrize(("url", "advice"), [("127.0.0.1:4318", "write it like"), ("http://a:b@127.0.0.1", "HEADERS")])
def test_a_bad_address_is_refused(url, advice):
    with pytest.raises(InvalidDocument, match=advice):
        load_settings(f"tracing: {{otlp: '{url}'}}")
