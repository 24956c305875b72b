"""Functions of the workspace, called in real workers."""

import json
import os
import signal

from support.processes import alive
from support.waiting import until

JOBS = """
    import asyncio, json, os, subprocess, sys, time
    from fuseway import step

    def note(*others):
        context = step.context()
        with open(context.flow, "a") as notes:
            print(json.dumps({"pids": [os.getpid(), *others], "key": context.idempotency_key}), file=notes)

    def hang():
        note(subprocess.Popen(["sleep", "600"]).pid)
        time.sleep(600)

    async def hang_async():
        note()
        while True:
            try:
                await asyncio.sleep(600)
            except asyncio.CancelledError:
                pass

    def hang_once():
        return hang() if step.context().attempt == 1 else note() or "second time"

    def bystander():
        while not os.path.exists("go"):
            time.sleep(0.02)

    def add(a, b):
        return a + b

    async def add_async(a, b):
        return a + b

    def boom():
        note()
        raise ValueError("no such order")

    def leave():
        sys.exit(3)
"""


def notes(daemon, flow):
    return [json.loads(line) for line in (daemon.root / flow).read_text().splitlines()]


def test_an_overrunning_function_is_really_ended_at_no_attempt_and_no_cost_to_others(daemon, partner):
    daemon.write("jobs.py", JOBS)
    daemon.start(
        plain="steps: [http: PARTNER/before, python: {call: 'jobs:hang', timeout: 1s}]",
        awaiting="steps: [python: {call: 'jobs:hang_async', timeout: 1s}]",
        retried="steps: [python: {call: 'jobs:hang', timeout: 1s, retry: {attempts: 2, delay: 10ms}}]",
        mended="""
            steps:
              - {id: a, python: {call: "jobs:hang_once", timeout: 1s, retry: {attempts: 2, delay: 10ms}}}
              - return: "{{ steps.a }}"
        """,
        bystander="steps: [python: {call: 'jobs:bystander', timeout: 5m}]",
    )
    runs = {flow: daemon.trigger(flow) for flow in ("bystander", "plain", "awaiting", "retried", "mended")}

    for flow, calls in {"plain": 1, "awaiting": 1, "retried": 2}.items():
        run = daemon.wait(runs[flow], "failed")
        assert (run["error"]["code"], run["attempts"]) == ("timeout", 1)
        made = notes(daemon, flow)
        assert (len(made), len({call["key"] for call in made})) == (calls, 1)
        until(lambda made=made: not any(alive(pid) for call in made for pid in call["pids"]), "the function to end")
    advice = daemon.cli("why", "plain").stdout
    assert "within its timeout" in advice and "on_outage" not in advice
    mended = daemon.wait(runs["mended"], "completed")
    assert (mended["output"], mended["attempts"]) == ("second time", 1)
    (daemon.root / "go").touch()
    assert daemon.wait(runs["bystander"], "completed")["attempts"] == 1
    assert len(partner.calls) == 1


def test_a_function_gives_its_result_and_an_exception_is_a_step_failure(daemon):
    daemon.write("jobs.py", JOBS)
    daemon.start(
        sums="""
            steps:
              - {id: a, python: {call: "jobs:add", args: {a: 1, b: "{{ input }}"}}}
              - {id: b, python: {call: "jobs:add_async", args: {a: 10, b: "{{ steps.a }}"}}}
              - return: "{{ steps.b }}"
        """,
        boom="steps: [python: {call: 'jobs:boom', retry: {attempts: 3, delay: 10ms}}]",
        leave="steps: [python: 'jobs:leave']",
    )
    assert daemon.wait(daemon.trigger("sums", 2), "completed")["output"] == 13
    for flow, message in {"boom": "ValueError: no such order", "leave": "SystemExit: 3"}.items():
        run = daemon.wait(daemon.trigger(flow), "failed")
        assert (run["error"]["code"], run["attempts"]) == ("action_failed", 1)
        assert message in run["error"]["message"]
    assert len(notes(daemon, "boom")) == 3


def test_a_deploy_reloads_code_without_a_new_version_and_lets_a_running_function_finish(daemon):
    code = """
        import os, time
        from words import WORD

        def say(linger):
            if linger:
                open("entered", "w").close()
                while not os.path.exists("go"):
                    time.sleep(0.02)
            return WORD
    """
    daemon.write("jobs.py", code)
    daemon.write("words.py", "WORD = 'one'")
    daemon.start(
        say="steps: [{id: a, python: {call: 'jobs:say', args: {linger: '{{ input }}'}}}, return: '{{ steps.a }}']"
    )

    def said():
        run = daemon.wait(daemon.trigger("say", False), "completed")
        return run["output"], run["version"], run["attempts"]

    lingering = daemon.trigger("say", True)
    until((daemon.root / "entered").exists)
    assert said() == ("one", 1, 1)

    daemon.write("words.py", "WORD = 'two'")
    daemon.cli("deploy")
    assert said() == ("two", 1, 1)
    (daemon.root / "go").touch()
    finished = daemon.wait(lingering, "completed")
    assert (finished["output"], finished["attempts"]) == ("one", 1)
    assert said() == ("two", 1, 1)

    daemon.write("words.py", "WORD = 'six'")
    daemon.signal(signal.SIGHUP)
    until(lambda: said() == ("six", 1, 1), "the code to be reloaded")


def test_a_process_with_old_code_takes_no_call_that_waited_for_it(daemon):
    code = """
        import os, time
        def say():
            open("entered", "w").close()
            while not os.path.exists("go"):
                time.sleep(0.02)
            return WORD
        WORD = "%s"
    """
    daemon.write("jobs.py", code % "old")
    flow = "steps: [{id: a, python: 'jobs:say'}, return: '{{ steps.a }}']"
    daemon.start(fuseway="engine: {solo_workers: 1}", say=flow)
    first = daemon.trigger("say")
    until((daemon.root / "entered").exists)
    daemon.write("jobs.py", code % "new")
    daemon.cli("deploy")
    second = daemon.trigger("say")
    until(lambda: sum(one["runs"] for one in daemon.workers() if one["kind"] == "shared") == 2)
    (daemon.root / "go").touch()
    assert [daemon.wait(run, "completed")["output"] for run in (first, second)] == ["old", "new"]


def test_a_branch_calls_its_function_while_an_earlier_one_is_still_under_way(daemon):
    code = """
        import threading
        ENTERED, RELEASED = threading.Event(), threading.Event()
        def hold():
            ENTERED.set()
            return RELEASED.wait(20)
        def release():
            ENTERED.wait()
            RELEASED.set()
        def load():
            pass
    """
    daemon.write("jobs.py", code)
    daemon.start(
        both="""
            steps:
              - python: jobs:load
              - id: held
                for: [1, 2]
                concurrency: 2
                do:
                  - if: item == 1
                    then: [python: 'jobs:hold']
                    else: [wait: 100ms, python: 'jobs:release']
              - return: "{{ steps.held[0] }}"
        """
    )
    assert daemon.wait(daemon.trigger("both"), "completed")["output"] is True


def test_a_function_fails_with_its_own_code_and_is_retried_only_if_it_asks(daemon):
    code = """
        from fuseway import step
        def refuse(code, retry):
            raise step.Error(code, f"attempt {step.context().attempt}", fields={"card": "has expired"}, retry=retry)
    """
    daemon.write("bank.py", code)
    daemon.start(pay="steps: [python: {call: 'bank:refuse', args: '{{ input }}', retry: {attempts: 2, delay: 1ms}}]")
    given = [("declined", False), ("busy", True), ("child_failed", False)]
    errors = [daemon.wait(daemon.trigger("pay", {"code": code, "retry": retry}))["error"] for code, retry in given]
    assert [(error["code"], error["message"][:9]) for error in errors] == [
        ("declined", "attempt 1"),
        ("busy", "attempt 2"),
        ("action_failed", "attempt 1"),
    ]
    assert errors[0]["fields"] == [{"field": "card", "why": "has expired"}]


def test_runs_that_wait_for_a_partner_hold_no_process_and_branches_share_one(daemon, partner):
    code = """
        import os, threading
        MEETING = threading.Barrier(3)
        def meet():
            MEETING.wait()
            return os.getpid()
    """
    daemon.write("jobs.py", code)
    daemon.start(
        fuseway="engine: {solo_workers: 1}",
        slow="""
            steps:
              - {id: pids, for: [1, 2, 3], concurrency: 3, do: [python: 'jobs:meet']}
              - http: {url: PARTNER/slow, json: "{{ steps.pids }}"}
        """,
    )
    partner.hold("/slow")
    for _ in range(5):
        daemon.trigger("slow")
    pids = {pid for call in partner.wait("/slow", 5) for pid in call.json}
    assert [(one["pid"], one["runs"]) for one in daemon.workers() if one["kind"] == "solo"] == [(*pids, 0)]


def test_a_function_ends_with_its_run_s_worker_and_is_called_again_with_its_key(daemon):
    daemon.write("jobs.py", JOBS)
    daemon.start(hang="steps: [python: {call: 'jobs:hang', timeout: 5m}]")
    run = daemon.trigger("hang")
    until(lambda: (daemon.root / "hang").exists() and notes(daemon, "hang"))
    os.kill(next(one["pid"] for one in daemon.workers() if one["kind"] == "shared"), signal.SIGKILL)
    until(lambda: len(notes(daemon, "hang")) == 2)
    first, second = notes(daemon, "hang")
    assert first["key"] == second["key"] and daemon.run(run)["attempts"] == 2
    until(lambda: not any(map(alive, first["pids"])), "the first call to end")
    daemon.post(f"/api/runs/{run}/cancel")
    until(lambda: not any(map(alive, second["pids"])), "the second call to end")
