"""`POST /hooks/{flow}`"""

import time

from starlette.responses import Response

from ...actors.host import Host
from ...actors.ingress.offer import admitted, check_size, hand_over
from ...actors.state.catalog import Deployed
from ...actors.state.messages import Arrival
from ...engine.data.errors import Refusal
from ...engine.records.runs import Message
from ..base.incoming import Incoming, counting_oversize
from ..base.replies import Reply, expect_answer, wrong_method
from .providers import PROVIDERS, answer_signed_handshake, answer_unsigned_handshake, take_client_state
from .sender_auth import check_sender, check_signature, delivery_id, secret_of
from .waiting import awaited_reply

_REPEATED = {"idempotent-replayed": "true"}


def find_webhook(host: Host, name: str, incoming: Incoming) -> Deployed:
    """Refuses all that can be refused before the body is read."""
    deployed = host.catalog.flows.get(name)
    if deployed is None or deployed.flow.on.webhook is None:
        raise Refusal(404, "not_found", f"no flow named '{name[:120]}' has a webhook trigger")
    webhook = deployed.flow.on.webhook
    if incoming.method not in webhook.methods and not (webhook.scheme == "meta" and incoming.method == "GET"):
        raise wrong_method(", ".join(webhook.methods))
    check_sender(webhook.auth, incoming, name, beyond_loopback=host.deployer.beyond_loopback)
    return deployed


def admit(host: Host, deployed: Deployed, incoming: Incoming, raw: bytes) -> Message:
    inbound, limit = deployed.flow.on.webhook, deployed.limits.message_size
    assert inbound
    auth, flow, provider = inbound.auth, deployed.record.name, PROVIDERS.get(inbound.scheme)
    with counting_oversize(host, [deployed]):
        check_size(len(raw), limit)
        if auth and provider:
            answer_unsigned_handshake(auth, incoming, raw, flow)
        check_signature(auth, incoming, raw, flow, host.catalog.settings.public_url)
        given = incoming.value(raw, limit, inbound.charset)
    if auth and provider:
        answer_signed_handshake(auth, given, flow)
        if auth.graph:
            take_client_state(given, secret_of(auth.graph, flow))
        elif auth.slack and isinstance(given, dict):
            given.pop("token", None)  # the app's older credential, which Slack still sends
    own_id = (provider and provider.delivery_id(incoming.headers, given, raw)) or delivery_id(auth, incoming, given)
    # Without a body the query is the payload, or `identity: payload` would take all GETs for one.
    payload = raw if raw or incoming.method == "POST" else incoming.query_string
    parent = incoming.headers.get("traceparent")
    arrival = Arrival("webhook", given, incoming.context(inbound), time.time(), payload, own_id, None, parent)
    return admitted(host, deployed, arrival, inbound)


def has_provider(deployed: Deployed) -> bool:
    return (webhook := deployed.flow.on.webhook) is not None and webhook.scheme in PROVIDERS


def acknowledgement(deployed: Deployed, run: str, *, repeated: bool) -> Response:
    assert deployed.flow.on.webhook
    provider, headers = PROVIDERS.get(deployed.flow.on.webhook.scheme), _REPEATED if repeated else {}
    if provider and provider.body is not None:
        return Response(provider.body, provider.status, headers | {"fuseway-run": run}, provider.media_type)
    return Reply({"run": run}, provider.status if provider else 202, headers)


async def take_webhook(host: Host, name: str, incoming: Incoming) -> Response:
    deployed = find_webhook(host, name, incoming)
    with counting_oversize(host, [deployed]):
        raw = await incoming.raw(deployed.limits.message_size)
    return await answer_webhook(host, deployed, incoming, admit(host, deployed, incoming, raw))


async def answer_webhook(host: Host, deployed: Deployed, incoming: Incoming, message: Message) -> Response:
    accepted, answer = expect_answer()
    hand_over(host, message, answer)
    run_id = await accepted
    repeated = run_id != message.run
    reply = await awaited_reply(host, deployed.flow, run_id, incoming.headers.get("prefer", ""), repeated=repeated)
    return reply or acknowledgement(deployed, run_id, repeated=repeated)
