"""The filter that the pages of runs and of dead letters share."""

import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends

from ...engine.data.errors import Refusal
from ...engine.data.units import format_time, parse_duration, parse_time
from ...engine.data.values import Json


@dataclass
class Filters:
    fields: dict[str, str]
    """As the form shows them."""
    for_api: dict[str, Json]
    """The same in the API's words, so that a bulk change takes the list that was shown."""
    as_of: str


async def _read(
    flow: str = "", status: str = "", within: str = "", before: str = "", q: str = "", label: str = "", code: str = ""
) -> Filters:
    now = time.time()
    try:
        until = parse_time(before).timestamp() if before else now
        since = format_time(max(until - parse_duration(within), 0)) if within else ""
        before = before and format_time(until)
    except (ValueError, OverflowError) as error:
        raise Refusal(400, "bad_request", str(error)) from None
    given = {"flow": flow, "status": status.lower(), "q": q.strip(), "label": label, "code": code}
    for_api = {name: value for name, value in (given | {"since": since, "until": before}).items() if value}
    return Filters(given | {"within": within, "before": before}, for_api, format_time(now))


Filtering = Annotated[Filters, Depends(_read)]
