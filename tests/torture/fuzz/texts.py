"""The small languages: CSV against `csv`, topic filters against paho, SQL parameters against SQLite, and units."""

import csv
import io
import re
import sqlite3
from contextlib import closing, suppress

from paho.mqtt.client import topic_matches_sub

from fuseway.engine.data import topics, units
from fuseway.engine.data.errors import StepError
from fuseway.engine.expressions import compile_expression
from fuseway.engine.expressions.plain_scope import PlainScope
from fuseway.engine.triggers.foreign_cron import read_foreign
from fuseway.plugin import Error
from fuseway.plugins.steps._sql_query import Parameter, read_query

WORDS = [b"sep=;\n", b"\r\n", b'""', b"/*", b"*/", b"--", b":name", b" IN (:a)", b"::", b"$$", b"/+", b"/#"]
_GUESSING = [compile_expression(f"input | fromcsv({how})") for how in ("", "header=false", "';'", "skip=1")]
_READ = compile_expression("input | fromcsv(',', header=false)")
_WRITE = compile_expression("input | tocsv")


def _render(template, value):
    try:
        return template.render(PlainScope({"input": value}, 0))
    except StepError:
        return None


def _rows(text):
    return list(csv.reader(io.StringIO(text, newline=""), strict=True))


def _csv(text):
    for template in _GUESSING:
        _render(template, text)
    if ' "' in text or '" ' in text or "sep=" in text.lower() or text.startswith("\ufeff"):  # meant to differ
        return False
    try:
        theirs = [row for row in _rows(text) if "".join(row).strip()]
    except csv.Error:
        theirs = None
    assert _render(_READ, text) == theirs
    for row, written in zip(theirs or (), _rows(_render(_WRITE, theirs or [])), strict=True):
        assert all(cell in (given, "'" + given) for given, cell in zip(row, written, strict=True)), (row, written)
    return True


def _units(text):
    for parse in (units.parse_duration, units.parse_size, units.parse_rate, units.parse_time):
        with suppress(ValueError):
            parse(text)
    read_foreign(text.lower())


def _topic(text):
    wanted, _, topic = text.partition(" ")
    try:
        topics.read_topic_filter(wanted)
    except ValueError:
        return False
    assert topics.matches(wanted, topic) == topic_matches_sub(wanted, topic)
    return True


class _Asked(dict):
    def __missing__(self, name):
        self[name] = None


def _sql(text):
    for kind in ("postgresql", "mysql"):
        with suppress(Error):
            read_query(text, kind, once=True)
    query, asked = f"SELECT {text}", _Asked()
    try:
        ours = {part.name for part in read_query(query, "sqlite", once=False).parts if isinstance(part, Parameter)}
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"EXPLAIN {query}", asked)
    except (Error, sqlite3.Error, ValueError):
        return False
    # SQLite has more ways to write a parameter than a `:name` that stands apart.
    if re.search(r"[@$#?]|[\w:]:", text) or not all(name.isascii() and name.isidentifier() for name in asked):
        return False
    assert ours == set(asked), (ours, asked)
    return True


_CHECKS = (_csv, _units, _topic, _sql)


def check(data):
    return data and _CHECKS[data[0] % len(_CHECKS)](data[1:].decode(errors="replace"))


def samples():
    return [
        *(b'\0id,name\r\n1,"a,""b"""\r\n2,=c\r\n', b"\0Title\n\na;b\n1,5;2\n"),
        *(b"\0011h 30 min", b"\0012.5 MiB", b"\0015 per 10s", b"\0012027-01-31T09:00:00+01:00", b"\0010 7 ? * 2-6 *"),
        *(b"\2a/+/# a/b/c", b"\3:a, ':b' AS \"c:d\", 1 IN (:e) /* :f */, 2 [g:h] -- :i"),
    ]
