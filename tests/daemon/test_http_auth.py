import base64
import json
from urllib.parse import parse_qsl

OAUTH = """
steps:
  - http:
      url: PARTNER/api
      json: {n: 1}
      auth:
        oauth2: {tokenUrl: PARTNER/token, client_id: app, client_secret: "{{ secrets.APP }}", scopes: [read, write]}
"""
BASIC = """
steps:
  - http: {url: PARTNER/echo, auth: {basic: {user: zoë, password: "{{ 'open' ~ '-sesame' }}"}}}
"""


def test_credentials_are_sent_renewed_once_and_never_kept(daemon, partner):
    def issue(call):
        return 200, {"access_token": f"issued-token-{len(partner.to('/token'))}", "expires_in": 3600}

    def api(call):
        sent = call.headers["authorization"]
        return 200 if sent == accepted else 401, {"seen": sent}, {"X-Seen": sent}

    def echo(call):
        sent = call.headers["authorization"]
        return 403, {"seen": sent, "decoded": base64.b64decode(sent[6:]).decode()}

    partner.replies.update({"/token": issue, "/api": api, "/echo": echo})
    daemon.env["FUSEWAY_SECRET_APP"] = "client-s3cret"
    daemon.start(oauth=OAUTH, basic=BASIC)
    shown = []
    for number in (1, 2):
        accepted = f"Bearer issued-token-{number}"
        shown += [daemon.wait(run, "completed") for run in [daemon.trigger("oauth") for _ in range(5)]]
        assert len(partner.to("/token")) == number
    assert shown[0]["steps"][0]["output"]["body"] == {"seen": "Bearer [secret]"}
    asked = partner.to("/token")[0]
    assert dict(parse_qsl(asked.body.decode())) == {"grant_type": "client_credentials", "scope": "read write"}

    accepted, before = None, len(partner.to("/api"))
    shown.append(daemon.wait(daemon.trigger("oauth"), "failed"))
    first, second = partner.to("/api")[before:]
    assert (first.key, first.body, shown[-1]["error"]["http_status"]) == (second.key, second.body, 401)

    partner.replies["/token"] = echo
    shown.append(daemon.wait(daemon.trigger("oauth"), "failed"))
    assert "could not get an OAuth token" in shown[-1]["error"]["message"]
    shown.append(daemon.wait(daemon.trigger("basic"), "failed"))
    assert shown[-1]["error"]["response"] == {"seen": "Basic [secret]", "decoded": "zoë:[secret]"}

    daemon.terminate()
    kept = b"".join(path.read_bytes() for path in daemon.data.rglob("*") if path.is_file())
    kept += (daemon.log + json.dumps(shown)).encode()
    for private in ("issued-token", "client-s3cret", "open-sesame", asked.headers["authorization"][6:]):
        assert private.encode() not in kept


def test_egress_follows_the_settings_and_its_refusal_can_be_caught(daemon, partner):
    flow = "steps: [{id: call, try: [{http: PARTNER/api}]}, {return: '{{ steps.call.error }}'}]"
    daemon.start(call=flow, fuseway=f"egress: {{allow: ['{partner.url.removeprefix('http://')}']}}")
    assert daemon.wait(daemon.trigger("call"), "completed")["output"] is None
    daemon.write("fuseway", "egress: {allow: []}")
    daemon.cli("deploy")
    assert daemon.wait(daemon.trigger("call"), "completed")["output"]["code"] == "egress_denied"
    assert len(partner.calls) == 1
