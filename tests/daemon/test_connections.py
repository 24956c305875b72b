"""Clients that are slow, half open, hasty or odd, on the short way and on uvicorn's."""

import json
import re
import socket
import subprocess
from contextlib import ExitStack

from support.programs import program
from support.waiting import PATIENCE_S, until

ECHO = "on: webhook\nsteps: [return: '{{ input }}']"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


def request(body, extra=b""):
    return b"POST /hooks/echo?a=1 HTTP/1.1\r\nHost: x\r\n%bContent-Length: %d\r\n\r\n%b" % (extra, len(body), body)


def connect(daemon, sent=b""):
    client = socket.create_connection(("127.0.0.1", int(daemon.url.rpartition(":")[2])), PATIENCE_S)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.sendall(sent)
    return client


def answers(client):
    """Each status and body, until the host hangs up."""
    heard = b""
    with client:
        try:
            while more := client.recv(65536):
                heard += more
        except ConnectionResetError:
            pass
    found = re.findall(rb"HTTP/1.1 (\d+).*?\r\n\r\n(.*?)(?=HTTP/1.1 |\Z)", heard, re.DOTALL)
    return [(int(status), body) for status, body in found]


def test_requests_are_answered_in_order_however_their_bytes_are_cut(daemon):
    daemon.start(echo=ECHO)
    chunked = b"POST /hooks/echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n3\r\n0\r\n\r\n"
    stream = request(b"1") + request(b"") + request(b"2") + chunked + request(b"4", b"Connection: close\r\n")
    for size in (1, 7, 60, len(stream)):
        client = connect(daemon)
        for start in range(0, len(stream), size):
            client.sendall(stream[start : start + size])
        runs = [daemon.wait(json.loads(body)["run"], "completed") for _, body in answers(client)]
        assert [run["output"] for run in runs] == [1, None, 2, 3, 4]
        assert runs[0]["trigger"]["query"] == runs[4]["trigger"]["query"] == {"a": "1"}

    for odd, status in [
        (request(b"1", b"Content-Length: 2\r\n"), 400),
        (request(b"1", b"Transfer-Encoding: chunked\r\n"), 400),
        (request(b"1", b"Bad Name: 1\r\n"), 400),
        (b"POST /hooks/echo HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /hooks/echo HTTP/1.1\r\nHost: x\n\r\n", 400),
        (b"POST /hooks/echo HTTP/1.1\r\nLong: " + b"x" * 66_000, 431),
        (request(b"1", b"Long: %b\r\n" % (b"x" * 66_000)), 431),
        (request(b"1" * 9_000_000, b"Connection: close\r\n"), 413),
        (request(b"{", b"Proxy-Connection: close\r\n") + request(b"1"), 400),
    ]:
        assert [found for found, _ in answers(connect(daemon, odd))] == [status]
    assert len(daemon.items("/api/runs")) == 20

    waits, cut = request(b"5", b"Prefer: wait=30\r\n"), request(b"678")[:-1]
    for sent, statuses in [
        (request(b"1"), [202]),
        (request(b"1") * 3 + cut, [202] * 3),
        (chunked, [202]),
        (request(b"1") + waits + chunked + cut, [202, 200, 202]),
        (waits + request(b"{"), [200, 400]),
    ]:
        client = connect(daemon, sent)
        client.shutdown(socket.SHUT_WR)
        assert [status for status, _ in answers(client)] == statuses, "a sender that closes its half still listens"
    assert len(daemon.items("/api/runs")) == 29 and "Traceback" not in daemon.log


def test_an_offer_to_upgrade_is_ignored_and_the_body_is_read(daemon):
    daemon.start(echo=ECHO)
    chunked = b"POST /hooks/echo HTTP/1.1\r\n%bTransfer-Encoding: chunked\r\n\r\n1\r\n3\r\n0\r\n\r\n" % H2C
    stream = request(b"1") + request(b"2", H2C) + chunked + request(b"", H2C) + request(b"4")
    stream += request(b"5", b"Upgrade: websocket\r\nConnection: Upgrade\r\n") + request(b"6", b"Upgrade: x\r\n")
    stream += request(b"7", b"Connection: upgrade, close\r\nUpgrade: TLS/1.2\r\n")
    for size in (1, 7, 60, len(stream)):
        client = connect(daemon)
        for start in range(0, len(stream), size):
            client.sendall(stream[start : start + size])
        runs = [daemon.wait(json.loads(body)["run"], "completed") for _, body in answers(client)]
        assert [run["output"] for run in runs] == [1, 2, 3, None, 4, 5, 6, 7]
        assert runs[1]["trigger"]["query"] == {"a": "1"}

    client = connect(daemon, request(b"8", H2C + b"Expect: 100-continue\r\nConnection: close\r\n")[:-1])
    assert client.recv(1000) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(b"8")
    [(_, body)] = answers(client)
    assert daemon.wait(json.loads(body)["run"])["output"] == 8

    for odd, status in [
        (request(b"1", H2C + b"Transfer-Encoding: chunked\r\n"), 400),
        (request(b"1", H2C + b"Long: %b\r\n" % (b"x" * 66_000)), 431),
        (request(b"1" * 300_000, H2C + b"Connection: close\r\n"), 413),
        (b"CONNECT /hooks/echo HTTP/1.1\r\n\r\n", 400),
    ]:
        assert [found for found, _ in answers(connect(daemon, odd))] == [status]
    assert len(daemon.items("/api/runs")) == 33 and "Traceback" not in daemon.log


def test_curl_with_http2_is_heard_on_every_route(daemon):
    def curl(path, body, *options):
        command = [program("curl", "curl"), "-sSf", "--noproxy", "*", "--http2", "--data-binary", body, *options]
        command += ["-H", f"Authorization: Bearer {daemon.token}", daemon.url + path]
        return json.loads(subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE_S).stdout)

    daemon.start(a="steps: [fail: no]", b="steps: [fail: no]")
    curl("/api/flows/echo", "on: [webhook, device]\nsteps: [return: '{{ input }}']", "-X", "PUT")
    runs = [curl("/hooks/echo", "1")["run"], *curl("/devices/d/messages", "2")["runs"]]
    runs.append(curl("/api/flows/echo/runs", "3", "-H", "Transfer-Encoding: chunked")["run"])
    assert [daemon.wait(run)["output"] for run in runs] == [1, 2, 3]
    for flow in "ab":
        daemon.wait(daemon.trigger(flow), "failed")
    assert curl("/api/runs/retry", '{"flow": "a"}')["retried"] == 1


def test_slow_and_half_open_clients_are_let_go_and_start_nothing(daemon, partner):

    partner.hold("/slow")
    daemon.start(faults=["impatient_server"], echo=ECHO, slow="on: webhook\nsteps: [http: PARTNER/slow]")
    patient = connect(daemon, request(b"", b"Prefer: wait=60\r\nConnection: close\r\n").replace(b"echo", b"slow"))
    halves = (b"", b"POST /hoo", request(b"12345")[:-2], request(b"12345", b"Prefer: x\r\n")[:-2], b"GET /healthz HT")
    stalled = [connect(daemon, half) for half in halves]
    reused = connect(daemon, b"GET /healthz HTTP/1.1\r\n\r\nGET /heal")
    gone = connect(daemon, request(b"12345")[:-2])
    gone.shutdown(socket.SHUT_WR)
    daemon.wait(daemon.hook("echo"), "completed")
    assert [[status for status, _ in answers(client)] for client in (*stalled, gone)] == [[], *[[408]] * 4, []]
    assert [status for status, _ in answers(reused)] == [200, 408]
    partner.release("/slow")
    assert [status for status, _ in answers(patient)] == [200], "one that the host keeps waiting is not slow"
    assert len(daemon.items("/api/runs")) == 2 and "Traceback" not in daemon.log


def test_idle_connections_give_way_when_descriptors_run_short(daemon):
    daemon.start(faults=[("limit", "RLIMIT_NOFILE", 300)], echo=ECHO)
    with ExitStack() as stack:
        for _ in range(400):
            stack.enter_context(connect(daemon, request(b"1"))).recv(1000)
        until(
            lambda: daemon.client_for(daemon.token).get("/api/status").json()["runs"]["completed"] == 400, "every run"
        )
