"""The setting `tracing`."""

import re

from pydantic import Field, field_validator

from ..reading.model import Model


class TracingSettings(Model):
    otlp: str = Field(
        description="Gives the collector's address for OTLP over HTTP, such as `http://127.0.0.1:4318`. "
        "Without a path, `/v1/traces` is added."
    )

    @field_validator("otlp")
    @classmethod
    def _is_url(cls, url: str) -> str:
        if not (found := re.fullmatch(r"(https?://([^\s/?#<>]+))(/[^\s?#<>]*)?", url, re.IGNORECASE)):
            raise ValueError("write it like http://127.0.0.1:4318")
        if "@" in found[2]:
            raise ValueError("give credentials in the variable OTEL_EXPORTER_OTLP_HEADERS, not in the address")
        return f"{found[1]}/v1/traces" if found[3] in (None, "/") else url
