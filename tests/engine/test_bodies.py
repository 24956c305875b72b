import base64
import gzip
import json
import sys
import tracemalloc
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuseway.engine.data.bodies import decompress, read_body, read_reply
from fuseway.engine.data.errors import Refusal
from fuseway.engine.data.values import MAX_DEPTH, InvalidValue, pack, parse_json

FORM = "application/x-www-form-urlencoded"
MULTIPART = 'multipart/form-data; boundary="Xy"'


def refusal(read, *args):
    with pytest.raises(Refusal) as caught:
        read(*args)
    return caught.value.status, caught.value.code


def multipart(*parts):
    return b"".join(b"--Xy\r\nContent-Disposition: form-data; " + part + b"\r\n" for part in parts) + b"--Xy--\r\n"


@pytest.mark.parametrize(
    ("raw", "encoding"),
    [
        (b"hello", ""),
        (b"hello", "identity"),
        (gzip.compress(b"hello", mtime=0), " GZip"),
        (gzip.compress(b"he", mtime=0) + gzip.compress(b"llo", mtime=0), "gzip"),
        (zlib.compress(b"hello"), "deflate"),
    ],
)
def test_a_body_unpacks_up_to_exactly_the_limit(raw, encoding):
    assert decompress(raw, encoding, 5) == b"hello"
    assert refusal(decompress, raw, encoding, 4) == (413, "msg_too_big")


@pytest.mark.parametrize(("compress", "encoding"), [(gzip.compress, "gzip"), (zlib.compress, "deflate")])
def test_cut_off_or_corrupt_data_is_refused(compress, encoding):
    raw = compress(b"hello")
    for broken in [*(raw[:end] for end in range(1, len(raw))), raw[:-1] + b"?", raw + b"junk", b"plain"]:
        assert refusal(decompress, broken, encoding, 100) == (400, "bad_body")


@pytest.mark.parametrize(("compress", "encoding"), [(gzip.compress, "gzip"), (zlib.compress, "deflate")])
def test_a_bomb_is_not_unpacked(compress, encoding):
    bomb = compress(bytes(20_000_000))
    tracemalloc.start()
    try:
        assert refusal(decompress, bomb, encoding, 1000) == (413, "msg_too_big")
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_unknown_encodings_and_charsets_are_refused():
    assert refusal(decompress, b"x", "br", 9) == (415, "unsupported_encoding")
    for charset in ("klingon", "punycode", "unicode_escape", "hex", "utf-7"):
        assert refusal(read_body, b"x", f"text/plain; charset={charset}") == (415, "unsupported_charset")


@pytest.mark.parametrize("label", ["application/json", "Application/JSON; x=1", "a/vnd.x+json", "", "text/plain", FORM])
@pytest.mark.parametrize("read", [read_body, read_reply])
def test_json_is_read_under_any_likely_label(read, label):
    assert read('\ufeff {"a": "é=1&b"}'.encode(), label) == {"a": "é=1&b"}
    assert read(b"", label) is None


@pytest.mark.parametrize(
    ("data", "label", "value"),
    [
        (b"21.5", "", 21.5),
        (b"21.5", FORM, 21.5),
        (b"12345", "text/plain", "12345"),
        (b"a=1&a=2&b=x+y&c=", FORM, {"a": ["1", "2"], "b": "x y", "c": ""}),
        (b"a=%E9", FORM + "; charset=ISO-8859-1", {"a": "é"}),
        (b"name=Ren%E9e&city=K%C3%B6ln&%E9=1", FORM, {"name": {"base64": "UmVu6WU="}, "city": "Köln", "%E9": "1"}),
        (b"xml=<a b='1'/>&first name=Ann Lee", FORM, {"xml": "<a b='1'/>", "first name": "Ann Lee"}),
        (b"flag&a[0]=1%2B1&&b=x=y", FORM, {"flag": "", "a[0]": "1+1", "b": "x=y"}),
        *[
            (text.encode(), FORM, text)
            for text in (
                '<?xml version="1.0"?><a b="1&amp;2"/>',
                " <a>x=1+2</a>",
                "[INFO] user=ann",
                "x = 1",
                "a,b\n1,=2",
            )
        ],
        (b"hello there", FORM, "hello there"),
        (b"[INFO] hi", "text/plain", "[INFO] hi"),
        (b"[INFO] hi", FORM, "[INFO] hi"),
        (b"[2027-01-31] hi", "", "[2027-01-31] hi"),
        (b"caf\xe9", 'text/plain; Charset="windows-1252"', "café"),
        ('{"a":1}'.encode("utf-16"), "application/json; charset=utf-16", {"a": 1}),
        (b"<a/>", "application/atom+xml", "<a/>"),
        (b"abc", "application/octet-stream", {"base64": "YWJj"}),
        (b"\xff\xfe", "", {"base64": "//4="}),
        (b"\xff\xfe", "text/plain", {"base64": "//4="}),
    ],
)
def test_a_body_is_read_as_its_sender_meant_it(data, label, value):
    assert read_body(data, label) == value


def test_the_triggers_charset_counts_where_the_sender_names_none():
    assert read_body(b"name=Ren%E9e&raw=\x80", FORM, "windows-1252") == {"name": "Renée", "raw": "€"}
    assert read_body(b"name=Ren%C3%A9e", FORM + "; charset=utf-8", "windows-1252") == {"name": "Renée"}
    assert read_body(b'"\xe9"', "application/json", "latin1") == "é"
    assert read_body(b"abc", "application/octet-stream", "latin1") == {"base64": "YWJj"}
    data = multipart(b'name="\xe9"\r\n\r\n\x80')
    assert read_body(data, MULTIPART, "windows-1252") == {"é": "€"}
    assert read_body(data, MULTIPART) == {"é": {"base64": "gA=="}}


@pytest.mark.parametrize("label", ["application/json", FORM, ""])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"a=": 1,}', f"line 1, column {9 if sys.version_info >= (3, 13) else 10}"),  # 9 is the comma's
        (b"[1, 2", "column 6"),
        (b"[NaN]", "NaN"),
        (b"[" * 5000 + b"]" * 5000, "nested"),
    ],
    ids=["comma", "cut", "nan", "deep"],
)
def test_broken_json_is_refused_with_its_cause(data, cause, label):
    with pytest.raises(Refusal, match=cause):
        read_body(data, label)
    assert refusal(read_body, data, label) == (400, "bad_json")
    assert read_reply(data, label) == data.decode()


def test_multipart_fields_keep_repeats_and_files():
    content = b"\x00\xff\r\n\r\n--X\r\n"
    data = multipart(
        b'name="a"\r\n\r\n1',
        b'name="a"\r\n\r\n',
        'name="é"\r\n\r\nü'.encode(),
        'name="f"; filename="ü;.png"\r\nContent-Type: image/png\r\n\r\n'.encode() + content,
    )
    file = {"filename": "ü;.png", "content_type": "image/png", "base64": base64.b64encode(content).decode()}
    assert read_body(data, MULTIPART) == {"a": ["1", ""], "é": "ü", "f": file}
    assert refusal(read_body, data[:-10], MULTIPART) == (400, "bad_body")
    assert refusal(read_body, data, "multipart/form-data") == (400, "bad_body")
    assert refusal(read_body, multipart(b'name="' + b";" * 99 + b'"\r\n\r\n'), MULTIPART) == (400, "bad_body")


def test_a_reply_is_never_a_form_and_never_refused():
    assert read_reply(b"a=1", FORM) == "a=1"
    assert read_reply(b"abc", "text/plain; charset=klingon") == {"base64": "YWJj"}
    assert read_reply(b"\xff", "application/json") == {"base64": "/w=="}


PIECES = ["; charset", "; name", "; filename", "; boundary", "*", "*0", "=", "'", '"', "utf-8", "%ff", "\0", "é", "\n"]
PARAMETERS = st.lists(st.sampled_from(PIECES)).map("".join)


@settings(deadline=None)
@given(st.binary(), st.sampled_from(["", "text/plain", "application/json", FORM, MULTIPART]), PARAMETERS)
def test_anything_gives_a_storable_value_or_a_refusal(data, label, parameters):
    pack(read_reply(data, label + parameters))
    for args in [(data, label + parameters), (multipart(parameters.encode() + b"\r\n\r\n" + data), MULTIPART)]:
        try:
            pack(read_body(*args))
        except Refusal as error:
            assert error.status in (400, 415)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}"), ('["]}",', "]")])
@pytest.mark.parametrize("innermost", ["[1]", "[]", "{}"])
def test_json_may_nest_exactly_to_the_limit(opening, closing, innermost):
    deepest = opening * (MAX_DEPTH - 1) + innermost + closing * (MAX_DEPTH - 1)
    assert parse_json(deepest) == json.loads(deepest)
    with pytest.raises(InvalidValue, match="nested more than 100"):
        parse_json(opening + deepest + closing)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('"\\ud800"', "surrogate"), ('"\ud800"', "surrogate"), ("[1e999]", "not a JSON number"), (None, "larger than")],
    ids=["escaped", "raw", "infinite", "many parts"],
)
def test_json_that_no_value_can_hold_is_refused(text, cause):
    with pytest.raises(InvalidValue, match=cause):
        parse_json(text or "[" + "0," * 2**21 + "0]")
