"""Signing in to the console, without a browser."""

import re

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
