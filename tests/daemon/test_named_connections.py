"""`connections`, `config` and `environments`."""

import json
import time
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from fuseway.engine.reading.document import InvalidDocument
from fuseway.engine.settings.workspace import load_settings
from support.provider import Provider
from support.waiting import until

GRANT = "connections: {books: {url: PARTNER/v2, auth: {oauth2: {token_url: PARTNER/token, client_id: shop, %s}}}}"
ROTATING = GRANT % "grant_type: refresh_token, client_secret: secrets.BOOKS, refresh_token: secrets.SEED"
SECRETS = {"FUSEWAY_SECRET_BOOKS": "client-secret", "FUSEWAY_SECRET_SEED": "seed-token"}
CALL = "limits: {runs_per_minute: 9999}\nsteps: [http: {connection: books, url: /invoices}]"


@pytest.fixture
def provider(partner):
    provider = Provider(partner)
    partner.replies["/v2/invoices"] = provider.resource
    return provider


def ended(daemon, number=1):
    return [daemon.wait(run) for run in [daemon.trigger("call") for _ in range(number)]]


def test_a_rotated_token_is_used_once_outlives_a_kill_and_is_shown_to_no_one(daemon, provider, tmp_path):
    daemon.env |= SECRETS
    daemon.start("--workers", "2", fuseway=ROTATING, call=CALL)
    runs = []
    for round_ in range(3):
        runs += ended(daemon, 15)
        assert len(provider.asked) == round_ + 1
        runs += ended(daemon.restart()) if round_ == 1 else []
        provider.access.clear()
    assert {run["status"] for run in runs} == {"completed"} and not provider.reused
    assert daemon.cli("connections").stdout.splitlines()[1].split()[:4] == ["books", "http", "refresh_token", "ok"]
    daemon.cli("backup", tmp_path / "backup")
    seen = json.dumps(runs).encode() + daemon.log.encode() + (tmp_path / "backup").read_bytes()
    private = [*provider.issued, (daemon.data / "grants.key").read_text().strip()]
    assert [text for text in private if text.encode() in seen] == []
    assert "needs the daemon" in str(daemon.cli("run", daemon.folder / "call.yaml", expect=1))

    provider.refresh, asked = "new-seed", len(provider.asked)
    provider.access.clear()
    assert {run["error"]["code"] for run in ended(daemon, 5)} == {"not_connected"}
    (alert,) = until(lambda: daemon.items("/api/alerts", kind="not_connected"))
    assert "give its refresh_token a new value" in alert["message"] and len(provider.asked) == asked + 1
    daemon.env["FUSEWAY_SECRET_SEED"] = "new-seed"
    daemon.restart().cli("retry", "--all", "--code", "not_connected")
    assert daemon.settle()["failed"] == 0 and daemon.items("/api/alerts", kind="not_connected")[0]["resolved_at"]

    (daemon.data / "grants.key").unlink()
    assert "another key" in ended(daemon.restart())[0]["error"]["message"] and len(provider.reused) == 1


def test_no_token_is_spent_while_its_successor_could_not_be_kept(daemon, provider):
    daemon.env |= SECRETS
    daemon.start(fuseway=ROTATING, call=CALL)
    (in_the_way := daemon.data / "grants.new").mkdir()
    assert "grants.key cannot be written" in ended(daemon)[0]["error"]["message"] and not provider.asked
    in_the_way.rmdir()
    assert ended(daemon)[0]["status"] == "completed" and not provider.reused


def test_a_person_consents_with_pkce(daemon, provider):
    daemon.start(
        fuseway=GRANT % "grant_type: authorization_code, authorize_url: 'PARTNER/ask?x=1', scope: [a, b]", call=CALL
    )
    assert "fuseway connect books" in ended(daemon)[0]["error"]["message"]
    assert "Connect</button>" in daemon.client.get("/connections").text
    asked = dict(parse_qsl(urlsplit(daemon.cli("connect", "books").stdout.strip()).query))
    assert (asked["x"], asked["scope"], asked["code_challenge_method"]) == ("1", "a b", "S256")
    provider.challenge = asked["code_challenge"]
    with daemon.restart().client_for() as browser:
        back = [{"state": asked["state"][:-9], "code": "the-code"}, {"error": "access_denied"}]
        back += [{"state": asked["state"], "code": code} for code in ("wrong", "the-code")]
        assert [browser.get(asked["redirect_uri"], params=query).status_code for query in back] == [400, 400, 502, 200]
    provider.access.clear()
    assert ended(daemon)[0]["status"] == "completed" and provider.asked[-1]["client_id"] == "shop"
    assert daemon.items("/api/connections")[0]["state"] == "connected"
    assert "connect" in [entry["action"] for entry in daemon.items("/api/audit")]


def test_a_service_account_signs_its_assertion(daemon, provider, partner):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    daemon.env["FUSEWAY_SECRET_KEY"] = json.dumps({"private_key": pem.decode(), "client_email": "robot@example.com"})
    daemon.start(fuseway=GRANT % "grant_type: jwt_bearer, private_key: secrets.KEY, scope: read", call=CALL)
    assert {run["status"] for run in ended(daemon, 3)} == {"completed"}
    (form,) = provider.asked
    claims = jwt.decode(form["assertion"], key.public_key(), ["RS256"], audience=f"{partner.url}/token")
    assert (claims["iss"], claims["scope"], form["grant_type"][-10:]) == ("robot@example.com", "read", "jwt-bearer")


def test_hosts_share_one_grant(fleet, provider):
    fleet.env |= SECRETS | {"FUSEWAY_GRANT_KEY": "one key for all"}
    hosts = [fleet.add("a", ROTATING, call=CALL), fleet.add("b", ROTATING, call=CALL)]
    for round_ in range(1, 4):
        started = [(host, host.trigger("call")) for _ in range(4) for host in hosts]
        assert {host.wait(run)["status"] for host, run in started} == {"completed"}
        assert len(provider.asked) == round_ and not provider.reused
        provider.access.clear()


SETTINGS = """
config: {region: eu, kept: 1}
connections:
  books: {url: "PARTNER/live?v=2", rate: 20/s, headers: {X-Key: secrets.KEY, Accept: text/plain}}
environments:
  staging: {config: {region: test}, connections: {books: {url: "PARTNER/sandbox?v=2"}}}
"""
SEND = """
steps:
  - http: {connection: books, url: "{{ input }}", json: "{{ config }}", headers: {accept: a/b}, retry: {delay: 0}}
"""


def test_an_environment_a_file_of_secrets_and_a_repeat_under_changed_config(daemon, partner, tmp_path):
    (secrets := tmp_path / ".env").write_bytes(b"\xef\xbb\xbfexport KEY='a$b #c'\r\n")
    options = ("--env", "staging", "--env-file", str(secrets))
    partner.hold("/sandbox/x")
    run = daemon.start(*options, fuseway=SETTINGS, send=SEND).trigger("send", "/x?a=1")
    partner.wait("/sandbox/x")
    daemon.restart(*options, fuseway=SETTINGS.replace("region: test", "region: changed"))
    partner.release("/sandbox/x")
    daemon.wait(run, "completed")
    first, again = partner.calls
    assert first == again and first.json == {"region": "test", "kept": 1} and first.query == {"v": "2", "a": "1"}
    assert (first.headers["x-key"], first.headers["accept"]) == ("a$b #c", "a/b")

    arrived = []
    partner.replies["/paced"] = lambda _call: arrived.append(time.monotonic()) or 200
    began = time.monotonic()
    for run in [daemon.trigger("send", f"{partner.url}/paced") for _ in range(8)]:
        daemon.wait(run, "completed")
    assert all(at - began >= number / 20 for number, at in enumerate(sorted(arrived)))  # never sooner, however slow
    assert partner.calls[-1].json["region"] == "changed"
    elsewhere = daemon.wait(daemon.trigger("send", partner.url.replace("127.0.0.1", "localhost")), "failed")
    assert "not of the origin" in elsewhere["error"]["message"] and len(partner.calls) == 10
    assert "did you mean 'books'" in daemon.deploy("x", "steps: [http: {connection: boks}]", 400)["error"]["message"]
    said = daemon.cli("check", daemon.folder, "--env", "stagng", expect=1).stdout
    assert "did you mean 'staging'" in said and "1 error" in said


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("config: {}\nenvironments:\n  a:\n    overflow: sideways", 4, "overflow"),
        ("connections:\n  a: {url: 'ftp://u:hunter2@h'}", 2, "must start with"),
        ("connections:\n  a: {url: 'https://h/{{ input.x }}'}", 2, "unknown name 'input'"),
        ("connections:\n  a: {url: 'sqlite:///x', headers: {a: b}}", 2, "is for HTTP"),
        ((GRANT % "grant_type: refresh_token").replace("PARTNER", "http://h"), 1, "needs 'refresh_token'"),
    ],
)
def test_a_mistake_in_the_settings_names_its_line(text, line, cause):
    with pytest.raises(InvalidDocument) as invalid:
        load_settings(text)
    (problem,) = invalid.value.problems
    assert problem.line == line and cause in problem.message and "hunter2" not in problem.message
