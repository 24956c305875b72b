"""Devices over HTTP: their messages, readings and commands."""

import time

from support.waiting import until

STORE = "{root: true, on: {device: {match: 'pump-*'}}, limits: {LIMITS}, steps: [store: {values: '{{ input }}'}]}"
ORDER = """
    limits: {device_commands_per_minute: 3}
    steps:
      - command: {device: "{{ input.to }}", name: start, data: {speed: 2}, ttl: "{{ input.ttl | default('5m') }}"}
"""


def send(daemon, device, body, expect=202, **headers):
    return daemon.api("POST", f"/devices/{device}/messages", expect, json=body, headers=headers)


def readings(daemon, device):
    daemon.settle()
    return daemon.items(f"/api/devices/{device}/readings")


def test_a_repeat_has_the_same_device_and_id_within_the_window(daemon):
    daemon.start(keep=STORE.replace("LIMITS", "duplicate_window: 1h"))
    first = send(daemon, "pump-1", {"message_id": 0, "bar": 1})
    assert not first["duplicate"]
    assert not send(daemon, "pump-2", {"message_id": 0, "bar": 1})["duplicate"]
    assert [send(daemon, "pump-1", {"bar": 2})["duplicate"] for _ in range(2)] == [False, False]
    keyed = [send(daemon, "pump-1", {"bar": bar}, **{"Idempotency-Key": "k"}) for bar in (3, 4)]
    assert [reply["duplicate"] for reply in keyed] == [False, True]
    send(daemon, "fan-1", {}, 404)
    send(daemon, "pump-+", {}, 400)

    daemon.restart()

    assert send(daemon, "pump-1", {"message_id": 0, "bar": 9}) == {"runs": first["runs"], "duplicate": True}
    assert [reading["values"]["bar"] for reading in readings(daemon, "pump-1")] == [3, 2, 2, 1]
    assert daemon.get("/api/flows/keep")["guard_hits"] == {"duplicate_window": 2}
    assert [device["device"] for device in daemon.items("/api/devices")] == ["pump-1", "pump-2"]
    page = daemon.get("/api/devices/pump-1/readings", limit=3)
    assert daemon.get("/api/devices/pump-1/readings", cursor=page["next"])["items"][0]["values"]["bar"] == 1

    daemon.deploy("keep", STORE.replace("LIMITS", "duplicate_window: 300ms"))
    send(daemon, "pump-3", {"message_id": 1})
    until(lambda: not send(daemon, "pump-3", {"message_id": 1})["duplicate"], "repeats not to prolong the window")

    send(daemon, "pump-u\u0308", {"bar": 5})
    assert len(readings(daemon, "pump-\u00fc")) == 1


def test_an_old_message_is_late_in_a_root_flow_and_a_dead_letter_in_another(daemon):
    other = "{on: {device: {match: 'pump-*'}}, limits: {max_age: 100ms}, steps: [set: {n: 1}]}"
    daemon.start("--stopped", keep=STORE.replace("LIMITS", "max_age: 100ms"), other=other)
    assert len(send(daemon, "pump-1", {"bar": 1})["runs"]) == 2
    too_old = time.time() + 0.1
    until(lambda: time.time() > too_old)
    daemon.api("DELETE", "/api/stop")

    [reading] = readings(daemon, "pump-1")
    trigger = daemon.run(reading["run"])["trigger"]
    assert (reading["late"], trigger["late"], reading["at"]) == (True, True, trigger["time"])
    assert [(letter["flow"], letter["reason"]) for letter in daemon.items("/api/dead-letters")] == [
        ("other", "expired")
    ]

    daemon.deploy("keep", STORE.replace("LIMITS", ""))
    send(daemon, "pump-1", {"bar": 2})
    assert [reading["late"] for reading in readings(daemon, "pump-1")] == [False, True]


def test_commands_wait_for_their_device_within_their_ttl_and_its_rate(daemon):
    daemon.env["FUSEWAY_SECRET_PUMPS"] = "pump-token"
    door = "{on: {device: {match: 'pump-*', auth: {bearer: '{{ secrets.PUMPS }}'}}}, steps: [set: {n: 1}]}"
    daemon.start(door=door, order=ORDER, second=ORDER)
    for given in ({"to": "pump-1", "ttl": "10ms"}, {"to": "pump-1"}, {"to": "pump-1"}):
        daemon.wait(daemon.trigger("order", given), "completed")
    daemon.restart()
    assert daemon.wait(daemon.trigger("second", {"to": "pump-1"}), "failed")["error"]["code"] == "limit"
    assert daemon.get("/api/flows/second")["guard_hits"] == {"device_commands_per_minute": 1}
    daemon.wait(daemon.trigger("second", {"to": "pump-2"}), "completed")
    assert daemon.wait(daemon.trigger("order", {"to": "a/b"}), "failed")["error"]["code"] == "invalid_value"

    def statuses():
        return [command["status"] for command in daemon.items("/api/devices/pump-1/commands", status="all")]

    with daemon.client_for("pump-token") as pump, daemon.client_for() as stranger:
        path = "/devices/pump-1/commands"
        first, second = pump.get(path).json()["items"]
        assert (first["name"], first["data"], first["kind"]) == ("start", {"speed": 2}, "command")
        assert stranger.get(path).status_code == stranger.delete(f"{path}/{first['id']}").status_code == 401
        assert stranger.post("/devices/pump-1/messages").status_code == 401

        daemon.post("/api/stop", {"confirm": "STOP"})
        assert (pump.get(path).json()["items"], statuses()) == ([], ["held", "held", "expired"])
        daemon.api("DELETE", "/api/stop")

        assert [pump.delete(f"{path}/{first['id']}").json()["confirmed"] for _ in range(2)] == [True, False]
        assert pump.get(f"/api{path}").json()["items"] == [second]
        assert statuses() == ["pending", "delivered", "expired"]
