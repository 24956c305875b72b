"""Bodies: JSON, forms, multipart and gzip against the standard library, and `pack` against msgpack."""

import base64
import email
import gzip
import json
import zlib
from contextlib import suppress
from urllib.parse import parse_qs

import msgpack

from fuseway.engine.data import bodies
from fuseway.engine.data.errors import Refusal
from fuseway.engine.data.values import InvalidValue, dump_json, pack, parse_json, to_value, unpack

LABELS = ("", "application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=B", "text/plain")
WORDS = [
    *(b"true", b"null", b"NaN", b"-0", b"1e308", b"e-324", b"\\ud83d", b"\\ude00", b"\\u0000", b"%C3%A9", b"\r\n--B"),
    *(b"18446744073709551615", b"-9223372036854775808", b"0.1234567890123456789", b"[" * 50, b"]" * 50),
    *(b"; charset=", b"; filename*=utf-8''", b"Content-Type: "),
]


def _any_body(data):
    choice, label, body = data[:1] or b"\0", *data[1:].partition(b"\0")[::2]
    label = LABELS[choice[0] % len(LABELS)] + label.decode("latin-1")
    with suppress(Refusal):
        dump_json(bodies.read_body(body, label)).encode()
    pack(bodies.read_reply(body, label))


def _json(data):
    text = data.decode(errors="replace")
    try:
        theirs = [to_value(json.loads(text))]
    except (ValueError, RecursionError):
        theirs = []
    try:
        ours = [parse_json(text)]
    except InvalidValue:
        ours = []
    # `repr` tells 1 from 1.0 and from true. A number that JSON cannot hold is refused even under a repeated key.
    assert repr(ours) == repr(theirs) or (not ours and _has_infinity(text)), (ours, theirs)
    assert repr(unpack(pack(ours))) == repr(ours)
    with suppress(OverflowError):
        assert pack(ours) == msgpack.packb(ours)
    return bool(ours)


def _has_infinity(text):
    numbers = []
    json.loads(text, parse_float=numbers.append, parse_constant=numbers.append)
    return any(float(number) - float(number) != 0 for number in numbers)


def _form(data):
    ours = bodies.read_query(data)
    try:
        theirs = parse_qs(data.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        return False
    assert ours == {name: values if values[1:] else values[0] for name, values in theirs.items()}, (ours, theirs)
    return True


def _multipart(data):
    """The bytes are the contents of files. The email package also takes a boundary after a bare CR or LF."""
    if b"--B" in data.replace(b"x--B", b""):
        return False
    head = b'--B\r\nContent-Disposition: form-data; name="f%d"; filename="a"\r\n\r\n'
    body = b"".join(head % number + part + b"\r\n" for number, part in enumerate(data.split(b"|"))) + b"--B--\r\n"
    parts = email.message_from_bytes(f"Content-Type: {LABELS[3]}\r\n\r\n".encode() + body).get_payload()
    theirs = {part.get_param("name", header="content-disposition"): part.get_payload(decode=True) for part in parts}
    ours = {name: base64.b64decode(file["base64"]) for name, file in bodies.read_body(body, LABELS[3]).items()}
    assert ours == theirs, (ours, theirs)
    return True


def _gzip(data):
    try:
        ours = bodies.decompress(data, "gzip", 2**23)
    except Refusal:
        ours = None
    with suppress(EOFError, OSError, zlib.error):
        assert ours == gzip.decompress(data)
        return True
    assert ours is None
    return False


_CHECKS = (_any_body, _json, _form, _multipart, _gzip)


def check(data):
    return data and _CHECKS[data[0] % len(_CHECKS)](data[1:])


def samples():
    part = b'--B\r\nContent-Disposition: form-data; name="a"; filename="b"\r\n\r\n1\r\n--B--\r\n'
    value = b'{"a": [1.5, -2e3, 12345678901234567890123, "\\u00e9", null], "a": {"b": true}}'
    return [
        *(b"\0\1\0" + value, b"\0\2\0a=1&a=%C3", b"\0\3\0" + part, b"\0\4; charset=utf-16\0ab"),
        *(b"\1" + value, b"\1[1.5, 7]", b"\2a=1&a=%C3%A9+b&c", b"\3one\r\n|x--B\r\n\r\n", b"\4" + gzip.compress(b"[]")),
    ]
