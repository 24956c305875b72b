"""Makes a message of an input: its trigger, its identity and its key."""

from ....engine.data.errors import Refusal, StepError
from ....engine.data.units import format_time
from ....engine.data.values import Json, as_text, pack
from ....engine.expressions import Template
from ....engine.expressions.plain_scope import HOST_BUDGET, PlainScope
from ....engine.flows.batch import NEVER_GATHERED
from ....engine.flows.input_check import misfit
from ....engine.records.runs import Identity, Message
from ....engine.records.traces import Trace
from ....engine.triggers.device import Device
from ....engine.triggers.inbound import InboundTrigger
from ....storage.tables import dedupe
from ....storage.tables.dedupe import digest
from ....storage.tables.schedules import id_of
from ...state.catalog import Deployed
from ...state.messages import Arrival

_UNITS_PER_BYTE, _MOST_UNITS = 50, 10_000_000  # enough to spell and hash a whole message of the default size


def compose(
    run: str, deployed: Deployed, arrival: Arrival, inbound: InboundTrigger | None = None
) -> tuple[Message, Refusal | None]:
    """Gives the message, and the reason if its flow cannot take it."""
    trigger = {"kind": arrival.kind, "time": format_time(arrival.at), "late": False, **arrival.context}
    if arrival.kind == "device":  # one flow serves MQTT and HTTP
        trigger.setdefault("retained", False)
    patient = deployed.flow.root and isinstance(inbound, Device)
    packed = pack((arrival.given, trigger))
    message = Message(run, deployed.record.name, arrival.at, packed, patient=patient)
    if arrival.traceparent and deployed.settings.tracing:
        message = message._replace(trace=Trace.from_header(arrival.traceparent))
    unfit = misfit(deployed.flow, arrival.kind, arrival.given) if deployed.flow.input else None
    try:
        if identity := _identity(deployed, message, arrival, trigger, inbound):
            message = message._replace(identity=identity)
        if unfit:
            return message, unfit
        if deployed.flow.batch:
            group_of(message, deployed, arrival.given, trigger)  # so that its sender hears if that fails
        return keyed(message, deployed, arrival.given, trigger), None
    except Refusal as refusal:
        return message, unfit or refusal


def _identity(
    deployed: Deployed, message: Message, arrival: Arrival, trigger: Json, inbound: InboundTrigger | None
) -> Identity | None:
    own_id = arrival.sender_id
    if inbound and isinstance(inbound.identity, Template):
        own_id = _evaluate(inbound.identity, "identity", arrival.given, trigger, message, deployed) or own_id
    elif inbound and inbound.identity:
        own_id = digest(arrival.raw)
    if not isinstance(inbound, Device):
        if not (own_id and deployed.settings.retention.identities):
            return None
        return identity_for(deployed, arrival.kind, trigger.get("name"), own_id)
    if not own_id and isinstance(arrival.given, dict) and arrival.given.get("message_id") is not None:
        own_id = as_text(arrival.given["message_id"])
    window_s, device = deployed.limits.duplicate_window, trigger.get("device") or trigger.get("topic")
    if own_id:
        return Identity(digest(pack((device, own_id))), window_s, guard="duplicate_window")
    if arrival.packet:  # two equal readings are two messages, unless the broker says that one is a repeat
        number, redelivered = arrival.packet
        return Identity(digest(pack((device, number, arrival.raw))), window_s, "duplicate_window", redelivered, False)
    return None


def identity_for(deployed: Deployed, kind: str, name: str | None, own_id: str) -> Identity:
    return Identity(dedupe.identity(kind, name, own_id), deployed.settings.retention.identities)


def keyed(message: Message, deployed: Deployed, given: Json, trigger: Json) -> Message:
    if key := deployed.flow.key:
        return message._replace(key=digest(_evaluate(key, "key", given, trigger, message, deployed).encode()))
    if trigger["kind"] == "schedule":
        queueing = (schedule.summary() for schedule in deployed.flow.on.schedule if schedule.overlap == "queue")
        if trigger.get("name") in queueing:
            return message._replace(key=id_of(trigger["name"]))
    return message


def group_of(message: Message, deployed: Deployed, given: Json, trigger: Json) -> str:
    by = deployed.flow.batch and deployed.flow.batch.by
    return (
        _evaluate(by, "by", given, trigger, message, deployed) if by and trigger["kind"] not in NEVER_GATHERED else ""
    )


def scope_of(deployed: Deployed, given: Json, trigger: Json, at: float, size: int) -> PlainScope:
    names = {"input": given, "trigger": trigger, "config": deployed.settings.config}
    return PlainScope(names, at, budget=min(HOST_BUDGET + _UNITS_PER_BYTE * size, _MOST_UNITS))


def _evaluate(template: Template, name: str, given: Json, trigger: Json, message: Message, deployed: Deployed) -> str:
    try:
        value = template.render(scope_of(deployed, given, trigger, message.accepted_at, len(message.packed)))
    except StepError as failure:
        raise Refusal(400, failure.code, f"the flow's '{name}' cannot be worked out: {failure}") from None
    # A null identity names nothing, or all such messages would be taken for one.
    return "" if value is None else as_text(value)
