"""What a sender meets at a webhook, and what is kept of its credentials."""

import gzip
import json
from itertools import product

OPEN = "{on: {webhook: {}}, steps: [{return: '{{ input }}'}]}"
JSON = {"Content-Type": "application/json"}


def test_a_bad_body_is_refused_with_its_cause_and_good_ones_still_run(daemon):
    daemon.start(echo=OPEN, by_hand="steps: [wait: {signal: go}]")
    before = daemon.hook("echo", {"n": 10**30})
    big = json.dumps("x" * 256 * 1024).encode()
    for door in ("/hooks/echo", "/api/flows/echo/runs"):
        for body, headers, status, code, cause in [
            (big, {}, 413, "msg_too_big", "256KiB"),
            (iter([big[:1000], big[1000:]]), {}, 413, "msg_too_big", "256KiB"),
            (gzip.compress(big), {"Content-Encoding": "gzip"}, 413, "msg_too_big", "256KiB"),
            (b"[" * 101 + b"]" * 101, {}, 400, "bad_json", "100"),
            (b"[" * 50_000 + b"]" * 50_000, {}, 400, "bad_json", "100"),
            (b'{"a": 1,\n "b": }', {}, 400, "bad_json", "line 2"),
            (b"{}", {"Content-Encoding": "gzip"}, 400, "bad_body", "gzip"),
            (gzip.compress(b'{"a": 1}')[:-6], {"Content-Encoding": "gzip"}, 400, "bad_body", "gzip"),
            (b"{}", {"Content-Encoding": "snappy"}, 415, "unsupported_encoding", "snappy"),
            (b'{"a": NaN}', {}, 400, "bad_json", "NaN"),
        ]:
            error = daemon.api("POST", door, status, content=body, headers=JSON | headers)["error"]
            assert error["code"] == code and cause in error["message"], error
    for flow in ("absent", "by_hand"):
        assert flow in daemon.post(f"/hooks/{flow}", {}, 404)["error"]["message"]
    assert daemon.api("GET", "/hooks/echo", 405)["error"]["code"] == "method_not_allowed"
    waiting = daemon.wait(daemon.trigger("by_hand"), "waiting")["id"]
    for method, path in product(("GET", "HEAD"), ("/hooks/echo", f"/api/runs/{waiting}/signals/go")):
        assert daemon.client.request(method, path).status_code == 405

    form = {"Content-Type": "application/x-www-form-urlencoded"}
    deepest = "[" * 100 + "]" * 100
    part = '--B\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    multipart = "".join(part.format(*field) for field in (("a", 1), ("a", 2), ("b", "x y"))) + "--B--\r\n"
    good = [
        ('{"as": "curl sends it"}', form, {"as": "curl sends it"}),
        ("a=1&a=2&b=x+y&c=%C3%A9", form, {"a": ["1", "2"], "b": "x y", "c": "é"}),
        (multipart, {"Content-Type": "multipart/form-data; boundary=B"}, {"a": ["1", "2"], "b": "x y"}),
        ('\ufeff{"a": 1}', JSON, {"a": 1}),
        (iter([b'{"a"', b": 1}"]), JSON, {"a": 1}),
        ('{"a": 1}', {"Content-Type": "application/vnd.x+json"}, {"a": 1}),
        ("", JSON, None),
        (gzip.compress(b"[1]"), JSON | {"Content-Encoding": "gzip"}, [1]),
        ('"{{ 1 + 1 }}"', JSON, "{{ 1 + 1 }}"),
        (deepest, JSON, json.loads(deepest)),
        ("", {}, None),
    ]
    for body, headers, value in good:
        assert daemon.wait(daemon.hook("echo", content=body, headers=headers), "completed")["output"] == value
    assert daemon.wait(before, "completed")["output"] == {"n": 10**30}
    assert len(daemon.items("/api/runs")) == len(good) + 2
    assert daemon.run(waiting)["status"] == "waiting"
    assert "Traceback" not in daemon.log


def test_a_webhook_takes_only_its_own_token_and_the_api_only_the_owners(daemon):
    file = daemon.root / "hook-token"
    file.write_text("first-token\n")
    daemon.env |= {"FUSEWAY_SECRET_HOOK_FILE": str(file), "FUSEWAY_TOKEN": "second-owner-token"}
    daemon.start(guarded="{on: {webhook: {auth: {bearer: '{{ secrets.HOOK }}'}}}, steps: [{return: 1}]}")

    def status(token, method="POST", path="/hooks/guarded"):
        with daemon.client_for(token) as client:
            return client.request(method, path).status_code

    assert [status(token) for token in (None, "first", daemon.token, "first-token")] == [401, 401, 401, 202]
    file.write_text("rotated-token")
    assert [status("first-token"), status("rotated-token")] == [401, 202]
    assert status("second-owner-token", "GET", "/api/runs") == 200
    for path, methods in daemon.get("/api/openapi.json")["paths"].items():
        for method in methods:
            expected = 401 if path.startswith("/api/") else 200
            assert [status(token, method, path) for token in (None, "rotated-token")] == [expected] * 2, path
    file.unlink()
    assert [status(None), status("rotated-token")] == [503, 503]
    assert len(daemon.items("/api/runs")) == 2


def test_secrets_and_credentials_headers_reach_no_store_log_or_api_even_when_echoed(daemon, partner):
    secrets = {"HOOK": "hook-7c1f90ab", "PAY": "pay-55d2e8c4"}
    credentials = {"Cookie": "cookie-93ab17", "X-Api-Key": "key-4e6d02", "Proxy-Authorization": "proxy-b81c55"}
    daemon.env |= {f"FUSEWAY_SECRET_{name}": value for name, value in secrets.items()}
    partner.replies["/echo"] = lambda call: (200, call.headers, {"X-Seen": call.headers["authorization"]})
    partner.replies["/refuse"] = lambda call: (500, {call.headers["authorization"]: call.query})
    daemon.write("leaky.py", "def give(key):\n    return [key]\n\ndef throw(key):\n    raise ValueError(key)\n")
    daemon.start(
        pay="""
        on: {webhook: {auth: {bearer: "{{ secrets.HOOK }}"}}}
        steps:
          - http: {url: PARTNER/echo, headers: {Authorization: "Bearer {{ secrets.PAY }}"}}
          - python: {call: "leaky:give", args: {key: "{{ secrets.PAY }}"}}
          - try:
              - python: {call: "leaky:throw", args: {key: "{{ secrets.PAY }}"}}
          - http:
              url: PARTNER/refuse
              query: {key: "{{ secrets.PAY }}"}
              headers: {Authorization: "Bearer {{ secrets.PAY }}"}
              retry: {attempts: 2, delay: 1ms}
        """
    )
    headers = credentials | {"Authorization": f"Bearer {secrets['HOOK']}", "X-Shop": "shop-kept-1234"}
    run = daemon.wait(daemon.hook("pay", {}, headers=headers), "failed")
    assert run["error"]["http_status"] == 500
    assert run["trigger"]["headers"]["x-shop"] == "shop-kept-1234"
    assert partner.to("/echo")[0].headers["authorization"] == f"Bearer {secrets['PAY']}"

    shown = json.dumps([run, daemon.get("/api/runs"), daemon.get("/api/flows/pay"), daemon.get("/api/status")])
    assert daemon.terminate() == 0
    stored = (daemon.data / "data.mdb").read_bytes().decode("latin-1")
    assert "shop-kept-1234" in stored  # so a secret would be found there too
    places = {"api": shown, "store": stored, "log": daemon.log}
    private = [*secrets.values(), *credentials.values(), daemon.token]
    assert [(place, value) for place, text in places.items() for value in private if value in text] == []
