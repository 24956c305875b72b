"""The stream that holds the logs of replicated flows, one subject for each."""

from typing import Any, NamedTuple, Protocol

from nats.errors import Error as NatsError
from nats.js import JetStreamContext, api
from nats.js.errors import NotFoundError

from ...storage.tables.dedupe import digest

_NO_SUCH_STREAM, _NO_SUCH_MESSAGE = 10059, 10037
_DUPLICATE_WINDOW_S = 30


class DamagedIndex(NatsError):
    pass


class Stored(NamedTuple):
    sequence: int
    data: bytes


class _Link(Protocol):
    js: JetStreamContext

    async def make_stream(self, config: api.StreamConfig) -> None: ...
    async def publish_after(self, subject: str, last: int, data: bytes, turn: str) -> int | None: ...


class LogStream:
    """It is made when it is first read, so a cluster without replicated flows has none."""

    def __init__(self, jetstream: _Link, workspace: str) -> None:
        self.name, self._root = f"fuseway-log-{workspace}", f"fuseway.{workspace}.log"
        self._jetstream = jetstream

    def _subject(self, flow: str) -> str:
        return f"{self._root}.{digest(flow.encode())}"

    async def append(self, flow: str, after: int, data: bytes) -> int | None:
        """Gives the new sequence, or None if `after` is not the log's last. That of an empty log is 0."""
        subject = self._subject(flow)
        return await self._jetstream.publish_after(subject, after, data, f"{subject[-32:]} after {after}")

    async def last(self, flow: str) -> Stored | None:
        """NATS 2.9 can lose a subject from its index. Such a log must not pass for an empty one, and be begun anew."""
        found = await self._get(subject=self._subject(flow))
        if found is None and await self.next(flow, 0) and not (found := await self._get(subject=self._subject(flow))):
            raise DamagedIndex(f"the server that leads {self.name} cannot find entries that it holds; stop that server")
        return found

    async def next(self, flow: str, after: int) -> Stored | None:
        return await self._get(seq=after + 1, subject=self._subject(flow), next=True)

    async def trim(self, flow: str, first: int) -> None:
        await self._jetstream.js.purge_stream(self.name, seq=first, subject=self._subject(flow))

    async def _get(self, **wanted: Any) -> Stored | None:
        try:
            found = await self._jetstream.js.get_msg(self.name, **wanted)
        except NotFoundError as error:
            if error.err_code == _NO_SUCH_STREAM:
                config = api.StreamConfig(self.name, subjects=[f"{self._root}.*"], duplicate_window=_DUPLICATE_WINDOW_S)
                config.discard = api.DiscardPolicy.NEW
                await self._jetstream.make_stream(config)
                return await self._get(**wanted)
            if error.err_code != _NO_SUCH_MESSAGE:
                raise
            return None
        return Stored(found.seq or 0, found.data or b"")
