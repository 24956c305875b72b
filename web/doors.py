"""The doors for input: bare ASGI routes, because they are the host's hottest path."""

import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import ASGIApp, Receive, Scope, Send

from ..actors.actor import log
from ..actors.admission import Arrival, offer
from ..actors.catalog import Deployed
from ..actors.host import Host
from ..actors.hub import Hub
from ..actors.transitions import guarding
from ..engine.errors import Refusal
from ..engine.triggers import Door
from .incoming import Incoming
from .replies import Reply, expect_answer, internal_error, refused
from .senders import check_sender


class Doors:
    def __init__(self, host: Host, others: ASGIApp) -> None:
        self._host, self._others = host, others

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/hooks/"):
            return await self._others(scope, receive, send)
        if scope["method"] != "POST":
            refusal = Refusal(405, "method_not_allowed", "input is sent with POST")
            return await refused(refusal, {"allow": "POST"})(scope, receive, send)
        try:
            name = unicodedata.normalize("NFC", scope["path"].removeprefix("/hooks/").removesuffix("/"))
            reply = await self._hook(name, Incoming(scope, receive))
        except Refusal as refusal:
            reply = refused(refusal)
        except Exception:
            log.exception("a request to %r failed", scope["path"])
            reply = internal_error()
        return await reply(scope, receive, send)

    async def _hook(self, name: str, incoming: Incoming) -> Reply:
        deployed = self._host.hub.catalog.flows.get(name)
        if deployed is None or deployed.flow.on.webhook is None:
            raise Refusal(404, "not_found", f"no flow named '{name[:120]}' has a webhook trigger")
        webhook, limit = deployed.flow.on.webhook, deployed.limits.message_size
        check_sender(webhook.auth, incoming, name, beyond_loopback=self._host.deployer.beyond_loopback)
        with counting_oversize(self._host.hub, [deployed]):
            given = incoming.value(await incoming.raw(limit), limit)
        return Reply(
            {
                "run": await accept(
                    self._host, deployed, Arrival("webhook", given, incoming.context(), time.time()), webhook
                )
            },
            202,
        )


async def accept(host: Host, deployed: Deployed, arrival: Arrival, door: Door | None = None) -> str:
    """Gives the run's id, once the message is on disk."""
    accepted, answer = expect_answer()
    offer(host.hub, deployed, arrival, answer, door)
    run: str = await accepted
    return run


@contextmanager
def counting_oversize(hub: Hub, flows: list[Deployed]) -> Iterator[None]:
    """Counts a body that is refused for its size as a hit of `message_size`."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code == "msg_too_big":
            strictest = min(flows, key=lambda deployed: deployed.limits.message_size)
            hub.request(guarding.count_hits, strictest.record.name, {"message_size": 1})
        raise
