"""A store that cannot be written, a frozen worker and a lack of descriptors are each named for what they are."""

import json
import os
import resource
import signal
import socket
from contextlib import ExitStack, closing, suppress

import httpx
import pytest

from fuseway.storage.store import Store
from support.mail import Mail
from support.metrics import metric
from support.waiting import until

ECHO = "on: webhook\nsteps: []"


@pytest.fixture
def mail():
    with closing(Mail()) as mail:
        yield mail


def telling(mail):
    members = [{"id": "owner", "role": "owner", "email": "owner@example.com"}]
    smtp = {"host": "127.0.0.1", "port": mail.port, "from": "flows@example.com"}
    return json.dumps({"members": members, "smtp": smtp, "chat": "PARTNER/chat"})


def faults(daemon):
    return {fault["kind"]: fault["message"] for fault in daemon.get("/api/status")["faults"]}


def named(daemon, kind):
    """Waits for the fault, checks each place that must show it, and gives its alert."""
    until(lambda: kind in faults(daemon), kind)
    assert metric(daemon, "fault", kind=kind) == 1
    (alert,) = until(lambda: daemon.items("/api/alerts", kind=kind), "the alert")
    assert alert["message"] in daemon.client.get("/").text
    assert f"fuseway why {kind}" in daemon.cli("status").stdout
    assert alert["message"] in daemon.cli("why", kind).stdout
    return alert


def over(daemon):
    until(lambda: not faults(daemon), "the fault to end")
    assert metric(daemon, "fault") == 0 and "Traceback" not in daemon.log


def limit(pid, kind, soft):
    """Gives the limit that it had."""
    return resource.prlimit(pid, kind, (soft, resource.prlimit(pid, kind)[1]))[0]


def first_free_descriptor(pid):
    used = set(map(int, os.listdir(f"/proc/{pid}/fd")))
    return min(set(range(len(used) + 1)) - used)


def break_store(daemon):
    limit(daemon.process.pid, resource.RLIMIT_FSIZE, 4096)
    daemon.api("POST", "/hooks/echo", 503)


def mend_store(daemon):
    limit(daemon.process.pid, resource.RLIMIT_FSIZE, resource.RLIM_INFINITY)


def test_an_unwritable_store_is_told_of_while_it_fails_and_recorded_once(daemon, partner, mail):
    partner.replies["/chat"] = lambda call: 200 if len(partner.calls) > 1 else 500
    daemon.start(faults=["hasty_monitor"], fuseway=telling(mail), echo=ECHO)
    break_store(daemon)
    early = named(daemon, "store_unwritable")
    assert "store_unwritable" in daemon.cli("alerts").stdout
    (email,), (_, chat) = mail.wait(), partner.wait("/chat", 2)
    assert early["message"] in email.get_content() and "store_unwritable" in chat.json["text"]

    mend_store(daemon)
    over(daemon)
    until(lambda: not daemon.get("/api/status")["deliveries"]["waiting"], "the outbox to empty")
    assert [one["Subject"] for one in mail.offered].count(email["Subject"]) == 1
    assert [call.json for call in partner.calls].count(chat.json) == 2, "one was answered with 500"
    daemon.restart()
    (recorded,) = daemon.items("/api/alerts")
    assert all(recorded[name] == early[name] for name in ("id", "at", "message", "count", "remedies"))
    assert early["message"] in [entry["text"] for entry in daemon.items("/api/inbox")]


def test_an_alert_that_could_not_be_sent_from_memory_goes_to_the_outbox(daemon, mail):
    mail.answer = "451 later"
    daemon.start(faults=["hasty_monitor"], fuseway=telling(mail), echo=ECHO)
    break_store(daemon)
    subject = until(lambda: mail.offered)[0]["Subject"]
    mend_store(daemon)
    over(daemon)
    daemon.kill()
    mail.answer = "250 OK"
    daemon.start()
    until(lambda: not daemon.get("/api/status")["deliveries"]["waiting"], "the outbox to empty")
    assert [one["Subject"] for one in mail.accepted].count(subject) == 1


def test_a_disk_that_takes_only_small_commits_is_named_and_raises_no_storm(daemon):
    daemon.start(faults=["hasty_monitor"], echo=ECHO)
    limit(daemon.process.pid, resource.RLIMIT_FSIZE, (daemon.data / "data.mdb").stat().st_size + 2**17)
    for _ in range(3):
        daemon.api("POST", "/hooks/echo", 503, json="x" * 250_000)
        until(lambda: "store_unwritable" in faults(daemon), "the fault")
        over(daemon)
    assert [alert["kind"] for alert in daemon.items("/api/alerts")] == ["store_unwritable"] * 2


def test_a_commit_that_hangs_is_named(daemon, mail):
    daemon.start(faults=["hasty_monitor"], fuseway=telling(mail), tick="on: {schedule: {every: 1s}}\nsteps: []")
    with closing(Store(daemon.data)) as store, store.writing():
        assert "does not finish" in named(daemon, "store_unwritable")["message"]
        assert "store_unwritable" in mail.wait()[0]["Subject"]
    over(daemon)
    assert len(daemon.items("/api/alerts")) == 1


def test_a_frozen_worker_is_named_and_one_in_a_slow_call_is_not(daemon, partner):
    partner.hold("/slow")
    daemon.start(slow="steps: [http: {url: PARTNER/slow, timeout: 10m}]")
    run = daemon.trigger("slow")
    partner.wait("/slow")
    assert faults(daemon) == {}
    os.kill(worker := daemon.workers()[0]["pid"], signal.SIGSTOP)
    assert f"worker {worker} " in named(daemon, "worker_silent")["message"]
    os.kill(worker, signal.SIGCONT)
    over(daemon)
    partner.release("/slow")
    assert daemon.wait(run, "completed")["attempts"] == 1


def test_a_fault_that_a_restart_ended_is_news_when_it_comes_again(daemon):
    for alerts in (1, 2):
        daemon.start(faults=["hasty_monitor"], echo=ECHO)
        limit(daemon.process.pid, resource.RLIMIT_FSIZE, (daemon.data / "data.mdb").stat().st_size + 2**17)
        daemon.api("POST", "/hooks/echo", 503, json="x" * 250_000)
        until(lambda alerts=alerts: metric(daemon, "alerts_total", kind="store_unwritable") == alerts, "the record")
        daemon.kill()
    assert [alert["count"] for alert in daemon.start().items("/api/alerts")] == [1, 1]


def test_a_worker_out_of_descriptors_holds_its_calls_and_blames_no_partner(daemon, partner):
    (secret := daemon.root / "secret").write_text("a-secret-in-a-file")
    daemon.env["FUSEWAY_SECRET_KEY_FILE"] = str(secret)
    partner.replies["/token"] = (200, {"access_token": "a-token"})
    oauth = "{oauth2: {token_url: PARTNER/token, client_id: a, client_secret: b}}"
    calls = {
        "plain": "url: PARTNER/plain",
        "by_name": f"url: '{partner.url.replace('127.0.0.1', 'localhost')}/by_name'",
        "secret": "url: PARTNER/secret, headers: {Key: '{{ secrets.KEY }}'}",
        "oauth": f"url: PARTNER/oauth, auth: {oauth}",
    }
    flow = "{limits: {breaker_failures: 1}, steps: [{if: input, then: [http: {%s, timeout: 2s}]}]}"
    daemon.start(faults=["hasty_monitor"], **{name: flow % call for name, call in calls.items()})
    daemon.wait(daemon.trigger("secret", False), "completed")
    worker = daemon.workers()[0]["pid"]
    usual = limit(worker, resource.RLIMIT_NOFILE, first_free_descriptor(worker))

    runs = [daemon.trigger(name, True) for name in calls for _ in range(3)]
    assert f"worker {worker} " in named(daemon, "out_of_descriptors")["message"]
    daemon.post(f"/api/runs/{runs.pop(0)}/cancel")
    until(lambda: daemon.workers()[0]["runs"] == len(runs), "the cancelled run to stop waiting")
    assert partner.calls == []

    limit(worker, resource.RLIMIT_NOFILE, usual)
    assert {daemon.wait(run, "completed")["attempts"] for run in runs} == {1}
    assert [len(partner.to(f"/{name}")) for name in (*calls, "token")] == [2, 3, 3, 3, 1]
    assert partner.to("/secret")[0].headers["key"] == "a-secret-in-a-file"
    over(daemon)
    assert [alert["kind"] for alert in daemon.items("/api/alerts")] == ["out_of_descriptors"]


def test_a_worker_with_few_descriptors_makes_every_call_once(daemon, partner):
    url = partner.url.replace("127.0.0.1", "localhost")
    partner.replies["/call"] = (200, {}, {"Connection": "close"})
    call = f"http: {{url: '{url}/call', json: '{{{{ item }}}}'}}"
    daemon.start(many=f"{{limits: {{breaker_failures: 1}}, steps: [{{for: input, concurrency: 32, do: [{call}]}}]}}")
    daemon.wait(daemon.trigger("many", []), "completed")
    worker = daemon.workers()[0]["pid"]
    limit(worker, resource.RLIMIT_NOFILE, first_free_descriptor(worker) + 10)
    assert daemon.wait(daemon.trigger("many", list(range(100))), "completed")["attempts"] == 1
    assert sorted(call.json for call in partner.calls) == list(range(100))


def answers(daemon):
    with suppress(httpx.TransportError), daemon.client_for(daemon.token) as client:
        return client.get("/api/status").is_success


@pytest.mark.parametrize("idle", [0, 200])
def test_a_host_out_of_descriptors_still_answers_and_says_so(daemon, mail, idle):
    daemon.start(fuseway=telling(mail), echo=ECHO)
    daemon.workers()
    host = daemon.process.pid
    usual = limit(host, resource.RLIMIT_NOFILE, 100 if idle else len(os.listdir(f"/proc/{host}/fd")))
    with ExitStack() as stack:
        for _ in range(idle):
            stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(daemon.url).port)))
        until(lambda: answers(daemon), "an answer on a new connection")
        daemon.client.close()
        daemon.client = daemon.client_for(daemon.token)
        assert "the host is out of file descriptors" in named(daemon, "out_of_descriptors")["message"]
        assert "out_of_descriptors" in mail.wait()[0]["Subject"]
        daemon.wait(daemon.hook("echo"), "completed")
    limit(host, resource.RLIMIT_NOFILE, usual)
    over(daemon)
