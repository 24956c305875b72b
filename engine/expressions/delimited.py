"""Helpers for CSV."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..data.values import MAX_VALUE_SIZE
from .binary import Bytes, from_base64
from .problems import Invalid, wrong_kind
from .registry import helper
from .tables import HEAD_ROWS, Row, UnsureOfHeader, records, split_header, width
from .work import ITEM, Work

csv.field_size_limit(MAX_VALUE_SIZE)

_OTHERS = ";\t|"
_SEP_LINE = re.compile(r'("?)sep=([^"\r\n])\1[,;\t ]*(?=[\r\n]|\Z)', re.IGNORECASE)
_COMMA_OF_NO_NUMBER = re.compile(r"(?<!\d),|,(?!\d)")
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@]")
_PLAIN_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def _delimiter(delimiter: str) -> str:
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise Invalid("a CSV delimiter is one character", delimiter)
    return delimiter


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(text, newline="")


def _tight_quotes(work: Work, text: str, delimiter: str) -> str:
    """Takes the spaces from around a quoted field. Those of other fields may be data."""
    if delimiter == " " or (' "' not in text and '" ' not in text):
        return text
    work.spend(4 * len(text) + 2 * ITEM * text.count('"'))
    edge = re.escape(delimiter) + r"\r\n"
    return re.sub(rf'(?<![^{edge}]) *+("(?:[^"]++|"")*+") *+(?![^{edge}])', lambda field: field[1], text)


def _rows(work: Work, text: str, delimiter: str, skip: int | None, spaced: bool = False) -> Iterator[Row]:
    work.spend(2 * ITEM * text.count(delimiter))
    line = (skip or 0) + 1
    lines = islice(_lines(_tight_quotes(work, text, delimiter)), skip, None)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    try:
        for cells in reader:
            work.spend(8 * ITEM)
            if "".join(cells).strip():
                yield line, cells
            line = (skip or 0) + reader.line_num + 1
    except csv.Error:
        raise Invalid(f"line {line} of the CSV has a stray or unclosed quote") from None


def _table(work: Work, text: str, delimiter: str, skip: int | None) -> tuple[list[str], list[Any]]:
    (line, names), rows = split_header(_rows(work, text, delimiter, skip), "CSV", find=skip is None)
    written = next(islice(_lines(text), line - 1, None), "")
    written = "x".join(written.split('"')[::2]).rstrip(delimiter + " \r\n")  # without what is quoted
    if delimiter != " " and 0 < written.count(delimiter) == written.count(delimiter + " "):  # as in `id, name`
        (_, names), rows = split_header(_rows(work, text, delimiter, line - 1, spaced=True), "CSV", find=False)
    names = [name.strip() for name in names]
    return names[: width(names)], records(names, rows, "CSV")


def _either(delimiters: list[str]) -> Invalid:
    calls = " or ".join(f"fromcsv({delimiter!r})" for delimiter in delimiters)
    return Invalid(f"the CSV can be divided in more than one way; give its delimiter: {calls}")


def _has_plain_commas(head: list[str]) -> bool:
    """They are neither those of a name such as `Price, net`, nor all inside numbers."""
    return ", " not in head[0] and any(map(_COMMA_OF_NO_NUMBER.search, head[1:]))


def _any_table(work: Work, text: str, head: list[str], skip: int | None) -> list[Any]:
    """The delimiter is the one that divides the header, and every row alike."""
    first = head[0] if head else ""
    fits: dict[str, list[Any]] = {}
    failures: dict[str, Invalid] = {}
    one_column = None
    for delimiter in "," + _OTHERS:
        if "," in fits and (delimiter not in first.replace("," + delimiter, ",") or delimiter == "|"):
            continue
        if delimiter != "," and not any(delimiter in line for line in head):
            continue
        try:
            names, rows = _table(work, text, delimiter, skip)
        except Invalid as failure:
            work.check_budget()  # a spent budget says nothing of the delimiter
            failures[delimiter] = failure
            continue
        if one_column and not rows and delimiter not in first:
            continue  # the last value of a single column is no header
        if "," in fits and fits[","] and len(names) < len(fits[","][0]) and _has_plain_commas(head):
            continue
        if len(names) > 1 or (delimiter != "," and first.rstrip("\r\n").endswith(delimiter)):
            fits[delimiter] = rows
        elif delimiter == ",":
            one_column = rows
    if len(fits) > 1 and any(fits.values()):
        raise _either(list(fits))
    if fits:
        return next(iter(fits.values()))
    for delimiter, why in failures.items():
        if isinstance(why, UnsureOfHeader) and all(delimiter in line for line in head[-2:]):
            raise why
    other = next((delimiter for delimiter in _OTHERS if delimiter in first), None)
    if one_column is None:
        raise failures[max(failures, key=lambda delimiter: (first.count(delimiter), "".join(head).count(delimiter)))]
    if other:
        raise failures.get(other) or _either([other, ","])
    return one_column


def _delimiter_of_lists(work: Work, head: list[str]) -> str:
    """With no header to go by, it is the comma unless another divides the first rows alike, and the comma does not."""
    text = "".join(head)

    def divides(delimiter: str) -> bool:
        work.spend(2 * ITEM * text.count(delimiter))
        widths = {len(cells) for cells in csv.reader(head, delimiter=delimiter, skipinitialspace=True)}
        return len(widths) == 1 and widths != {1}

    other = next((delimiter for delimiter in _OTHERS if delimiter in text and divides(delimiter)), None)
    if not other or (divides(",") and _COMMA_OF_NO_NUMBER.search(text)):
        return ","
    if all("," in line for line in head):
        raise _either([",", other])
    return other


@helper("fromcsv from_csv", cost=800, per_char=6)
def from_csv(
    work: Work, text: Bytes, delimiter: str | None = None, header: bool = True, skip: int | None = None
) -> list[Any]:
    if skip is not None and not 0 <= skip <= MAX_VALUE_SIZE:
        raise Invalid("skip is the number of lines to leave out", skip)
    text = (text if isinstance(text, str) else from_base64(work, text)).removeprefix("\ufeff")
    work.spend(ITEM * max(text.count("\n"), text.count("\r")))
    if stated := _SEP_LINE.match(text):
        text, delimiter = text[stated.end() :], stated[2] if delimiter is None else delimiter
    if delimiter is None:
        head = list(islice((line for line in islice(_lines(text), skip, None) if line.strip()), HEAD_ROWS))
        if header:
            return _any_table(work, text, head, skip)
        delimiter = _delimiter_of_lists(work, head)
    if header:
        return _table(work, text, _delimiter(delimiter), skip)[1]
    return [cells for _, cells in _rows(work, text, _delimiter(delimiter), skip)]


def _cell(work: Work, value: Any) -> str:
    text = "" if value is None else work.text(value)
    work.spend(2 * ITEM + 6 * len(text))
    # A spreadsheet would run this as a formula. A negative amount is text too, once it has left a step.
    risky = type(value) is str and _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text)
    return "'" + text if risky else text


@helper("tocsv to_csv", cost=800)
def to_csv(
    work: Work, rows: list[Any], columns: list[Any] | None = None, delimiter: str = ",", header: bool = True
) -> str:
    for row in rows:
        if type(row) not in (dict, list) or type(row) is not type(rows[0]):
            raise wrong_kind("tocsv", "rows that are all maps or all lists", row)
        work.spend(ITEM * (4 + len(row) // 4))
    if columns is None and rows and type(rows[0]) is dict:
        columns = list({key: None for row in rows for key in row})
    work.weigh(columns)
    names = [work.text(name) for name in columns or ()]
    output = io.StringIO()
    writer = csv.writer(output, delimiter=_delimiter(delimiter))
    if header and names:
        writer.writerow([_cell(work, name) for name in names])
    for row in rows:
        writer.writerow([_cell(work, value) for value in (map(row.get, names) if type(row) is dict else row)])
    return work.join([output.getvalue()])
