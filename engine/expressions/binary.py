"""Bytes, which a flow holds as `{base64}`, and the text in them."""

import base64
import codecs
from typing import Any

from .problems import Invalid
from .registry import helper
from .work import Work

Bytes = str | dict[str, Any]
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NO_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape", "undefined")


def as_bytes(work: Work, value: Bytes) -> bytes:
    """Takes either alphabet, with or without padding and line breaks."""
    text = value if isinstance(value, str) else value.get("base64")
    if not isinstance(text, str):
        raise Invalid("bytes are given as {base64: …}; a file step reads them with binary: true")
    work.spend(0 if text is value else 4 * len(text))  # text was paid for with the call
    try:
        data = text.encode().translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n").rstrip(b"=")
        return base64.b64decode(data + b"=" * (-len(data) % 4), validate=True)
    except ValueError:
        raise Invalid("the text is not base64", text) from None


def marked_charset(data: bytes) -> str | None:
    return next((charset for mark, charset in _MARKS.items() if data.startswith(mark)), None)


def decode(data: bytes, charset: str) -> str:
    try:
        name = codecs.lookup(charset[:40]).name
        if name in _NO_CHARSETS:
            raise LookupError
        return data.decode(name)
    except LookupError:
        raise Invalid("a charset is written like utf-8, cp1252 or shift_jis", charset) from None
    except UnicodeDecodeError as error:
        advice = "name their charset, as in b64decode('cp1252')"
        raise Invalid(f"the bytes are not text in this charset, at byte {error.start}; {advice}", charset) from None


@helper("b64decode", cost=300, per_char=4)
def from_base64(work: Work, text: Bytes, charset: str | None = None) -> str:
    data = as_bytes(work, text)
    return decode(data, charset or marked_charset(data) or "utf-8")
