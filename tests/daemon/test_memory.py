"""A flow's durable memory."""

from support.waiting import until

ADD = "steps: [{id: sum, memory: {add: total, value: '{{ input }}'}}, return: '{{ steps.sum }}']"
NOTES = """
    steps:
      - memory: {set: kept, value: {big: 123456789012345678901234567890}}
      - memory: {set: brief, value: 1, ttl: 50ms}
      - memory: {set: renewed, value: 1, ttl: 50ms}
      - memory: {set: renewed, value: 2}
      - memory: {set: gone, value: 3}
      - {id: gone, memory: {delete: gone}}
      - wait: 100ms
      - {id: brief, memory: {get: brief, default: expired}}
      - {id: total, memory: {get: total}}
      - return: "{{ [steps.gone, steps.brief, steps.total] }}"
"""


def remembered(daemon, flow):
    return {entry["key"]: entry["value"] for entry in daemon.items(f"/api/flows/{flow}/memory")}


def test_memory_adds_atomically_expires_belongs_to_its_flow_and_outlives_a_crash(daemon):
    daemon.start(add=ADD, notes=NOTES)
    daemon.post("/api/flows/add/pause")
    runs = [daemon.trigger("add", 1) for _ in range(40)]
    daemon.post("/api/flows/add/resume")
    until(lambda: daemon.counts()["completed"] == 40)
    assert sorted(daemon.run(run)["output"] for run in runs) == list(range(1, 41))
    for wrong in ("1", True, None):
        assert daemon.wait(daemon.trigger("add", wrong), "failed")["error"]["code"] == "invalid_value"
    assert daemon.wait(daemon.trigger("notes"), "completed")["output"] == [3, "expired", None]

    daemon.restart()

    assert remembered(daemon, "notes") == {"kept": {"big": 123456789012345678901234567890}, "renewed": 2}
    assert daemon.api("DELETE", "/api/flows/notes/memory", params={"key": "kept"}) == {"purged": 1}
    assert remembered(daemon, "notes") == {"renewed": 2}
    assert daemon.api("DELETE", "/api/flows/notes/memory") == {"purged": 1}
    assert (remembered(daemon, "notes"), remembered(daemon, "add")) == ({}, {"total": 40})
