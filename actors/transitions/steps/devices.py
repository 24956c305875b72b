"""`store`, `command` and `publish`"""

from ....engine.data.errors import StepError
from ....engine.data.topics import is_topic
from ....engine.data.units import format_time
from ....engine.data.values import Json
from ....engine.guards.window import MINUTE_S, SlidingWindow
from ....storage.layout import Table
from ....storage.tables import device_commands, readings
from ....storage.tables.deadlines import Deadline
from ...writer.commit import Commit
from ..lifecycle.step_request import Effect
from ..reporting import events

_FORGET_AFTER_S = MINUTE_S + 1


def store(effect: Effect, *, device: str, values: Json, at: float, late: bool) -> Json:
    commit = effect.commit
    reading = {"at": at, "values": values, "late": late, "flow": effect.run.flow, "run": effect.run.id}
    commit.retain("readings", readings.put(commit.tx, device, commit.new_id(), reading))
    return {"output": {"device": device, "at": format_time(at), "late": late}}


def command(effect: Effect, *, ttl_s: float, allowed: bool | None = None, **command: Json) -> Json:
    device = command["device"]
    if why := _past_limit(effect, device, allowed, "command", "commands a minute for one device"):
        raise StepError("limit", f"the command was not sent to {device}: {why}")
    stored = _post(effect, command, ttl_s)
    return {"output": {"id": command["command"], "device": device, "expires_at": format_time(stored["expires_at"])}}


def publish(effect: Effect, *, ttl_s: float, allowed: bool | None = None, **message: Json) -> Json:
    commit, device, topic = effect.commit, message["device"], message["topic"]
    if why := _past_limit(effect, device, allowed, "publish", "messages a minute on one topic"):
        raise StepError("limit", f"nothing was published on {topic}: {why}")
    stored = _post(effect, message, ttl_s)
    if ttl_s < _FORGET_AFTER_S:  # its own deadline comes too soon to forget the topic
        commit.set_deadline(Deadline(commit.now + _FORGET_AFTER_S, "command", (device, str(stored["id"]))))
    return {"output": {"id": message["command"], "topic": topic, "expires_at": format_time(stored["expires_at"])}}


def _window(commit: Commit, device: str) -> SlidingWindow:
    return SlidingWindow(commit.tx.load(Table.DEVICE_RATES, device.encode(), ()))


def _past_limit(effect: Effect, device: str, allowed: bool | None, kind: str, counted: str) -> str | None:
    """Counts one more, or says why not. `allowed` is the cluster's word on the limit."""
    commit, flow, limit = effect.commit, effect.run.flow, effect.limits.device_commands_per_minute
    window = _window(commit, device)
    if (window.is_full(commit.now, limit) and not allowed) or allowed is False:
        events.hit(commit, flow, "device_commands_per_minute", effect.step)
        why = f"more than {limit} {counted} (device_commands_per_minute)"
        events.alert(commit, "effect_throttled", flow, f"{flow} was refused: {why}", subject=kind)
        return why
    window.add(commit.now)
    commit.tx.save(Table.DEVICE_RATES, device.encode(), window.saved())
    return None


def _post(effect: Effect, command: dict[str, Json], ttl_s: float) -> device_commands.Command:
    commit, run = effect.commit, effect.run
    expires_at = commit.now + ttl_s
    facts = {"at": commit.now, "expires_at": expires_at, "status": "pending", "flow": run.flow, "run": run.id}
    return queue(commit, command | facts)


def queue(commit: Commit, command: device_commands.Command) -> device_commands.Command:
    stored = device_commands.add(commit.tx, command)
    commit.set_deadline(Deadline(command["expires_at"], "command", (command["device"], str(stored["id"]))))
    commit.after(commit.mail.mqtt.wake)
    return stored


def delivered(commit: Commit, device: str, number: int) -> None:
    device_commands.close(commit.tx, device, number, "delivered")


def expire_command(commit: Commit, device: str, number: str) -> None:
    if expired := device_commands.close(commit.tx, device, int(number), "expired"):
        commit.count("commands_expired", expired["flow"])
        report(commit, expired, "command_expired", "a {}'s ttl passed before its delivery was confirmed")
    if is_topic(device) and not _window(commit, device).is_full(commit.now, 1):  # data can make topics without end
        commit.tx.delete(Table.DEVICE_RATES, device.encode())


def report(commit: Commit, command: device_commands.Command, event: str, message: str) -> None:
    """The first {} of `message` stands for what it is."""
    noun, key = ("message", "topic") if is_topic(command["device"]) else ("command", "device")
    events.event(commit, command["flow"], event, message.replace("{}", noun, 1), quiet_s=60, **{key: command[key]})
