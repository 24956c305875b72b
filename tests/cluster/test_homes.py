"""Where runs go: spread over the hosts, or to their flow's home."""

from support.waiting import until

COUNTER = """
    on: {webhook: {}, timer: bell}
    labels: {given: "{{ input }}"}
    steps:
      - if: trigger.kind == 'timer'
        then: [http: {url: PARTNER/bell}, return: rung]
      - {id: count, memory: {add: total, value: 1}}
      - if: input == 'park'
        then: [timer: {name: bell, after: 1h}, wait: {signal: go}, timer: {name: bell, after: 1ms}]
      - return: "{{ steps.count }}"
"""


def own_runs(host, flow):
    return host.items("/api/runs", flow=flow, host=host.root.name)


def found(host, run, *statuses):
    """A run that is on its way between hosts is on none."""
    until(lambda: host.client.get(f"/api/runs/{run}").is_success, "the run to arrive")
    return host.wait(run, *statuses)


def test_a_flow_with_memory_has_one_home_waits_for_it_and_moves_with_all_that_it_keeps(fleet, partner):
    a = fleet.add("a", counter=COUNTER)
    until(lambda: a.get("/api/flows/counter")["home"] == "a", "a home")
    b = fleet.add("b")
    fleet.together()
    assert [found(b, host.hook("counter"))["output"] for host in (a, b)] == [1, 2]
    assert b.api("POST", "/hooks/counter", 200, headers={"Prefer": "wait=30"})["output"] == 3
    parked = found(b, b.hook("counter", "park"), "waiting")["id"]

    a.kill()
    waiting = [b.hook("counter") for _ in range(20)]
    a.start()
    assert sorted(found(a, run)["output"] for run in waiting) == list(range(5, 25))  # no key, so no order
    assert own_runs(b, "counter") == []

    fleet.together()
    assert b.post("/api/flows/counter/move", {"to": "b"}) == {"flow": "counter", "home": "b", "arrived": True}
    until(
        lambda: [run["id"] for run in b.items("/api/runs", label="given:park", host="b")] == [parked],
        "the label to move",
    )
    assert a.items("/api/runs", label="given:park", host="a") == []
    assert a.items("/api/flows/counter/memory")[0]["value"] == 24
    assert found(a, a.hook("counter"))["output"] == 25
    assert a.terminate() == 0
    b.post(f"/api/runs/{parked}/signals/go", expect=202)
    assert b.wait(parked, "completed")["output"] == 4
    partner.wait("/bell")

    assert b.post("/api/flows/counter/move", {"to": "a"}, 503)["error"]["code"] == "host_unreachable"
    assert b.api("DELETE", "/api/hosts/a") == {"forgotten": "a"}
    assert [host["name"] for host in b.items("/api/hosts")] == ["b"]
    assert b.items("/api/audit")[0]["action"] == "forget_host"


def test_inside_messages_are_spread_and_a_parent_hears_of_its_child_on_another_host(fleet, partner):
    files = {
        "sender": "steps: [emit: {event: work, each: '{{ range(100) | list }}'}]",
        "worker": "{on: {event: work}, steps: [http: {url: PARTNER/work, query: {n: '{{ input }}'}}]}",
        "parent": """
            steps:
              - {id: child, run_flow: {flow: child, input: "{{ 'x' * 700000 }}", wait: true}}
              - return: "{{ steps.child }}"
        """,
        "child": "{host: b, steps: [http: {url: PARTNER/child}, return: '{{ input | length }}']}",
    }
    hosts = a, b = [fleet.add(name, "limits: {message_size: 1MiB}", **files) for name in "ab"]
    fleet.together()
    a.trigger("sender")
    assert sorted(int(call.query["n"]) for call in partner.wait("/work", 100)) == list(range(100))
    assert all(own_runs(host, "worker") for host in hosts)

    partner.replies["/child"] = 404
    parent = a.wait(a.trigger("parent"), "failed")["id"]
    del partner.replies["/child"]
    b.post(f"/api/runs/{parent}/retry", {})
    assert a.wait(parent, "completed")["output"] == 700000
    assert [run["parent"] for run in own_runs(b, "child")] == [parent] and own_runs(a, "child") == []
    assert len({call.key for call in partner.to("/child")}) == 1 and len(partner.to("/work")) == 100


def test_an_open_batch_moves_with_its_flow_and_hears_of_failures_on_every_host(fleet):
    digest = """
        on: {webhook: {}, failure: {flow: bad}}
        batch: {size: 6, within: 1d}
        steps: [return: "{{ input | map(attribute='flow') | list }}"]
    """
    a = fleet.add("a", digest=digest, bad="steps: [fail: oh]")
    until(lambda: a.get("/api/flows/digest")["home"] == "a", "a home")
    b = fleet.add("b")
    fleet.together()

    def gathered(host, number):
        until(
            lambda: host.get("/api/flows/digest", host=host.root.name)["gathering"]["messages"] == number,
            "the messages",
        )

    ids = [host.hook("digest", {"flow": n}, headers={"Idempotency-Key": n}) for host, n in ((a, "1"), (b, "2"))]
    assert a.hook("digest", {"flow": "2"}, headers={"Idempotency-Key": "2"}) == ids[1]
    gathered(a, 2)
    b.trigger("bad")
    gathered(a, 3)
    closes_at = b.run(ids[1])["wakes_at"]
    assert a.post("/api/flows/digest/move", {"to": "b"})["arrived"]
    assert (a.run(ids[1])["wakes_at"], a.get("/api/status", host="a")["gathering"]) == (closes_at, {})
    a.trigger("bad")
    gathered(b, 4)
    b.hook("digest", {"flow": "5"})
    last = a.api("POST", "/hooks/digest", 200, json={"flow": "6"}, headers={"Prefer": "wait=30"})
    assert (last["run"], last["output"]) == (ids[0], ["1", "2", "bad", "bad", "5", "6"])
