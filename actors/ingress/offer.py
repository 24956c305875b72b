"""Offers outside input to its flow."""

from ...engine.data.errors import Refusal
from ...engine.data.units import format_size
from ...engine.records.runs import Message
from ...engine.triggers.inbound import InboundTrigger
from ...storage.tables import dedupe
from ..state.catalog import Deployed
from ..state.context import HostContext
from ..state.messages import Answer, Arrival, Job, Offer
from ..transitions.intake import accept
from ..transitions.intake.compose import compose
from ..transitions.reporting import events


def check_open(host: HostContext) -> None:
    if host.flags.closing:
        raise Refusal(503, "shutting_down", "the host is shutting down; send this again later")
    if host.flags.store_full:
        most = format_size(host.catalog.settings.retention.max_size)
        raise Refusal(503, "store_full", f"the store has reached its {most}; send this again later")


def check_size(size: int, limit: int, what: str = "the body") -> None:
    if size > limit:
        raise Refusal(413, "msg_too_big", f"{what} is larger than the {format_size(limit)} allowed")


def hand_over(host: HostContext, message: Message, answer: Answer, *, quiet: bool = False) -> None:
    """The answer is the message's run, or the first run if the message is a repeat."""
    if host.cluster.replicates(host.catalog.known[message.flow]):
        host.cluster.pass_on(message, None, answer)
    else:
        take_here(host, message, None, answer, quiet=quiet)


def keep(host: HostContext, message: Message, refusal: Refusal, answer: Answer) -> None:
    """Makes a dead letter of input whose sender cannot be asked to send it again."""
    if host.cluster.replicates(host.catalog.known[message.flow]):
        host.cluster.pass_on(message, refusal, answer)
    else:
        take_here(host, message, refusal, answer)


def take_here(
    host: HostContext, message: Message, refusal: Refusal | None, answer: Answer, *, quiet: bool = False
) -> None:
    if refusal:
        host.mail.writer.post(Job(accept.keep_refused, (message, refusal), answer, refusable=True))
    # Known here, it meets no guard: a repeat is acknowledged even by a flow that is full.
    elif message.identity and (first := _first(host, message)):
        host.mail.writer.post(Job(events.repeat, (message,), lambda *_: answer(first.run, None), refusable=True))
    elif quiet:
        host.mail.flow(message.flow).deliver(Offer(message, answer))
    else:
        host.mail.tell_flow(message.flow, Offer(message, answer))


def _first(host: HostContext, message: Message) -> dedupe.Seen | None:
    if not (message.identity and message.identity.may_repeat):
        return None
    with host.store.reading() as tx:
        return dedupe.get(tx, message.flow, message.identity.digest, message.accepted_at)


def admitted(host: HostContext, deployed: Deployed, arrival: Arrival, inbound: InboundTrigger | None = None) -> Message:
    check_open(host)
    message, refusal = compose(host.run_ids.new(arrival.at), deployed, arrival, inbound)
    if refusal and not (refusal.status == 422 and _first(host, message)):  # the schema may be newer than the first
        raise refusal
    return message


def offer(
    host: HostContext, deployed: Deployed, arrival: Arrival, answer: Answer, inbound: InboundTrigger | None = None
) -> Message:
    hand_over(host, message := admitted(host, deployed, arrival, inbound), answer)
    return message
