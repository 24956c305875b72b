"""Webhooks that came the short way. They go to the actors, and their answers come back, a batch at a time."""

import asyncio
from collections import deque
from functools import partial
from typing import Any

from ...actors.host import Host
from ...actors.ingress.offer import hand_over
from ...actors.state.catalog import Deployed
from ...engine.records.runs import Message
from ..base.incoming import Incoming
from .connection import Headers, Respond
from .routes import reply_to_failure
from .waiting import earlier_reply
from .webhooks import acknowledgement, admit, answer_webhook, find_webhook, has_provider

_Taken = tuple[Deployed, Message]
_QUIET_S = 0.002


class FastPath:
    def __init__(self, host: Host) -> None:
        self._host, self._loop = host, asyncio.get_running_loop()
        self._admitted: list[tuple[_Taken, Respond]] = []
        self._answered: deque[tuple[_Taken | None, Respond, Any, Exception | None]] = deque()
        self._woken, self._offered_at = False, 0.0
        self._held: set[asyncio.Task[None]] = set()

    def __call__(self, flow: str, query: bytes, headers: Headers, body: bytes, respond: Respond) -> None:
        try:
            incoming = Incoming(
                {"method": "POST", "raw_path": b"/hooks/" + flow.encode(), "headers": headers, "query_string": query}
            )
            deployed = find_webhook(self._host, flow, incoming)
            message = admit(self._host, deployed, incoming, body)
        except Exception as error:
            return self._answer(None, respond, None, error)
        if deployed.flow.responds:
            self._held.add(task := self._loop.create_task(self._hold(deployed, incoming, message, respond)))
            return task.add_done_callback(self._held.discard)
        if not self._admitted:
            self._loop.call_soon(self._offer_all)  # each wake of another thread costs more than a message
        return self._admitted.append(((deployed, message), respond))

    async def _hold(self, deployed: Deployed, incoming: Incoming, message: Message, respond: Respond) -> None:
        try:
            reply = await answer_webhook(self._host, deployed, incoming, message)
        except Exception as error:
            reply = reply_to_failure(self._host, error)
        respond(reply.status_code, reply.raw_headers, bytes(reply.body))

    def _offer_all(self) -> None:
        admitted, self._admitted = self._admitted, []
        before, self._offered_at = self._offered_at, self._loop.time()
        quiet = len(admitted) == 1 and self._offered_at - before > _QUIET_S
        for taken, respond in admitted:
            try:
                hand_over(self._host, taken[1], partial(self._answer, taken, respond), quiet=quiet)
            except Exception as error:
                self._answer(taken, respond, None, error)

    def _answer(self, taken: _Taken | None, respond: Respond, run: Any, error: Exception | None) -> None:
        """On any thread."""
        self._answered.append((taken, respond, run, error))
        if not (self._woken or self._loop.is_closed()):
            self._woken = True
            self._loop.call_soon_threadsafe(self._respond_to_all)

    def _respond_to_all(self) -> None:
        self._woken = False
        for _ in range(len(self._answered)):
            taken, respond, run, error = self._answered.popleft()
            if error:
                reply = reply_to_failure(self._host, error)
            else:
                assert taken
                deployed, message = taken
                if run == message.run and not has_provider(deployed):  # the usual answer, without the cost of a Reply
                    body = b'{"run":"%b"}' % run.encode()
                    respond(202, [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")], body)
                    continue
                earlier = earlier_reply(self._host, run) if (repeated := run != message.run) else None
                reply = earlier or acknowledgement(deployed, run, repeated=repeated)
            respond(reply.status_code, reply.raw_headers, bytes(reply.body))
