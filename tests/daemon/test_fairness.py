from support.waiting import until

GATE = """
    import pathlib, time

    def wait():
        while not pathlib.Path("open").exists():
            time.sleep(0.02)

    def answer():
        return 42
"""


def test_a_flow_that_fills_every_worker_starves_no_other(daemon, partner):
    daemon.write("gate.py", GATE)
    daemon.start(
        fuseway="engine: {solo_workers: 2}",
        greedy="steps: [python: 'gate:wait']",
        slow="steps: [http: PARTNER/slow]",
        modest="steps: [python: 'gate:answer']",
        quick="steps: [http: PARTNER/quick]",
    )
    partner.hold("/slow")
    for _ in range(20):
        daemon.trigger("greedy")
        daemon.trigger("slow")
    until(lambda: sum(worker["runs"] for worker in daemon.workers() if worker["kind"] == "solo") == 2)

    daemon.wait(daemon.trigger("modest"), "completed")
    daemon.wait(daemon.trigger("quick"), "completed")

    assert daemon.counts()["completed"] == 2
    (daemon.root / "open").touch()
    partner.release("/slow")
    assert daemon.settle()["completed"] == 42


def test_a_message_that_is_too_big_fails_its_step_and_is_counted(daemon):
    daemon.start(big="""steps: [emit: {event: e, data: "{{ 'x' * 262144 }}"}]""")
    assert daemon.wait(daemon.trigger("big"), "failed")["error"]["code"] == "msg_too_big"
    assert daemon.get("/api/flows/big")["guard_hits"] == {"message_size": 1}
