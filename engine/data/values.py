"""JSON values: checking them where they enter, and spelling them as JSON or msgpack."""

import gc
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NoReturn
from uuid import UUID

import msgpack
import msgspec

from .units import format_time

Json = Any

MAX_DEPTH = 100
MAX_VALUE_SIZE = 32 * 2**20
MAX_DIGITS = 2**18  # a default message full of digits; reading one takes time quadratic in its length
_BIG_INTEGER = 1  # msgpack extension type
_SURROGATE = re.compile("[\ud800-\udfff]")

sys.set_int_max_str_digits(MAX_DIGITS)


class InvalidValue(ValueError):
    """Something that JSON cannot hold, or that is past a limit."""


def to_value(thing: object) -> Json:
    """Gives a plain JSON copy of `thing`. Tuples become lists; decimals, dates and UUIDs become text."""
    return _copy(thing, 0, [MAX_VALUE_SIZE])


def _copy(item: Any, depth: int, room: list[int]) -> Json:
    kind = type(item)
    # Each part is counted, so that one list that is shared a million times cannot explode later.
    room[0] -= len(item) + 16 if kind is str else 16
    if room[0] < 0:
        raise InvalidValue(f"the value is larger than {MAX_VALUE_SIZE >> 20}MiB")
    if kind is str:
        if not item.isascii() and _SURROGATE.search(item):
            raise InvalidValue("the text holds half of a surrogate pair, which is not Unicode")
        return item
    if kind is float:
        return item if math.isfinite(item) else _refuse_constant(str(item))
    if kind is int:
        if item.bit_length() > 64:
            room[0] -= item.bit_length() // 3
            if item.bit_length() > MAX_DIGITS * math.log2(10):
                raise InvalidValue(f"an integer has more than {MAX_DIGITS} digits")
        return item
    if item is None or kind is bool:
        return item
    if not (kind is dict or kind is list or isinstance(item, list | tuple | Mapping)):
        return _copy(_as_plain(item), depth, room)
    if depth >= MAX_DEPTH:
        raise InvalidValue(f"the value is nested more than {MAX_DEPTH} deep")
    depth += 1
    if kind is list or (kind is not dict and not isinstance(item, Mapping)):
        return [_copy(part, depth, room) for part in item]
    copied = {}
    for key, part in item.items():
        if type(key) is str and key.isascii():
            room[0] -= len(key) + 16
        else:
            key = _as_key(_copy(key, depth, room))
        copied[key] = _copy(part, depth, room)
    return copied


def _as_key(key: Json) -> str:
    if isinstance(key, list | dict):
        raise InvalidValue(f"{kind_of(key)} cannot be the key of a map")
    return as_text(key)


def _as_plain(item: object) -> Json:
    if isinstance(item, datetime) and item.tzinfo:
        return format_time(item)
    if isinstance(item, date):
        return item.isoformat()
    if isinstance(item, Decimal):
        if not item.is_finite() or abs(item.adjusted()) > MAX_DIGITS:
            raise InvalidValue(f"the decimal {item} is out of range")
        return format(item, "f")
    if isinstance(item, UUID):
        return str(item)
    if isinstance(item, str):
        return "".join(item)  # the text of a subclass, whatever its __str__ says
    for plain in (int, float):
        if isinstance(item, plain):
            return plain(item)
    raise InvalidValue(f"a value of type {type(item).__name__} is not JSON")


def _refuse_constant(name: str) -> NoReturn:
    raise InvalidValue(f"{name} is not a JSON number")


def _read_float(written: str) -> float:
    return number if math.isfinite(number := float(written)) else _refuse_constant(str(number))


def _is_plainly_within_limits(text: str, value: Json) -> bool:
    """Spares nearly every value a walk in Python, which for a large one would hold up its process."""
    if len(text) <= 2 * MAX_DEPTH:
        return True
    containers = text.count("{") + text.count("[")
    if 17 * len(text) > MAX_VALUE_SIZE:  # else even a part in each character would fit
        parts = containers + text.count(",") + text.count(":") + 1
        if len(text) + 16 * parts > MAX_VALUE_SIZE:
            return False
    if containers <= MAX_DEPTH:
        return True
    level = [value]
    # The referents are the parts of every list and map, found at the speed of C.
    return any(not (level := gc.get_referents(*level)) for _ in range(MAX_DEPTH))


_decoder = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_read_float)
_decode_quickly, _pack_quickly = msgspec.json.Decoder().decode, msgspec.msgpack.Encoder().encode
_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def parse_json(text: str) -> Json:
    """Raises InvalidValue, with the position where there is one."""
    try:
        try:
            value = _decode_quickly(text)  # it takes no half of a surrogate pair
        except (ValueError, msgspec.DecodeError):  # the standard library reads longer integers, and explains better
            return to_value(_decoder.decode(text))
        return value if _is_plainly_within_limits(text, value) else to_value(value)
    except json.JSONDecodeError as error:
        raise InvalidValue(f"{error.msg}: line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise InvalidValue(f"the value is nested more than {MAX_DEPTH} deep") from None
    except InvalidValue:
        raise
    except ValueError:
        raise InvalidValue(f"an integer has more than {MAX_DIGITS} digits") from None


def dump_json(value: Json) -> str:
    return _encoder.encode(value)


def as_text(value: Json) -> str:
    """Text stays as it is; any other value is spelled as JSON."""
    return value if type(value) is str else _encoder.encode(value)


def kind_of(value: object) -> str:
    """Names a value's type as a message to a user would."""
    if value is None:
        return "null"
    names = {bool: "a boolean", str: "text", list: "a list", dict: "a map", datetime: "a time"}
    return "a number" if type(value) in (int, float, Decimal) else names.get(type(value), f"a {type(value).__name__}")


def _pack_other(value: object) -> Any:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.astuple(value)
    if not isinstance(value, int):
        raise TypeError(f"cannot pack a {type(value).__name__}")
    return msgpack.ExtType(_BIG_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))


def _unpack_big_integer(_code: int, data: bytes | memoryview) -> int:
    return int.from_bytes(data, signed=True)


def pack(value: Any) -> bytes:
    try:
        return _pack_quickly(value)
    except (OverflowError, TypeError):  # an integer past 64 bits, or a subclass of text or of a number
        return bytes(msgpack.packb(value, default=_pack_other))


_unpack_quickly = msgspec.msgpack.Decoder(ext_hook=_unpack_big_integer).decode


def unpack(data: bytes) -> Any:
    try:
        return _unpack_quickly(data)
    except (msgspec.DecodeError, RecursionError):  # callers know the other library's errors
        return msgpack.unpackb(data, ext_hook=_unpack_big_integer)


def unpacker(max_bytes: int) -> Any:
    """A streaming reader: `feed` it bytes and iterate over it."""
    return msgpack.Unpacker(ext_hook=_unpack_big_integer, max_buffer_size=max_bytes, read_size=min(max_bytes, 2**16))


def unpack_all(data: bytes) -> Iterator[Any]:
    """Reads values that were packed one after another."""
    reader = unpacker(len(data) or 1)
    reader.feed(data)
    yield from reader
