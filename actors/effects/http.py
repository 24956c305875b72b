"""Performing the calls of `http` steps."""

import asyncio
from collections.abc import Callable

import httpx

from ...engine.calls import HttpCall
from ...engine.egress import Egress
from ...engine.errors import StepError, TransientError
from ...engine.units import format_duration, format_size
from ...engine.values import Json
from .http_connection import MAX_HEAD, HeadTooBig, ReplyTooBig
from .http_reply import read_content, read_headers, read_links, status_error, too_big
from .http_request import Hop, build_request, first_hop, next_hop
from .http_transport import PooledTransport

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


class HttpCaller:
    """One for each worker process; any number of calls may be open on it at once."""

    def __init__(self) -> None:
        self.egress = Egress()
        self._transport = PooledTransport()

    async def call(self, call: HttpCall, checkpoint: Callable[[], None]) -> Json:
        """Gives `{status, headers, body, links}`, or raises a StepError.

        `checkpoint` is called just before each request is written, and raises Halted to keep it from leaving.
        """
        hop = first_hop(call)
        extensions: dict[str, object] = {"checkpoint": checkpoint, "max_response": call.max_response}
        redirects = 0
        try:
            async with asyncio.timeout(call.timeout_s):
                while True:
                    request = build_request(hop, call.idempotency_key, extensions)
                    response = await self._transport.handle_async_request(request)
                    status, headers = response.status_code, read_headers(response)
                    if status not in _REDIRECTS or status in call.ok or "location" not in headers:
                        break
                    redirects += 1
                    hop = _follow(call, hop, response, headers, redirects)
        except TimeoutError:
            raise TransientError("timeout", f"{hop} did not finish within {format_duration(call.timeout_s)}") from None
        except HeadTooBig:
            message = f"the headers of the reply to {hop} are larger than {format_size(MAX_HEAD)}"
            raise StepError("msg_too_big", message) from None
        except ReplyTooBig:
            raise too_big(hop, call.max_response) from None
        except httpx.TransportError as error:
            raise TransientError("connection_failed", f"{hop} failed: {error}") from None
        body = read_content(hop, response, headers, call.max_response)
        if not 200 <= status < 300 and status not in call.ok:
            raise status_error(hop, status, headers, body)
        links = read_links(hop, headers["link"]) if "link" in headers else {}
        return {"status": status, "headers": headers, "body": body, "links": links}

    async def aclose(self) -> None:
        """Closes the idle connections. Those of open calls close when their calls end."""
        await self._transport.aclose()


def _follow(call: HttpCall, hop: Hop, response: httpx.Response, headers: dict[str, str], redirects: int) -> Hop:
    reason = f"{MAX_REDIRECTS} came before it"
    if redirects <= MAX_REDIRECTS:
        try:
            return next_hop(hop, response.status_code, headers["location"])
        except ValueError as error:
            reason = str(error)
    body = read_content(hop, response, headers, call.max_response)
    raise status_error(hop, response.status_code, headers, body, not_followed=reason)
