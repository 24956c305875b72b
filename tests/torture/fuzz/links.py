"""A reply's `Link` header against httpx's reading of it, with its cookies and its `Retry-After`."""

import re

import httpx

from fuseway.actors.worker.calls.http_reply import read_cookies, read_links, retry_after_s
from fuseway.actors.worker.calls.http_request import first_hop
from fuseway.engine.records.calls import HttpCall

WORDS = [b"; rel=", b'rel="next"', b", <", b">; ", b"; title=", b"//[", b" GMT"]
_HOP = first_hop(HttpCall("GET", "http://localhost/a/b?c=d", "key", 1, 1))
# httpx splits at each of , ; = and takes one relation, in its own letter case.
_LINK = r'<[\w/?&:.%-]*>; *(title=(\w+|"[\w ]*"); *)?rel=([a-z]+|"[a-z]+")'
_PLAIN = re.compile(rf"{_LINK}(, *{_LINK}){{0,50}}", re.ASCII)


def check(data):
    text = data.decode(errors="replace")
    read_cookies(text)
    assert 0 <= retry_after_s({"retry-after": text}) <= 86400
    ours = read_links(_HOP, text)
    if not _PLAIN.fullmatch(text):
        return False
    theirs = httpx.Response(200, headers={"link": text}).links
    if len(theirs) < text.count("<"):  # of a relation that comes twice, we take the first and httpx the last
        return False
    assert ours == {relation: _HOP.resolve(link["url"]) for relation, link in theirs.items()}
    return True


def samples():
    return [
        b'<http://localhost/a?page2>; rel="next", </z>; title="The end"; rel=last',
        b"a=b; Path=/\nc=d",
        b"Wed, 21 Oct 2026 07:28:00 GMT",
    ]
