"""Turning an `http` step's call into requests: the first one, and one for each redirect."""

import base64
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote_plus, unquote_to_bytes, urljoin

import httpx

from .... import __version__
from ....engine.data.errors import StepError
from ....engine.data.values import Json, as_text, dump_json
from ....engine.records.calls import NO_JSON, HttpCall, Route
from .http_files import Upload

Headers = dict[bytes, tuple[bytes, bytes]]
"""Each header's name as written and its value, by its name in lower case."""

_MAX_QUERY = 65536
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_HOST = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-fA-F.]*:[0-9a-fA-F:.]+")
_NOT_IN_QUERY = re.compile(r"[^!$-;=?-~]+")
_UNRESERVED = re.compile(r"[A-Za-z0-9_.~-]*")
_FRAMING = (b"content-length", b"transfer-encoding")
_DEFAULT_HEADERS: Headers = {
    b"user-agent": (b"User-Agent", f"fuseway/{__version__}".encode()),
    b"accept": (b"Accept", b"*/*"),
    b"accept-encoding": (b"Accept-Encoding", b"gzip"),
}


class Address(NamedTuple):
    """A URL up to its query, which is the part that repeats from call to call."""

    url: httpx.URL  # without credentials
    shown: str
    origin: tuple[str, bytes]
    path: bytes
    headers: Headers
    credentials: Headers
    server: tuple[str, bytes, int | None]
    """The scheme, the host and the port."""


@dataclass(slots=True)
class Hop:
    """One request of a call."""

    method: str
    address: Address
    query: str
    headers: Headers  # the flow's own, which stay within the origin that it named
    content_type: bytes
    content: bytes | None
    route: Route | None = None
    upload: Upload | None = None  # in place of `content`

    def __str__(self) -> str:
        return f"{self.method} {self.address.shown}"

    @property
    def target(self) -> bytes:
        return b"%b?%b" % (self.address.path, self.query.encode()) if self.query else self.address.path

    def resolve(self, reference: str) -> str:
        """Makes a URL in this request's reply absolute. Raises ValueError if it is no URL."""
        return urljoin(f"{self.address.shown}?{self.query}", reference)


def first_hop(call: HttpCall, upload: Upload | None = None) -> Hop:
    """Raises the step failure `invalid_value` for a call that cannot be sent."""
    method = call.method.upper()
    if call.method not in ("GET", "POST") and (not _TOKEN.fullmatch(call.method) or method == "CONNECT"):
        raise _invalid(f"{call.method[:40]!r} is not a method that a step can use")
    try:
        address, query = _parse_url(call.url)
        if call.query:
            query = _merge_query(query, call.query)
        if len(query) > _MAX_QUERY:
            raise _invalid(f"the query is longer than {_MAX_QUERY} characters")
        headers = address.credentials | _check_headers(call.headers) if call.headers else {**address.credentials}
        if upload:
            label = _label_of(upload, headers)
            return Hop(method, address, query, headers, label, b"", call.route, upload)
        return Hop(method, address, query, headers, *_encode_body(call), call.route)
    except ValueError:
        raise _invalid("the call holds a value that cannot be written as JSON or UTF-8") from None


def next_hop(hop: Hop, status: int, location: str) -> Hop:
    """Where a redirect leads. Raises ValueError with the reason if it may not be followed."""
    try:
        address, query = _parse_url(hop.resolve(location))
    except (StepError, ValueError):
        raise ValueError("its Location is not a valid http or https URL") from None
    following = replace(hop, address=address, query=query)
    if status == 303:
        headers = {name: header for name, header in hop.headers.items() if not name.startswith(b"content-")}
        following = Hop("HEAD" if hop.method == "HEAD" else "GET", address, query, headers, b"", None, hop.route)
    elif status in (301, 302) and hop.method not in ("GET", "HEAD"):
        raise ValueError(
            f"following it to {address.shown} could turn the {hop.method} into a GET. The {hop.method} arrived, "
            f"and may have had its effect; if this is how the server says yes, add 'ok: [{status}]' to the step"
        )
    if address.origin != hop.address.origin:
        if following.content or following.upload:
            raise ValueError(f"following it would send the body to another server, {address.shown}")
        following.headers = address.credentials
        following.route = hop.route and hop.route._replace(cert_file=None, key_file=None)
    return following


def headers_of(hop: Hop, idempotency_key: str, traceparent: str) -> Headers:
    headers = hop.address.headers.copy()
    headers[b"idempotency-key"] = (b"Idempotency-Key", idempotency_key.encode())
    if traceparent:
        headers[b"traceparent"] = (b"traceparent", traceparent.encode())
    if hop.content is not None:
        headers[b"content-type"] = (b"Content-Type", hop.content_type)
    if hop.content is not None or hop.method in ("POST", "PUT", "PATCH"):
        headers[b"content-length"] = (
            b"Content-Length",
            b"%d" % (hop.upload.size if hop.upload else len(hop.content or b"")),
        )
    headers.update(hop.headers)
    return headers


def _invalid(message: str) -> StepError:
    return StepError("invalid_value", message)


def _parse_url(url: str) -> tuple[Address, str]:
    address, _, query = url.strip().partition("#")[0].partition("?")
    return parse_address(address), _NOT_IN_QUERY.sub(lambda match: quote(match[0]), query)


@lru_cache(maxsize=512)
def parse_address(written: str) -> Address:
    # No message quotes the URL, or httpx's opinion of it: in a broken one, any part may be the password.
    try:
        url = httpx.URL(written)
    except (httpx.InvalidURL, ValueError):
        raise _invalid("the url is not valid: check its host and port, and that it holds no line break") from None
    if url.scheme not in ("http", "https"):
        raise _invalid("the url must start with http:// or https://")
    if len(url.raw_host) > 254 or not _HOST.fullmatch(url.raw_host.decode()):
        raise _invalid("the url has no valid host name")
    if url.port is not None and not 0 < url.port < 65536:
        raise _invalid("the url's port must be between 1 and 65535")
    credentials: Headers = {}
    if url.userinfo:
        user, _, password = url.userinfo.partition(b":")
        token = base64.b64encode(unquote_to_bytes(user + b":" + password))
        credentials[b"authorization"] = (b"Authorization", b"Basic " + token)
        url = url.copy_with(userinfo=b"")
    headers = {b"host": (b"Host", url.netloc)} | _DEFAULT_HEADERS
    server = (url.scheme, url.raw_host, url.port)
    return Address(url, str(url), (url.scheme, url.netloc), url.raw_path, headers, credentials, server)


def _merge_query(own: str, added: dict[str, Json]) -> str:
    """A name that the step gives replaces the URL's; the rest of the URL's query stays as it was written."""
    kept = [pair for pair in own.split("&") if pair and added.get(unquote_plus(pair.partition("=")[0])) is None]
    return "&".join(kept + _encode_fields(added))


def _encode_fields(fields: dict[str, Json]) -> list[str]:
    return [
        f"{_escape(name)}={_escape(as_text(item))}"
        for name, value in fields.items()
        for item in (value if type(value) is list else (value,))
        if item is not None
    ]


def _escape(text: str) -> str:
    return text if _UNRESERVED.fullmatch(text) else quote(text, safe="")


def _check_headers(written: dict[str, Json]) -> Headers:
    headers: Headers = {}
    for name, value in written.items():
        if not _TOKEN.fullmatch(name):
            raise _invalid(f"{name[:60]!r} is not a valid header name")
        if value is None:
            continue
        text = as_text(value).strip()
        if _CONTROL.search(text):
            raise _invalid(f"the header {name} holds a line break or another control character")
        raw_name = name.encode()
        if (key := raw_name.lower()) not in _FRAMING:
            headers[key] = (raw_name, text.encode())
    return headers


def _label_of(upload: Upload, headers: Headers) -> bytes:
    """Parts cannot be read without our boundary, so a flow's own Content-Type only chooses the kind of multipart."""
    own = headers.pop(b"content-type", (b"", b""))[1] if upload.boundary else b""
    if own.lower().startswith(b"multipart/"):
        return b"%b; boundary=%b" % (re.sub(rb"(?i);\s*+boundary=[^;]*", b"", own), upload.boundary.encode())
    return upload.content_type.encode()


def _encode_body(call: HttpCall) -> tuple[bytes, bytes | None]:
    if call.json is not NO_JSON:
        return b"application/json", dump_json(call.json).encode()
    if call.form is not None:
        return b"application/x-www-form-urlencoded", "&".join(_encode_fields(call.form)).encode()
    if call.body is not None:
        return b"text/plain; charset=utf-8", call.body.encode()
    return b"", None
