"""Credit: what a step costs, and what happens when none is left."""

from support.waiting import until

CALL = "{limits: {concurrent_runs: 64}, steps: [http: {method: POST, url: PARTNER/call}]}"


def credit(daemon, **change):
    return daemon.api("PUT", "/api/credit", json=change)


def account(daemon):
    usage = daemon.get("/api/usage")
    return usage["credits_used"], usage["balance"]


def test_of_64_runs_that_race_for_10_credits_exactly_10_execute(daemon, partner):
    daemon.start(call=CALL)
    credit(daemon, balance=10)
    daemon.post("/api/flows/call/pause")
    for _ in range(64):
        daemon.trigger("call")
    partner.hold("/call")
    daemon.post("/api/flows/call/resume")

    until(lambda: daemon.counts()["paused"] == 54)
    partner.wait("/call", 10)
    partner.release("/call")
    until(lambda: daemon.counts()["completed"] == 10)
    assert (len(partner.calls), account(daemon)) == (10, (10, 0))
    assert [alert["kind"] for alert in daemon.items("/api/alerts")] == ["credit_exhausted"]

    daemon.restart()
    credit(daemon, add=4)
    until(lambda: daemon.counts()["completed"] == 14)
    assert (daemon.settle()["paused"], len(partner.calls), account(daemon)) == (50, 14, (14, 0))

    credit(daemon, balance=None)
    until(lambda: daemon.counts()["completed"] == 64)
    assert (len(partner.calls), account(daemon)) == (64, (64, None))


def test_only_completed_steps_cost_and_a_try_catches_the_lack_of_credit(daemon, partner):
    daemon.start(
        mixed="""
            steps:
              - for: [1, 2]
                do: [set: {n: "{{ item }}"}]
              - try: [fail: never mind]
              - wait: 20ms
              - http: {url: PARTNER/flaky}
        """,
        careful="""
            steps:
              - {id: attempt, try: [http: {url: PARTNER/never}]}
              - return: "{{ steps.attempt.error.code }}"
        """,
    )
    partner.replies["/flaky"] = 404
    credit(daemon, balance=5)
    run = daemon.trigger("mixed")
    daemon.wait(run, "failed")
    assert account(daemon) == (4, 1)
    partner.replies["/flaky"] = 200
    daemon.post(f"/api/runs/{run}/retry")
    daemon.wait(run, "completed")
    assert account(daemon) == (5, 0)

    run = daemon.trigger("careful")
    daemon.wait(run, "paused")
    credit(daemon, add=1)
    assert daemon.wait(run, "completed")["output"] == "credit_exhausted"
    assert (partner.to("/never"), account(daemon)) == ([], (6, 0))


def test_a_branch_that_waits_keeps_no_credit_from_one_that_could_go_on(daemon, partner):
    daemon.start(
        waits="""
            steps:
              - parallel:
                  first: [wait: {signal: go}]
                  second: [http: {url: PARTNER/beside-a-wait}]
        """,
        retries="""
            steps:
              - parallel:
                  first: [http: {url: PARTNER/down, retry: {attempts: 2, delay: 5m}}]
                  second: [http: {url: PARTNER/beside-a-retry}]
        """,
    )
    partner.replies["/down"] = 503
    credit(daemon, balance=2)
    run = daemon.trigger("retries")
    partner.wait("/beside-a-retry")
    until(lambda: account(daemon) == (2, 0))
    daemon.post(f"/api/runs/{run}/cancel")

    credit(daemon, balance=2)
    run = daemon.trigger("waits")
    until(lambda: account(daemon) == (4, 0))
    credit(daemon, add=1)
    daemon.post(f"/api/runs/{run}/signals/go")
    daemon.wait(run, "completed")
    assert (len(partner.to("/beside-a-wait")), account(daemon)) == (1, (5, 0))
