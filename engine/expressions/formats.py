"""Helpers for JSON, base64, URL encoding and hashes."""

import base64
import hashlib
import hmac
import json
import re
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from ..data.values import InvalidValue, dump_json, parse_json, to_value
from .problems import Invalid
from .registry import helper
from .work import ITEM, Work

_ALGORITHMS = ("md5", "sha1", "sha256", "sha512")
_LONG_DIGITS = re.compile(r"(?<![0-9])[0-9]{200,}")


@helper("tojson to_json", cost=400)
def to_json(work: Work, value: Any, indent: int | None = None, sort_keys: bool = False) -> str:
    work.weigh(value)
    plain = to_value(value)
    if indent is None and not sort_keys:
        return work.join([dump_json(plain)])
    if not 0 <= (indent or 0) <= 16:
        raise Invalid("tojson's indent is from 0 to 16", indent)
    separators = ",", ":" if indent is None else ": "
    encoder = json.JSONEncoder(ensure_ascii=False, indent=indent, sort_keys=sort_keys, separators=separators)
    chunks = []
    for chunk in encoder.iterencode(plain):
        work.spend(ITEM + 4 * len(chunk))
        chunks.append(chunk)
    return work.join(chunks)


@helper("fromjson from_json", cost=800, per_char=6)
def from_json(work: Work, text: str) -> Any:
    work.spend(ITEM * (text.count(",") + text.count(":") + 2 * text.count("[") + 2 * text.count("{")))
    work.spend(sum(len(digits) ** 2 // 600 for digits in _LONG_DIGITS.findall(text)))
    try:
        return parse_json(text.removeprefix("\ufeff"))
    except InvalidValue as error:  # its message has a position, and none of the text
        raise Invalid(f"the text is not JSON: {error}") from None


@helper("b64encode base64", cost=100, per_char=2)
def to_base64(work: Work, text: str, urlsafe: bool = False) -> str:
    data = text.encode()
    work.reserve_text(len(data) * 4 // 3)
    return (base64.urlsafe_b64encode if urlsafe else base64.b64encode)(data).decode()


def percent_encode(work: Work, text: str, safe: str = "") -> str:
    work.spend(4 * ITEM + 14 * len(text.encode()))
    return text if text.isascii() and text.isalnum() else quote(text, safe)


@helper("urlencode")
def urlencode(work: Work, value: Any) -> str:
    if not isinstance(value, dict | list):
        return percent_encode(work, work.text(value), "/")
    fields = []
    for pair in map(list, value.items()) if isinstance(value, dict) else value:
        if type(pair) is not list or len(pair) != 2:
            raise Invalid("urlencode needs text, a map or a list of [key, value] pairs")
        for part in pair[1] if type(pair[1]) is list and pair[1] else [pair[1]]:
            texts = work.text(pair[0]), work.text(part)
            work.spend(16 * ITEM + 14 * sum(len(text.encode()) for text in texts))
            fields.append("=".join(map(quote_plus, texts)))
    return work.join(fields, "&")


@helper("urldecode", cost=200, per_char=8)
def urldecode(work: Work, text: str) -> str:
    work.spend(2 * ITEM * text.count("%") + (0 if text.isascii() else ITEM * len(text)))
    return unquote(text)


def _spell_digest(digest: bytes, encoding: str) -> str:
    if encoding not in ("hex", "base64"):
        raise Invalid("a hash's encoding is hex or base64", encoding)
    return digest.hex() if encoding == "hex" else base64.b64encode(digest).decode()


def _add_hash(algorithm: str) -> None:
    @helper(algorithm, cost=300, per_char=2)
    def digest(text: str, encoding: str = "hex") -> str:
        return _spell_digest(hashlib.new(algorithm, text.encode()).digest(), encoding)


for _algorithm in _ALGORITHMS:
    _add_hash(_algorithm)


@helper("hmac", cost=700, per_char=2)
def sign(text: str, key: str, algorithm: str = "sha256", encoding: str = "hex") -> str:
    if algorithm not in _ALGORITHMS:
        raise Invalid(f"hmac's algorithm is one of {', '.join(_ALGORITHMS)}", algorithm)
    return _spell_digest(hmac.digest(key.encode(), text.encode(), algorithm), encoding)
