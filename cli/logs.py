"""The daemon's log, on standard error."""

import logging
import re

from ..engine.units import format_time

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _Readable(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # Users' text must not start a line of its own, or steer the terminal.
        message = _CONTROL.sub(lambda found: repr(found[0])[1:-1], record.message)
        return f"{format_time(record.created)} {record.levelname.lower():7} {message}"


def start_logging(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Readable())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("fuseway").setLevel(level)
