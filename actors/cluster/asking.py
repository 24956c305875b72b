"""Questions to other hosts. None is waited for once its heartbeats have stopped."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from ...engine.data.errors import Refusal
from ..state.context import HostContext
from .service import Service

Call = Callable[..., Awaitable[Any]]
"""Gives its first argument the connection."""
_LOOK_S = 0.1


class Asking(Service):
    def __init__(self, context: HostContext, call: Call) -> None:
        super().__init__(context)
        self.call = call

    async def one(self, host: str, question: str, *arguments: Any, timeout_s: float = 1) -> Any:
        if host not in self.cluster.others_up():
            raise Refusal(503, "host_unreachable", "that host is not in reach")
        asked = asyncio.ensure_future(self.call(lambda link: link.ask(host, question, *arguments, timeout_s=timeout_s)))
        try:
            while not (await asyncio.wait([asked], timeout=_LOOK_S))[0]:
                if host not in self.cluster.others_up():
                    message = "that host stopped answering, so this may or may not have been done"
                    raise Refusal(503, "host_unreachable", message)
            return asked.result()
        finally:
            asked.cancel()

    async def each(self, hosts: list[str], question: str, *arguments: Any, timeout_s: float = 1) -> dict[str, Any]:
        """By host, from those that answer."""
        asking = (self.one(host, question, *arguments, timeout_s=timeout_s) for host in hosts)
        answers = await asyncio.gather(*asking, return_exceptions=True)
        return {host: one for host, one in zip(hosts, answers, strict=True) if not isinstance(one, BaseException)}
