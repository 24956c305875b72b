import base64
import hmac
import time
from concurrent.futures import ThreadPoolExecutor

SECRET = "whsec_" + base64.b64encode(b"the shared key").decode()
BODY = b'{ "b":1.0, "a":2, "id":  "evt_1" }'


def standard(body, name="msg_1", age_s=0):
    at = int(time.time()) - age_s
    signature = base64.b64encode(hmac.digest(b"the shared key", f"{name}.{at}.".encode() + body, "sha256")).decode()
    return {"webhook-id": name, "webhook-timestamp": str(at), "webhook-signature": f"v1,{signature}"}


def github(body, name="delivery-1"):
    signature = hmac.digest(SECRET.encode(), body, "sha256").hex()
    return {"x-github-delivery": name, "x-hub-signature-256": f"sha256={signature}"}


def stripe(body):
    at = int(time.time())
    return {"stripe-signature": f"t={at},v1={hmac.digest(SECRET.encode(), b'%d.%b' % (at, body), 'sha256').hex()}"}


def test_a_signed_delivery_runs_once_and_a_wrong_one_is_told_why(daemon):
    def send(flow, body, headers, expect=202):
        return daemon.api("POST", f"/hooks/{flow}", expect, content=body, headers=headers)

    signers = {"standard": standard, "github": github, "stripe": stripe}
    flow = "on: {webhook: {auth: {%s: secrets.HOOK}}}\nsteps: [{return: '{{ trigger.headers }}'}]"
    daemon.env["FUSEWAY_SECRET_HOOK"] = SECRET
    daemon.start(**{scheme: flow % scheme for scheme in signers})
    runs = {}
    for scheme, sign in signers.items():
        assert "is missing" in send(scheme, BODY, {}, 401)["error"]["message"]
        assert "does not match" in send(scheme, b"{broken", sign(BODY), 401)["error"]["message"]
        send(scheme, BODY.replace(b"1.0", b"1.1"), sign(BODY), 401)
        runs[scheme] = send(scheme, BODY, sign(BODY))["run"]
        assert not any("signature" in name for name in daemon.wait(runs[scheme], "completed")["output"])
    assert "too old" in send("standard", BODY, standard(BODY, age_s=600), 401)["error"]["message"]

    daemon.restart()
    added = {"idempotency-key": "new", "webhook-id": "new", "x-github-delivery": "new"}
    for scheme, sign in signers.items():
        assert send(scheme, BODY, added | sign(BODY))["run"] == runs[scheme]
    other = b'{"id": "evt_2"}'
    send("standard", BODY, standard(BODY, "msg_2"))
    send("github", other, github(other, "delivery-2"))
    send("stripe", other, stripe(other))
    assert daemon.settle()["completed"] == 6


def test_a_repeat_gives_the_first_run_when_racing_and_after_a_restart(daemon):
    def repeats(number):
        key = '"order-1"' if number % 2 else "order-1"
        return daemon.hook("keyed", {}, headers={"Idempotency-Key": key}), daemon.hook("named", {"id": 7, "n": number})

    steps = "\nsteps: [{return: 1}]"
    daemon.start(keyed="on: {webhook: {}}" + steps, named="on: {webhook: {identity: input.id}}" + steps)
    with ThreadPoolExecutor(8) as pool:
        (first,) = set(pool.map(repeats, range(16)))
    daemon.restart()
    assert repeats(0) == first
    assert daemon.hook("keyed", {}, headers={"Idempotency-Key": "order-2"}) not in first
    assert daemon.hook("named", {"id": 8}) not in first
    assert daemon.settle()["completed"] == 4


def test_prefer_wait_gives_the_outcome_of_a_run_that_ends_in_time(daemon):
    def send(flow, wait, expect, **headers):
        return daemon.api("POST", f"/hooks/{flow}", expect, json=21, headers={"Prefer": f"wait={wait}", **headers})

    flow = "on: {webhook: {}}\nsteps: [%s]"
    daemon.start(quick=flow % "{return: '{{ input * 2 }}'}", broken=flow % "{fail: oops}", slow=flow % "{wait: 1h}")
    reply = send("quick", 30, 200, **{"Idempotency-Key": "a"})
    assert (reply["status"], reply["output"]) == ("completed", 42)
    assert send("quick", 30, 200, **{"Idempotency-Key": "a"}) == reply
    assert send("broken", 30, 200)["status"] == "failed"
    daemon.wait(send("slow", 1, 202)["run"], "waiting")
    send("slow", "soon", 202)
