import json
import re
from types import SimpleNamespace

from fastapi.routing import iter_route_contexts

from fuseway.web.app import build_app
from support.waiting import until

ROLES = ("owner", "admin", "manager", "operator", "support", "viewer")
LOOK = set(ROLES)
DEBUG = {"owner", "admin", "manager", "support"}
OPERATE = {"owner", "admin", "manager", "operator"}
MANAGE = {"owner", "admin", "manager"}
ADMINISTER = {"owner", "admin"}
ANYONE = {*ROLES, None}

WHO_MAY = {
    "/healthz": {"GET": ANYONE},
    "/readyz": {"GET": ANYONE},
    "/metrics": {"GET": ANYONE},
    "/api/openapi.json": {"GET": ANYONE},
    "/api/status": {"GET": LOOK},
    "/api/me": {"GET": LOOK},
    "/api/members": {"GET": LOOK},
    "/api/inbox": {"GET": LOOK},
    "/api/approvals": {"GET": LOOK},
    "/api/runs/{run}/approvals/{approval}": {"POST": LOOK},
    "/runs/{run}/approvals/{approval}": {"GET": LOOK},
    "/approvals/{token}": {"GET": ANYONE, "HEAD": ANYONE, "POST": ANYONE},
    "/api/tokens": {"GET": ADMINISTER, "POST": ADMINISTER},
    "/api/tokens/{token}": {"DELETE": ADMINISTER},
    "/api/credit": {"PUT": ADMINISTER},
    "/api/usage": {"GET": LOOK},
    "/api/deploy": {"POST": MANAGE},
    "/api/flows": {"GET": LOOK},
    "/api/flows/{name}": {"GET": LOOK, "PUT": MANAGE, "DELETE": MANAGE},
    "/api/flows/{name}/runs": {"POST": OPERATE},
    "/api/flows/{name}/pause": {"POST": OPERATE},
    "/api/flows/{name}/resume": {"POST": OPERATE},
    "/api/flows/{name}/rollback": {"POST": MANAGE},
    "/api/flows/{name}/versions": {"GET": LOOK},
    "/api/flows/{name}/versions/{number}": {"GET": LOOK},
    "/api/flows/{name}/events": {"GET": LOOK},
    "/api/flows/{name}/memory": {"GET": DEBUG, "DELETE": MANAGE},
    "/api/flows/{name}/rehearse": {"POST": MANAGE},
    "/api/flows/{name}/move": {"POST": MANAGE},
    "/api/flows/{name}/cursor": {"GET": DEBUG, "PUT": MANAGE},
    "/api/connections": {"GET": LOOK},
    "/api/connections/{name}/try": {"POST": MANAGE},
    "/api/connections/{name}/connect": {"POST": MANAGE},
    "/connections": {"GET": LOOK},
    "/oauth/callback": {"GET": ANYONE},
    "/api/hosts": {"GET": LOOK},
    "/api/hosts/{name}": {"DELETE": MANAGE},
    "/api/hosts/{name}/drain": {"GET": LOOK, "POST": MANAGE, "DELETE": MANAGE},
    "/api/events/{name}": {"POST": OPERATE},
    "/api/runs": {"GET": LOOK},
    "/api/runs/retry": {"POST": OPERATE},
    "/api/runs/cancel": {"POST": OPERATE},
    "/api/outcomes/{change}": {"GET": OPERATE},
    "/api/runs/{run}": {"GET": LOOK},
    "/api/runs/{run}/children": {"GET": LOOK},
    "/api/runs/{run}/retry": {"POST": OPERATE},
    "/api/runs/{run}/cancel": {"POST": OPERATE},
    "/api/runs/{run}/signals/{name:path}": {"POST": OPERATE},
    "/api/dead-letters": {"GET": LOOK},
    "/api/dead-letters/replay": {"POST": OPERATE},
    "/api/dead-letters/discard": {"POST": OPERATE},
    "/api/dead-letters/{letter}": {"GET": LOOK, "DELETE": OPERATE},
    "/api/dead-letters/{letter}/replay": {"POST": OPERATE},
    "/api/stop": {"GET": LOOK, "POST": OPERATE, "DELETE": OPERATE},
    "/api/alerts": {"GET": LOOK},
    "/api/alerts/{alert}/why": {"GET": LOOK},
    "/api/flows/{name}/why": {"GET": LOOK},
    "/api/runs/{run}/why": {"GET": LOOK},
    "/api/dead-letters/{letter}/why": {"GET": LOOK},
    "/api/alert-rule": {"GET": LOOK, "PUT": MANAGE},
    "/api/report": {"GET": LOOK},
    "/api/audit": {"GET": LOOK},
    "/api/maps": {"GET": LOOK},
    "/api/maps/{name}": {"GET": DEBUG},
    "/api/maps/{name}/{key:path}": {"GET": DEBUG, "PUT": MANAGE, "DELETE": MANAGE},
    "/api/devices": {"GET": LOOK},
    "/api/devices/{device}/readings": {"GET": DEBUG},
    "/api/devices/{device}/commands": {"GET": DEBUG},
    "/login": {"GET": ANYONE, "POST": ANYONE},
    "/logout": {"POST": LOOK},
    "/static/{name}": {"GET": ANYONE},
    "/": {"GET": LOOK},
    "/flows": {"GET": LOOK},
    "/flows/{name}": {"GET": LOOK},
    "/flows/{name}/build": {"POST": MANAGE},
    "/flows/{name}/preview": {"POST": MANAGE},
    "/flows/{name}/try": {"POST": MANAGE},
    "/flows/{name}/values": {"POST": MANAGE},
    "/flows/{name}/difference": {"POST": MANAGE},
    "/flows/{name}/on-failure": {"GET": MANAGE},
    "/runs": {"GET": LOOK},
    "/runs/{run}": {"GET": LOOK},
    "/dead-letters": {"GET": LOOK},
    "/dead-letters/{letter}": {"GET": DEBUG},
    "/alerts": {"GET": LOOK},
    "/usage": {"GET": LOOK},
    "/inbox": {"GET": LOOK},
    "/inbox/read": {"POST": LOOK},
    "/api/flows/{name}/probe": {"POST": OPERATE},
    "/devices": {"GET": LOOK},
    "/devices/{device}": {"GET": DEBUG},
    "/maps": {"GET": LOOK},
    "/maps/{name}": {"GET": DEBUG},
    "/audit": {"GET": LOOK},
    "/hosts": {"GET": LOOK},
}
# What a page shows only when asked.
VIEWS = {
    "/flows/{name}": [f"?tab={tab}" for tab in ("versions", "memory", "dead-letters", "settings")],
    "/runs/{run}": [f"?step={step}" for step in (1, 7, 9, 10)],
    "/maps/{name}": ["?key=plain"],
    "/devices/{device}": ["?tab=commands"],
}

# MARK is "open" or "sealed", so that a marker tells which flow it came from.
LEAKY = """
    sealed: SEALED
    creator: viewer
    on: {timer: none}
    steps:
      - memory: {set: "{{ input.word }}-memorykey", value: "{{ input.word }}-memory"}
      - {id: say, status: "{{ input.word }}-status"}
      - timer: {name: "{{ input.word }}-timer", after: 1ms, data: "{{ input.word }}-timerdata"}
      - store: {device: pump, values: {level: "{{ input.word }}-reading"}}
      - command: {device: pump, name: "{{ input.word }}-commandname", data: "{{ input.word }}-command"}
      - emit: {event: "{{ input.word }}-event", data: 1}
      - try: [{lookup: {map: codes, key: "{{ input.word }}-unmapped"}}]
      - try: [{fail: "{{ input.word }}-caught"}]
      - wait: {signal: go}
      - if: input.end == 'call'
        then: [{http: {url: "PARTNER/MARK", query: {q: "{{ input.word }}-query"}, retry: {attempts: 2, delay: 1ms}}}]
      - if: input.end == 'fail'
        then: [{fail: "{{ input.word }}-error"}]
      - return: "{{ input.word }}-output"  # DEFINITION
"""
PLANTED = {"memorykey", "memory", "status", "timer", "reading", "commandname", "command", "unmapped", "caught"}
PLANTED |= {"signal", "error", "output", "reply", "input", "queued"}


def settings(**roles):
    return json.dumps({"members": [{"id": member, "role": role} for member, role in roles.items()]})


def start(daemon, **flows):
    """Gives a token for each role, whose member has the role's name."""
    daemon.start(fuseway=settings(**{role: role for role in ROLES}), **flows)
    return {role: daemon.post("/api/tokens", {"member": role})["token"] for role in ROLES}


def ask(daemon, token, method, path, **request):
    with daemon.client_for(token) as client:
        return client.request(method, path, **request)


def routes():
    api = build_app(SimpleNamespace(cluster=SimpleNamespace(answers={})), None, None)._others
    return {(method, route.path) for route in iter_route_contexts(api.routes) for method in route.methods}


def test_every_route_admits_exactly_the_roles_that_it_should(daemon):
    expected = {(method, path): who for path, methods in WHO_MAY.items() for method, who in methods.items()}
    assert routes() == set(expected), "say in WHO_MAY who may use each route"
    tokens = start(daemon)
    for role, token in [*tokens.items(), (None, None), (None, "fw_wrong")]:
        with daemon.client_for(token) as client:
            for (method, path), who in expected.items():
                body = {"token": tokens["viewer"]} if path == "/login" else {}
                status = client.request(method, re.sub(r"\{.*?\}", "nothing", path), json=body).status_code
                client.cookies.clear()
                wanted = (200, 303, 400, 404, 409) if role in who else (403,) if role else (401,)
                assert status in wanted, (role, method, path)


def plant(daemon, partner, flow):
    word = f"zq{flow}"
    partner.replies[f"/{flow}"] = (503, {"why": f"{word}-reply"}, {"x-why": f"{word}-header"})
    for end in ("call", "fail", "return"):
        run = daemon.trigger(flow, {"word": word, "end": end, "more": f"{word}-input"})
        daemon.post(f"/api/runs/{run}/signals/{word}-signalname", {})
        daemon.post(f"/api/runs/{run}/signals/go", f"{word}-signal")
        daemon.wait(run, "completed" if end == "return" else "failed")
    daemon.wait(daemon.trigger(flow, {"word": word}), "waiting")
    until(lambda: "timer_unheard" in str(daemon.items(f"/api/flows/{flow}/events")), "the timer")
    # A letter whose replay is refused with words from its input.
    gone, head = f"{flow}-gone", f"sealed: {flow == 'sealed'}\nsteps: [{{return: 1}}]\n"
    daemon.deploy(gone, head)
    daemon.post(f"/api/flows/{gone}/pause")
    daemon.trigger(gone, {"word": f"{word}-queued"})
    daemon.api("DELETE", f"/api/flows/{gone}")
    daemon.deploy(
        gone, head + f"on: {{event: {gone}}}\nkey: input.{'zqsealed' if flow == 'sealed' else 'word'} | decimal"
    )


def everything_shown(daemon, token, method):
    """The replies of every route, for every flow, run and letter, by path."""
    names = {
        "name": [flow["name"] for flow in daemon.items("/api/flows")] + ["codes"],
        "run": [run["id"] for run in daemon.items("/api/runs")],
        "letter": [letter["id"] for letter in daemon.items("/api/dead-letters")],
        "device": ["pump"],
        "number": ["1"],
    }
    shown = {}
    with daemon.client_for(token) as client:
        # Backwards, so that single letters and runs are reached before the routes that take them all.
        for _, route in sorted((route for route in routes() if route[0] == method), reverse=True):
            paths = [route.replace("{key:path}", "plain") + view for view in ("", *VIEWS.get(route, ()))]
            for name, values in names.items():
                paths = list(dict.fromkeys(path.replace(f"{{{name}}}", value) for path in paths for value in values))
            for path in paths:
                reply = client.request(method, path, json={}, headers={"Accept": "text/html"})
                assert reply.status_code < 500, (path, reply.text)
                shown[path] = reply.text
    return shown


def leaks(shown, marker):
    return {path: found for path, text in shown.items() if (found := re.findall(rf"{marker}[\w-]*", text))}


def test_data_reaches_only_those_who_may_debug_and_a_sealed_flows_only_those_who_may_manage(daemon, partner):
    flows = {
        "open": LEAKY.replace("SEALED", "false").replace("MARK", "open"),
        "sealed": LEAKY.replace("SEALED", "true").replace("MARK", "sealed").replace("DEFINITION", "zqsealed-source"),
    }
    tokens = start(daemon, **flows)
    for flow in flows:
        plant(daemon, partner, flow)
    daemon.api("PUT", "/api/maps/codes/zqopen-mapkey", json="zqopen-map")
    daemon.write("broken", "sealed: true\nsteps: [{zqsealed-problem: 1}]")
    daemon.post("/api/deploy")

    seen = {role: everything_shown(daemon, token, "GET") for role, token in tokens.items()}
    for role, shown in seen.items():
        for flow, who, more in (("open", DEBUG, {"map", "mapkey"}), ("sealed", MANAGE, {"source", "problem"})):
            if role in who:
                assert set(re.findall(rf"zq{flow}-(\w+)", str(shown))) >= PLANTED | more, role
            else:
                assert leaks(shown, f"zq{flow}") == {}, role
    assert "open failed" in seen["viewer"]["/api/inbox"] and "open failed" in seen["viewer"]["/inbox"]
    pages = str([text for path, text in seen["owner"].items() if not path.startswith("/api/")])
    assert set(re.findall(r"zqsealed-(\w+)", pages)) >= PLANTED - {"timer"} | {"source", "problem"}

    letter = daemon.items("/api/dead-letters", flow="open")[0]
    completed = daemon.items("/api/runs", flow="open", status="completed")[0]["id"]
    for command in (("show", completed), ("show", letter["run"]), ("dead-letters", "show", letter["id"])):
        printed = daemon.cli(*command, "--token", tokens["viewer"]).stdout
        assert "hidden: your role" in printed and "null" not in printed and "zq" not in printed
    assert "open failed" in daemon.cli("inbox", "--token", tokens["viewer"]).stdout
    assert "zqopen-error" in daemon.cli("report").stdout

    refused = daemon.items("/api/dead-letters", flow="open-gone")[0]["id"]
    assert "zqopen-queued" in str(daemon.post(f"/api/dead-letters/{refused}/replay", expect=409))
    for role in ("viewer", "support", "operator"):
        assert leaks(everything_shown(daemon, tokens[role], "POST"), "zq") == {}, role
    assert leaks(everything_shown(daemon, tokens["operator"], "GET"), "zq") == {}


def test_a_token_is_stored_hashed_and_ends_with_its_revocation_or_its_member(daemon):
    daemon.start(fuseway=settings(lead="owner", ops="operator", desk="manager"))
    first = daemon.cli("token", "create", "ops").stdout
    assert re.fullmatch(r"fw_[\w-]+\n", first)
    second = json.loads(daemon.cli("token", "create", "ops", "--json").stdout)
    tokens = [first.strip(), second["token"], daemon.post("/api/tokens", {"member": "desk"})["token"]]
    assert "did you mean 'ops'" in daemon.cli("token", "create", "opss", expect=1).stderr

    def roles():
        replies = [ask(daemon, token, "GET", "/api/me") for token in tokens]
        return [reply.json().get("role", reply.status_code) for reply in replies]

    listed = daemon.cli("token", "list").stdout
    assert second["id"] in listed and roles() == ["operator", "operator", "manager"]
    assert daemon.cli("token", "revoke", second["id"]).stdout == "Revoked 1 token.\n"
    daemon.restart()
    assert roles() == ["operator", 401, "manager"]
    daemon.write("fuseway", settings(lead="owner", ops="viewer"))
    daemon.post("/api/deploy")
    assert roles() == ["viewer", 401, 401]
    assert daemon.api("DELETE", "/api/tokens/ops") == {"revoked": 1} and roles() == [401] * 3

    audit = daemon.cli("audit").stdout
    assert re.search(r"lead +cli +create_token +ops", audit)
    stored = b"".join(path.read_bytes() for path in daemon.data.rglob("*") if path.is_file())
    assert second["id"].encode() in stored
    assert not any(token.encode() in stored or token in daemon.log + listed + audit for token in tokens)


def test_every_change_is_in_the_audit_log_under_its_member(daemon, partner):
    partner.replies["/down"] = 503
    down = "steps: [{http: {url: PARTNER/down, retry: {attempts: 2, delay: 1ms}}}]"
    token = start(daemon, down=down, waits="on: {event: ping}\nsteps: [{wait: 1h}]")["admin"]
    covered = set()

    def change(method, route, action, *names, **request):
        before = daemon.items("/api/audit")
        reply = ask(daemon, token, method, re.sub(r"\{.*?\}", "{}", route).format(*names), **request)
        assert reply.is_success, reply.text
        new = until(lambda: daemon.items("/api/audit")[: -len(before)], f"an entry for {method} {route}")
        assert [(entry["by"], entry["how"], entry["action"]) for entry in new] == [("admin", "api", action)]
        covered.add((method, route))
        return reply.json()

    def letter():
        return until(lambda: daemon.items("/api/dead-letters"), "a dead letter")[0]["id"]

    run = change("POST", "/api/flows/{name}/runs", "trigger", "waits")["run"]
    change("POST", "/api/flows/{name}/probe", "probe", "down")
    change("POST", "/api/runs/{run}/signals/{name:path}", "signal", run, "go")
    change("POST", "/api/runs/{run}/cancel", "cancel", run)
    change("POST", "/api/runs/{run}/retry", "retry", run, json={})
    change("POST", "/api/runs/cancel", "cancel", json={"flow": "waits"})
    change("POST", "/api/events/{name}", "event", "ping")
    change("POST", "/api/flows/{name}/runs", "trigger", "down")
    change("POST", "/api/dead-letters/{letter}/replay", "replay", letter())
    letter()
    change("POST", "/api/dead-letters/replay", "replay", json={"all": True})
    change("DELETE", "/api/dead-letters/{letter}", "discard", letter())
    change("POST", "/api/flows/{name}/runs", "trigger", "down")
    letter()
    change("POST", "/api/runs/retry", "retry", json={})
    letter()
    change("POST", "/api/dead-letters/discard", "discard", json={"all": True})
    change("POST", "/api/flows/{name}/pause", "pause", "waits")
    change("POST", "/api/flows/{name}/resume", "resume", "waits")
    change("DELETE", "/api/flows/{name}/memory", "purge", "waits")
    change("PUT", "/api/flows/{name}", "deploy", "new", content="{on: {poll: {http: 'http://127.0.0.1:1'}}, steps: []}")
    change("PUT", "/api/flows/{name}/cursor", "cursor", "new", json={"cursor": 1})
    change("DELETE", "/api/flows/{name}", "remove", "new")
    daemon.write("waits", "steps: [{wait: 2h}]")
    change("POST", "/api/deploy", "deploy")
    change("POST", "/api/flows/{name}/rollback", "rollback", "waits")
    change("PUT", "/api/maps/{name}/{key:path}", "map", "codes", "a", json=1)
    change("DELETE", "/api/maps/{name}/{key:path}", "unmap", "codes", "a")
    change("PUT", "/api/alert-rule", "alert_rule", json={"enabled": False})
    change("PUT", "/api/credit", "credit", json={"balance": 500})
    change("POST", "/api/tokens", "create_token", json={"member": "viewer"})
    change("DELETE", "/api/tokens/{token}", "revoke_token", "viewer")
    change("POST", "/api/stop", "stop", json={"confirm": "STOP"})
    change("DELETE", "/api/stop", "lift")
    changing_nothing = {("POST", "/inbox/read")}  # only the member's own view
    changing_nothing |= {("POST", "/api/flows/{name}/rehearse")}
    changing_nothing |= {("POST", "/flows/{name}/build")}
    changing_nothing |= {("POST", f"/flows/{{name}}/{question}") for question in ("try", "values", "difference")}
    changing_nothing |= {("POST", "/login"), ("POST", "/logout"), ("POST", "/flows/{name}/preview")}
    changing_nothing |= {("POST", f"/api/connections/{{name}}/{action}") for action in ("try", "connect")}
    in_a_cluster = {("POST", "/api/flows/{name}/move"), ("DELETE", "/api/hosts/{name}")}  # see tests/cluster
    in_a_cluster |= {(method, "/api/hosts/{name}/drain") for method in ("POST", "DELETE")}
    changing = {route for route in routes() if route[0] not in ("GET", "HEAD") and "/approvals/" not in route[1]}
    assert covered == changing - changing_nothing - in_a_cluster  # decisions have their own file of tests
