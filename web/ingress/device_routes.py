"""The routes for devices: their messages come in, and they collect their commands."""

import asyncio
import time
from contextlib import suppress
from itertools import chain, islice
from operator import itemgetter

from ...actors.host import Host
from ...actors.ingress.broadcast import Broadcast
from ...actors.state.catalog import Deployed
from ...actors.state.messages import Arrival
from ...engine.data.errors import Refusal
from ...engine.steps.device import read_device
from ...engine.triggers.device import Device
from ...storage.tables import device_commands
from ...storage.tables.device_commands import as_sent
from ..base.incoming import Incoming, counting_oversize
from ..base.replies import Reply, expect_answer
from .sender_auth import check_sender, check_signature, delivery_id

_LEASE_TIMEOUT_S = 0.5
_MOST_COMMANDS = 100
_Triggers = list[tuple[Deployed, Device]]


def _named(device: str) -> str:
    """Spelled as flows and the API spell it."""
    try:
        return read_device(device)
    except ValueError as error:
        raise Refusal(400, "bad_request", str(error)) from None


def _triggers_for(host: Host, device: str) -> _Triggers:
    beyond = host.deployer.beyond_loopback
    inbounds = [
        pair for pair in host.catalog.devices if pair[1].serves(device) and pair[1].takes_http(beyond_loopback=beyond)
    ]
    if not inbounds:
        raise Refusal(404, "not_found", f"no flow has a device trigger that takes '{device}' over HTTP")
    return inbounds


def _that_trust(host: Host, inbounds: _Triggers, incoming: Incoming, raw: bytes | None) -> _Triggers:
    """The triggers whose `auth` this request meets. Signatures are checked once `raw` is known."""
    trusting, refusals = [], []
    for deployed, inbound in inbounds:
        try:
            check_sender(inbound.auth, incoming, deployed.record.name, beyond_loopback=host.deployer.beyond_loopback)
            if raw is not None:
                check_signature(inbound.auth, incoming, raw, deployed.record.name)
            trusting.append((deployed, inbound))
        except Refusal as refusal:
            if refusal.status == 503:  # the message may be meant for this flow, so it must come again
                raise
            refusals.append(refusal)
    if not trusting:
        raise refusals[0]
    return trusting


async def take_message(host: Host, device: str, incoming: Incoming) -> Reply:
    device = _named(device)
    inbounds = _triggers_for(host, device)
    credentials = {inbound.auth.credential_header for _, inbound in inbounds if inbound.auth}
    inbounds = _that_trust(host, inbounds, incoming, None)
    limit = min(deployed.limits.message_size for deployed, _ in inbounds)
    with counting_oversize(host, [deployed for deployed, _ in inbounds]):
        raw = await incoming.raw(limit)
        inbounds = _that_trust(host, inbounds, incoming, raw)
        values = {charset: incoming.value(raw, limit, charset) for charset in {one.charset for _, one in inbounds}}
    one_a_flow = {deployed.record.name: (deployed, inbound) for deployed, inbound in reversed(inbounds)}
    inputs = []
    for flow, inbound in reversed(one_a_flow.values()):
        given, context = values[inbound.charset], {"device": device, **incoming.context(inbound, credentials)}
        own_id, parent = delivery_id(inbound.auth, incoming, given), incoming.headers.get("traceparent")
        arrival = Arrival("device", given, context, time.time(), raw, own_id, traceparent=parent)
        inputs.append((flow, arrival, inbound))
    accepted, answer = expect_answer()
    messages = Broadcast(host, inputs, answer).messages
    run_ids = await accepted
    duplicate = all(run != message.run for run, message in zip(run_ids, messages, strict=True))
    return Reply({"runs": run_ids, "duplicate": duplicate}, 202)


def check_device(host: Host, device: str, incoming: Incoming, *, needs_secret: bool = False) -> None:
    """If any of a device's triggers has a secret, an open one does not give its commands away."""
    inbounds = _triggers_for(host, _named(device))
    guarded = [(deployed, inbound) for deployed, inbound in inbounds if inbound.scheme]
    if needs_secret and not guarded:
        raise Refusal(401, "unauthorized", "send a valid token as 'Authorization: Bearer TOKEN'")
    _that_trust(host, guarded or inbounds, incoming, b"")


async def collect_commands(host: Host, device: str, incoming: Incoming) -> Reply:
    """Each is offered until the device confirms it, or its ttl passes. Any host offers those of all."""
    device = _named(device)
    check_device(host, device, incoming)
    due = await due_commands(host, device)
    if not (host.flags.stop or host.cluster.holding):
        due = sorted(chain(due, *(await host.cluster.ask_all("commands", device)).values()), key=itemgetter("at"))
    items = [as_sent(command) for command in due[:_MOST_COMMANDS]]
    return Reply({"items": items, "next": None}, headers={"cache-control": "no-store"})


async def due_commands(host: Host, device: str) -> list[device_commands.Command]:
    now, logs = time.time(), host.cluster.logs
    with host.store.reading() as tx:
        pending = (command for command in device_commands.pending(tx, device) if command["expires_at"] > now)
        due = list(islice(pending, _MOST_COMMANDS))
    if kept := [host.kept(logs[flow]) for flow in logs.keys() & {command["flow"] for command in due}]:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEASE_TIMEOUT_S):
                await asyncio.gather(*map(asyncio.wrap_future, kept), return_exceptions=True)
    due = [command for command in due if command["flow"] not in logs or logs[command["flow"]].is_leased()]
    return [] if host.flags.stop or host.cluster.holding else due


async def confirm_command(host: Host, device: str, command_id: str, incoming: Incoming) -> Reply:
    device = _named(device)
    check_device(host, device, incoming)
    confirmed = await close_command(host, device, command_id)
    if not confirmed:
        confirmed = any((await host.cluster.ask_all("confirm", device, command_id)).values())
    return Reply({"confirmed": confirmed})


async def close_command(host: Host, device: str, command_id: str) -> bool:
    with host.store.reading() as tx:
        numbers = [command["id"] for command in device_commands.pending(tx, device) if command["command"] == command_id]
    for number in numbers:
        await host.commands.confirm_command(device, number)
    return bool(numbers)
