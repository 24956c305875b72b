"""Makes a message of an input, and offers outside input to its flow."""

import hashlib

from ..engine.errors import Refusal, StepError
from ..engine.expressions import Template
from ..engine.runs import Message
from ..engine.scopes import PlainScope
from ..engine.units import format_size, format_time
from ..engine.values import Json, as_text, pack
from .catalog import Deployed
from .hub import Hub
from .messages import Answer, Offer


def compose(
    hub: Hub, deployed: Deployed, given: Json, kind: str, context: dict[str, Json], now: float
) -> tuple[Message, Refusal | None]:
    """Gives the message, and the reason if its flow cannot take it."""
    trigger = {"kind": kind, "time": format_time(now), "late": False, **context}
    message = Message(hub.run_ids.new(now), deployed.record.name, now, pack((given, trigger)))
    try:
        return keyed(message, deployed, given, trigger), None
    except Refusal as refusal:
        return message, refusal


def keyed(message: Message, deployed: Deployed, given: Json, trigger: Json) -> Message:
    key = deployed.flow.key
    return message._replace(key=_evaluate(key, "key", given, trigger, message.accepted_at)) if key else message


def _evaluate(template: Template, name: str, given: Json, trigger: Json, now: float) -> str:
    try:
        return digest(as_text(template.render(PlainScope({"input": given, "trigger": trigger}, now))).encode())
    except StepError as failure:
        raise Refusal(400, failure.code, f"the flow's '{name}' cannot be worked out: {failure}") from None


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def check_open(hub: Hub) -> None:
    if hub.closing:
        raise Refusal(503, "shutting_down", "the host is shutting down; send this again later")
    if hub.store_full:
        most = format_size(hub.catalog.settings.retention.max_size)
        raise Refusal(503, "store_full", f"the store has reached its {most}; send this again later")


def offer(
    hub: Hub, deployed: Deployed, given: Json, kind: str, context: dict[str, Json], now: float, answer: Answer
) -> None:
    check_open(hub)
    message, refusal = compose(hub, deployed, given, kind, context, now)
    if refusal:
        raise refusal
    hub.tell_flow(message.flow, Offer(message, answer))
