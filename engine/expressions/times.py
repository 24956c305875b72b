"""Helpers for times, and the two that ask the run: `now` and `uuid`. A duration is a number of seconds."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from datetime import timezone as FixedZone
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ..data.units import format_time, parse_duration, parse_time
from .access import TIME_PARTS
from .extras import load
from .problems import Invalid
from .registry import helper, method
from .work import Work

Moment = datetime | str | int | float
_MAX_TEXT = 200
# Others depend on the host: %s on its time zone, and a width on its C library.
_FORMAT = re.compile(r"(?:[^%\0]|%-?[aAbBcCdDefFgGhHIjklmMnpPrRStTuUVwWxXyYzZ%])*")
_ZONE_WORD = re.compile(r"[A-Za-z]+(?:/[A-Za-z_-]+(?:(?<=GMT)\+\d+|(?<=GMT-)\d+)?)*")
_SAYS_UTC = re.compile(r"(?:%[MSTRf] ?Z|(?<![%A-Za-z])(?:UTC|GMT))$")
# Not CST, IST or BST, which mean different things in different places.
_HOURS_EAST = {"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_HOURS_EAST |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9}


def as_time(value: Moment) -> datetime:
    if isinstance(value, datetime):
        return value
    try:
        if len(value) <= _MAX_TEXT if isinstance(value, str) else abs(value) < 1e15:
            return parse_time(value)
    except ValueError:
        pass
    raise Invalid("a time is written like 2027-01-31T09:00:00Z, or as seconds since 1970", value)


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name[:_MAX_TEXT])
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid("a time zone is written like Europe/Berlin", name) from None


def _checked(format: str) -> str:
    if len(format) > _MAX_TEXT or not _FORMAT.fullmatch(format):
        raise Invalid("a time format is written like %Y-%m-%d %H:%M", format)
    return format


def _whole(seconds: float) -> int | float:
    return int(seconds) if seconds.is_integer() else seconds


@helper("now")
def now(work: Work, timezone: str | None = None) -> datetime:
    return datetime.fromtimestamp(work.scope.now(), _zone(timezone) if timezone else UTC)


@helper("uuid")
def uuid(work: Work) -> str:
    return work.scope.uuid()


@helper("time datetime parse_time to_datetime strptime", cost=150)
def read_time(work: Work, value: Moment, format: str | None = None, timezone: str = "UTC") -> datetime:
    """`timezone` is that of text that names no offset."""
    if format is None and (timezone == "UTC" or not isinstance(value, str)):
        return as_time(value)
    text = work.text(value).strip()
    work.spend(800 + 20 * len(text))
    if format is None:
        moment = as_time(text)
        if text.isdigit() and len(text) > 8:  # seconds since 1970 are the same everywhere
            return moment
        moment = datetime.fromisoformat(text.upper())
    else:
        moment = _read_as(work, text[: _MAX_TEXT + 1], _checked(format), timezone)
    return moment if moment.tzinfo else moment.replace(tzinfo=_zone(timezone))


def _read_as(work: Work, text: str, format: str, timezone: str) -> datetime:
    """strptime knows only the host's names for %Z, and forgets them. So each word is tried in its place."""
    parts = re.findall(r"%.|[^%]+", format)
    for name in dict.fromkeys(_ZONE_WORD.findall(text)) if "%Z" in parts else [""]:
        work.spend(20_000 if name else 0)
        try:
            moment = datetime.strptime(text, "".join(name if part == "%Z" else part for part in parts))
        except (ValueError, re.error):
            continue
        if moment.tzinfo:
            return moment
        if name:
            return _in_named_zone(moment, name, _zone(timezone))
        return moment.replace(tzinfo=UTC) if _SAYS_UTC.search(format) else moment
    raise Invalid("the text does not fit the time format", text)


def _in_named_zone(moment: datetime, name: str, home: ZoneInfo) -> datetime:
    if "/" in name:
        return moment.replace(tzinfo=_zone(name))
    for fold in (0, 1):  # the name tells the two halves of a repeated hour apart
        if (local := moment.replace(tzinfo=home, fold=fold)).tzname() == name.upper():
            return local
    seasons = (datetime(moment.year, month, 1, tzinfo=home) for month in (1, 7))
    offsets = {known: timedelta(hours=hours) for known, hours in _HOURS_EAST.items()}
    offsets |= {season.tzname() or "": season.utcoffset() or timedelta() for season in seasons}
    if name.upper() not in offsets:
        raise Invalid("the zone's name is unknown or has several meanings; give a timezone that uses it", name)
    return moment.replace(tzinfo=FixedZone(offsets[name.upper()], name.upper()))


@helper("shift", cost=2500)
def shift(work: Work, value: Moment, days: int = 0, months: int = 0, years: int = 0) -> datetime:
    """Moves on the calendar of the time's own zone, and keeps the time of day."""
    moment = as_time(value)
    if not (days or months or years):
        return moment
    step = load("dateutil.relativedelta").relativedelta
    try:
        moved: datetime = moment + step(days=days, months=months, years=years)
        return moved.astimezone(UTC).astimezone(moment.tzinfo)  # a time that the clocks skip becomes a real one
    except (ValueError, OverflowError):
        raise Invalid("the shifted time is not in the years 1 to 9999") from None


@method("strftime")
@helper("strftime format_time", cost=600, per_char=8)
def strftime(value: Moment, format: str) -> str:
    return as_time(value).strftime(_checked(format))


@method("isoformat")
@helper("isoformat", cost=600)
def isoformat(value: Moment) -> str:
    return format_time(as_time(value))


@method("astimezone")
@helper("timezone astimezone", cost=400)
def in_timezone(value: Moment, name: str) -> datetime:
    return as_time(value).astimezone(_zone(name))


@method("timestamp")
@helper("epoch timestamp", cost=300)
def epoch(value: Moment) -> int | float:
    return _whole(as_time(value).timestamp())


@helper("duration", cost=800, per_char=40)
def duration(value: str | int | float) -> int | float:
    try:
        if isinstance(value, str) or abs(value) < 1e15:
            return _whole(parse_duration(value))
    except ValueError:
        pass
    raise Invalid("a duration is seconds, or text such as 500ms, 1h30m or 2 days, up to 100 years", value)


def _add_part(name: str, read: Callable[[datetime], Any]) -> None:
    @method(name)
    @helper(name, cost=200)
    def part(value: Moment) -> Any:
        return read(as_time(value))


for _name, _read in TIME_PARTS.items():
    _add_part(_name, _read)
