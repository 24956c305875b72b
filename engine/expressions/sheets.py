"""The helper for Excel workbooks."""

import io
import warnings
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

from ..data.values import MAX_VALUE_SIZE
from .arithmetic import as_seconds
from .binary import Bytes, as_bytes
from .extras import load
from .problems import Invalid
from .registry import helper
from .tables import Row, is_blank, records, split_header, width
from .work import ITEM, Work

_MAX_PARTS = 2000
warnings.filterwarnings("ignore", module="openpyxl")  # they tell what saving the workbook would lose


class _Metered(io.BytesIO):
    """The library pays for the XML that it reads, before it parses it."""

    work: Work

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.work.spend(2 * len(data) + 12 * ITEM * data.count(b"<"))
        return data


def _unpacked(work: Work, data: bytes) -> _Metered:
    """The same archive without compression, so that no size that it states has to be believed."""
    zipfile, plain, room = load("zipfile"), _Metered(), MAX_VALUE_SIZE
    plain.work = work
    if data.count(b"PK\1\2") > _MAX_PARTS:
        raise Invalid(f"the workbook has more than {_MAX_PARTS} parts")
    with zipfile.ZipFile(io.BytesIO(data)) as packed, zipfile.ZipFile(plain, "w") as copy:
        for name, part in {part.filename: part for part in packed.infolist()}.items():
            room -= part.file_size
            if room < 0:
                raise Invalid(f"the workbook unpacks to more than {MAX_VALUE_SIZE >> 20}MiB")
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            work.spend(200 * ITEM + 2 * part.file_size)
            with packed.open(part) as source:
                copy.writestr(name, source.read(part.file_size))
    return plain


def _value(cell: Any, shown_as: Any) -> Any:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time() and shown_as(cell.number_format.lower()) == "date":
        value = value.date()
    if isinstance(value, timedelta):
        return as_seconds(value)
    return value.isoformat() if isinstance(value, date | time) else value


def _rows(work: Work, data: bytes, sheet: str | int | None, skip: int) -> Iterator[Row]:
    load("defusedxml")  # with it, openpyxl refuses entities
    openpyxl = load("openpyxl")
    book = openpyxl.load_workbook(_unpacked(work, data), read_only=True, data_only=True, keep_links=False)
    shown = [one for one in book.worksheets if one.sheet_state == "visible"]
    sheets = {one.title: one for one in book.worksheets} | dict(enumerate(shown))
    if (chosen := sheets.get(sheet or 0)) is None:
        raise Invalid(f"the workbook has no such sheet among its {len(book.worksheets)}; the first is 0", sheet)
    chosen.reset_dimensions()  # many programs state them wrongly
    for number, row in enumerate(chosen.iter_rows(), 1):
        work.spend(ITEM * (4 + 4 * len(row)))
        cells = [_value(cell, openpyxl.styles.numbers.is_datetime) for cell in row]
        if number > skip and (filled := width(cells)):
            yield number, cells[:filled]


def _without_blank_columns(rows: list[Row]) -> list[Row]:
    columns = range(len(rows[0][1]) if rows else 0)
    used = [at for at in columns if not all(is_blank(cells[at]) for _, cells in rows)]
    return [(number, [cells[at] for at in used]) for number, cells in rows]


@helper("fromxlsx", cost=500_000, per_char=4)
def from_xlsx(
    work: Work, workbook: Bytes, sheet: str | int | None = None, header: bool = True, skip: int | None = None
) -> list[Any]:
    if skip is not None and skip < 0:
        raise Invalid("skip is the number of rows to leave out", skip)
    data = as_bytes(work, workbook)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Invalid("the workbook has a password or is an old .xls; save it as a plain .xlsx")
    try:
        rows = list(_rows(work, data, sheet, skip or 0))
    except Invalid:
        raise
    except Exception:  # a damaged file fails in the library in many ways
        work.check_budget()
        raise Invalid("the bytes are not an .xlsx workbook, or it is damaged") from None
    columns = max((len(cells) for _, cells in rows), default=0)
    work.spend(2 * ITEM * columns * len(rows))
    for _, cells in rows:
        cells += [None] * (columns - len(cells))
    if not header:
        return [cells for _, cells in rows]
    first, below = split_header(iter(_without_blank_columns(rows)), "sheet", find=skip is None)
    (_, names), *body = _without_blank_columns([first, *below])  # a title may have had a column of its own
    return records(["" if name is None else work.text(name).strip() for name in names], iter(body), "sheet")
