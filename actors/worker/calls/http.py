"""Performing the calls of `http` steps."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import httpx

from ....engine.data.errors import StepError, TransientError
from ....engine.data.units import format_duration, format_size
from ....engine.data.values import Json
from ....engine.records.calls import NO_JSON, USUAL_MAX_RESPONSE, ClientCredentials, HttpCall, KeptGrant, Password
from ....engine.settings.egress import Denied, Egress
from ...base import descriptors
from .http_auth import Tokens, basic_header
from .http_connection import MAX_HEAD, HeadTooBig, ReplyTooBig
from .http_dial import read_proxy
from .http_files import Files
from .http_reply import read_content, read_cookies, read_headers, read_links, status_error, too_big
from .http_request import Hop, first_hop, headers_of, next_hop
from .http_transport import Exchange, PooledTransport
from .timeouts import Timeout, Timeouts

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_READS = ("GET", "HEAD")
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.01, 0.5

T = TypeVar("T")


class HttpCaller:
    """One for each worker process; any number of calls may be open on it at once."""

    def __init__(self, transport: PooledTransport | None = None) -> None:
        self._transport = transport or PooledTransport()
        self.tokens, self._timeouts = Tokens(), Timeouts()

    @property
    def short_of_descriptors(self) -> bool:
        return descriptors.short_lately()

    @property
    def egress(self) -> Egress:
        return self._transport.egress

    @egress.setter
    def egress(self, egress: Egress) -> None:
        if egress != self.egress:  # connections made under other rules are not used again
            self._transport.egress = egress

    async def call(self, call: HttpCall, checkpoint: Callable[[], None]) -> Json:
        """Gives `{status, headers, body, links}`, or raises a StepError.

        `checkpoint` is called just before each request is written, and raises Halted to keep it from leaving.
        While this process has no descriptor for it, the call waits, and its timeout stands still.
        """
        if call.bytes is NO_JSON and call.multipart is None and call.save_to is None:
            return await self._call(call, checkpoint, waits=True)
        files, blocking = Files(call), self._transport.blocking
        try:
            try:
                await blocking(files.open)
                output = await self._call(call, checkpoint, waits=True, files=files)
            except BaseException as failure:
                await blocking(partial(files.close, failure))
                raise
            await blocking(files.close)
        except TransientError as failure:
            if failure.code == "file_failed" and files.download and files.download.began and call.method not in _READS:
                raise StepError.recurring(failure.error) from None  # the server has said yes
            raise
        return output

    async def _call(
        self, call: HttpCall, checkpoint: Callable[[], None], *, waits: bool, files: Files | None = None
    ) -> Json:
        hop, download = first_hop(call, files.upload if files else None), files.download if files else None
        limit = min(call.max_response, USUAL_MAX_RESPONSE) if download else call.max_response
        exchange = Exchange(checkpoint, limit, download)
        if call.route and call.route.proxy:
            for _, header in read_proxy(call.route.proxy).credentials.values():
                call.conceal(header.decode().removeprefix("Basic "))
        redirects, auth, renewable = 0, call.auth, ""
        if auth and b"authorization" in hop.headers:
            raise StepError("invalid_value", "give only one of auth, an Authorization header and a password in the url")
        fetching, not_followed = False, ""
        body: Json
        try:
            with Timeout(self._timeouts, call.timeout_s) as timeout:
                patiently = partial(self._patiently, timeout, checkpoint, waits)
                if isinstance(auth, Password):
                    _authorize(hop, basic_header(auth, call))
                elif auth:
                    fetching = True
                    renewable = await patiently(partial(self._bear_token, auth, call, hop, checkpoint))
                while True:
                    fetching = False
                    sent = headers_of(hop, call.idempotency_key, call.traceparent)
                    status, raw_headers, content = await patiently(partial(self._transport.send, hop, sent, exchange))
                    exchange.status, headers = status, read_headers(raw_headers)
                    # Only this hop is repeated: after a 303, the POST before it has had its effect.
                    if status == 401 and auth and not isinstance(auth, Password) and _bears(hop, renewable):
                        fetching = True
                        await patiently(partial(self._bear_token, auth, call, hop, checkpoint, renewable))
                        renewable = ""
                        continue
                    if status not in _REDIRECTS or status in call.ok or "location" not in headers:
                        break
                    redirects += 1
                    try:
                        hop = _follow(hop, status, headers["location"], redirects)
                    except ValueError as error:
                        not_followed = str(error)
                        break
            if files and download and status < 300:
                encoding = headers.get("content-encoding", "")
                await self._transport.blocking(partial(download.write, content, encoding, last=True))
                body, files.whole = download.saved, True
            else:
                read = partial(_content, content, headers, limit, call.charset)
                body = await self._patiently(None, checkpoint, waits, read) if content else None
        except Denied as cause:
            raise StepError("egress_denied", f"{hop} was not sent: {cause}") from None
        except HeadTooBig:
            message = f"the headers of the reply to {hop} are larger than {format_size(MAX_HEAD)}"
            raise StepError("msg_too_big", message) from None
        except (TimeoutError, httpx.RequestError) as error:
            if isinstance(error, ReplyTooBig):
                raise too_big(hop, call.max_response if exchange.status < 300 else limit) from None
            raise _broken(call, hop, error, exchange.status if waits else 0, fetching) from None
        if not 200 <= status < 300 and status not in call.ok:
            raise status_error(hop, status, headers, body, not_followed)
        links = read_links(hop, headers["link"]) if "link" in headers else {}
        output = {"status": status, "headers": headers, "body": body, "links": links}
        return output | {"cookies": read_cookies(headers["set-cookie"])} if "set-cookie" in headers else output

    async def _patiently(
        self,
        timeout: Timeout | None,
        checkpoint: Callable[[], None],
        waits: bool,
        attempt: Callable[[], Awaitable[T]],
    ) -> T:
        """Our own lack of descriptors is no failure of the other side, so it is waited out."""
        now, wait_s = asyncio.get_running_loop().time, _FIRST_WAIT_S
        while True:
            began = now()
            try:
                return await attempt()
            except OSError as error:
                if not (waits and descriptors.is_shortage(error)):
                    raise
            descriptors.note_shortage()
            self._transport.close_idle()
            if timeout:
                due, timeout.due = timeout.due, math.inf
            await asyncio.sleep(wait_s)
            if timeout:
                timeout.move(due + now() - began)
            checkpoint()
            wait_s = min(wait_s * 2, _LONGEST_WAIT_S)

    async def _bear_token(
        self,
        auth: ClientCredentials | KeptGrant,
        call: HttpCall,
        hop: Hop,
        checkpoint: Callable[[], None],
        rejected: str = "",
    ) -> str:
        # If the fetch itself waited for a descriptor, the calls that share its token would run out of time.
        send = partial(self._call, checkpoint=checkpoint, waits=False)
        header = await self.tokens.header(auth, call, send, rejected)
        _authorize(hop, header)
        return header

    async def aclose(self) -> None:
        """Closes the idle connections. Those of open calls close when their calls end."""
        await self._transport.aclose()


async def _content(content: bytes, headers: dict[str, str], limit: int, charset: str) -> Json:
    """It may need a descriptor too, to import the codec of a charset."""
    return read_content(content, headers, limit, charset)


def _broken(call: HttpCall, hop: Hop, error: Exception, status: int, fetching: bool) -> StepError:
    """A call that got a 2xx has had its effect, so only one that changes nothing may be made again."""
    late = f"did not finish within {format_duration(call.timeout_s)}" if isinstance(error, TimeoutError) else ""
    if 200 <= status < 300 and call.method.upper() not in _READS:
        why = f"its reply {late}" if late else error
        return StepError("bad_reply", f"{hop} answered {status} and is not sent again, but {why}", http_status=status)
    if late:
        return TransientError("timeout", f"{f'getting an OAuth token for {hop}' if fetching else hop} {late}")
    return TransientError("connection_failed", f"{hop} failed: {error}")


def _authorize(hop: Hop, header: str) -> None:
    hop.headers = hop.headers | {b"authorization": (b"Authorization", header.encode())}


def _bears(hop: Hop, header: str) -> bool:
    """False after a redirect to another origin, which is not given the token."""
    return hop.headers.get(b"authorization") == (b"Authorization", header.encode())


def _follow(hop: Hop, status: int, location: str, redirects: int) -> Hop:
    if redirects > MAX_REDIRECTS:
        raise ValueError(f"{MAX_REDIRECTS} came before it")
    return next_hop(hop, status, location)
