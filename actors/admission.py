"""Makes a message of outside input, and offers it to its flow."""

from ..engine.errors import Refusal
from ..engine.runs import Message
from ..engine.units import format_time
from ..engine.values import Json, pack
from .catalog import Deployed
from .hub import Hub
from .messages import Answer, Offer


def offer(
    hub: Hub, deployed: Deployed, given: Json, kind: str, context: dict[str, Json], now: float, answer: Answer
) -> None:
    if hub.closing:
        raise Refusal(503, "shutting_down", "the host is shutting down; send this again later")
    trigger = {"kind": kind, "time": format_time(now), "late": False, **context}
    message = Message(hub.run_ids.new(now), deployed.record.name, now, pack((given, trigger)))
    hub.flow_mailbox(message.flow).post(Offer(message, answer))
