"""Opening a connection within `egress`: to the server or to a proxy, with the certificates of the call's route."""

import asyncio
import errno
import os
import socket
import ssl
import time
from contextlib import suppress
from ipaddress import ip_address

import httpx

from ....engine.data.errors import StepError
from ....engine.records.calls import Route
from ....engine.settings.egress import Denied, Egress, IpAddress, literal_address
from ...base import descriptors
from ...base.tls import client_context
from .http_connection import Connection
from .http_request import Address, parse_address

HEAD_START_S = 0.25  # of an address over the next, as RFC 8305 advises
_LOOKUP_BEHIND_PROXY_S = 2
_DIRECT = Route(None, None, None, None)

Origin = tuple[str, bytes, int | None, Route | None]
_Files = tuple[str | None, ...]


class Dialer:
    def __init__(self) -> None:
        self._contexts: dict[_Files, tuple[list[int], ssl.SSLContext]] = {}

    async def connect(self, origin: Origin, egress: Egress) -> Connection:
        """The one place where a destination is resolved and connected to, for first requests and redirects alike."""
        scheme, raw_host, port, route = origin
        host, secure, route = raw_host.decode(), scheme == "https", route or _DIRECT
        port = port or (443 if secure else 80)
        egress.check_name(host, port)
        began, where = time.monotonic(), ""
        connection = None
        try:
            tls = self._tls(route[:3]) if secure else None
            if route.proxy:
                await _check_behind_proxy(egress, host, port)
                proxy = read_proxy(route.proxy)
                where, name, over_tls = "at the proxy, ", proxy.url.raw_host.decode(), proxy.url.scheme == "https"
                try:
                    connection = await _reach(egress, name, proxy.url.port or (443 if over_tls else 80))
                except Denied as cause:
                    raise Denied(f"for its proxy, {cause}") from None
                if over_tls:
                    connection = await connection.secured(self._tls(_DIRECT[:3]), name)
                if secure:
                    await _tunnel(connection, proxy, host, port)
                else:
                    connection.proxy_headers = _credentials(proxy)
                where = ""
            else:
                connection = await _reach(egress, host, port)
            return await connection.secured(tls, host) if tls else connection
        except BaseException as error:
            if connection:
                connection.close()
            if not isinstance(error, OSError) or descriptors.is_shortage(error):
                raise
            if _may_hide_shortage(error) and (descriptors.short_since(began) or descriptors.are_few()):
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE)) from None
            raise httpx.ConnectError(where + _explain(error)) from None

    def _tls(self, files: _Files) -> ssl.SSLContext:
        """A certificate that was renewed on disk is read again."""
        stamps = [os.stat(file).st_mtime_ns for file in files if file and os.path.exists(file)]
        if files not in self._contexts or self._contexts[files][0] != stamps:
            try:
                self._contexts[files] = stamps, client_context(files[0], files[1], files[2])
            except OSError as error:
                if descriptors.is_shortage(error):
                    raise
                raise httpx.ConnectError(error.strerror or str(error)) from None
        return self._contexts[files][1]


def read_proxy(url: str) -> Address:
    try:
        return parse_address(url.strip())
    except StepError as failure:
        raise StepError("invalid_value", f"in the connection's proxy, {failure}") from None


async def resolve(host: str, port: int) -> list[IpAddress]:
    if literal := literal_address(host):
        return [literal]
    found = await asyncio.get_running_loop().getaddrinfo(host.encode(), port, type=socket.SOCK_STREAM)
    places = (place for *_, place in found)
    # A link-local IPv6 address is of no use without its interface.
    written = (f"{place[0]}%{place[3]}" if len(place) == 4 and place[3] else place[0] for place in places)
    return list(map(ip_address, dict.fromkeys(written)))


async def _reach(egress: Egress, host: str, port: int) -> Connection:
    """Connects by address: a second lookup of the name could give one that was not checked."""
    egress.check_name(host, port)
    addresses = egress.permitted(host, port, await resolve(host, port))
    return await (_open(addresses[0], port) if len(addresses) == 1 else _race(addresses, port))


async def _open(address: IpAddress, port: int) -> Connection:
    return (await asyncio.get_running_loop().create_connection(Connection, str(address), port))[1]


async def _race(addresses: list[IpAddress], port: int) -> Connection:
    """The next address is tried when one fails or is slow. uvloop has no `happy_eyeballs_delay`."""
    waiting, winner = addresses[::-1], None
    tries: list[asyncio.Task[Connection]] = []
    try:
        while waiting or not all(one.done() for one in tries):
            if waiting:
                tries.append(asyncio.create_task(_open(waiting.pop(), port)))
            pending = [one for one in tries if not one.done()]
            await asyncio.wait(pending, timeout=HEAD_START_S if waiting else None, return_when="FIRST_COMPLETED")
            if winner := next((one for one in tries if one.done() and not one.exception()), None):
                return winner.result()
        errors = [error for one in tries if (error := one.exception())]
        raise next((e for e in errors if isinstance(e, OSError) and descriptors.is_shortage(e)), errors[-1])
    finally:
        for one in tries:
            if one is not winner:
                one.cancel()
                one.add_done_callback(_discard)


def _discard(loser: asyncio.Task[Connection]) -> None:
    if not loser.cancelled() and not loser.exception():
        loser.result().close()


async def _check_behind_proxy(egress: Egress, host: str, port: int) -> None:
    """The proxy chooses among the addresses, so all must be allowed. A name that only it knows must be listed."""
    addresses: list[IpAddress] = []
    with suppress(socket.gaierror, TimeoutError):
        async with asyncio.timeout(_LOOKUP_BEHIND_PROXY_S):
            addresses = await resolve(host, port)
    for address in addresses:
        egress.permitted(host, port, [address])
    if not addresses and not egress.lists_name(host, port):
        egress.permitted(host, port, [])


def _credentials(proxy: Address) -> bytes:
    return b"".join(b"Proxy-Authorization: %b\r\n" % value for _, value in proxy.credentials.values())


async def _tunnel(connection: Connection, proxy: Address, host: str, port: int) -> None:
    target = f"{f'[{host}]' if ':' in host else host}:{port}".encode()
    message = b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (target, target, _credentials(proxy))
    try:
        status, _, _ = await connection.tunnel(message)
    except httpx.TransportError as error:
        raise httpx.ConnectError(f"at the proxy, {error}") from None
    if not 200 <= status < 300:
        raise httpx.ConnectError(f"the proxy answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip())


def _may_hide_shortage(error: OSError) -> bool:
    """A resolver that can open nothing says that the name is unknown, and OpenSSL that the issuer is."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return "SSL_CERT_DIR" in os.environ  # whose files are read during the handshake
    return isinstance(error, socket.gaierror)


def _explain(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({error.reason or error})"
    if isinstance(error, socket.gaierror):
        return f"the host name could not be resolved ({error.strerror})"
    cause = os.strerror(error.errno).lower() if error.errno else str(error) or "the server hung up"
    return f"could not connect ({cause})"
