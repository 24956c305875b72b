"""What a reply means to an `http` step: its output, or its failure."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from itertools import islice

import httpx

from ....engine.data.bodies import read_reply
from ....engine.data.errors import StepError, TransientError
from ....engine.data.redaction import CUT_MARK
from ....engine.data.units import format_size
from ....engine.data.values import Json, as_text
from ...base import clock
from .http_packing import Unpacker
from .http_request import Hop

_MAX_RESPONSE_SHOWN = 16 * 1024
_MAX_FIELDS = 50
_MAX_LINKS = 200
_MAX_FIELD_SHOWN = 500
_MAX_RETRY_AFTER_S = 86400.0
_LINK = re.compile(r'<([^<>]*+)>((?:"[^"]*+"|[^<"])*+)')
_LINK_PARAMETER = re.compile(r';\s*+([\w*-]++)\s*+=\s*+(?:"([^"]*+)"|([^\s;,]*+))')
# Where common APIs (RFC 9457, JSON:API, FastAPI, Rails, Spring, GitHub, Stripe, Google) say which field, and why.
_PROBLEM_KEYS = (
    *("errors", "error", "detail", "details", "fields", "issues", "violations"),
    *("invalid-params", "invalid_params", "fieldErrors", "field_errors", "fieldViolations"),
)
_FIELD_KEYS = ("field", "loc", "param", "pointer", "source", "propertyPath", "property", "instancePath", "path")
_WHY_KEYS = ("why", "message", "msg", "detail", "reason", "description", "defaultMessage", "title", "code")


def read_headers(raw: list[tuple[bytes, bytes]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in raw:
        name, value = raw_name.decode().lower(), raw_value.decode(errors="replace").strip()
        if name in headers:  # a cookie's date has a comma of its own
            value = headers[name] + ("\n" if name == "set-cookie" else ", ") + value
        headers[name] = value
    return headers


def read_cookies(header: str) -> dict[str, str]:
    pairs = (line.partition(";")[0].partition("=") for line in header.split("\n"))
    return {name.strip(): value.strip() for name, is_pair, value in pairs if is_pair}


def read_content(data: bytes, headers: dict[str, str], limit: int, charset: str) -> Json:
    """Raises ReplyTooBig or httpx.DecodingError."""
    if "content-encoding" in headers:
        unpacker = Unpacker(headers["content-encoding"], limit)
        if unpacker.stays_packed:
            return read_reply(data, "application/octet-stream")
        data = b"".join(unpacker.feed(data, last=True))
    return read_reply(data, headers.get("content-type", ""), charset)


def read_links(hop: Hop, header: str) -> dict[str, str]:
    links: dict[str, str] = {}
    for reference, parameters in _LINK.findall(header)[:_MAX_LINKS]:
        found = (quoted or bare for name, quoted, bare in _LINK_PARAMETER.findall(parameters) if name.lower() == "rel")
        with suppress(ValueError):
            url = hop.resolve(reference.strip())
            for relation in next(found, "").lower().split():
                links.setdefault(relation, url)
    return links


def too_big(hop: Hop, limit: int) -> StepError:
    return StepError("msg_too_big", f"the reply to {hop} is larger than the {format_size(limit)} of max_response")


def status_error(hop: Hop, status: int, headers: dict[str, str], body: Json, not_followed: str = "") -> StepError:
    message = f"{hop} answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
    if not_followed:
        message += f"; the redirect was not followed, because {not_followed}"
    fields = [
        {"field": _cut(field, _MAX_FIELD_SHOWN), "why": _cut(why, _MAX_FIELD_SHOWN)}
        for field, why in islice(_field_problems(body, status), _MAX_FIELDS)
    ]
    facts = {"http_status": status, "response": _cut(body, _MAX_RESPONSE_SHOWN), "fields": fields or None}
    if status in (408, 429) or 500 <= status < 600 or (status in (403, 409) and "retry-after" in headers):
        return TransientError("http_status", message, retry_after_s=retry_after_s(headers), **facts)
    return StepError("http_status", message, **facts)


def _cut(value: Json, size: int) -> Json:
    data = as_text(value).encode()
    return value if len(data) <= size else data[: size - len(CUT_MARK.encode())].decode(errors="ignore") + CUT_MARK


def retry_after_s(headers: dict[str, str]) -> float:
    written = headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", written):
        return min(float(written), _MAX_RETRY_AFTER_S)
    try:
        moment = parsedate_to_datetime(written)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - clock.now()
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), _MAX_RETRY_AFTER_S)


def _field_problems(body: Json, status: int) -> Iterator[tuple[str, str]]:
    if isinstance(body, list):
        yield from _listed_problems(body)
    elif isinstance(body, dict):
        if any(key in body for key in _PROBLEM_KEYS):
            yield from _nested_problems(body)
        elif status in (400, 422) and all(isinstance(whys, list) for whys in body.values()):
            yield from _mapped_problems(body)  # Django REST framework wraps them in nothing


def _nested_problems(holder: dict[str, Json]) -> Iterator[tuple[str, str]]:
    for key in _PROBLEM_KEYS:
        problems = holder.get(key)
        if isinstance(problems, list):
            # Elsewhere `name` is the kind of error.
            yield from _listed_problems(problems, (*_FIELD_KEYS, "name") if key.endswith("params") else _FIELD_KEYS)
        elif isinstance(problems, dict) and key in ("error", "detail", "details"):
            yield from _listed_problems([problems])  # one problem, whose own keys are no field names
        elif isinstance(problems, dict):
            yield from _mapped_problems(problems)


def _listed_problems(problems: list[Json], field_keys: tuple[str, ...] = _FIELD_KEYS) -> Iterator[tuple[str, str]]:
    for problem in problems:
        if not isinstance(problem, dict):
            continue
        field = next(filter(None, (_field_name(problem.get(key)) for key in field_keys)), "")
        why = next((problem[key] for key in _WHY_KEYS if problem.get(key) and isinstance(problem[key], str)), "")
        if field and why:
            yield field, why
        else:
            yield from _nested_problems(problem)


def _mapped_problems(problems: dict[str, Json]) -> Iterator[tuple[str, str]]:
    for field, whys in problems.items():
        for why in whys if isinstance(whys, list) else [whys]:
            text = why.get("message") if isinstance(why, dict) else why
            if isinstance(text, str):
                yield field, text


def _field_name(place: Json) -> str:
    if isinstance(place, dict):
        place = place.get("pointer") or place.get("parameter")
    if isinstance(place, list):
        return ".".join(map(as_text, place[1:] if len(place) > 1 and place[0] == "body" else place))
    return place if isinstance(place, str) else ""
