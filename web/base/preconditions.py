"""Reads `If-Match` and `If-None-Match`. The rule itself is in `engine/data/preconditions.py`."""

from typing import Annotated

from fastapi import Depends, Request

from ...engine.data.preconditions import Precondition


async def _read(request: Request) -> Precondition:
    def tags(header: str) -> tuple[str, ...]:
        # A proxy that compresses weakens a tag, and people leave its quotes out.
        given = (tag.strip().removeprefix("W/") for line in request.headers.getlist(header) for tag in line.split(","))
        return tuple(tag if tag == "*" else '"' + tag.strip('"') + '"' for tag in given)

    return Precondition(tags("if-match"), tags("if-none-match"))


def tagged(etag: str | None) -> dict[str, str]:
    return {"etag": etag} if etag else {}


Saw = Annotated[Precondition, Depends(_read)]
