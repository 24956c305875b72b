"""One connection to NATS: the workspace's buckets, its work queue, and questions between hosts."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js import api
from nats.js.errors import APIError, KeyNotFoundError, NotFoundError
from nats.js.kv import KeyValue

from ...engine.data.errors import StepError
from ...engine.data.values import pack, unpack
from ...engine.expressions.plain_scope import PlainScope
from ...engine.settings.cluster import ClusterSettings
from ..base.actor import log
from ..base.secrets import find_secret
from ..base.tls import client_context
from ..transitions.cluster.inbox import ENVELOPE_MEMORY_S
from .log_stream import LogStream

Unanswered = (NatsError, OSError)
"""After one of these, the request may or may not have taken effect."""
TIMEOUT_S = 2
REDELIVERY_S = 3
RECENT_S = 2 * 3600
_LARGE_BYTES, _CHUNK_BYTES = 512 * 1024, 128 * 1024
_HEADER_BYTES = 512  # they count towards max_payload, and the server hangs up on more
_STREAMS, _STREAM_BYTES = 8, 1024**3
_MOST_ENVELOPES = 10_000_000
_NOT_CLUSTERED, _NAME_IN_USE, _NEEDS_MAX_BYTES = 10074, 10058, 10113
_TOO_FEW_SERVERS = (10005, 10023)
_WRONG_REVISION = (10071, 10164)


def cause_of(error: Exception, reported: Exception | None = None) -> str:
    """A request that the account may not make only times out. The server reports why apart from it."""
    if isinstance(error, TimeoutError) and "permissions violation" in str(reported).lower():
        return str(reported)
    if isinstance(error, APIError) and error.description:
        return f"NATS says: {error.description}"
    return str(error) or type(error).__name__


class Entry(NamedTuple):
    value: Any
    revision: int


class Bucket:
    """Reads go to the leader, so they are never stale."""

    def __init__(self, jetstream: "JetStream", name: str) -> None:
        self.name, self._jetstream = name, jetstream
        self.stream, self.subjects = f"KV_{name}", f"$KV.{name}.>"
        self._kv = KeyValue(name, self.stream, f"$KV.{name}.", jetstream.js, direct=False)

    async def get(self, key: str) -> Entry:
        try:
            entry = await self._kv.get(key)
        except KeyNotFoundError:
            return Entry(None, 0)
        return Entry(await self._jetstream.unwrap(entry.value or b""), entry.revision or 0)

    async def put(self, key: str, value: Any) -> None:
        await self._kv.put(key, await self._jetstream.wrap(value))

    async def swap(self, key: str, value: Any, revision: int) -> bool:
        """False if the key is no longer at that revision. Revision 0 means absent."""
        subject, data = f"$KV.{self.name}.{key}", await self._jetstream.wrap(value)
        return bool(await self._jetstream.publish_after(subject, revision, data, f"after {revision}" * bool(revision)))

    async def change(self, key: str, decide: Callable[[Any], Any], *, likely_absent: bool = False) -> Any:
        """Replaces the value with what `decide` makes of it, atomically. Gives the value that stands."""
        entry = Entry(None, 0) if likely_absent else await self.get(key)
        while (new := decide(entry.value)) != entry.value and not await self.swap(key, new, entry.revision):
            entry = await self.get(key)
        return new

    async def since(self, revision: int) -> AsyncIterator[Entry]:
        """The latest value of each key that has changed after this revision."""
        while True:
            try:
                found = await self._jetstream.js.get_msg(self.stream, revision + 1, self.subjects, next=True)
            except NotFoundError as error:
                if error.err_code != 10037:  # no such message; any other means no such bucket
                    raise
                return
            revision = found.seq or 0
            yield Entry(await self._jetstream.unwrap(found.data or b""), revision)


class JetStream:
    def __init__(self, settings: ClusterSettings) -> None:
        self._settings, self.client = settings, Client()
        self.js = self.client.jetstream(timeout=TIMEOUT_S)
        self.stream, self._root = f"fuseway_{settings.workspace}", f"fuseway.{settings.workspace}"
        # A workspace's name may hold _ and -, so the bucket's own name goes first, where it cannot be confused.
        self.state, self.counters, self.hosts, self.claims, self.recent = (
            Bucket(self, f"fuseway-{name}-{settings.workspace}")
            for name in ("state", "counters", "hosts", "claims", "recent")
        )
        self._large = f"fuseway-large-{settings.workspace}"
        self.logs = LogStream(self, settings.workspace)
        self.last_error: Exception | None = None

    async def connect(self, url: str, host: str, folder: Path) -> None:
        """The client never reconnects by itself: it would send stale requests from its buffer."""

        async def note(error: Exception) -> None:
            self.last_error = error

        settings, options = self._settings, dict[str, Any]()
        if (credentials := settings.credentials) and credentials.file:
            options["user_credentials"] = str(folder / credentials.file)
        elif credentials:
            try:
                scope = PlainScope({}, 0, find_secret)
                options = {name: secret.render(scope) for name, secret in credentials if secret}
            except StepError as failure:
                raise NatsError(str(failure)) from None
        if url.startswith("tls:") or settings.ca_file or settings.cert_file:
            options["tls"] = client_context(settings.ca_file, settings.cert_file, settings.key_file, folder)
        try:
            async with asyncio.timeout(2 * TIMEOUT_S):
                await self.client.connect(
                    url,
                    name=f"fuseway {host}",
                    error_cb=note,
                    allow_reconnect=False,
                    connect_timeout=TIMEOUT_S,
                    ping_interval=1,
                    max_outstanding_pings=3,
                    **options,
                )
        except Unanswered as error:
            if self.client._server_info.get("tls_verify"):  # it may only hang up, without saying why
                advice = "check" if settings.cert_file else "set"
                why = f"{cause_of(self.last_error or error)}; the server asks for a client certificate"
                self.last_error = NatsError(f"{why}, so {advice} cluster.cert_file")
            raise
        if "tls" in options and not self.client._server_info.get("tls_required"):
            raise NatsError("the server does not require TLS")

    async def close(self) -> None:
        with suppress(Exception):
            async with asyncio.timeout(1):
                await self.client.close()

    @property
    def most_bytes(self) -> int:
        """The largest payload that may be published, with room left for its headers."""
        return min(self.client.max_payload - _HEADER_BYTES, _LARGE_BYTES)

    async def provision(self) -> None:
        """Makes what is missing, and leaves alone what an operator may have tuned."""
        present = {info.config.name for info in await self.js.streams_info()}
        ages = {self.claims: ENVELOPE_MEMORY_S, self.recent: RECENT_S}
        for bucket in (self.hosts, self.state, self.counters, self.claims, self.recent):
            if bucket.stream not in present:
                config = api.KeyValueConfig(bucket.name, history=1, ttl=ages.get(bucket), direct=False)
                await self._make(partial(self.js.create_key_value, config))
        if f"OBJ_{self._large}" not in present:
            await self._make(partial(self.js.create_object_store, self._large))
        if self.stream not in present:
            queue = api.StreamConfig(
                name=self.stream,
                subjects=[f"{self._root}.to.>"],
                retention=api.RetentionPolicy.WORK_QUEUE,
                discard=api.DiscardPolicy.NEW,
                max_msgs=_MOST_ENVELOPES,
            )
            await self.make_stream(queue)

    async def make_stream(self, config: api.StreamConfig) -> None:
        """Chooses its replicas and max_bytes. A stream of that name that exists is left as it is."""
        await self._make(lambda replicas, **size: self.js.add_stream(config, num_replicas=replicas, **size))

    async def _make(self, make: Callable[..., Awaitable[object]]) -> None:
        """Three copies, or one on each server where there are fewer. A server that is only down is waited for."""
        chosen, size = self._settings.replicas, self._settings.max_bytes
        replicas, needs_size = chosen or 3, False
        while True:
            try:
                most = size or (await self._share_of_account(replicas) if needs_size else None)
                await make(replicas=replicas, **({"max_bytes": most} if most else {}))
                return
            except APIError as error:
                code = error.err_code
                if code == _NAME_IN_USE:
                    return
                if code == _NEEDS_MAX_BYTES and not needs_size:
                    needs_size = True
                elif code == _NOT_CLUSTERED and not chosen and replicas > 1:
                    replicas = 1
                elif code in _TOO_FEW_SERVERS and not chosen and replicas == 3 and _is_only_too_few(error):
                    replicas = 2
                else:
                    raise

    async def _share_of_account(self, replicas: int) -> int:
        account = await self.js.account_info()
        tier = (account.tiers or {}).get(f"R{replicas}")
        limits = tier.limits if tier else account.limits
        share = limits.max_storage // (_STREAMS * (1 if tier else replicas))
        return min(most for most in (share, limits.storage_max_stream_bytes, _STREAM_BYTES) if most > 0)

    def subject(self, host: str | None) -> str:
        return f"{self._root}.to.host.{host}" if host else f"{self._root}.to.any"

    async def publish_after(self, subject: str, last: int, data: bytes, turn: str) -> int | None:
        """Gives the new sequence, or None if `last` is not the subject's last. `turn` names that place."""
        headers = {api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(last)}
        if turn:
            # NATS 2.9 checks a sequence before it replicates, so two in flight both pass. An id is checked after.
            headers[api.Header.MSG_ID.value] = turn
        try:
            ack = await self.js.publish(subject, data, headers=headers)
        except APIError as error:
            if error.err_code not in _WRONG_REVISION:
                raise
            return None
        return None if ack.duplicate else ack.seq

    async def wrap(self, value: Any) -> bytes:
        """A large value travels in the object store, and the message only names it."""
        if len(packed := pack(value)) < self.most_bytes:
            return b"=" + packed
        name = uuid.uuid4().hex
        meta = api.ObjectMeta(options=api.ObjectMetaOptions(max_chunk_size=min(self.most_bytes, _CHUNK_BYTES)))
        await (await self.js.object_store(self._large)).put(name, packed, meta)
        return b"@" + name.encode()

    async def unwrap(self, data: bytes) -> Any:
        if data[:1] != b"@":
            return unpack(data[1:])
        async with asyncio.timeout(60):
            return unpack((await (await self.js.object_store(self._large)).get(data[1:].decode())).data or b"")

    async def discard(self, data: bytes) -> None:
        if data[:1] == b"@":
            await (await self.js.object_store(self._large)).delete(data[1:].decode())

    async def ask(self, host: str, question: str, *arguments: Any, timeout_s: float = 1) -> Any:
        asked = await self.wrap((question, arguments))
        reply = await self.client.request(f"{self._root}.ask.{host}", asked, timeout_s)
        answer = await self.unwrap(reply.data)
        await self.discard(reply.data)
        return answer

    async def answer(self, host: str, answers: dict[str, Callable[..., Awaitable[Any]]]) -> None:
        answering: set[asyncio.Task[None]] = set()

        async def reply(message: Msg) -> None:
            try:
                question, arguments = await self.unwrap(message.data)
                await self.discard(message.data)
                await message.respond(await self.wrap(await answers[question](*arguments)))
            except Unanswered:
                pass  # the asker's timeout ends
            except Exception:
                log.exception("another host's question could not be answered")

        async def asked(message: Msg) -> None:
            answering.add(task := asyncio.create_task(reply(message)))
            task.add_done_callback(answering.discard)

        await self.client.subscribe(f"{self._root}.ask.{host}", cb=asked)


def _is_only_too_few(error: APIError) -> bool:
    """Any other reason, such as a peer that is offline or has no room, follows a comma."""
    return "," not in (error.description or "")
