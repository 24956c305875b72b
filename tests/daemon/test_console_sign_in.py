"""Signing in to the console, without a browser."""

import hashlib
import hmac
import re
import resource
import time
from contextlib import closing

from fuseway.storage.layout import Table
from fuseway.storage.store import Store
from support.waiting import until

HTML = {"Accept": "text/html"}


def csrf_of(client):
    return re.search(r'name="csrf" content="(\w+)"', client.get("/").text)[1]


def test_a_token_or_the_printed_link_signs_in_and_leads_only_to_our_own_pages(daemon):
    daemon.start()
    printed = re.search(r"http\S+/login\?code=\S+", daemon.log)[0]
    with daemon.client_for() as client:
        assert client.get("/runs?flow=a", headers=HTML).headers["location"] == "/login?next=%2Fruns%3Fflow%3Da"
        for form in ({"token": "fw_wrong"}, {"token": ""}, {}):
            assert client.post("/login", data=form).status_code == 401
        elsewhere = {"Sec-Fetch-Site": "cross-site"}
        assert client.post("/login", data={"token": daemon.token}, headers=elsewhere).status_code == 403
        assert client.get("/login?code=wrong").status_code == 401 and not client.cookies

        cookie = client.get(printed).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and daemon.token not in cookie
        assert client.get("/").status_code == 200
        client.cookies.clear()
        assert "has been used" in client.get(printed).text and not client.cookies

        # Redirects are read, never followed.
        foreign = (
            "//x.invalid",
            "/\\x.invalid",
            "https://x.invalid",
            "/\t/x.invalid",
            "/a\r\nX: 1",
            "javascript:1",
            "",
        )
        for wanted, led_to in {"/runs?flow=a": "/runs?flow=a", **dict.fromkeys(foreign, "/")}.items():
            reply = client.post("/login", data={"token": daemon.token, "next": wanted})
            assert (reply.status_code, reply.headers["location"]) == (303, led_to), wanted

    page = daemon.client.get("/runs", headers=HTML)
    assert page.status_code == 200 and "No runs yet" in page.text and "set-cookie" not in page.headers
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_a_cookie_changes_nothing_without_its_own_csrf_token_and_lasts_as_long_as_its_token(daemon):
    daemon.start(fuseway="members: [{id: lead, role: owner}, {id: ops, role: operator}]", orders="steps: []")
    with daemon.client_for() as client, daemon.client_for() as other:
        client.post("/login", data={"token": daemon.post("/api/tokens", {"member": "ops"})["token"]})
        other.post("/login", data={"token": daemon.token})
        for headers in ({}, {"X-CSRF-Token": "wrong"}, {"X-CSRF-Token": csrf_of(other)}):
            for method, path in (("POST", "/api/flows/orders/pause"), ("DELETE", "/api/stop"), ("POST", "/logout")):
                reply = client.request(method, path, headers=headers)
                assert (reply.status_code, reply.json()["error"]["code"]) == (403, "csrf")
        assert daemon.get("/api/flows/orders")["state"] == "active"

        own = {"X-CSRF-Token": csrf_of(client)}
        assert client.post("/api/flows/orders/pause", headers=own).is_success
        entry = daemon.items("/api/audit")[0]
        assert (entry["by"], entry["how"], entry["action"]) == ("ops", "console", "pause")
        assert client.post("/api/deploy", headers=own).json()["error"]["code"] == "forbidden"

        [(name, cookie)] = client.cookies.items()
        digest, expires, signature = cookie.split(".")
        with daemon.client_for() as stranger:
            for altered in (f"{digest}.{int(expires) + 1}.{signature}", f"{digest}.{expires}.", "..", "nonsense"):
                assert stranger.get("/api/me", headers={"Cookie": f"{name}={altered}"}).status_code == 401

        daemon.restart()
        assert client.get("/api/me").json()["role"] == "operator"
        daemon.api("DELETE", "/api/tokens/ops")
        assert client.get("/api/me").status_code == 401


def sign_in(daemon):
    """Gives the Cookie header."""
    with daemon.client_for() as client:
        return client.post("/login", data={"token": daemon.token}).headers["set-cookie"].partition(";")[0]


def sign_out(daemon, cookie):
    with daemon.client_for() as client:
        client.headers["Cookie"] = cookie
        reply = client.post("/logout", headers={"X-CSRF-Token": csrf_of(client)})
    assert reply.status_code == 200 and "Max-Age=0" in reply.headers["set-cookie"]


def signed_in(daemon, *cookies):
    with daemon.client_for() as client:
        return [client.get("/api/me", headers={"Cookie": cookie}).is_success for cookie in cookies]


def test_signing_out_ends_that_session_alone_for_good_whichever_release_began_it(daemon):
    daemon.start().terminate()
    with closing(Store(daemon.data)) as store:
        claim = f"{hashlib.sha256(daemon.token.encode()).hexdigest()}.{int(time.time()) + 86400}"
        signature = hmac.new(store.session_key.encode(), f"session {claim}".encode(), "sha256").hexdigest()
        older = f"fuseway_{store.tag}={claim}.{signature}"
    daemon.start()
    cookies = [older, *(sign_in(daemon) for _ in range(3))]  # two at least in the same second
    assert signed_in(daemon, *cookies) == [True] * 4
    sign_out(daemon, older)
    sign_out(daemon, cookies[2])
    assert daemon.post("/logout") == {}, "a token has no session to end"
    assert signed_in(daemon, *cookies) == [False, True, False, True]
    daemon.restart()
    assert signed_in(daemon, *cookies, sign_in(daemon)) == [False, True, False, True, True]


def test_a_sign_out_is_kept_only_until_its_cookie_expires(daemon):
    def kept():
        daemon.terminate()
        with closing(Store(daemon.data)) as store, store.reading() as tx:
            return tx.size(Table.DEDUPE)

    sign_out(daemon.start(), cookie := sign_in(daemon))
    assert kept() == 1
    daemon.start(faults=[("clock", 15 * 86400)], a="steps: [wait: 0.1]")
    daemon.wait(daemon.trigger("a"), "completed")  # what was due earlier has fired
    assert signed_in(daemon, cookie) == [False] and kept() == 0


def test_a_full_disk_hinders_neither_signing_in_nor_out(daemon):
    daemon.start(a="steps: []")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    daemon.post("/api/flows/a/runs", expect=503)
    ended, kept = sign_in(daemon), sign_in(daemon)
    sign_out(daemon, ended)
    assert signed_in(daemon, ended, kept) == [False, True]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    until(lambda: daemon.client.post("/api/flows/a/runs").is_success, "the store to take writes")
    daemon.restart()
    assert signed_in(daemon, ended, kept) == [False, True]
